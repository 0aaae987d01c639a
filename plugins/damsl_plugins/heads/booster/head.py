"""The booster as a head, with its shipped weights."""

from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from damsl_plugins.heads import BoosterOptions
from damsl_plugins.heads.booster.network import Network
from damsl_plugins.heads.booster.sources import read_sources
from damsl_registry.contracts import Head, Layout, ScoredTask

WEIGHTS = Path(__file__).with_name("booster.safetensors")
MOST_SUPPORT = 600
GOLDEN = 0.6180339887


class Booster(Head):
    """Takes any number of ways, shots, sources and queries, with or without features."""

    def __init__(self, options: BoosterOptions, layout: Layout) -> None:
        super().__init__(options, layout)
        self.network = Network()
        self.load_state_dict(load_file(WEIGHTS))

    def forward(self, task: ScoredTask) -> Tensor:
        task = _thinned(task, max(MOST_SUPPORT, 2 * task.n_way))
        sources = read_sources(task, self.options.inductive)
        if self.options.inductive:
            return self.network.inductive(task, sources)
        first, *_, last = self.network.transductive(task, sources)
        # A strong model's logits know more than their clusters show, so the rounds get half a say.
        return last if any(task.layout.feature_sizes) else (first + last) / 2


def _thinned(task: ScoredTask, most: int) -> ScoredTask:
    """Keep equally many support images of each class, from its easiest to its hardest.

    The work is cubic in the images. The scores still reflect the whole support set.
    """
    if task.n_support <= most:
        return task
    labels = task.one_hot
    ease = (task.support_scores.mean(2) * labels).sum(-1)
    order = ease.argsort(dim=1, descending=True, stable=True)
    ordered = labels.take_along_dim(order[..., None], 1)
    rank = ((ordered.cumsum(1) - 1) * ordered).sum(-1)
    turn = (rank * GOLDEN).frac() * (ordered @ labels.sum(1)[..., None])[..., 0]
    kept = order.gather(1, turn.argsort(dim=1, stable=True)[:, :most])
    index = torch.arange(len(kept), device=kept.device)[:, None], kept
    return replace(
        task,
        support_scores=task.support_scores[index],
        support_labels=task.support_labels[index],
        held_out=task.held_out[index],
        support_features=tuple(features[index] for features in task.support_features),
    )
