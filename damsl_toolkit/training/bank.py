"""The bank: the encoders' scores on source episodes, which a head is meta-trained on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from cachetools import LRUCache
from torch import Tensor

from damsl_registry import UserError
from damsl_registry.contracts import ScoredTask
from damsl_toolkit.data.augmenting import SOURCE_TRAINING
from damsl_toolkit.data.datasets import LabelledData
from damsl_toolkit.data.episodes import PictureTask, Sampler
from damsl_toolkit.data.shape import Shape
from damsl_toolkit.pipeline.encoders import Encoder, join_scores
from damsl_toolkit.pipeline.images import Copies
from damsl_toolkit.pipeline.weights import WeightsFinder
from damsl_toolkit.recipes.model import EncoderSpec
from damsl_toolkit.runtime.jobs import Job
from damsl_toolkit.runtime.workspace import Workspace
from damsl_toolkit.training.batches import Lesson, least_unknown_classes

HELD_OUT_SHARE = 0.2
MEMO_BYTES = 512 * 2**20


class Bank:
    """Lives in the store, so heads on the same encoders share it and an interrupted one resumes.

    Args:
        size: the number of episodes.
        with_features: the encoders whose features some head of this run reads.
    """

    def __init__(
        self,
        finder: WeightsFinder,
        sampler: Sampler,
        size: int,
        with_features: Sequence[EncoderSpec],
    ) -> None:
        workspace, recipe = finder.workspace, finder.recipe
        self.workspace, self.sampler, self.size, self.head = workspace, sampler, size, recipe.head
        self.encoders = []
        for spec in recipe.bank_encoders:
            encoder = Encoder.plan(workspace, recipe, spec, finder.encoder(spec))
            if recipe.settings.meta_train.augmented:
                encoder = replace(encoder, copies=Copies(0, SOURCE_TRAINING, 1))
            self.encoders.append(replace(encoder, keeps_features=spec in with_features))
        self._memo: LRUCache[int, Lesson] = LRUCache(MEMO_BYTES, _size)

    def jobs(self) -> Iterator[Job[None]]:
        for index in range(self.size):
            yield partial(_fill, self.encoders, self.sampler.task(self.sampler.draw(index)))

    def __getitem__(self, index: int) -> Lesson:
        if index not in self._memo:
            episode = self.sampler.draw(index)
            labels = torch.from_numpy(episode.query_labels).long()
            self._memo[index] = self._scored(self.sampler.task(episode)), labels
        return self._memo[index]

    def _scored(self, task: PictureTask) -> ScoredTask:
        scored = [encoder.score(self.workspace, task) for encoder in self.encoders]
        return join_scores(self.workspace, self.head, self.encoders, task, scored)


def bank_samplers(finder: WeightsFinder, data: LabelledData, shape: Shape) -> list[Sampler]:
    """One sampler to train on, and one to validate on, from classes that the first lacks.

    The episodes are even, so that one bank serves every protocol without unknown classes.
    """
    registry, settings = finder.workspace.registry, finder.recipe.settings
    even = Shape(shape.ways, shape.shots, settings.meta_train.queries, seed=settings.seed)
    large_enough = Sampler(data, even, registry=registry).classes
    usable = np.random.default_rng(settings.seed).permutation(large_enough).tolist()
    n_unknown = least_unknown_classes(registry, shape)
    needed = shape.ways + n_unknown
    held = max(needed, round(HELD_OUT_SHARE * len(usable)))
    if len(usable) - held < needed:
        raise UserError(
            f"Meta-training at {shape.ways} ways needs {2 * needed} source classes, half of them "
            f"to validate on, and {data.name} has {len(usable)} large enough. Use a larger source."
        )
    drawn = replace(even, protocol=shape.protocol) if n_unknown else even
    return [Sampler(data, drawn, classes, registry) for classes in (usable[held:], usable[:held])]


def make_banks(
    finder: WeightsFinder, data: LabelledData, shape: Shape, with_features: Sequence[EncoderSpec]
) -> tuple[Bank, Bank]:
    """The bank to train on and the one to validate on."""
    settings = finder.recipe.settings.meta_train.for_shots(shape.shots)
    training, validation = bank_samplers(finder, data, shape)
    size = min(settings.bank or settings.episodes, settings.episodes)
    return (
        Bank(finder, training, size, with_features),
        Bank(finder, validation, settings.validation, with_features),
    )


def _fill(encoders: Sequence[Encoder], task: PictureTask, workspace: Workspace) -> None:
    for encoder in encoders:
        encoder.score(workspace, task)


def _size(lesson: Lesson) -> int:
    """Never more than the whole memory, which the cache would refuse."""
    task = lesson[0]
    tensors: list[Tensor] = [task.support_scores, task.query_scores]
    tensors += [*task.support_features, *task.query_features, *task.support_maps, *task.query_maps]
    return min(2 * sum(tensor.nbytes for tensor in tensors), MEMO_BYTES)  # Twice, for overheads.
