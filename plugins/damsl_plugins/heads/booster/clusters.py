"""Soft k-means from the labelled images, under two guesses about the folder.

One guess takes the classes to be equally common, as optimal transport methods do, and the other
assumes nothing. The rounds learn from how both turn out which to believe.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from damsl_plugins.heads.booster.graph import Graph
from damsl_plugins.heads.booster.layers import TINY, diagonal
from damsl_plugins.heads.booster.support import Support

SHARPNESS, USUAL_ROWS = 14.0, 80
"""Turns cosines into logits. On the development sets, 10 to 16 do equally well with 80 images."""
GROWTH, MOST_GROWTH = 0.2, 2.0
"""Among more images the whitened cosines are smaller, so the sharpness grows by this power of
their number, up to this factor. With 800 images, 22 gains a point over 14."""
STEPS, RATE = 8, 0.45
"""Class means move this share of the way in a step, so that the labels lead at first."""
SWEEPS = 3
"""Of Sinkhorn's balancing in each step. Each step goes on from the last one's."""


@dataclass(frozen=True)
class Clusters:
    cosines: Tensor
    """[batch, queries, n_way]: to each cluster's mean, taken without the query itself."""
    logits: Tensor
    """[batch, queries, n_way]"""
    offsets: Tensor
    """[batch, 1, n_way]: the logits that each class needed in order to get its share."""
    fit: Tensor
    """[batch, 1]: the mean cosine of the queries to their own clusters."""
    shares: Tensor
    """[batch, n_way]: each cluster's size, as a multiple of the mean size."""


@torch.no_grad()
def find_clusters(graph: Graph, support: Support, known: Tensor, even: bool) -> Clusters:
    """`known` [batch, queries] is each query's chance of being of some labelled class."""
    n, n_way = support.size, support.n_way
    scale = diagonal(graph.whitened).clamp_min(TINY).rsqrt()[..., None] * graph.speaks[..., None]
    weights = (known * graph.speaks[:, n:])[..., None] + TINY
    total = weights.sum(1, keepdim=True)
    n_row = graph.speaks.sum(1)[:, None, None]
    sharpness = SHARPNESS * ((n_row / USUAL_ROWS) ** GROWTH).clamp(1, MOST_GROWTH)

    def shares_of(members: Tensor) -> Tensor:
        return (members.sum(1, keepdim=True) * n_way + 0.1) / (total + 0.1)

    means = pad(support.averaging, (0, 0, 0, known.shape[1]))  # As weights on the rows.
    offsets = torch.zeros_like(support.shots)
    for _ in range(STEPS):
        products = scale * (graph.whitened @ (scale * means))
        squared = (means * products).sum(1, keepdim=True).clamp_min(TINY)
        logits = sharpness * products[:, n:] * squared.rsqrt()
        for _ in range(SWEEPS if even else 0):
            offsets -= shares_of((logits + offsets).softmax(-1) * weights).log()
        members = (logits + offsets).softmax(-1) * weights
        labels, used = torch.cat([support.one_hot, members], 1), means
        means = means.lerp(labels / labels.sum(1, keepdim=True), RATE)
    without_own = (squared - used * (2 * products - used)).clamp_min(TINY)
    cosines = ((products - used) * without_own.rsqrt()).clamp(-1, 1)
    fit = (cosines[:, n:] * members).sum((1, 2))[:, None] / total[:, 0]
    of_speakers = cosines.take_along_dim(graph.speakers[:, n:, None], 1)
    offsets = offsets - offsets.mean(2, keepdim=True)
    logits = sharpness * of_speakers + offsets
    return Clusters(of_speakers, logits, offsets, fit, shares_of(members)[:, 0])
