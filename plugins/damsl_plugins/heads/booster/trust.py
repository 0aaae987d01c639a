"""Learns which sources to trust, and makes a first answer from them."""

from dataclasses import dataclass
from math import log

import torch
from torch import Tensor, nn

from damsl_plugins.heads.booster.sources import N_READING, Sources, ridge_on_support

CONTEXT = 32
N_SIZE = 5


@dataclass(frozen=True)
class Belief:
    logits: Tensor
    """[batch, rows, n_way]"""
    scores: Tensor
    """The trusted mix of the scores as given."""
    kernel: Tensor
    """The trusted mix of the similarities."""
    context: Tensor
    """[batch, CONTEXT]: a summary of the task."""


class Trust(nn.Module):
    """A set network over the sources' measures."""

    def __init__(self, n_measure: int) -> None:
        super().__init__()
        self.each = _mlp(2 * n_measure + N_SIZE, 48, CONTEXT)
        self.weigh = _mlp(2 * CONTEXT, 48, N_READING + 1)
        self.summarise = _mlp(3 * CONTEXT, 48, CONTEXT)
        self.sharpness = nn.Linear(CONTEXT, 3)

    def forward(self, sources: Sources, measures: Tensor, labels: Tensor, n_query: int) -> Belief:
        relative = measures - measures.mean(1, keepdim=True)
        sizes = _sizes(labels, n_query, measures.shape[1])[:, None].expand(
            -1, measures.shape[1], -1
        )
        each = self.each(torch.cat([measures, 2 * relative, sizes], -1))
        mean = each.mean(1, keepdim=True)
        votes = 2 * self.weigh(torch.cat([each, mean.expand_as(each)], -1))
        as_given = votes.new_tensor([2.0] + [0.0] * (N_READING - 1))
        of_readings = (votes[..., 1:] + as_given).flatten(1).softmax(1).view_as(votes[..., 1:])
        of_scores, of_kernels = of_readings.sum(-1), votes[..., 0].softmax(1)
        pooled = [mean[:, 0], _mix(of_scores, each), _mix(of_kernels, each)]
        context = self.summarise(torch.cat(pooled, -1))
        kernel = _mix(of_kernels, sources.kernels)
        to_support = kernel[..., : labels.shape[1]]
        evidence = [
            _mix(of_readings.flatten(1), sources.readings.flatten(1, 2)),
            2 * ridge_on_support(to_support, labels),
            to_support @ (labels / labels.sum(1, keepdim=True)),
        ]
        logits = _mix(self.sharpness(context).clamp(max=4).exp(), torch.stack(evidence, 1))
        return Belief(logits, _mix(of_scores, sources.scores), kernel, context)


def _mlp(before: int, hidden: int, after: int) -> nn.Module:
    return nn.Sequential(nn.Linear(before, hidden), nn.SiLU(), nn.Linear(hidden, after))


def _mix(weights: Tensor, values: Tensor) -> Tensor:
    """Sum [batch, k, ...] over k with weights [batch, k]."""
    return (weights[:, None] @ values.flatten(2)).view(len(values), *values.shape[2:])


def _sizes(labels: Tensor, n_query: int, n_source: int) -> Tensor:
    """The task's shape on a log scale, clipped to what training covers."""
    shots = labels.sum(1)
    fixed = [log(min(labels.shape[2], 100) / 5), log(n_query / 20) / 2, log(min(n_source, 9) / 3)]
    return torch.cat(
        [
            shots.clamp(max=100).log().mean(1, keepdim=True) - 1,
            (shots == 1).float().mean(1, keepdim=True),
            labels.new_tensor(fixed).expand(len(labels), -1),
        ],
        1,
    )
