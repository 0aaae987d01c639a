"""The score sources in one form: scores on a common scale, and cosines between images.

Rows are the support images, then the queries. Features enter only through similarities, so
nothing depends on a backbone's basis.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from math import log

import torch
from torch import Tensor

from damsl_plugins.geometry import flatten_peaks, squared_distances
from damsl_plugins.heads.booster.layers import about_row_mean, channels, mix, root_mean_square
from damsl_plugins.heads.booster.readings import read_scores
from damsl_plugins.heads.booster.support import Support
from damsl_registry.contracts import ScoredTask

Similarity = Callable[[slice, slice], Tensor]
"""From rows and columns to their inner products [batch, sources, rows, columns] at unit length."""

SAMPLED_QUERIES = 200
"""Enough to see how a source clusters. More would need a square matrix of them for each source."""
LEAST_DISTANCE = 1e-4
"""An image nearer than this, squared, to the support set's centre has no direction from it."""
FURTHEST_SCORE = 20.0
"""In units of the support scores' spread. Only outliers are further off."""
SCORE_BANDWIDTH = 6.0
"""Of the Gaussian similarity of scores, per class. So wide that it is nearly linear."""
USUAL_WIDTH = 400
N_FACT = 4


@dataclass(frozen=True)
class Block:
    """Some sources, as a task brings them."""

    scores: Tensor
    """[batch, sources, rows, n_way]"""
    similarity: Similarity
    facts: Tensor
    """[batch, sources, N_FACT]: what is known of each source beforehand."""


class Sources:
    """All of a task's sources. Cosines are taken about the centre of the support set."""

    def __init__(self, blocks: Sequence[Block], support: Support) -> None:
        self.support, self._blocks = support, blocks
        self.facts = torch.cat([block.facts for block in blocks], 1)
        self.scores = levelled(torch.cat([block.scores for block in blocks], 1), support)
        """[batch, sources, rows, n_way]"""
        self.n_query = self.scores.shape[2] - support.size
        known, asked = slice(support.size), slice(support.size, None)
        # Taken apart, so that an exported model holds the support set's own as constants.
        within, across = self._similarity(known, known), self._similarity(asked, known)
        self.raw = torch.cat([within, across], 2)
        """[batch, sources, rows, support]: similarities before they are centred."""
        weights = support.even[:, None, :, None]
        self._to_centre = self.raw @ weights
        self._of_centre = weights.mT @ self._to_centre[:, :, known]
        self.radii = (1 - 2 * self._to_centre + self._of_centre).clamp_min(LEAST_DISTANCE)
        """[batch, sources, rows, 1]: squared distances from the centre."""
        centred = self._centred(within, known, known), self._centred(across, asked, known)
        self.to_support = torch.cat(centred, 2)
        """[batch, sources, rows, support]"""

    @classmethod
    def read(cls, task: ScoredTask) -> "Sources":
        support, blocks = Support(task.one_hot if task.guesses is None else task.guesses), []
        scores = torch.cat([task.support_scores, task.query_scores], 1)
        held_out = task.held_out.to(scores.dtype).mean(1)
        for source, width in enumerate(task.layout.feature_sizes or [0] * scores.shape[2]):
            if not width:
                blocks.append(scores_alone(scores[:, :, source], held_out[:, source], support))
                continue
            both = task.support_features[source], task.query_features[source]
            rows = torch.cat([flatten_peaks(features) for features in both], 1)
            similarity = partial(_inner_products, rows[:, None])
            known = feature_facts(held_out[:, [source]], scores.new_tensor([width]))
            blocks.append(Block(scores[:, None, :, source], similarity, known))
        return cls(blocks, support)

    @cached_property
    def sample(self) -> Tensor:
        """[batch, sources, n, n]: cosines among the support set and the first queries."""
        first = slice(self.support.size + SAMPLED_QUERIES)
        return self._cosines(first, first)

    def mixed(self, weights: Tensor) -> Tensor:
        """[batch, rows, rows]: the cosines among all rows, mixed by `weights` [batch, sources]."""
        if self.n_query <= SAMPLED_QUERIES:
            return mix(weights, self.sample)
        starts = range(0, self.support.size + self.n_query, SAMPLED_QUERIES)
        bands = (slice(start, start + SAMPLED_QUERIES) for start in starts)
        return torch.cat([mix(weights, self._cosines(band, slice(None))) for band in bands], 1)

    def _similarity(self, rows: slice, columns: slice) -> Tensor:
        return torch.cat([block.similarity(rows, columns) for block in self._blocks], 1)

    def _cosines(self, rows: slice, columns: slice) -> Tensor:
        return self._centred(self._similarity(rows, columns), rows, columns)

    def _centred(self, similarity: Tensor, rows: slice, columns: slice) -> Tensor:
        moved = similarity - self._to_centre[:, :, rows]
        moved -= self._to_centre[:, :, columns].mT - self._of_centre
        moved *= self.radii[:, :, rows].rsqrt()
        return moved.mul_(self.radii[:, :, columns].rsqrt().mT)


def feature_facts(held_out: Tensor, widths: Tensor) -> Tensor:
    """From the held-out share of support scores [batch, sources], and `widths` [sources]."""
    return _facts(held_out, widths.log() - log(USUAL_WIDTH), 1, held_out.new_zeros(()))


def scores_alone(scores: Tensor, held_out: Tensor, support: Support) -> Block:
    """A source for each reading of one model's `scores` [batch, rows, n_way]."""
    readings = torch.stack(list(read_scores(scores, support).values()), 1)
    numbers = torch.arange(readings.shape[1]).to(scores)
    known = _facts(held_out[:, None], scores.new_zeros(()), 0, numbers)
    return Block(readings, partial(_nearness, levelled(readings, support)), known)


def _facts(held_out: Tensor, width: Tensor, has_features: int, reading: Tensor) -> Tensor:
    return channels(
        {
            "reading, 0 being as given": reading,
            "held out": held_out,
            "has features": held_out.new_tensor(has_features),
            "width": width,
        }
    )


def levelled(scores: Tensor, support: Support) -> Tensor:
    """About each row's mean, and in units of the support rows' spread."""
    scores = about_row_mean(scores)
    spread = root_mean_square(scores[:, :, : support.size])
    return (scores / spread).clamp(-FURTHEST_SCORE, FURTHEST_SCORE)


def _inner_products(features: Tensor, rows: slice, columns: slice) -> Tensor:
    return features[:, :, rows] @ features[:, :, columns].mT


def _nearness(scores: Tensor, rows: slice, columns: slice) -> Tensor:
    distances = squared_distances(scores[:, :, rows], scores[:, :, columns]).clamp_min(0)
    return (-distances / (SCORE_BANDWIDTH * scores.shape[-1])).exp()
