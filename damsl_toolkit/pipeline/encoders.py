"""An encoder is a backbone with a fine-tuner: a task's images in, scores out."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from damsl_registry.augmentation import Augmentation
from damsl_registry.contracts import Backbone, ScoredTask, Scores
from damsl_toolkit.data.episodes import PictureTask
from damsl_toolkit.data.pictures import Picture
from damsl_toolkit.pipeline.backbones import shared_backbone
from damsl_toolkit.pipeline.components import identify
from damsl_toolkit.pipeline.heads import task_for
from damsl_toolkit.pipeline.images import CLEAN, Copies, PictureSet
from damsl_toolkit.pipeline.provenance import ENGINE_VERSION, library_versions
from damsl_toolkit.pipeline.scoring import Scorer, pack_scores, unpack_scores, with_maps
from damsl_toolkit.recipes.model import EncoderSpec, Part, Recipe
from damsl_toolkit.runtime.workspace import Workspace
from damsl_toolkit.storage.identity import digest, seed_from

SHAPING_FEATURES = ("torch", "timm", "pillow")
"""The libraries whose releases may change an image's features."""


def copies_for(recipe: Recipe, spec: EncoderSpec, suggested: Augmentation) -> Copies:
    """The recipe's augmentation, with the dataset's wherever the recipe is silent."""
    settings = dict(recipe.augment)
    count = settings.pop("copies", 0)
    count = count if spec.copies is None else spec.copies
    return Copies(count, Augmentation(**suggested.model_dump() | settings)) if count else CLEAN


@dataclass(frozen=True)
class Scored:
    """One encoder's scores of one task, and the seconds that they took when first computed."""

    support: Scores
    queries: Scores
    seconds: float


