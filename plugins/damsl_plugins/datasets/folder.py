"""One folder of images per class."""

import os
import unicodedata
from collections.abc import Mapping
from pathlib import Path

from damsl_registry import UserError
from damsl_registry.contracts import Dataset, DatasetReader
from damsl_registry.errors import some
from damsl_registry.files import SUFFIXES, image_files, is_clutter, subfolders

SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}


class ClassFolders(DatasetReader):
    generic = True

    def recognises(self, path: Path) -> bool:
        return path.is_dir()

    def read(self, path: Path | None, downloads: Path) -> Dataset:
        if path is None or not path.is_dir():
            raise UserError("Name a folder that holds one folder of images per class.")
        return from_classes(path, list_classes(path))


def list_classes(root: Path) -> dict[str, list[str]]:
    """Each class's files, at any depth. A lone folder around the classes is looked into."""
    folders = subfolders(root)
    loose = [n for n in os.listdir(root) if n.lower().endswith(SUFFIXES) and not is_clutter(n)]
    if len(folders) == 1 and not loose and len(subfolders(folders[0])) > 1:
        inner = folders[0]
        if not any(name.lower().endswith(SUFFIXES) for name in os.listdir(inner)):
            return list_classes(inner)
    if len(folders) > 1 and {folder.name.lower() for folder in folders} <= SPLITS:
        raise UserError(
            f"{root} holds splits ({some(f.name for f in folders)}), not classes. Name one of them."
        )
    classes = {
        unicodedata.normalize("NFC", folder.name): list(image_files(folder)) for folder in folders
    }
    if not any(classes.values()):
        found = f"its {len(loose)} images are in no class folder" if loose else "it has no images"
        raise UserError(f"{root} cannot be used: {found}. Lay it out as {root}/CLASS/IMAGE.")
    return classes


def from_classes(root: Path, classes: Mapping[str, list[str]]) -> Dataset:
    files = [file for members in classes.values() for file in members]
    labels = [name for name, members in classes.items() for _ in members]
    start = len(os.path.join(root, ""))
    ids = [file[start:].replace(os.sep, "/") for file in files]
    return Dataset(files, labels, ids, empty=[name for name in classes if not classes[name]])
