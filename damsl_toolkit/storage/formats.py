"""Every file that the toolkit writes: written whole or not at all, and carrying its format."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zlib import crc32

from safetensors import SafetensorError, safe_open

from damsl_registry import UserError
from damsl_toolkit.storage.atomic import replacing, write_text
from damsl_toolkit.storage.identity import tensor_bytes

if TYPE_CHECKING:
    from torch import Tensor

VERSIONS = {"cache": 2, "checkpoint": 1, "episodes": 1, "model": 2, "result": 2, "weights": 1}
CHECKSUMS_SINCE = {"cache": 1, "model": 2}
"""The format from which a file without a checksum is damaged. Others are checked if they have one.

Every file of tensors is given one. Results are not, since people may annotate them.
"""
HEADER = "damsl_toolkit"


def write_json(path: Path, kind: str, content: Mapping[str, Any]) -> None:
    write_text(path, encode_json(kind, content))


def encode_json(kind: str, content: Mapping[str, Any]) -> str:
    return _stamped(kind, content, checksum=kind in CHECKSUMS_SINCE)


def read_json(path: Path, kind: str) -> dict[str, Any]:
    """Return the content, with the file's `format` in it."""
    return _unstamped(path, kind, path.read_bytes())


def write_tensors(
    path: Path, kind: str, tensors: Mapping[str, "Tensor"], notes: Mapping[str, Any] | None = None
) -> None:
    from safetensors.torch import save_file

    own, header = _to_save(kind, tensors, notes or {})
    with replacing(path) as partial:
        try:
            save_file(own, partial, header)  # As bytes, a large model would be in memory thrice.
        except SafetensorError as error:
            raise UserError(f"Cannot write {path}: {error}") from error


def encode_tensors(kind: str, tensors: Mapping[str, "Tensor"]) -> bytes:
    from safetensors.torch import save

    return save(*_to_save(kind, tensors, {}))


def _to_save(
    kind: str, tensors: Mapping[str, "Tensor"], notes: Mapping[str, Any]
) -> tuple[dict[str, "Tensor"], dict[str, str]]:
    """The tensors, each in memory of its own as safetensors demands, and the file's metadata."""
    own, taken = {}, set()
    for name, tensor in tensors.items():
        plain = tensor.detach().cpu().contiguous()
        memory = plain.untyped_storage().data_ptr()
        own[name] = plain.clone() if memory in taken else plain
        taken.add(memory)
    notes = {**notes, "tensor_checksum": _tensor_checksum(own)}
    return own, {HEADER: _stamped(kind, notes, checksum=True)}


def read_tensors(
    path: Path, kind: str, foreign: bool = False
) -> tuple[dict[str, "Tensor"], dict[str, Any]]:
    """Return the tensors, and the notes with the file's `format` among them.

    `foreign` admits files that other programs wrote, which have no notes.
    """
    with _opened(path, kind) as file:
        notes = _notes(path, kind, file, foreign)
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    expected = notes.pop("tensor_checksum", None)
    if expected is not None and expected != _tensor_checksum(tensors):
        raise _damaged(path, kind)
    return tensors, notes


def read_notes(path: Path, kind: str) -> dict[str, Any]:
    """The notes alone. The tensors are neither read nor checked, and torch is not imported."""
    with _opened(path, kind, "numpy") as file:
        notes = _notes(path, kind, file, foreign=False)
    notes.pop("tensor_checksum", None)
    return notes


@contextmanager
def _opened(path: Path, kind: str, framework: str = "pt") -> Iterator[Any]:
    try:
        with safe_open(path, framework) as file:
            yield file
    except SafetensorError as error:
        raise UserError(
            f"{path} is damaged or is no safetensors {kind} file ({error}). Copy or make it again."
        ) from error


def _notes(path: Path, kind: str, file: Any, foreign: bool) -> dict[str, Any]:
    header = (file.metadata() or {}).get(HEADER)
    return {} if foreign and header is None else _unstamped(path, kind, header or "")


def _stamped(kind: str, content: Mapping[str, Any], checksum: bool) -> str:
    stamp = {"kind": kind, "format": VERSIONS[kind]}
    stamped = {**stamp, **content, **stamp}  # First in the file, whatever the content says.
    if checksum:
        stamped["checksum"] = _json_checksum(stamped)
    return json.dumps(stamped)


def _unstamped(path: Path, kind: str, text: str | bytes) -> dict[str, Any]:
    try:
        content = json.loads(text)
        found, version = content["kind"], content["format"]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise _damaged(path, kind) from error
    if found != kind or not isinstance(version, int):
        raise _damaged(path, kind)
    if version > VERSIONS[kind]:
        raise UserError(f"{path} was written by a newer release. Upgrade damsl-toolkit to open it.")
    expected = content.pop("checksum", None)
    required = kind in CHECKSUMS_SINCE and version >= CHECKSUMS_SINCE[kind]
    if (required or expected is not None) and expected != _json_checksum(content):
        raise _damaged(path, kind)
    del content["kind"]
    return content


def _json_checksum(content: Mapping[str, Any]) -> int:
    return crc32(json.dumps(content).encode())


def _tensor_checksum(tensors: Mapping[str, "Tensor"]) -> int:
    total = 0
    for name, tensor in sorted(tensors.items()):
        total = crc32(f"{name} {tensor.dtype} {list(tensor.shape)}".encode(), total)
        total = crc32(tensor_bytes(tensor), total)
    return total


def _damaged(path: Path, kind: str) -> UserError:
    return UserError(f"{path} is damaged or is no damsl-toolkit {kind} file. Make it again.")
