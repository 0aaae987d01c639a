"""Answers each labelled image with a model that was fitted without it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from damsl_toolkit.apply.answer_table import AnswerTable
from damsl_toolkit.apply.labelled import Examples
from damsl_toolkit.apply.model import Model
from damsl_toolkit.runtime.progress import progress_bar

MOST_FOLDS = 5
"""Each costs a fit."""
SUSPECT_ODDS = 3.0
"""How much likelier than its label another class must be, before an image is pointed out."""


@dataclass(frozen=True)
class CrossValidation:
    labels: np.ndarray
    groups: np.ndarray
    folds: np.ndarray
    """[images]: -1 for those that no fold can do without."""
    probabilities: np.ndarray
    """[images, classes], each from a fit without that image's group. NaN where there is none."""
    hits: np.ndarray
    """[images]: whether `predict` would have written its label. "Unknown" is a miss."""

    @property
    def tested(self) -> np.ndarray:
        return self.folds >= 0

    def suspects(self) -> list[tuple[int, int, float]]:
        """(image, other class, its probability), where that is over half and thrice the label's."""
        found = []
        for index in np.flatnonzero(self.tested):
            row = self.probabilities[index]
            if row.max() > max(0.5, SUSPECT_ODDS * row[self.labels[index]]):
                found.append((int(index), int(row.argmax()), float(row.max())))
        return sorted(found, key=lambda suspect: -suspect[2])


def cross_validate(
    fit: Callable[[Examples], Model], examples: Examples, groups: np.ndarray, shown: bool = True
) -> CrossValidation:
    """A fold's images are answered as one batch. It never takes the last images of a class.

    Args:
        fit: may add unlabelled images, as long as none of them is among the examples.
        groups: [examples]. Those with equal values stay together.
        shown: whether to show progress.
    """
    labels = examples.labels.numpy()
    probabilities = np.full((len(labels), labels.max() + 1), np.nan)
    hits = np.zeros(len(labels), bool)
    folds = assign_folds(labels, np.unique(groups, return_inverse=True)[1])
    numbers = np.unique(folds[folds >= 0])
    with progress_bar("Cross-validation", len(numbers), shown) as advance:
        for fold in numbers:
            held = np.flatnonzero(folds == fold)
            pictures = examples.only(held).pictures
            model = fit(examples.only(np.flatnonzero(folds != fold)))
            answers = model.answer(pictures, inductive=False)
            table = AnswerTable.of([p.place for p in pictures], answers, range(len(model.classes)))
            del model  # It goes before the next is fitted.
            probabilities[held] = answers.probabilities
            hits[held] = np.array(table.labels, object) == labels[held]
            advance(1)
    return CrossValidation(labels, groups, folds, probabilities, hits)


def assign_folds(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Deal whole groups, largest first, to the fold that has least of their classes; -1 is none.

    scikit-learn's splitters refuse classes smaller than the number of folds. With more folds than a
    class has groups, a fold would test just the classes that it has left short of labels.
    """
    totals = np.bincount(labels)
    groups_a_class = np.bincount(np.unique(np.stack([labels, groups]), axis=1)[0])
    dealt = np.zeros((min(MOST_FOLDS, groups_a_class.max()), len(totals)), int)
    folds = np.full(len(labels), -1)
    for group in np.argsort(-np.bincount(groups), kind="stable"):
        own = np.bincount(labels[groups == group], minlength=len(totals))
        allowed = np.flatnonzero((dealt + own < totals).all(1))
        if len(allowed):
            fold = min(allowed, key=lambda fold: (dealt[fold] @ own, dealt[fold].sum()))
            dealt[fold] += own
            folds[groups == group] = fold
    return folds
