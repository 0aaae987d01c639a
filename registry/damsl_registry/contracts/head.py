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
    map_sizes: tuple[tuple[int, ...], ...] = ()
    """(channels, h, w) per encoder, for heads that ask for feature maps."""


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
    """[batch, queries, d_i] per source, if the head asks."""
    support_maps: tuple[Tensor, ...] = ()
    """[batch, support, channels, h, w] per encoder, from its frozen backbone, if the head asks."""
    query_maps: tuple[Tensor, ...] = ()
    """[batch, queries, channels, h, w] per encoder, if the head asks."""
    class_names: tuple[tuple[str, ...], ...] = ()
    """`class_names[task][label]`, if the head asks."""
    guesses: Tensor | None = None
    """[batch, support, n_way], where a model has kept unlabelled images in its support set: their
    probabilities, and one-hot rows for the others. `support_labels` holds each row's likeliest."""

    @classmethod
    def join(
        cls,
        support: Sequence[Scores],
        labels: Tensor,
        queries: Sequence[Scores],
        features: bool,
        class_names: Sequence[str] = (),
    ) -> "ScoredTask":
        """Make a batch of one from the output of each encoder.

        Args:
            support: each encoder's scores of the support images.
            labels: [support]
            queries: each encoder's scores of the queries.
            features: whether to keep the features. Maps are kept wherever the scores have them.
            class_names: each label's name, or nothing.
        """
        return cls(
            torch.cat([s.scores for s in support], 1)[None],
            labels.to(support[0].scores.device)[None],
            torch.cat([_held_out(s) for s in support], 1)[None],
            torch.cat([q.scores for q in queries], 1)[None],
            tuple(f[None] for s in support for f in s.features if features),
            tuple(f[None] for q in queries for f in q.features if features),
            tuple(s.maps[None] for s in support if s.maps is not None),
            tuple(q.maps[None] for q in queries if q.maps is not None),
            (tuple(class_names),) if class_names else (),
        )

    @classmethod
    def stack(cls, tasks: Sequence["ScoredTask"]) -> "ScoredTask":
        """Join batches of one shape into one batch."""
        if len(tasks) == 1:
            return tasks[0]
        guesses = [t.guesses for t in tasks if t.guesses is not None]
        return cls(
            torch.cat([t.support_scores for t in tasks]),
            torch.cat([t.support_labels for t in tasks]),
            torch.cat([t.held_out for t in tasks]),
            torch.cat([t.query_scores for t in tasks]),
            _cat_each([t.support_features for t in tasks]),
            _cat_each([t.query_features for t in tasks]),
            _cat_each([t.support_maps for t in tasks]),
            _cat_each([t.query_maps for t in tasks]),
            tuple(names for t in tasks for names in t.class_names),
            torch.cat(guesses) if guesses else None,
        )

    def with_queries(self, index: Tensor | slice) -> "ScoredTask":
        """The same tasks with only these queries."""
        return replace(
            self,
            query_scores=self.query_scores[:, index],
            query_features=tuple(f[:, index] for f in self.query_features),
            query_maps=tuple(maps[:, index] for maps in self.query_maps),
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
        map_sizes = tuple(tuple(maps.shape[2:]) for maps in self.support_maps)
        return Layout(self.n_way, self.support_scores.shape[2], sizes, map_sizes)

    @property
    def one_hot(self) -> Tensor:
        """The support labels as [batch, support, n_way]."""
        return nn.functional.one_hot(self.support_labels, self.n_way).to(self.support_scores.dtype)


class Head(nn.Module):
    """Implement `forward`: a ScoredTask -> logits [batch, queries, n_way].

    With `Traits(open_set=True)` the logits are [batch, queries, n_way + 1]. The last column is the
    log-odds that the query is of no labelled class, and takes no part in the others' softmax.

    Args:
        options: an instance of the component's `Options` class.
        layout: the sizes of the tasks that it will be given.
    """

    def __init__(self, options: Any, layout: Layout) -> None:
        super().__init__()
        self.options = options


def _held_out(support: Scores) -> Tensor:
    """[support, sources]"""
    if support.held_out is None:
        return torch.zeros_like(support.scores[..., 0], dtype=torch.bool)
    return support.held_out


def _cat_each(groups: Sequence[tuple[Tensor, ...]]) -> tuple[Tensor, ...]:
    """Join the first tensors of all the tuples along the batch, then the second, and so on."""
    return tuple(torch.cat(tensors) for tensors in zip(*groups, strict=True))