@dataclass(frozen=True)
class Encoder:
    """Plain data, so that it can be sent to a worker. Equal keys give equal scores."""

    spec: EncoderSpec
    weights: Path | None
    seed: int
    precision: str
    backbone_key: str
    finetuner_key: str
    stored: bool
    """False if nothing that it computes may outlive this process."""
    copies: Copies = CLEAN
    most_queries: int | None = None
    """A limit on the queries that a fine-tuner sees together, besides its own."""
    keeps_features: bool = True
    """Whether the features behind the scores are stored with them. They are most of the bytes."""

    @classmethod
    def plan(
        cls, workspace: Workspace, recipe: Recipe, spec: EncoderSpec, weights: Path | None
    ) -> "Encoder":
        seed, precision = recipe.settings.seed, recipe.settings.precision
        backbone, content = shared_backbone(workspace, spec.backbone, weights, seed, precision)
        network, tuning = identify(workspace, spec.backbone), identify(workspace, spec.finetuner)
        libraries = [library_versions()[name] for name in SHAPING_FEATURES]
        numerics = str(backbone.precision), workspace.device.type, libraries, ENGINE_VERSION
        # Code that is in no file is known only within this run.
        network_key = network or digest(workspace.setup.run, spec.backbone.to_dict())
        tuning_key = tuning or digest(workspace.setup.run, spec.finetuner.to_dict())
        key = digest(network_key, content, asdict(backbone.view), numerics)
        stored = network is not None and tuning is not None
        return cls(spec, weights, seed, precision, key, tuning_key, stored)

    def in_chunks_of(self, size: int | None) -> "Encoder":
        """A fine-tuner that learns from the queries gets none of them under such a limit."""
        traits = self.spec.finetuner.traits
        if traits.transductive or traits.unlabelled:
            return replace(self, most_queries=size)
        return self  # It cannot tell, so it keeps its key.

    @property
    def key(self) -> str:
        copies = self.copies.count, self.copies.how.model_dump(), self.copies.first
        queries = self.most_queries, asdict(self.spec.finetuner.traits)
        return digest(self.backbone_key, self.finetuner_key, self.own_seed, copies, queries)

    @property
    def own_seed(self) -> int:
        """From the settings alone, so that neither a refactor nor a moved file changes it."""
        pretrainer = self.spec.pretraining.pretrainer if self.spec.pretraining else None
        parts = filter(None, (self.spec.backbone, pretrainer, self.spec.finetuner))
        return seed_from([(part.name, part.changed) for part in parts], self.seed)

    def backbone(self, workspace: Workspace) -> Backbone:
        spec = self.spec.backbone
        return shared_backbone(workspace, spec, self.weights, self.seed, self.precision)[0]

    def images(
        self, workspace: Workspace, pictures: Sequence[Picture], copies: Copies
    ) -> PictureSet:
        stored = self.stored and not copies.first
        backbone = self.backbone(workspace)
        return PictureSet(workspace, backbone, self.backbone_key, stored, pictures, copies)

    def fit(
        self,
        workspace: Workspace,
        pictures: Sequence[Picture],
        labels: Tensor,
        seed: int,
        class_names: Sequence[str],
        unlabelled: Sequence[Picture],
        kept: Sequence[int] | None = None,
    ) -> Scorer:
        pool = self.images(workspace, unlabelled, self.copies) if unlabelled else None
        return Scorer.fit(
            workspace,
            self.spec.finetuner,
            self.backbone(workspace),
            self.images(workspace, pictures, self.copies),
            labels,
            seed_from(seed, self.own_seed),
            class_names,
            pool,
            kept,
        )

    def score_all(self, workspace: Workspace, tasks: Sequence[PictureTask]) -> list[Scored]:
        """Score several tasks, computing their frozen features first, in full batches."""
        started = time.perf_counter()
        if self.spec.finetuner.traits.frozen and len(tasks) > 1:
            for copy in range(1 + self.copies.count):
                used = (p for task in tasks for p in task.support + ([] if copy else task.queries))
                pictures = list({picture.digest: picture for picture in used}.values())
                self.images(workspace, pictures, self.copies).features(copy)
        each = (time.perf_counter() - started) / len(tasks)
        scored = [self.score(workspace, task) for task in tasks]
        return [replace(scores, seconds=scores.seconds + each) for scores in scored]

    def score(self, workspace: Workspace, task: PictureTask) -> Scored:
        """Fit to the task's support set and score its queries, unless the store has the result."""
        traits = self.spec.finetuner.traits
        if traits.frozen or not self.stored:
            return self._compute(workspace, task)
        whole = f"scores/{self.key}/{task_key(task, traits.class_names)}"
        keys = [whole] if self.keeps_features else [whole, f"{whole}-{digest('no features')}"]
        for key in keys:
            if entry := workspace.store.get_tensors(key):
                support = unpack_scores("support", entry, workspace.device)
                queries = unpack_scores("queries", entry, workspace.device)
                return Scored(support, queries, float(entry["seconds"]))
        scored = self._compute(workspace, task)
        entry = {"seconds": torch.tensor(scored.seconds)}
        for name, scores in (("support", scored.support), ("queries", scored.queries)):
            entry |= pack_scores(
                name, scores if self.keeps_features else replace(scores, features=[])
            )
        workspace.store.put_tensors(keys[-1], entry)
        return scored

    def add_maps(self, workspace: Workspace, task: PictureTask, scored: Scored) -> Scored:
        copies = replace(self._copies_in(task), count=0)
        support = with_maps(scored.support, self.images(workspace, task.support, copies))
        queries = with_maps(scored.queries, self.images(workspace, task.queries, copies))
        return replace(scored, support=support, queries=queries)

    def _compute(self, workspace: Workspace, task: PictureTask) -> Scored:
        started = time.perf_counter()
        copies, labels = self._copies_in(task), torch.tensor(task.support_labels)
        unlabelled = task.queries if self.most_queries is None else []
        scorer = replace(self, copies=copies).fit(
            workspace, task.support, labels, task.seed, task.class_names, unlabelled
        )
        images = self.images(workspace, task.queries, replace(copies, count=0))
        queries = scorer.score(workspace, images, task.seed, self.most_queries)
        return Scored(scorer.support, queries, time.perf_counter() - started)

    def _copies_in(self, task: PictureTask) -> Copies:
        """Where even the first copy is augmented, each task gets other copies."""
        if self.copies.first:
            return replace(self.copies, first=task.seed % 2**31 + 1)
        return self.copies


def task_key(task: PictureTask, with_class_names: bool) -> str:
    """Renaming a class orphans only the stored work that read its name."""
    return digest(task.key, list(task.class_names)) if with_class_names else task.key


def join_scores(
    workspace: Workspace,
    head: Part,
    encoders: Sequence[Encoder],
    task: PictureTask,
    scored: Sequence[Scored],
) -> ScoredTask:
    """What the head is given, from each encoder's scores of the task."""
    if head.traits.maps:
        scored = [e.add_maps(workspace, task, s) for e, s in zip(encoders, scored, strict=True)]
    support, queries = [s.support for s in scored], [s.queries for s in scored]
    return task_for(head, support, torch.tensor(task.support_labels), queries, task.class_names)
