"""A fine-tuner fits a backbone to a support set and then scores images."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from damsl_registry.contracts.backbone import Backbone


class Images(ABC):
    """Images, read only when asked for. Copy 0 is clean; copies 1 to `copies` are augmented."""

    copies = 0

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def batches(self, copy: int = 0) -> Iterator[Tensor]:
        """Yield all the images in order, as uint8 [batch, 3, size, size] on the device in use."""

    @abstractmethod
    def features(self, copy: int = 0) -> list[Tensor]:
        """The frozen backbone's features [n, d_i] at each depth, computed once per image."""


@dataclass(frozen=True)
class Task:
    """One few-shot problem. It has no field for query labels, and its queries are shuffled."""

    support: Images
    support_labels: Tensor
    queries: Images


@dataclass(frozen=True)
class Scores:
    """What one encoder says of n images."""

    scores: Tensor
    """Pre-softmax scores [n, sources, n_way]."""
    features: list[Tensor]
    """The features [n, d_i] behind each source."""
    held_out: Tensor | None = None
    """For support images, [n, sources]: scored without their own label? None means in-sample."""


class FineTuner(nn.Module, ABC):
    """Made anew for each support set; once fitted, it is the scorer.

    All that `fit` learns must be in parameters and buffers made by `__init__`, since those are
    what is saved. `backbone` is shared between episodes: copy it before changing it.
    """

    backbone: Backbone
    tuned: Backbone | None
    """The tuned copy of the backbone, if there is one. Meta-learning takes gradients there."""

    def __init__(self, options: Any, backbone: Backbone, n_way: int) -> None:
        super().__init__()
        self.options = options
        self.n_way = n_way
        self.tuned = None
        object.__setattr__(self, "backbone", backbone)  # Not a submodule, so not saved again.

    @abstractmethod
    def fit(self, support: Images, support_labels: Tensor) -> Scores:
        """Learn from the support set, whose labels run from 0 to n_way - 1, and score it."""

    @abstractmethod
    def score(self, queries: Images) -> Scores: ...
