"""Reads back the answers that `predict` wrote, and finds an image's row among them."""

import os
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath

import numpy as np

from damsl_registry import columns
from damsl_registry.guesses import Guesses, probability
from damsl_registry.labels import UNKNOWN, UNREADABLE, Declared, tidy
from damsl_registry.paths import locate_existing
from damsl_registry.tables import cell_text, read_table
from damsl_toolkit.storage.identity import digest_file


@dataclass(frozen=True)
class AnswerFile:
    path: Path
    names: list[str]
    """Each row's path, as it is written."""
    labels: np.ndarray
    """[rows]: one of `classes`, `UNKNOWN` or `UNREADABLE`."""
    confidence: np.ndarray
    """[rows]. NaN where the image is unreadable, or a person has edited the row."""
    classes: list[str]

    @classmethod
    def read(cls, path: Path) -> "AnswerFile":
        wanted = {"path": columns.PATH, "label": columns.LABEL, "confidence": columns.CONFIDENCE}
        table = read_table(path, wanted)
        name, label, confidence = (table.require(*titles) for titles in wanted.values())
        guesses = Guesses(table)
        names, labels, chances = [], [], []
        classes: list[str] = []
        for line, cells in table:
            names.append(cell_text(cells[name]))
            labels.append(tidy(cell_text(cells[label])))
            if not guesses.is_guess(cells):
                chances.append(np.nan)
                continue
            if (chance := probability(cells[confidence])) is None:
                problem = f"'{cells[confidence]}' is not a number from 0 to 1."
                raise table.error(line, problem, confidence)
            if not labels[-1]:
                raise table.error(line, "there is a confidence but no label.", label)
            chances.append(chance)
            classes = classes or guesses.classes(cells)
        labels, classes = _spelt_as_classes(labels, classes, chances)
        return cls(path, names, np.array(labels), np.array(chances), classes)

    @cached_property
    def files(self) -> list[str | None]:
        """None for those that are no longer there."""
        return locate_existing(self.path, self.names)

    def find(self, name: str, file: str | None) -> int | None:
        """The row of an image: by its file or content, or by its name if a file is gone."""
        if file:
            row = self._by_file.get(os.path.realpath(file))
            if row is None:
                row = self._by_content.get(digest_file(file))
            if row is not None:
                return row
        path = PureWindowsPath(name)  # It takes either slash, and any letter case.
        same_name = self._by_name.get(path.name.casefold(), [])
        for row in same_name:
            was_moved = len(same_name) == 1 and self.files[row] is None
            is_gone = file is None or self.files[row] is None
            if was_moved or (is_gone and PureWindowsPath(self.names[row]) == path):
                return row
        return None

    @cached_property
    def _by_content(self) -> dict[str, int]:
        readable = np.flatnonzero(self.labels != UNREADABLE).tolist()
        return {digest_file(file): row for row in readable if (file := self.files[row])}

    @cached_property
    def _by_file(self) -> dict[str, int]:
        return {os.path.realpath(file): row for row, file in enumerate(self.files) if file}

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row, name in enumerate(self.names):
            rows[PureWindowsPath(name).name.casefold()].append(row)
        return rows


def _spelt_as_classes(
    labels: list[str], classes: list[str], chances: list[float]
) -> tuple[list[str], list[str]]:
    """The labels as their columns spell them, and the classes with any that have no column."""
    declared = Declared([*classes, UNKNOWN, UNREADABLE])
    spelt = {}
    for label in dict.fromkeys(labels):
        own = declared.matches(label)
        spelt[label] = declared.names[own[0]] if own else label
    guessed = {spelt[label] for label in np.array(labels)[~np.isnan(chances)].tolist()}
    others = sorted(guessed - set(declared.names))
    return [spelt[label] for label in labels], [*classes, *others]
