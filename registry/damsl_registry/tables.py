"""Reads CSV files as people and spreadsheets save them. Every table comes in through here."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from damsl_registry.errors import UserError

SEPARATORS = ",;\t|"
HEADER_WITHIN = 50


@dataclass(frozen=True)
class Table:
    path: Path
    separator: str
    header: list[str]
    rows: list[list[str]]
    """Stripped cells, as many in each row as the header has."""
    lines: list[int]
    """The line of the file on which each row ends."""

    def find(self, *names: str) -> int | None:
        """The column with the first of these names that is present, whatever its letter case."""
        folded = [_fold(title) for title in self.header]
        for name in map(_fold, names):
            if folded.count(name) > 1:
                raise UserError(f"{self.path} has two columns named '{name}'. Remove one.")
            if name in folded:
                return folded.index(name)
        return None

    def column(self, *names: str) -> list[str]:
        """The cells of a column, all empty if the table has none."""
        index = self.find(*names)
        return ["" if index is None else row[index] for row in self.rows]

    def error(self, row: int, problem: str, column: str | None = None) -> UserError:
        place = f", column '{column}'" if column else ""
        return UserError(f"{self.path}, row {self.lines[row]}{place}: {problem}")


def read_table(path: Path, required: Mapping[str, Sequence[str]]) -> Table:
    """Read the table whose header has each required column, by its name or one of its aliases.

    The separator is the one under which that header appears; rows above it are titles.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
        return _parse(path, text, required)
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except (OSError, csv.Error) as error:
        raise UserError(f"{path} cannot be read as a table: {error}") from error


def _parse(path: Path, text: str, required: Mapping[str, Sequence[str]]) -> Table:
    wanted = [{_fold(name) for name in (column, *aliases)} for column, aliases in required.items()]
    for separator in SEPARATORS:
        records = _records(text, separator)
        for _, header in islice(records, HEADER_WITHIN):
            if all(names & set(map(_fold, header)) for names in wanted):
                return _body(path, separator, header, records)
    raise UserError(
        f"{path} has no header row with the columns {' and '.join(required)}. Add one, and "
        "separate cells with commas, semicolons or tabs."
    )


def _records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for record in reader:
        cells = [cell.strip() for cell in record]
        if any(cells):
            yield reader.line_num, cells


def _body(
    path: Path, separator: str, header: list[str], records: Iterator[tuple[int, list[str]]]
) -> Table:
    named = [index for index, title in enumerate(header) if title]
    width = named[-1] + 1
    table = Table(path, separator, [header[index] for index in named], [], [])
    for line, cells in records:
        if cells == header:  # Two exports joined end to end.
            continue
        table.lines.append(line)
        if len(cells) < width:
            missing = next(header[index] for index in named if index >= len(cells))
            raise table.error(-1, f"the row ends after {len(cells)} of {width} cells.", missing)
        if any(cells[width:]):
            raise table.error(
                -1,
                f"column {width + 1} and beyond have no header. "
                f"Remove the extra cells, or quote cells that contain '{separator}'.",
            )
        table.rows.append([cells[index] for index in named])
    if not table.rows:
        raise UserError(f"{path} has a header but no rows.")
    return table


def _fold(name: str) -> str:
    return name.casefold().replace("_", " ").replace("-", " ")
