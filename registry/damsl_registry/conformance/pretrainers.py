"""Checks of a pretrainer, on a toy backbone and a few steps of toy data."""

from collections.abc import Iterator
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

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


class PretrainerChecks(Suite):
    def run(self) -> "_Context":
        reseed()
        context = _Context(toys.ToyBackbone())
        self.target(self.options).train(context.backbone, context)
        return context

    def check_can_resume_and_logs_its_loss(self) -> None:
        context = self.run()
        require(context.progress > 0, "Loop over context.epochs(...), which saves and resumes.")
        require(context.losses, "Call context.log(loss) at every step.")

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
    n_class = 8

    def __init__(self, backbone: Backbone) -> None:
        self.backbone, self.first = backbone, deepcopy(backbone)
        self.losses: list[float] = []
        self.progress = 0.0

    def epochs(self, count: int, optimizer: Optimizer, *modules: nn.Module) -> Iterator[int]:
        for epoch in range(EPOCHS):
            yield epoch
            self.progress += 1 / EPOCHS

    def batches(self, size: int) -> Iterator[tuple[Tensor, Tensor]]:
        for labels in torch.randint(self.n_class, (STEPS, size)):
            yield self.backbone.normalise(toys.coloured(labels)), labels

    def episodes(
        self, count: int, ways: int, shots: int, queries: int
    ) -> Iterator[tuple[Task, Tensor]]:
        for _ in range(STEPS):
            labels = toys.toy_labels(ways, shots, ways * queries)
            support, unknown = (toys.ToyImages(self.backbone, toys.coloured(own)) for own in labels)
            yield Task(support, labels[0], unknown), labels[1]

    def finetuner(self, n_way: int) -> FineTuner:
        return _MeansOfACopy(None, self.backbone, n_way)

    def log(self, loss: Tensor) -> None:
        self.losses.append(float(loss.detach()))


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
        return (self.tuned or self.backbone)(self.backbone.normalise(next(images.batches())))
