"""The images that a user names for `predict`."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path

from damsl_registry import UserError
from damsl_registry.files import SUFFIXES, image_files, is_clutter


def find_images(arguments: Sequence[str]) -> list[str]:
    """Files as they are named; folders and globs expanded in place, in sorted order."""
    found = []
    for argument in arguments:
        if os.path.isfile(argument):
            found += [] if _is_junk(argument) else [argument]
            continue
        pattern = os.path.expanduser(argument)
        matches = (
            [argument] if os.path.isdir(argument) else sorted(glob.glob(pattern, recursive=True))
        )
        own: list[str] = []
        for match in matches:
            if os.path.isdir(match):
                own += image_files(match) if match == argument or not _is_junk(match) else ()
            elif match.lower().endswith(SUFFIXES) and not _is_junk(match):
                own.append(match)
        if not own:
            problem = "holds no images" if matches else "does not exist"
            raise UserError(f"{argument} {problem}. Name image files, folders of them, or a glob.")
        found += dict.fromkeys(own)
    if not found:
        raise UserError("None of these files is an image. Name image files, folders or a glob.")
    return found


def _is_junk(path: str) -> bool:
    name = os.path.basename(path)
    return (
        is_clutter(name)
        or name.lower() in {"thumbs.db", "desktop.ini"}
        or "__MACOSX" in Path(path).parts
    )
