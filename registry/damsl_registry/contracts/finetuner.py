"""A fine-tuner fits a backbone to a support set and then scores images."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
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

    def maps(self, copy: int = 0) -> Tensor:
        """The frozen backbone's feature maps [n, channels, h, w]. Declare `Traits(maps=True)`."""
        raise NotImplementedError("These images have no feature maps.")


@dataclass(frozen=True)
class Task:
    """One few-shot problem. It has no field for query labels, and its queries are shuffled."""

    support: Images
    support_labels: Tensor
    """[support], from 0 to n_way - 1."""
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
    maps: Tensor | None = None
    """[n, channels, h, w]. The engine adds these for a head that asks; a fine-tuner need not."""

    def only(self, positions: Sequence[int]) -> "Scores":
        """Those of some of the images."""
        index = torch.tensor(positions, dtype=torch.long)
        held_out = None if self.held_out is None else self.held_out[index]
        maps = None if self.maps is None else self.maps[index]
        return Scores(self.scores[index], [depth[index] for depth in self.features], held_out, maps)


class FineTuner(nn.Module, ABC):
    """Made anew for each support set; once fitted, it is the scorer.

    All that `fit` learns must be in parameters and buffers made by `__init__`, since those are
    what is saved. `backbone` is shared between episodes: copy it before changing it.

    Args:
        options: an instance of the component's `Options` class.
        backbone: the frozen backbone, on the device in use.
        n_way: the number of classes.
    """

    backbone: Backbone
    tuned: Backbone | None
    """The tuned copy of the backbone, if there is one. Meta-learning takes gradients there."""
    class_names: tuple[str, ...] = ()
    """With `Traits(class_names=True)`, each label's name. Set after `__init__`, before `fit`."""
    unlabelled: Images | None = None
    """With `Traits(unlabelled=True)`, images to learn from, during `fit` alone: an episode's
    queries, or the pool given to a model. None if there are none."""

    def __init__(self, options: Any, backbone: Backbone, n_way: int) -> None:
        super().__init__()
        self.options = options
        self.n_way = n_way
        self.tuned = None
        object.__setattr__(self, "backbone", backbone)  # Not a submodule, so not saved again.

    @abstractmethod
    def fit(self, support: Images, support_labels: Tensor) -> Scores:
        """Learn from the support set and score it. Its labels [n] run from 0 to n_way - 1."""

    def fit_and_keep(self, support: Images, support_labels: Tensor, kept: Sequence[int]) -> Scores:
        """As `fit`, when only the scores at the positions `kept` are wanted.

        Override it if the others would take much memory.
        """
        return self.fit(support, support_labels).only(kept)

    @abstractmethod
    def score(self, queries: Images) -> Scores:
        """Score images of unknown class. It may be called many times after one `fit`."""
