"""A recipe made ready to run, with its weights found. It fits a model or answers tasks."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from torch import Tensor

from damsl_registry.augmentation import Augmentation
from damsl_registry.contracts import Head, Layout
from damsl_toolkit.data.episodes import PictureTask
from damsl_toolkit.data.pictures import Picture
from damsl_toolkit.data.shape import Shape
from damsl_toolkit.pipeline.chunks import Chunk
from damsl_toolkit.pipeline.components import check_ways, identify
from damsl_toolkit.pipeline.encoders import Encoder, Scored, copies_for, join_scores
from damsl_toolkit.pipeline.fitted import Fitted
from damsl_toolkit.pipeline.heads import Answers, answer, build_head
from damsl_toolkit.pipeline.images import CLEAN
from damsl_toolkit.pipeline.provenance import record_provenance
from damsl_toolkit.pipeline.scoring import with_maps
from damsl_toolkit.pipeline.weights import HeadWeights, WeightsFinder, source_classes
from damsl_toolkit.recipes.model import Recipe
from damsl_toolkit.runtime.workspace import Workspace
from damsl_toolkit.storage.identity import digest, digest_file


@dataclass(frozen=True)
class Pipeline:
    """Plain data, so that it can be sent to a worker."""

    recipe: Recipe
    encoders: tuple[Encoder, ...]
    weights: HeadWeights
    head_key: str | None
    """Of the head's code, options and weights, or None if its code is in no file."""
    provenance: dict[str, Any]
    trained_on: frozenset[str]
    """The names of the source classes that its weights record."""
    most_queries: int | None = None
    """A limit on the queries that the head sees together, besides its own."""

    @classmethod
    def plan(
        cls, workspace: Workspace, recipe: Recipe, shape: Shape, augmentation: Augmentation
    ) -> Self:
        """Refuse what cannot run before any backbone is built. `augmentation` is the data's."""
        check_ways(recipe.parts, shape.ways)
        finder = WeightsFinder(workspace, recipe)
        files = [finder.encoder(spec) for spec in recipe.encoders]
        weights = finder.head(shape.ways, shape.shots, shape.protocol)
        encoders = tuple(
            replace(
                Encoder.plan(workspace, recipe, spec, file),
                copies=copies_for(recipe, spec, augmentation),
            )
            for spec, file in zip(recipe.encoders, files, strict=True)
        )
        head_key = identify(workspace, recipe.head)
        if head_key and weights.file:
            head_key = digest(head_key, digest_file(weights.file))
        backbones = [encoder.backbone(workspace) for encoder in encoders]
        provenance = record_provenance(recipe, backbones, workspace.device.type)
        trained_on = source_classes([*files, weights.file])
        return cls(finder.sourced(), encoders, weights, head_key, provenance, trained_on)

    def in_chunks_of(self, size: int | None) -> Self:
        """The same pipeline, with no component seeing more queries together than this."""
        encoders = tuple(encoder.in_chunks_of(size) for encoder in self.encoders)
        return replace(self, most_queries=size, encoders=encoders)

    @property
    def transductive(self) -> bool:
        """Whether, in a task, a query's answer depends on the other queries."""
        return any(p.traits.transductive or p.traits.unlabelled for p in self.recipe.parts)

    @property
    def uses(self) -> list[str]:
        """In words, what its components ask for in a task."""
        words = ["other queries"] if self.transductive else []
        words += [word for part in self.recipe.parts for word in part.traits.uses]
        return list(dict.fromkeys(words))

    def fit(
        self,
        workspace: Workspace,
        pictures: Sequence[Picture],
        labels: Tensor,
        class_names: Sequence[str],
        unlabelled: Sequence[Picture] = (),
    ) -> Fitted:
        """Fit to one support set, putting nothing in the store.

        Features stay in the workspace's memory, so that a fit to some of the same pictures with
        a frozen fine-tuner runs no backbone.
        """
        head, scorers = self.recipe.head, []
        kept = _even_sample(labels, head.traits.enough_support)
        for encoder in (replace(encoder, stored=False) for encoder in self.encoders):
            scorer = encoder.fit(workspace, pictures, labels, 0, class_names, unlabelled, kept)
            if head.traits.maps:
                images = encoder.images(workspace, pictures, CLEAN).only(kept)
                scorer = replace(scorer, support=with_maps(scorer.support, images))
            scorers.append(scorer)
        return Fitted.build(workspace, scorers, labels[kept], class_names, head, self.weights.file)

    def answer_tasks(
        self,
        workspace: Workspace,
        tasks: Sequence[PictureTask],
        scored: dict[str, list[Scored]],
        chunks: Sequence[Sequence[Chunk]] | None = None,
    ) -> list[tuple[Answers, float]]:
        """Each task's answers and seconds. The tasks may differ in ways, shots and queries.

        Args:
            scored: the scores of these tasks by encoder key, shared between pipelines. Those that
                it lacks are added.
            chunks: for each task, the queries that the head sees together, if a protocol says.
        """
        for encoder in self.encoders:
            if encoder.key not in scored:
                scored[encoder.key] = encoder.score_all(workspace, tasks)
        by_task = list(zip(*(scored[encoder.key] for encoder in self.encoders), strict=True))
        part = self.recipe.head
        found: dict[int, tuple[Answers, float]] = {}
        for numbers in self._batches(tasks):
            started = time.perf_counter()
            joined = [
                join_scores(workspace, part, self.encoders, tasks[n], by_task[n]) for n in numbers
            ]
            head = self._head(workspace, joined[0].layout)
            own = None if chunks is None else [chunks[number] for number in numbers]
            results = answer(workspace, part, head, joined, self.most_queries, own)
            each = (time.perf_counter() - started) / len(numbers)
            for number, answers in zip(numbers, results, strict=True):
                found[number] = answers, each + sum(scores.seconds for scores in by_task[number])
        return [found[number] for number in range(len(tasks))]

    def _batches(self, tasks: Sequence[PictureTask]) -> list[list[int]]:
        """The numbers of the tasks that go to one head together. Maps are too large for that."""
        if self.recipe.head.traits.maps:
            return [[number] for number in range(len(tasks))]
        by_ways = defaultdict(list)
        for number, task in enumerate(tasks):
            by_ways[task.n_way].append(number)
        return list(by_ways.values())

    def _head(self, workspace: Workspace, layout: Layout) -> Head:
        part, file = self.recipe.head, self.weights.file
        key = "head", digest(part.to_dict()), self.head_key, file, layout
        if key not in workspace.built:
            workspace.built[key] = build_head(workspace, part, layout, file)
        return workspace.built[key]


def _even_sample(labels: Tensor, enough: int | None) -> list[int]:
    """The positions of the first images of each class, taken in turn until there are `enough`."""
    seen: Counter[int] = Counter()
    turns = []
    for position, label in enumerate(labels.tolist()):
        turns.append((seen[label], position))
        seen[label] += 1
    count = len(labels) if enough is None else max(enough, 2 * len(seen))
    return sorted(position for _, position in sorted(turns)[:count])
