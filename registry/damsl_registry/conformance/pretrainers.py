"""Checks of a pretrainer, on a toy backbone and a few steps of toy data."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from damsl_registry.augmentation import LEAST_CROP
from damsl_registry.conformance import toys
from damsl_registry.conformance.suite import (
    SEED_ADVICE,
    Suite,
    require,
    reseed,
    same_state,
    snapshot,
)
from damsl_registry.contracts import Backbone, FineTuner, Images, Scores, Task

EPOCHS, STEPS = 4, 10
INTERRUPTED_AFTER = 2
Checkpoint = tuple[dict[str, Tensor], dict[str, Any]]
"""The state of the backbone with the other modules, and that of the optimizer."""


class PretrainerChecks(Suite):
    def run(self, checkpoint: Checkpoint | None = None) -> "_Context":
        reseed()
        context = _Context(self.backbone().train(), checkpoint)
        self.target(self.options).train(context.backbone, context)
        return context

    def check_logs_its_loss(self) -> None:
        require(self.run().losses, "Call context.log(loss) at every step.")

    def check_resumes_to_the_same_weights(self) -> None:
        whole = self.run()
        require(whole.checkpoint, "Loop over context.epochs(...), which saves and resumes.")
        require(
            same_state(self.run(whole.checkpoint).backbone, snapshot(whole.backbone)),
            "Resumed half-way, it ended with other weights. Pass context.epochs every module that "
            "it trains, take schedules from context.progress, and keep no other state.",
        )

    def check_learns_an_easy_task(self) -> None:
        context = self.run()
        first = dict(context.first.named_parameters())
        require(
            any(not p.equal(first[name]) for name, p in context.backbone.named_parameters()),
            "The backbone's weights did not change. Give them to the optimizer, and step it.",
        )
        losses = torch.tensor(context.losses).chunk(EPOCHS)
        require(losses[-1].mean() < losses[0].mean(), "The loss did not fall. Check the gradients.")

    def check_repeats_itself_from_one_seed(self) -> None:
        require(same_state(self.run().backbone, snapshot(self.run().backbone)), SEED_ADVICE)


class _Context:
    """Seeds, saves and restores as the engine does. With a checkpoint, it starts from there."""

    n_class = 8

    def __init__(self, backbone: Backbone, checkpoint: Checkpoint | None) -> None:
        self.backbone, self.first = backbone, deepcopy(backbone)
        self.checkpoint = checkpoint
        self.losses: list[float] = []
        self.progress = 0.0

    def epochs(self, count: int, optimizer: Optimizer, *modules: nn.Module) -> Iterator[int]:
        together, done = nn.ModuleList([self.backbone, *modules]), 0
        if self.checkpoint:
            together.load_state_dict(self.checkpoint[0])
            optimizer.load_state_dict(self.checkpoint[1])
            done = INTERRUPTED_AFTER
        for epoch in range(done, EPOCHS):
            if epoch == INTERRUPTED_AFTER:
                self.checkpoint = snapshot(together), deepcopy(optimizer.state_dict())
            self.progress = epoch / EPOCHS
            reseed(1 + epoch)
            yield epoch

    def batches(self, size: int, least_crop: float = LEAST_CROP) -> Iterator[tuple[Tensor, Tensor]]:
        for labels in torch.randint(self.n_class, (STEPS, size)):
            yield self.backbone.normalise(self._pixels(labels)), labels

    def episodes(
        self, count: int, ways: int, shots: int, queries: int
    ) -> Iterator[tuple[Task, Tensor]]:
        for _ in range(STEPS):
            labels = toys.toy_labels(ways, shots, ways * queries)
            support, unknown = (toys.ToyImages(self.backbone, self._pixels(own)) for own in labels)
            yield Task(support, labels[0], unknown), labels[1]

    def finetuner(self, n_way: int) -> FineTuner:
        return _MeansOfACopy(None, self.backbone, n_way)

    def log(self, loss: Tensor) -> None:
        self.losses.append(float(loss.detach()))

    def _pixels(self, labels: Tensor) -> Tensor:
        return toys.coloured(labels, self.backbone.view.size)


class _MeansOfACopy(FineTuner):
    def fit(self, support: Images, support_labels: Tensor) -> Scores:
        self.tuned = deepcopy(self.backbone)
        features = self._features(support).detach()
        self.means = torch.stack([features[support_labels == c].mean(0) for c in range(self.n_way)])
        return self.score(support)

    def score(self, queries: Images) -> Scores:
        features = self._features(queries)
        return Scores(-torch.cdist(features, self.means)[:, None], [features])

    def _features(self, images: Images) -> Tensor:
        network = self.backbone if self.tuned is None else self.tuned
        return network(self.backbone.normalise(next(images.batches())))
