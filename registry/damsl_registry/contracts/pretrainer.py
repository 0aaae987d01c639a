"""A pretrainer trains a backbone on the source domain."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Protocol

from torch import Tensor, nn
from torch.optim import Optimizer

from damsl_registry.augmentation import LEAST_CROP
from damsl_registry.contracts.backbone import Backbone
from damsl_registry.contracts.finetuner import FineTuner, Task


class TrainingContext(Protocol):
    """What the engine lends a pretrainer. All images are augmented images of the source."""

    n_class: int
    """The source's classes. Labels run from 0 to n_class - 1."""

    def epochs(self, count: int, optimizer: Optimizer, *modules: nn.Module) -> Iterator[int]:
        """Yield the epochs still to run, saving and restoring the backbone and the arguments."""

    def batches(self, size: int, least_crop: float = LEAST_CROP) -> Iterator[tuple[Tensor, Tensor]]:
        """One shuffled pass over the source: normalised pixels [n, 3, h, w] and labels [n].

        A random crop keeps at least the share `least_crop` of an image's area.
        """

    def episodes(
        self, count: int, ways: int, shots: int, queries: int
    ) -> Iterator[tuple[Task, Tensor]]:
        """Source tasks, each with its query labels [ways * queries] for the loss."""

    def finetuner(self, n_way: int) -> FineTuner:
        """A new instance of the fine-tuner that the recipe gives this pretrainer."""

    def log(self, loss: Tensor) -> None:
        """Add a step's loss to the curve. Stops the run if it is not finite."""

    @property
    def progress(self) -> float:
        """The share of all training that is done, from 0 to 1."""


class Pretrainer(ABC):
    """Implement `train`.

    Args:
        options: an instance of the component's `Options` class.
    """

    def __init__(self, options: Any) -> None:
        self.options = options

    @abstractmethod
    def train(self, backbone: Backbone, context: TrainingContext) -> None:
        """Change the backbone's weights in place."""
