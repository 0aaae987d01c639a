"""Runs a pretrainer, lending it the source's images."""

from collections.abc import Iterator, Sequence
from math import ceil

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from damsl_registry import UserError
from damsl_registry.augmentation import LEAST_CROP, Augmentation
from damsl_registry.contracts import Backbone, FineTuner, Task
from damsl_toolkit.data.augmenting import SOURCE_TRAINING
from damsl_toolkit.data.datasets import LabelledData
from damsl_toolkit.data.episodes import Sampler
from damsl_toolkit.data.pictures import Picture
from damsl_toolkit.data.shape import Shape
from damsl_toolkit.pipeline.components import build
from damsl_toolkit.pipeline.images import Copies, PictureSet
from damsl_toolkit.pipeline.scoring import build_finetuner
from damsl_toolkit.recipes.model import Pretraining
from damsl_toolkit.training.checkpoints import Run


def pretrain(run: Run, stage: Pretraining, backbone: Backbone, data: LabelledData) -> None:
    with run.workspace.seeded(run.seed):
        context = _Context(run, stage, backbone, data)
        build(run.workspace, stage.pretrainer).train(backbone.train(), context)


class _Context:
    """The engine's side of `TrainingContext`. Its randomness is that of the seeded epoch."""

    def __init__(
        self, run: Run, stage: Pretraining, backbone: Backbone, data: LabelledData
    ) -> None:
        self._run, self._stage, self._backbone, self._data = run, stage, backbone, data
        self._workspace = run.workspace
        self._within_epoch = 0.0
        # Those of the latest episode, for a fine-tuner that asks.
        self._class_names: Sequence[str] = ()
        self._queries: PictureSet | None = None
        self.n_class = len(data.classes)

    @property
    def progress(self) -> float:
        return (len(self._run.curve) + self._within_epoch) / self._run.n_epoch

    def epochs(self, count: int, optimizer: Optimizer, *modules: nn.Module) -> Iterator[int]:
        return self._run.epochs(count, optimizer, [self._backbone, *modules])

    def log(self, loss: Tensor) -> None:
        self._run.log(loss)

    def batches(self, size: int, least_crop: float = LEAST_CROP) -> Iterator[tuple[Tensor, Tensor]]:
        data, backbone, copy = self._data, self._backbone, _random_number()
        how = SOURCE_TRAINING.model_copy(update={"crop": (least_crop, 1.0)})
        n_batch = max(min(ceil(len(data) / size), len(data) // 2), 1)
        for number, batch in enumerate(torch.randperm(len(data)).tensor_split(n_batch)):
            self._within_epoch = number / n_batch
            pictures = [data.picture(index) for index in batch.tolist()]
            pixels = self._images(pictures, copy, how).pixels(among=len(data))
            labels = torch.from_numpy(data.labels)[batch]
            yield backbone.normalise(pixels), labels.to(backbone.device)

    def episodes(
        self, count: int, ways: int, shots: int, queries: int
    ) -> Iterator[tuple[Task, Tensor]]:
        shape = Shape(ways, shots, queries, seed=_random_number())
        sampler = Sampler(self._data, shape, registry=self._workspace.registry)
        device = self._backbone.device
        for number in range(count):
            self._within_epoch = number / count
            episode = sampler.draw(number)
            pictures = sampler.task(episode)
            support = self._images(pictures.support, _random_number())
            unknown = self._images(pictures.queries, _random_number())
            self._class_names, self._queries = pictures.class_names, unknown
            task = Task(support, torch.tensor(pictures.support_labels, device=device), unknown)
            yield task, torch.from_numpy(episode.query_labels).long().to(device)

    def finetuner(self, n_way: int) -> FineTuner:
        part, name = self._stage.finetuner, self._stage.pretrainer.name
        if part is None:
            raise UserError(f"Give it a fine-tuner: pretrainer: {{name: {name}, finetuner: ...}}")
        made = build_finetuner(self._workspace, part, self._backbone, n_way, self._class_names)
        if part.traits.unlabelled:
            made.unlabelled = self._queries
        return made

    def _images(
        self, pictures: Sequence[Picture], copy: int, how: Augmentation = SOURCE_TRAINING
    ) -> PictureSet:
        """Give a new `copy` each time, so that no features outlive the weights that made them."""
        copies = Copies(0, how, copy)
        return PictureSet(self._workspace, self._backbone, "training", False, pictures, copies)


def _random_number() -> int:
    return int(torch.randint(1, 2**62, ()))
