"""The support labels in the forms that the booster needs, and regression on them."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from damsl_plugins.geometry import inverted
from damsl_plugins.heads.booster.layers import diagonal

PENALTY = 0.3
"""Of kernel ridge on cosines. Accuracy on the development sets is flat from 0.1 to 1."""


@dataclass(frozen=True)
class Support:
    one_hot: Tensor
    """[batch, support, n_way]. The row of an image that only has a guess is soft."""

    @property
    def size(self) -> int:
        return self.one_hot.shape[1]

    @property
    def n_way(self) -> int:
        return self.one_hot.shape[2]

    @cached_property
    def shots(self) -> Tensor:
        """[batch, 1, n_way]"""
        return self.one_hot.sum(1, keepdim=True)

    @cached_property
    def averaging(self) -> Tensor:
        """[batch, support, n_way]: each column averages over one class."""
        return self.one_hot / self.shots

    @cached_property
    def even(self) -> Tensor:
        """[batch, support]: weights that sum to 1 and give each class an equal say."""
        return self.averaging.mean(-1)

    @cached_property
    def targets(self) -> Tensor:
        """[batch, support, n_way]: what regression aims at."""
        return self.one_hot - 1 / self.n_way


@dataclass(frozen=True)
class Regression:
    """Kernel ridge regression of the support labels, once for each of k kernels."""

    inverse: Tensor
    """[batch, k, support, support]"""
    dual: Tensor
    """[batch, k, support, n_way]: times a row's cosines to the support set, it gives its scores."""
    left_out: Tensor
    """[batch, k, support, n_way]: each support image's scores from the fit without it."""

    @classmethod
    def fit(cls, kernels: Tensor, support: Support) -> "Regression":
        """`kernels` [batch, k, support, support]. Each class weighs the same."""
        noise = torch.diag_embed(PENALTY / (support.size * support.even))
        inverse = inverted(kernels + noise[:, None])
        targets = support.targets[:, None]
        dual = inverse @ targets
        return cls(inverse, dual, targets - dual / diagonal(inverse)[..., None])
