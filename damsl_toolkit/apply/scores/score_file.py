"""Reads the file that `boost` is given: id, label (empty where unknown), one column a class."""

import re
import unicodedata
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from damsl_registry import UserError, columns
from damsl_registry.errors import some
from damsl_registry.guesses import HOW_TO_CONFIRM, Guesses
from damsl_registry.labels import (
    UNKNOWN,
    UNREADABLE,
    Declared,
    LabelError,
    is_no_label,
    name_classes,
    tidy,
)
from damsl_registry.left_out import LeftOut
from damsl_registry.limits import check_class_count
from damsl_registry.tables import Table, cell_text, read_table

TOTALS = {"total", "totals", "grand total", "sum"}
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
SPACE_IN_THOUSANDS = re.compile(r"(?<=\d) (?=\d{3}\b)")
ROWS_SAMPLED = 20
"""The first rows tell columns of numbers from columns of remarks."""
MOST_OTHER_COLUMNS = 1_000
"""A header with more than these beyond the limit of classes is refused without reading a row."""
UNLABELLED = -1


@dataclass(frozen=True)
class ScoreFile:
    ids: list[str]
    classes: list[str]
    labels: np.ndarray
    """[rows]: positions in `classes`, or `UNLABELLED`."""
    scores: np.ndarray
    """[rows, classes]: finite, or -inf. [rows, 0] if the file has labels alone."""
    is_kept: np.ndarray
    """For each of the file's rows but a total, whether it is among these."""
    notes: list[str]
    """What was left out, and why."""


def read_scores(path: Path, needs_scores: bool = True) -> ScoreFile:
    """Without scores, the labels name the classes.

    A file with no empty label is taken for answers, in which an unchecked guess is no label. In
    any other, a confidence column is the user's own, and says nothing of the labels.
    """
    table = read_table(path, {"label": columns.LABEL})
    label_column, left_out = table.require(*columns.LABEL), LeftOut()
    check_class_count(len(table.header) - MOST_OTHER_COLUMNS, path)
    numeric = _numeric_columns(table)
    check_class_count(len(numeric) - len(columns.OWN_TITLES), path)  # Ids may be numbers too.
    given = table.column(*columns.LABEL)
    named = _named_columns(table, set(given), label_column)
    id_column = _id_column(table, named)
    score_columns = _score_columns(table, named, numeric, {id_column, label_column}, left_out)
    titles = [table.header[column] for column in score_columns]
    if titles or needs_scores:
        _check_titles(path, titles)
    classes = Declared(list(map(columns.class_of, titles)) or _classes_of(table, label_column))
    ids, labels, numbers = [], [], _Numbers(table, score_columns)
    positions: dict[str, int] = {}
    guesses, n_guess, is_kept = Guesses(table), 0, []
    is_answers = not any(is_no_label(label) for label in set(given) - {UNKNOWN, UNREADABLE})
    for row, (line, cells) in enumerate(table):
        name, label = str(row + 1) if id_column is None else cell_text(cells[id_column]), given[row]
        if is_answers and guesses.is_guess(cells):
            label, n_guess = "", n_guess + 1
        if label not in positions:
            try:
                position = classes.find(label)
            except LabelError as error:
                raise table.error(line, str(error), label_column) from error
            positions[label] = UNLABELLED if position is None else position
        is_last_unlabelled = row == len(given) - 1 and positions[label] == UNLABELLED
        if is_last_unlabelled and name.casefold().rstrip(":") in TOTALS:
            left_out.add("a total", f"row {line}")
        elif label == UNREADABLE:
            left_out.add("unreadable images, which have no scores", f"row {line}")
            is_kept.append(False)
        else:
            is_kept.append(True)
            ids.append(name)
            labels.append(positions[label])
            numbers.add(line, cells)
    scores = numbers.finish()
    used = set(positions.values())
    notes = (
        [f"{n_guess:,} rows have only a guess, not a label. {HOW_TO_CONFIRM}"] if n_guess else []
    )
    if lacking := [name for index, name in enumerate(classes.names) if index not in used]:
        problem = (
            f"In {path} no row is labelled {some(lacking)}. Label at least one row of each "
            "class, and remove columns that are not scores."
        )
        raise UserError(" ".join([problem, *notes]))
    table.count_skipped_rows(left_out)
    notes = left_out.notes + notes
    return ScoreFile(ids, classes.names, np.array(labels), scores, np.array(is_kept), notes)


def _classes_of(table: Table, label_column: int) -> list[str]:
    first_lines: dict[str, int] = {}
    for line, cells in table:
        first_lines.setdefault(tidy(cell_text(cells[label_column])), line)
    try:
        names = name_classes(label for label in first_lines if not is_no_label(label))
    except LabelError as error:
        raise table.error(first_lines[error.label], str(error), label_column) from error
    classes = sorted(set(names.values()))
    check_class_count(len(classes), table.path)
    if len(classes) < 2:
        raise UserError(f"In {table.path}, label some rows of at least two classes.")
    return classes


