"""What a process needs in order to do any job: plugins, the store, a device and some memory."""

from collections.abc import Hashable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any
from uuid import uuid4

import torch
from cachetools import LRUCache
from torch import Tensor

from damsl_registry import UserError
from damsl_registry.lookup import Registry
from damsl_toolkit.runtime.guard import seeded
from damsl_toolkit.storage.store import Store, default_home

MEMO_BYTES = 192 * 2**20
BYTES_AN_ENTRY = 1000
"""About what a key and a tensor's own objects take, which matters for small features."""


@dataclass(frozen=True)
class Setup:
    """All that a worker needs to make an equal workspace."""

    home: Path
    plugins: tuple[Path, ...]
    device: str
    run: str = field(default_factory=lambda: uuid4().hex)


class Workspace:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.registry = Registry(setup.plugins)
        self.store = Store(setup.home)
        self.device = _choose_device(setup.device)
        self.built: dict[Hashable, Any] = {}
        """The networks that this process has built, so that its jobs share them."""
        self.memo: LRUCache[Hashable, Tensor] = LRUCache(MEMO_BYTES, _size)
        """Recently used pixels and features, of one image an entry."""

    def __reduce__(self) -> tuple[type, tuple[Setup]]:
        """A copy or a pickle starts afresh: all else here can be rebuilt."""
        return Workspace, (self.setup,)

    @classmethod
    def open(cls, plugins: Iterable[str | PathLike[str]] = (), device: str = "auto") -> "Workspace":
        return cls(Setup(default_home(), tuple(Path(file).resolve() for file in plugins), device))

    def remember_up_to(self, n_bytes: int) -> None:
        """Start a larger memory, for a job that goes over many images several times."""
        self.memo = LRUCache(n_bytes, _size)

    def has_room(self, count: int, n_bytes: int) -> bool:
        """Whether the memory can hold so many tensors of this size."""
        return count * (n_bytes + BYTES_AN_ENTRY) <= self.memo.maxsize

    def precision(self, setting: str) -> torch.dtype:
        """What a recipe's `precision` comes to on this device."""
        if setting == "auto":
            return torch.bfloat16 if self._has_bfloat16 else torch.float32
        return getattr(torch, setting)

    def seeded(self, seed: int) -> AbstractContextManager[None]:
        """Give a component its own random stream, and leave the caller's as it was."""
        return seeded(seed, self.device)

    @cached_property
    def _has_bfloat16(self) -> bool:
        if self.device.type == "cuda":
            return torch.cuda.is_bf16_supported(including_emulation=False)
        if self.device.type != "cpu":
            return False
        if hasattr(torch.cpu, "get_capabilities"):
            return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        return torch.cpu._is_avx512_bf16_supported()  # Older releases have no public way.


def _size(tensor: Tensor) -> int:
    """Never more than the whole memory, which the cache would refuse."""
    return min(tensor.nbytes + BYTES_AN_ENTRY, MEMO_BYTES)


def _choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cpu"
        if torch.cuda.is_available():
            name = "cuda"
        elif torch.backends.mps.is_available():
            name = "mps"
    try:
        return torch.empty(0, device=name).device
    except Exception as error:
        raise UserError(f"The device '{name}' is not available. Use auto or cpu.") from error
