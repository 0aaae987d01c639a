"""Carries soft labels between images. No image hears its own label, nor its twins'."""

import torch
from torch import Tensor

from damsl_plugins.geometry import inverted
from damsl_plugins.heads.booster.layers import TINY, diagonal, identity_like
from damsl_plugins.heads.booster.sources import LEAST_DISTANCE

NEIGHBOURS = {"near neighbours": 3, "far neighbours": 12}
FADING = 2.5
"""The last of those neighbours counts e to this power less than the first, at any density."""
LEAST_REACH = 0.02
"""In cosines. Neighbours that are all equally near count equally."""
FAINTEST_LINK = -30.0
"""A logarithm. Smaller numbers become denormal in products, and those are very slow."""
PENALTIES = {"close regression": 0.3, "smooth regression": 3.0}
SILENT = 1e4
"""As a row's penalty, it takes that row out of a regression."""


class Graph:
    """The costly operators are linear in the labels, so they are made once for several rounds.

    Args:
        kernel: [batch, rows, rows], cosines about the support set's centre.
        speakers: [batch, rows], for each row the one of its twins that has a vote.
    """

    def __init__(self, kernel: Tensor, speakers: Tensor) -> None:
        self.speakers = speakers
        rows = torch.arange(kernel.shape[1], device=kernel.device)
        self.speaks = (self.speakers == rows).to(kernel.dtype)
        """[batch, rows]: 1 or 0."""
        heard = (self.speakers == rows)[:, None] & (self.speakers[..., None] != rows)
        self.cosines = _about_the_speakers(kernel, self.speaks)
        """[batch, rows, rows]"""
        self.heard_cosines = self.cosines * heard
        ranked = self.heard_cosines.topk(min(max(NEIGHBOURS.values()), len(rows))).values
        self.closest = ranked[..., 0]
        """[batch, rows]: the cosine to the nearest image that is heard."""
        self.operators = {
            name: _links(self.heard_cosines, ranked[..., :count], heard)
            for name, count in NEIGHBOURS.items()
        }
        """[batch, rows, rows] each."""
        for name, penalty in PENALTIES.items():
            fitted, self.operators[name] = self._regression(penalty, heard)
        self.whitened = fitted
        """The smooth regression's inner products, in which no few directions dominate."""

    def class_cosines(self, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's cosine to each class's mean [batch, rows, n_way], and that mean's length."""
        own = labels.take_along_dim(self.speakers[..., None], 1)
        products = self.heard_cosines @ labels
        squared = (labels * (products + labels)).sum(1, keepdim=True)
        without_own = (squared - own * (2 * products + own)).clamp_min(0.01)
        length = squared.clamp_min(TINY).sqrt() / labels.sum(1, keepdim=True)
        return products * without_own.rsqrt(), length[:, 0]

    def _regression(self, penalty: float, heard: Tensor) -> tuple[Tensor, Tensor]:
        """Kernel ridge as operators: fitted to all rows, and for each row without its speaker."""
        noise = penalty + SILENT * (1 - self.speaks)
        inverse = inverted(self.cosines + torch.diag_embed(noise))
        fitted = identity_like(inverse).addcmul(noise[..., None], inverse, value=-1)
        speakers = self.speakers[..., None]
        of_speaker = inverse.take_along_dim(speakers, 1)
        share = fitted.take_along_dim(speakers, 2) / of_speaker.take_along_dim(speakers, 2)
        return fitted, fitted.addcmul(share, of_speaker, value=-1).mul_(heard)


def _links(cosines: Tensor, nearest: Tensor, heard: Tensor) -> Tensor:
    """[batch, rows, rows]: weights that sum to 1 and fade over the `nearest` [batch, rows, k]."""
    reach = nearest[..., :1] - nearest[..., -1:] + LEAST_REACH
    links = ((cosines - nearest[..., :1]) * (FADING / reach)).clamp_min(FAINTEST_LINK).exp() * heard
    return links / links.sum(-1, keepdim=True).clamp_min(TINY)


def _about_the_speakers(kernel: Tensor, speaks: Tensor) -> Tensor:
    """Cosines about the mean of the rows that speak."""
    shares = (speaks / speaks.sum(1, keepdim=True))[..., None]
    to_mean = kernel @ shares
    moved = kernel - to_mean - (to_mean.mT - shares.mT @ to_mean)
    scale = diagonal(moved).clamp_min(LEAST_DISTANCE).rsqrt()[..., None]
    return moved * scale * scale.mT
