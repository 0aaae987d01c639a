"""The labels that a person has checked, paired with a model's answers."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from damsl_registry import UserError, columns
from damsl_registry.dataset import Dataset
from damsl_registry.errors import some
from damsl_registry.guesses import HOW_TO_CONFIRM
from damsl_registry.label_rows import read_label_rows
from damsl_registry.labels import UNKNOWN, UNREADABLE, Declared
from damsl_registry.left_out import LeftOut
from damsl_registry.paths import locate_existing
from damsl_registry.tables import cell_text, read_table
from damsl_toolkit.apply.assessment.answer_file import AnswerFile
from damsl_toolkit.apply.fitted_images import FittedImages
from damsl_toolkit.apply.sorting import folder_names
from damsl_toolkit.storage.identity import digest_file


class Check(NamedTuple):
    name: str
    file: str | None
    """None if it is not on this machine. A label file can be assessed without its images."""
    label: str
    is_picked: bool = False
    """Whether its file says that it was not chosen at random."""


@dataclass(frozen=True)
class Pairs:
    rows: np.ndarray
    """[checked images]: positions among the answers. Copies of an image have one."""
    truth: np.ndarray
    """[checked images]: one of the model's classes, another class, or `UNKNOWN`."""
    drawn: np.ndarray
    """The positions of all the answers that were checked, copies included."""
    unchecked: np.ndarray
    """The positions of the other answers that could have been."""
    any_picked: bool


def read_checks(path: Path, left_out: LeftOut) -> list[Check]:
    table = read_table(path, {"path": columns.PATH, "label": columns.LABEL})
    found = read_label_rows(table)
    rows = sorted(found.labelled + found.strangers)
    if not rows:
        advice = HOW_TO_CONFIRM if found.guessed else "Fill in the column label."
        raise UserError(f"{path} has no label that a person has set. {advice}")
    left_out.add("having no label", *(row.path for row in found.blank))
    left_out.add("guesses that nobody has confirmed", *(row.path for row in found.guessed))
    picked = set()
    if (how := table.find(columns.CHOSEN)) is not None:
        purposes = (columns.SUGGESTED, columns.LEAST_CERTAIN)
        picked = {line for line, cells in table if cell_text(cells[how]).casefold() in purposes}
    files = locate_existing(path, [row.path for row in rows])
    return [
        Check(row.path, file, found.classes.get(row.label, UNKNOWN), row.line in picked)
        for row, file in zip(rows, files, strict=True)
    ]


def checks_in_folders(dataset: Dataset, classes: list[str]) -> list[Check]:
    """A folder that `predict --sort` had to rename stands for its class."""
    class_of = {folder: name for name, folder in folder_names(classes).items()}
    labelled = zip(dataset.images, dataset.labels, strict=True)
    checks = [Check(str(file), str(file), class_of.get(own, own)) for file, own in labelled]
    return checks + [Check(str(file), str(file), UNKNOWN) for file in dataset.strangers]


def pair(
    answers: AnswerFile, checks: list[Check], fitted: FittedImages | None, left_out: LeftOut
) -> Pairs:
    """Each distinct checked image that has an answer, and that the model was not fitted to."""
    declared = Declared(answers.classes)
    truth: dict[int, str] = {}
    first_rows: dict[str | int, int] = {}
    drawn, learnt, any_picked = set(), set(), False
    for check in checks:
        row = answers.find(check.name, check.file)
        if row is None or answers.labels[row] == UNREADABLE:
            left_out.add("having no answer", check.name)
            continue
        file = check.file or answers.files[row]
        if fitted and file and file in fitted:
            left_out.add("images that the model was fitted to", check.name)
            learnt.add(row)
            continue
        own = declared.matches(check.label)
        label = declared.names[own[0]] if own else check.label
        first = first_rows.setdefault(digest_file(file) if file else row, row)
        if first in truth:
            left_out.add("repeats of a checked image", check.name)
        if truth.setdefault(first, label) != label:
            raise UserError(
                f"The same image is checked as '{truth[first]}' and as '{label}': "
                f"{answers.names[first]} and {check.name}. Remove one of them."
            )
        drawn.add(row)
        any_picked |= check.is_picked
    if not truth:
        problem = f"None of the checked images can be compared with {answers.path}."
        raise UserError(" ".join([problem, *left_out.notes]))
    if edited := [answers.names[row] for row in truth if np.isnan(answers.confidence[row])]:
        raise UserError(
            f"{answers.path} has been edited, and no longer has the model's answers for "
            f"{some(edited, 3)}. Run predict into a new file, and assess that."
        )
    answered = np.flatnonzero(~np.isnan(answers.confidence))
    unchecked = np.setdiff1d(answered, list(drawn | learnt))
    rows, labels = np.array(list(truth)), np.array(list(truth.values()))
    return Pairs(rows, labels, np.array(sorted(drawn)), unchecked, any_picked)
