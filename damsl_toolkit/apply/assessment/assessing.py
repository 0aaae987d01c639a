"""How good a model's answers are, by the images that a person has checked."""

from collections import Counter
from dataclasses import dataclass
from math import ceil

import numpy as np
from scipy.stats import binomtest, hypergeom, ks_2samp

from damsl_registry.errors import some
from damsl_registry.labels import UNKNOWN
from damsl_toolkit.apply.assessment.answer_file import AnswerFile
from damsl_toolkit.apply.assessment.checked_labels import Pairs
from damsl_toolkit.apply.assessment.threshold import CERTAINTY, Checked, fewest_answers

BY_CHANCE = 0.001
"""Checked images that a random draw would give more rarely than this are taken to be picked."""


@dataclass(frozen=True)
class Share:
    """A proportion with its exact interval at `CERTAINTY`. None where nothing was counted."""

    right: int
    of: int
    value: float | None = None
    low: float | None = None
    high: float | None = None

    @classmethod
    def among(cls, hits: np.ndarray) -> "Share":
        right, count = int(hits.sum()), len(hits)
        if count == 0:
            return cls(0, 0)
        low, high = binomtest(right, count).proportion_ci(CERTAINTY)
        return cls(right, count, right / count, float(low), float(high))


@dataclass(frozen=True)
class ClassFigures:
    recall: Share
    precision: Share


@dataclass(frozen=True)
class Cut:
    """Where to stop trusting answers. `UNKNOWN` ones name no class, and are never kept."""

    precision: float
    threshold: float | None = None
    """Answers with at least this confidence have that precision, with `CERTAINTY`."""
    kept: float | None = None
    """Their share of all the answers."""
    more_needed: int | None = None
    """Without a threshold, about how many more random images to check. None if none would do."""


@dataclass(frozen=True)
class Assessment:
    checked: int
    certainty: float
    at_random: bool
    """False if the checked images are evidently not a random sample of the answers."""
    accuracy: Share
    classes: dict[str, ClassFigures]
    """`UNKNOWN` stands for every class that the model lacks."""
    confusion: dict[str, dict[str, int]]
    """By checked label, then by answer. Counts of 0 are left out."""
    cut: Cut | None
    notes: list[str]


def assess_answers(answers: AnswerFile, pairs: Pairs, precision: float | None) -> Assessment:
    """`UNKNOWN` is right for an image of a class that the model lacks, and wrong for any other."""
    given = answers.labels[pairs.rows]
    is_known = np.isin(pairs.truth, answers.classes)
    truth = np.where(is_known, pairs.truth, UNKNOWN)
    right = given == truth
    names = list(answers.classes)
    if UNKNOWN in given or UNKNOWN in truth:
        names.append(UNKNOWN)
    classes = {
        name: ClassFigures(Share.among(right[truth == name]), Share.among(right[given == name]))
        for name in names
    }
    others = sorted(set(pairs.truth[~is_known].tolist()))
    confusion = {
        name: dict(Counter(given[pairs.truth == name].tolist()))
        for name in [*answers.classes, *others]
    }
    notes = []
    if lacking := [name for name in others if name != UNKNOWN]:
        notes.append(f"The model has no class {some(lacking)}, so there {UNKNOWN} is right.")
    if reason := _why_not_random(answers, pairs):
        notes.append(
            f"The checked images are no random sample: {reason}. These figures describe them, and "
            "not the other answers. `suggest --random` draws a sample."
        )
    cut = None
    if precision is not None and reason:
        cut = Cut(precision, more_needed=fewest_answers(precision))
    elif precision is not None:
        cut = _cut(answers, pairs, right, precision)
    accuracy = Share.among(right)
    return Assessment(len(right), CERTAINTY, not reason, accuracy, classes, confusion, cut, notes)


def _cut(answers: AnswerFile, pairs: Pairs, right: np.ndarray, precision: float) -> Cut:
    is_named = answers.labels[pairs.rows] != UNKNOWN
    checked = Checked.of(answers.confidence[pairs.rows][is_named], right[is_named])
    threshold = checked.threshold(precision)
    if threshold is not None:
        is_kept = (answers.confidence >= threshold) & (answers.labels != UNKNOWN)
        return Cut(precision, threshold, float(is_kept.mean()))
    needed = checked.needed(precision)
    if needed is None or not is_named.any():
        return Cut(precision)
    return Cut(precision, more_needed=ceil((needed - is_named.sum()) / is_named.mean()))


def _why_not_random(answers: AnswerFile, pairs: Pairs) -> str | None:
    drawn, rest = pairs.drawn, pairs.unchecked
    if len(rest) == 0:
        return None
    if pairs.any_picked:
        return "their file says that they were suggested, or the least certain"
    test = ks_2samp(answers.confidence[drawn], answers.confidence[rest], method="asymp")
    if test.pvalue < BY_CHANCE:
        return f"their confidence is {'lower' if test.statistic_sign > 0 else 'higher'} than usual"
    names, numbers = np.unique(answers.labels[np.append(drawn, rest)], return_inverse=True)
    counts = np.bincount(numbers[: len(drawn)], minlength=len(names))
    chance = hypergeom(len(numbers), np.bincount(numbers), len(drawn))
    tails = np.minimum(chance.cdf(counts), chance.sf(counts - 1))  # [names]
    if 2 * len(names) * tails.min() < BY_CHANCE:
        return f"the answer '{names[tails.argmin()]}' is too rare or too common among them"
    return None
