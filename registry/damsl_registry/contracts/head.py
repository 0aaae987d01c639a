"""A head turns the encoders' scores into predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from damsl_registry.contracts.finetuner import Scores


@dataclass(frozen=True)
class Layout:
    """The sizes that a head is built for."""

    n_way: int
    n_source: int
    feature_sizes: tuple[int, ...] = ()
    """One per source, for heads that ask for features."""


@dataclass(frozen=True)
class ScoredTask:
    """A batch of independent tasks of one shape. It has no field for query labels."""

    support_scores: Tensor
    """[batch, support, sources, n_way]"""
    support_labels: Tensor
    """[batch, support]. Every class appears, but not always equally often."""
    held_out: Tensor
    """[batch, support, sources]: True where a score was made without that image's label."""
    query_scores: Tensor
    """[batch, queries, sources, n_way]"""
    support_features: tuple[Tensor, ...] = ()
    """[batch, support, d_i] per source, if the head asks. d_i is 0 where there are none."""
    query_features: tuple[Tensor, ...] = ()

    @classmethod
    def join(
        cls, support: Sequence[Scores], labels: Tensor, queries: Sequence[Scores], features: bool
    ) -> "ScoredTask":
        """Make a batch of one from the output of each encoder."""
        held_out = [
            torch.zeros_like(s.scores[..., 0], dtype=torch.bool)
            if s.held_out is None
            else s.held_out
            for s in support
        ]
        return cls(
            torch.cat([s.scores for s in support], 1)[None],
            labels.to(support[0].scores.device)[None],
            torch.cat(held_out, 1)[None],
            torch.cat([q.scores for q in queries], 1)[None],
            tuple(f[None] for s in support for f in s.features if features),
            tuple(f[None] for q in queries for f in q.features if features),
        )

    @classmethod
    def stack(cls, tasks: Sequence["ScoredTask"]) -> "ScoredTask":
        if len(tasks) == 1:
            return tasks[0]
        return cls(
            torch.cat([t.support_scores for t in tasks]),
            torch.cat([t.support_labels for t in tasks]),
            torch.cat([t.held_out for t in tasks]),
            torch.cat([t.query_scores for t in tasks]),
            tuple(map(torch.cat, zip(*(t.support_features for t in tasks), strict=True))),
            tuple(map(torch.cat, zip(*(t.query_features for t in tasks), strict=True))),
        )

    def with_queries(self, index: Tensor | slice) -> "ScoredTask":
        """The same tasks with only these queries."""
        return replace(
            self,
            query_scores=self.query_scores[:, index],
            query_features=tuple(f[:, index] for f in self.query_features),
        )

    @property
    def n_way(self) -> int:
        return self.support_scores.shape[-1]

    @property
    def n_support(self) -> int:
        return self.support_scores.shape[1]

    @property
    def layout(self) -> Layout:
        sizes = tuple(f.shape[-1] for f in self.support_features)
        return Layout(self.n_way, self.support_scores.shape[2], sizes)

    @property
    def one_hot(self) -> Tensor:
        """The support labels as [batch, support, n_way]."""
        return nn.functional.one_hot(self.support_labels, self.n_way).to(self.support_scores.dtype)


class Head(nn.Module):
    """Implement `forward`: a ScoredTask -> logits [batch, queries, n_way]."""

    def __init__(self, options: Any, layout: Layout) -> None:
        super().__init__()
        self.options = options