def _numeric_columns(table: Table) -> set[int]:
    """Those in which most of the first rows have a number."""
    rows = [cells[: len(table.header)] for _, cells in islice(table, ROWS_SAMPLED)]
    return {
        column
        for column, cells in enumerate(zip(*rows, strict=True))
        if sum(_number(cell) is not None for cell in cells) >= len(cells) / 2
    }


def _named_columns(table: Table, labels: set[str], label_column: int) -> set[int]:
    """Those whose class is some row's label."""
    titles = set(table.header)
    candidates = [
        column
        for column, title in enumerate(table.header)
        if title and column != label_column and title + columns.CLASS_MARK not in titles
    ]
    declared = Declared([columns.class_of(table.header[column]) for column in candidates])
    return {candidates[position] for label in labels for position in declared.matches(label)}


def _id_column(table: Table, named: set[int]) -> int | None:
    for name in columns.ID:
        if (column := table.find(name)) is not None and column not in named:
            return column
    return 0 if columns.is_row_number(table.header[0]) else None


def _score_columns(
    table: Table, named: set[int], numeric: set[int], taken: set[int | None], left_out: LeftOut
) -> list[int]:
    """Every column of numbers must be a class's, so that none is dropped for want of a label."""
    confidence, found = table.find(*columns.CONFIDENCE), []
    for column, title in enumerate(table.header):
        if column in taken or (not title and (column == 0 or column not in numeric)):
            continue
        if not title:
            raise UserError(f"Column {column + 1} of {table.path} has numbers but no title.")
        is_own = column == confidence or columns.is_row_number(title)
        if column in named or (column in numeric and not is_own):
            found.append(column)
        else:
            left_out.add("columns that are not scores", title)
    check_class_count(len(found), table.path)
    return found


def _check_titles(path: Path, titles: list[str]) -> None:
    if len(set(titles)) < max(len(titles), 2):
        raise UserError(
            f"{path} needs, beside id and label, one column for each of two or more "
            f"classes, each named differently. It has: {some(titles) or 'none'}."
        )


def _number(cell: str) -> float | None:
    """As spreadsheets write them, too: with a decimal comma, a true minus sign or a per cent."""
    plain = SPACE_IN_THOUSANDS.sub("", unicodedata.normalize("NFKC", cell_text(cell)))
    plain = plain.replace(",", ".").replace("\N{MINUS SIGN}", "-")
    plain = plain.replace("\N{INFINITY}", "inf")
    try:
        return float(plain[:-1]) / 100 if plain.endswith("%") else float(plain)
    except ValueError:
        return None


class _Numbers:
    """Collects the scores row by row, as floats and not as strings."""

    def __init__(self, table: Table, score_columns: Sequence[int]) -> None:
        self._table, self._columns = table, score_columns
        self._values, self._lines = array("d"), array("q")
        self._has_points = self._has_decimal_commas = False
        self._first_comma: tuple[int, int] | None = None

    def add(self, line: int, row: list[str]) -> None:
        cells = [row[column] for column in self._columns]
        self._has_points = self._has_points or "." in "".join(cells)
        try:
            values = list(map(float, cells))
        except ValueError:
            values = [self._unusual(line, column, row[column]) for column in self._columns]
        self._values.extend(values)
        self._lines.append(line)

    def finish(self) -> np.ndarray:
        """[rows, classes]"""
        if self._first_comma and self._has_points:
            problem = "has a comma, but the file has decimal points. Use only one of them."
            raise self._error(*self._first_comma, problem)
        if self._first_comma and not self._has_decimal_commas:
            problem = "may have a decimal or a thousands comma. Write it with a point."
            raise self._error(*self._first_comma, problem)
        scores = np.array(self._values).reshape(len(self._lines), len(self._columns))
        faulty = np.isnan(scores) | np.isposinf(scores)
        if faulty.any():
            row, position = divmod(int(faulty.argmax()), len(self._columns))
            problem = "is not a finite number. Give every row a score, or -inf, for every class."
            raise self._error(self._lines[row], self._columns[position], problem)
        return scores

    def _unusual(self, line: int, column: int, cell: str) -> float:
        if "," in cell:
            self._first_comma = self._first_comma or (line, column)
            self._has_decimal_commas |= not GROUPED.fullmatch(cell.strip())
        value = _number(cell)
        return np.nan if value is None else value

    def _error(self, line: int, column: int, problem: str) -> UserError:
        cells = next(cells for own, cells in self._table if own == line)
        return self._table.error(line, f"'{cells[column].strip()}' {problem}", column)
