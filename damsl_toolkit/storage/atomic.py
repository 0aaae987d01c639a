"""Writes a file whole or not at all, and leaves what it replaces as its owner set it up."""

import errno
import os
import shutil
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

PARTIAL_NAME = r"\.[0-9a-f]{32}\.partial"
"""Matches the name of a file that is still being written, or whose writer was killed."""
WINDOWS = sys.platform == "win32"
PAUSES = (0.01, 0.05, 0.2, 0.5, 1.0)
"""Seconds between tries on Windows, which cannot replace a file while any process has it open."""
ANY_WRITER = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, whose content becomes that of `path` only if all goes well.

    A link is followed, a file keeps its mode and owner, and a pipe or a device is written through.
    """
    if _is_stream(path):
        with TemporaryDirectory() as folder, _named(path, whole := Path(folder, "whole")):
            yield whole
            with whole.open("rb") as content, path.open("ab") as stream:
                shutil.copyfileobj(content, stream)
        return
    target = _replaceable(path)
    with _partial_beside(target) as partial:
        # A private file's successor is never open to others, even while it is written.
        partial.touch(0o600 if target.exists() else 0o666)
        due = (target if target.exists() else partial).stat()
        yield partial
        with partial.open("ab") as file:
            _set_up_like(partial, due)  # Only now, since a writer may have put a new file there.
            os.fsync(file.fileno())  # Else a power cut could leave neither the old nor the new.
        _move(partial, target)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def write_disposable(path: Path, content: bytes) -> None:
    """A quicker write for the cache, whose files may be lost and which several processes write."""
    with _partial_beside(path) as partial:
        partial.write_bytes(content)
        try:
            os.replace(partial, path)
        except PermissionError:
            if not WINDOWS:  # There it means that another process is reading its equal entry.
                raise


def try_writing(path: Path) -> None:
    """Raise the OSError that `replacing` would, and write nothing. Missing folders are made."""
    if not _is_stream(path):
        with _partial_beside(_replaceable(path)) as partial:
            partial.touch()
    elif not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))


def _is_stream(path: Path) -> bool:
    """A pipe, a device such as /dev/null, or a file that the shell has opened as our output."""
    if path.is_fifo() or path.is_char_device():
        return True
    for descriptor in (1, 2):
        with suppress(OSError):
            if path.is_file() and os.path.samestat(path.stat(), os.fstat(descriptor)):
                return True
    return False


def _replaceable(path: Path) -> Path:
    """The file that `path` means. A rename ignores its permissions, so they are tested here."""
    target = Path(os.path.realpath(path)) if path.is_symlink() else path
    try:
        mode = target.stat().st_mode
    except FileNotFoundError:
        return target
    if not stat.S_ISREG(mode):
        raise OSError(errno.EINVAL, "Not an ordinary file", str(path))
    if not mode & ANY_WRITER or not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "The file is read-only", str(path))
    return target


@contextmanager
def _partial_beside(target: Path) -> Iterator[Path]:
    partial = target.with_name(f".{uuid4().hex}.partial")
    with _named(target, partial, *target.parents):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def _named(path: Path, *stand_ins: Path) -> Iterator[None]:
    """An error that names no file, or one of the stand-ins, is made to name `path`."""
    try:
        yield
    except OSError as error:
        if error.errno is None or error.filename not in (None, *map(str, stand_ins)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error


def _set_up_like(file: Path, due: os.stat_result) -> None:
    if sys.platform != "win32":
        for owner, group in ((-1, due.st_gid), (due.st_uid, -1)):
            with suppress(OSError):  # Only root may give a file away.
                os.chown(file, owner, group)
    with suppress(OSError):  # Some file systems have no modes.
        file.chmod(stat.S_IMODE(due.st_mode))


def _move(partial: Path, target: Path) -> None:
    for pause in PAUSES if WINDOWS else ():
        with suppress(PermissionError):
            return os.replace(partial, target)
        time.sleep(pause)
    os.replace(partial, target)
