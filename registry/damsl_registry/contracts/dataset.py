"""A dataset turns a path or a name into images and labels."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from damsl_registry.augmentation import Augmentation


@dataclass(frozen=True)
class Dataset:
    """Labelled images. The sequences run in parallel."""

    images: Sequence[Any]
    """File paths, PIL images, arrays or tensors."""
    labels: Sequence[str]
    ids: Sequence[str]
    """Names that find each image again in another copy of the data, such as relative paths."""
    groups: Sequence[str] | None = None
    """The patient or object that each image shows, where that is known."""
    empty: Sequence[str] = ()
    """Classes that are named but have no image."""
    augmentation: Augmentation = field(default_factory=Augmentation)


class DatasetReader(ABC):
    """Reads `--data NAME:PATH`, `--data NAME`, and any `--data PATH` that it recognises."""

    generic = False
    """Whether to step back when another reader recognises the same path."""

    def recognises(self, path: Path) -> bool:
        return False

    @abstractmethod
    def read(self, path: Path | None, downloads: Path) -> Dataset:
        """List the data at `path`. Without a path, fetch it into `downloads` if that can be."""
