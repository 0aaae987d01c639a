"""Finds the image files in a folder, as dataset plugins and `predict` both need to."""

import os
from collections.abc import Iterator
from pathlib import Path

SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp", ".gif"),
    *(".ppm", ".pgm", ".jp2", ".avif", ".heic", ".heif"),
)


def is_clutter(name: str) -> bool:
    """Whether a file or folder was left by an operating system or an archiver."""
    return name.startswith(".") or name in {"__MACOSX", "@eaDir", "$RECYCLE.BIN"}


def subfolders(folder: Path) -> list[Path]:
    return [Path(entry.path) for entry in _visible(folder) if entry.is_dir()]


def image_files(folder: Path | str, above: frozenset[str] = frozenset()) -> Iterator[str]:
    """Yield the images at any depth, sorted by name. Links are followed, but not in circles."""
    real = os.path.realpath(folder)
    if real in above:
        return
    for entry in _visible(folder):
        if entry.is_dir():
            yield from image_files(entry.path, above | {real})
        elif entry.name.lower().endswith(SUFFIXES):
            yield entry.path


def _visible(folder: Path | str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return sorted((e for e in entries if not is_clutter(e.name)), key=lambda e: e.name)
