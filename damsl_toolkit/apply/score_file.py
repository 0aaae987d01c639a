"""Reads the file that `boost` is given: id, label (empty where unknown), one column a class."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from damsl_registry import UserError
from damsl_registry.errors import some
from damsl_registry.tables import Table, read_table

LARGEST = 1e15
"""Squares of larger scores would overflow."""
UNKNOWN = {"", "na", "n/a", "#n/a", "nan", "none", "null", "?", "-"}
TOTALS = {"total", "totals", "grand total", "sum"}
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class ScoreFile:
    ids: list[str]
    classes: list[str]
    labels: np.ndarray
    """Positions in `classes`, or -1 where unknown."""
    scores: np.ndarray


def read_scores(path: Path) -> ScoreFile:
    table = read_table(path, {"id": (), "label": ()})
    columns = _score_columns(table)
    classes = [table.header[column] for column in columns]
    if len(set(classes)) < max(len(classes), 2):
        raise UserError(
            f"{path} needs, beside id and label, one column for each of two or more classes, "
            f"each named differently. It has: {some(classes) or 'none'}."
        )
    labels = _labels(table, classes)
    scores = _numbers(table, columns)
    if unlabelled := [name for index, name in enumerate(classes) if index not in labels]:
        raise UserError(
            f"In {path} no row is labelled {some(unlabelled)}. Label at least one row of each "
            "class, and remove columns that are not scores."
        )
    ids = table.column("id")
    rows = slice(-1 if labels[-1] < 0 and ids[-1].casefold().rstrip(":") in TOTALS else None)
    return ScoreFile(ids[rows], classes, labels[rows], scores[rows])


def _score_columns(table: Table) -> list[int]:
    """All but id, label, and columns of remarks: no number in them, and no label names them."""
    named, taken = (
        set(map(_fold, set(table.column("label")))),
        (table.find("id"), table.find("label")),
    )
    return [
        index
        for index, title in enumerate(table.header)
        if index not in taken
        and (_fold(title) in named or any(NUMBER.match(row[index]) for row in table.rows))
    ]


def _labels(table: Table, classes: list[str]) -> np.ndarray:
    known: dict[str, int] = {name: index for index, name in enumerate(classes)}
    cells = table.column("label")
    for row, cell in enumerate(cells):
        if cell not in known:
            matches = [i for i, name in enumerate(classes) if _fold(name) == _fold(cell)]
            if len(matches) != 1 and (matches or cell.casefold() not in UNKNOWN):
                problem = f"'{cell}' has no column of its own. The columns are {some(classes)}."
                raise table.error(row, problem, "label")
            known[cell] = matches[0] if matches else -1
    return np.array([known[cell] for cell in cells])


def _fold(name: str) -> str:
    """pandas writes the label 3 as 3.0 when other labels are missing."""
    return " ".join(re.sub(r"^(-?\d+)[.,]0+$", r"\1", name).casefold().split())


def _numbers(table: Table, columns: list[int]) -> np.ndarray:
    cells = [row[column] for row in table.rows for column in columns]

    def error(index: int, problem: str) -> UserError:
        row, column = divmod(index, len(columns))
        return table.error(row, f"'{cells[index]}' {problem}", table.header[columns[column]])

    commas = [index for index, cell in enumerate(cells) if "," in cell]
    if commas and any("." in cell for cell in cells):
        raise error(
            commas[0], "has a comma, but the file has decimal points. Use only one of them."
        )
    if commas and all(GROUPED.fullmatch(cells[index]) for index in commas):
        raise error(commas[0], "may have a decimal or a thousands comma. Write it with a point.")
    values = np.empty(len(cells))
    for index, cell in enumerate(cells):
        plain = cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")
        number = plain.removesuffix("%").rstrip()
        if not NUMBER.fullmatch(number) or abs(value := float(number)) >= LARGEST:
            raise error(index, "is not a finite number. Give every row a score for every class.")
        values[index] = value / 100 if plain.endswith("%") else value
    return values.reshape(-1, len(columns))
