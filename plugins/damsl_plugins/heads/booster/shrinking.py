"""Brings a task with very many labels or classes down to a size that the network can afford."""

from dataclasses import replace

import torch
from torch import Tensor

from damsl_plugins.geometry import flatten_peaks
from damsl_plugins.heads.booster.layers import mix
from damsl_plugins.heads.booster.network import Network, support_measures
from damsl_plugins.heads.booster.sources import Sources, levelled
from damsl_plugins.heads.booster.support import Support
from damsl_registry.contracts import ScoredTask

GOLDEN_RATIO = 0.6180339887
"""The fractional parts of its multiples fill 0 to 1 evenly, however many of them are taken."""
SAMPLED_WAYS, SAMPLED_SHOTS = 25, 10
"""Enough to weigh the sources by, and within what training covers."""


def thinned(task: ScoredTask, most: int) -> ScoredTask:
    """Keep equally many support images of each class, from its easiest to its hardest."""
    if task.n_support <= most:
        return task
    return _with_support(task, _in_turn(task)[:, :most])


def merged(task: ScoredTask, network: Network) -> ScoredTask:
    """The task with one source in place of all, which are weighed on a sample of the classes."""
    sample = Sources.read(_largest_classes(task))
    weights = network.weigh_alone(sample, support_measures(sample))
    # The network would take each source's cosines about the centre, whatever its distance from it.
    shares = weights.of_kernels / sample.radii.mean((2, 3))
    shares = shares / shares.sum(1, keepdim=True)

    def joined(sources: tuple[Tensor, ...]) -> tuple[Tensor]:
        parts = []
        for source, features in enumerate(sources):
            rooted = flatten_peaks(features)  # The network takes the roots again.
            parts.append(shares[:, source, None, None] * rooted * rooted.abs())
        return (torch.cat(parts, -1),)

    support, scores = Support(task.one_hot), task.support_scores.new_zeros(())
    for source in range(task.layout.n_source):  # One at a time, which bounds the memory.
        own = torch.cat([task.support_scores[:, :, source], task.query_scores[:, :, source]], 1)
        scores = scores + mix(weights.of_scores[:, [source]], levelled(own[:, None], support))
    return replace(
        task,
        support_scores=scores[:, : task.n_support, None],
        query_scores=scores[:, task.n_support :, None],
        held_out=task.held_out.all(2, keepdim=True),
        support_features=joined(task.support_features),
        query_features=joined(task.query_features),
    )


def _largest_classes(task: ScoredTask) -> ScoredTask:
    """A task of those classes alone. A support image stands for its queries."""
    labels = task.one_hot
    classes = labels.sum(1).argsort(dim=1, descending=True, stable=True)[:, :SAMPLED_WAYS]
    members = labels.take_along_dim(classes[:, None], 2)  # [batch, support, SAMPLED_WAYS]
    order = _in_turn(task)
    is_member = members.sum(2).gather(1, order)
    order = order.gather(1, is_member.argsort(dim=1, descending=True, stable=True))
    count = SAMPLED_WAYS * min(task.n_support // task.n_way, SAMPLED_SHOTS)
    renumbered = replace(task, support_labels=members.argmax(2), guesses=None)
    few = _with_support(renumbered, order[:, :count])
    scores = few.support_scores.take_along_dim(classes[:, None, None], 3)
    return replace(
        few,
        support_scores=scores,
        query_scores=scores[:, :1],
        query_features=tuple(features[:, :1] for features in few.support_features),
    )


def _in_turn(task: ScoredTask) -> Tensor:
    """[batch, support]: the rows, so ordered that any start is even in class and in difficulty."""
    labels = task.one_hot
    ease = (task.support_scores.mean(2) * labels).sum(-1)
    order = ease.argsort(dim=1, descending=True, stable=True)
    labels = labels.take_along_dim(order[..., None], 1)
    rank_in_class = ((labels.cumsum(1) - 1) * labels).sum(-1)
    size_of_class = (labels * labels.sum(1, keepdim=True)).sum(-1)
    turn = (rank_in_class * GOLDEN_RATIO).frac() * size_of_class
    return order.gather(1, turn.argsort(dim=1, stable=True))


def _with_support(task: ScoredTask, rows: Tensor) -> ScoredTask:
    """`rows` [batch, n]"""
    index = torch.arange(len(rows), device=rows.device)[:, None], rows
    return replace(
        task,
        support_scores=task.support_scores[index],
        support_labels=task.support_labels[index],
        held_out=task.held_out[index],
        guesses=None if task.guesses is None else task.guesses[index],
        support_features=tuple(features[index] for features in task.support_features),
    )
