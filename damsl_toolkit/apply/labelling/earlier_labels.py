"""Keeps a person's work from being replaced by a command's output."""

from pathlib import Path

from damsl_registry import UserError, columns
from damsl_registry.label_rows import read_label_rows
from damsl_registry.tables import read_table
from damsl_toolkit.apply.sorting import copy_under_free_name


def keep_earlier_labels(output: Path) -> list[str]:
    """Copy `output` aside if a person has put labels in it. Returns a note if so."""
    if not output.is_file() or not _holds_labels(output):
        return []
    copy = copy_under_free_name(output, output.with_stem(f"{output.stem}-checked"))
    return [f"{output} held labels that a person had set. They are kept in {copy}."]


def _holds_labels(path: Path) -> bool:
    """A label file that cannot be read is not as a command wrote it, so it may."""
    try:
        table = read_table(path, {"path": columns.PATH, "label": columns.LABEL})
    except UserError as error:
        return isinstance(error.__cause__, UnicodeDecodeError)
    try:
        rows = read_label_rows(table)
    except UserError:
        return True
    return bool(rows.labelled or rows.strangers)
