"""A CSV file of paths and labels."""

import os
import unicodedata
from pathlib import Path

from damsl_registry import UserError
from damsl_registry.contracts import Dataset, DatasetReader
from damsl_registry.tables import read_table

PATH = ("path", "file", "filename", "file name", "filepath", "file path", "image", "image path")
LABEL = ("label", "class", "category")


class LabelCsv(DatasetReader):
    """Relative paths start at the file's folder. A repeated row counts once."""

    generic = True

    def recognises(self, path: Path) -> bool:
        return path.is_file()

    def read(self, path: Path | None, downloads: Path) -> Dataset:
        if path is None:
            raise UserError("Name a CSV file with the columns path and label.")
        table = read_table(path, {"path": PATH, "label": LABEL})
        grouped = table.find("group") is not None
        columns = zip(table.column(*PATH), table.column(*LABEL), table.column("group"), strict=True)
        rows: dict[tuple[str, str], tuple[str, str]] = {}
        spellings: dict[str, str] = {}
        for row, (name, label, group) in enumerate(columns):
            file = _locate(path.parent, name)
            if file is None:
                raise table.error(row, f"there is no file '{name}' in {path.parent}.", "path")
            if not label:
                raise table.error(row, f"'{name}' has no label. Add one or drop the row.", "label")
            label = " ".join(unicodedata.normalize("NFC", label).split())
            if (first := spellings.setdefault(_essence(label), label)) != label:
                raise table.error(
                    row,
                    f"'{label}' and '{first}' differ only in letter case or stray marks. Spell "
                    "them alike if they are one class, or rename one if they are two.",
                    "label",
                )
            rows.setdefault((file, label), (name, group.casefold() or file))
        files, labels = zip(*rows, strict=True)
        ids, groups = zip(*rows.values(), strict=True)
        return Dataset(files, labels, ids, groups if grouped else None)


def _essence(label: str) -> str:
    plain = unicodedata.normalize("NFKC", label).casefold()
    return "".join(filter(str.isprintable, plain)).rstrip(".") or label


def _locate(folder: Path, name: str) -> str | None:
    """Find a file whose path may have been written on another operating system."""
    for spelling in (name, name.replace("\\", "/")):
        for form in ("NFC", "NFD"):
            text = unicodedata.normalize(form, os.path.expanduser(spelling))
            if os.path.isfile(file := os.path.normpath(folder / text)):
                return file
    return None
