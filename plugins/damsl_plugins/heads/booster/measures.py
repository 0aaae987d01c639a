"""What can be measured of each source without any learning.

Each function gives named measures [batch, sources]. The factors and offsets only bring a measure's
usual values to about -1 to 1, where a network learns fastest.
"""

from math import log

import torch
from torch import Tensor

from damsl_plugins.geometry import log_determinant, unit
from damsl_plugins.heads.booster.layers import (
    TINY,
    diagonal,
    off_diagonal,
    root_mean_square,
    safe_log,
)
from damsl_plugins.heads.booster.sources import Sources
from damsl_plugins.heads.booster.support import Regression, Support

N_KERNEL_MEASURE, N_SCORE_MEASURE, N_QUERY_MEASURE, N_TASK_MEASURE = 9, 6, 11, 5
SHARPNESSES = (0.5, 1.0, 2.0, 4.0)
"""Levelled scores are judged as logits at the best of these factors."""
NEARLY_ARGMAX = 20.0
"""Accuracies are softened by this sharpness, so that rounding cannot flip them."""


def kernel_measures(sources: Sources) -> dict[str, Tensor]:
    """How well the support labels follow each source's cosines."""
    support, n = sources.support, sources.support.size
    kernels, targets = sources.to_support[:, :, :n], support.targets[:, None]
    regression = Regression.fit(kernels, support)
    misfit = (targets * regression.dual).sum((2, 3)) / targets.square().sum((2, 3))
    likelihood = log_determinant(regression.inverse) / n - safe_log(misfit)
    behind = (likelihood - likelihood.amax(1, keepdim=True)) * n * (support.n_way - 1) / 2
    pairs = _pattern(kernels)
    return {
        "distance from the centre": safe_log(sources.radii[:, :, :n].mean((2, 3))) / 2 + 1,
        "unevenness of that distance": safe_log(sources.radii[:, :, :n]).std((2, 3)) * 3,
        "spread of the cosines": _flat(root_mean_square(off_diagonal(kernels))).log() + 2,
        "likelihood of the labels, an image": likelihood * 2,
        "likelihood behind the best source": (behind / 10).asinh(),
        "left-out fit": _cosine(regression.left_out, targets) * 2,
        "left-out accuracy": _accuracy(regression.left_out, support),
        "alignment with the labels": (pairs * _pattern(targets @ targets.mT)).sum(-1) * 2,
        "agreement with the other sources": (pairs @ pairs.mT).mean(-1) * 2 - 1,
    }


def score_measures(sources: Sources) -> dict[str, Tensor]:
    """How well each source's scores predict the support labels."""
    support = sources.support
    scores, labels = sources.scores[:, :, : support.size], support.one_hot[:, None]
    evenly = support.even[:, None]
    fits = torch.stack([((s * scores).log_softmax(-1) * labels).sum(-1) for s in SHARPNESSES])
    best = fits.mean(-1, keepdim=True).argmax(0, keepdim=True)
    fit = fits.take_along_dim(best, 0)[0]  # [batch, sources, support]
    as_given = (sources.facts[..., :1] == 0).to(fit.dtype)
    gain = fit - (fit * as_given).sum(1, keepdim=True) / as_given.sum(1, keepdim=True)
    return {
        "fit": 1 + fit.mean(-1) / log(support.n_way),
        "fit, with even classes": 1 + (fit * evenly).sum(-1) / log(support.n_way),
        "gain over the scores as given": (gain.sum(-1) / 3).asinh(),
        "certainty of that gain": (gain.sum(-1) / (gain.norm(dim=-1) + 0.01)).asinh(),
        "height of the label": ((scores * labels).sum(-1) * evenly).sum(-1) / support.n_way**0.5,
        "accuracy": _accuracy(scores, support),
    }


def query_measures(sources: Sources) -> dict[str, Tensor]:
    """How the queries cluster under each source, and how far the sources agree on them."""
    n_support, n = sources.support.size, sources.sample.shape[-1]
    drift = off_diagonal(sources.sample[:, :, n_support:, n_support:]).mean((2, 3))
    kernels = off_diagonal(doubly_centred(sources.sample))
    squares = kernels.square()
    spread = squares.mean((2, 3)).clamp_min(TINY).sqrt()
    pairs = kernels.flatten(2) / (n * spread[..., None])
    nearest = kernels.max(-1)
    scores = sources.scores[:, :, :n]
    of_nearest = scores.take_along_dim(nearest.indices[..., None], 2)
    votes = unit(scores[:, :, n_support:] - scores[:, :, n_support:].mean(2, keepdim=True))
    radii = safe_log(sources.radii[..., 0])
    steady = without_drift(sources.sample, torch.ones_like(radii[:, :1, n_support:n]))
    to_classes = steady @ sources.support.averaging[:, None]
    return {
        "common drift of the queries": drift * 3,
        "their likeness to a class, without it": to_classes.amax(-1).mean(-1) * 6 - 1,
        "their likeness to an image, without it": steady.amax(-1).mean(-1) * 4 - 1,
        "their distance from the centre": radii[..., n_support:].mean(-1)
        - radii[..., :n_support].mean(-1),
        "spread of all cosines": spread.log() + 2,
        "skew of all cosines": ((squares * kernels).mean((2, 3)) / spread**3).asinh(),
        "nearest cosine, against chance": nearest.values.mean(-1) / spread / (2 * log(n)) ** 0.5
        - 1,
        "agreement on all cosines": (pairs @ pairs.mT).mean(-1) * 2 - 1,
        "agreement of neighbours' scores": (unit(scores) * unit(of_nearest)).sum(-1).mean(-1),
        "agreement on the queries' scores": (votes * votes.mean(1, keepdim=True)).sum(-1).mean(-1),
        "spread of the queries' scores": _flat(root_mean_square(scores[:, :, n_support:])).log(),
    }


def task_measures(support: Support, n_source: int) -> dict[str, Tensor]:
    """The task's shape, [batch] each, clipped to what training covers."""
    shots = support.shots[:, 0].clamp(max=100).log()
    return {
        "shots": shots.mean(1) - 1,
        "unevenness of the shots": shots.amax(1) - shots.amin(1),
        "classes of one shot": (shots == 0).to(shots.dtype).mean(1),
        "ways": shots.new_tensor(log(min(support.n_way, 60) / 5)),
        "sources": shots.new_tensor(log(min(n_source, 32) / 8)),
    }


def doubly_centred(kernel: Tensor) -> Tensor:
    """Inner products [..., n, n] about the mean of all n rows."""
    means = kernel.mean(-1, keepdim=True)
    return (kernel - means).sub_(means.mT - means.mean(-2, keepdim=True))


def without_drift(cosines: Tensor, weights: Tensor) -> Tensor:
    """[..., queries, support]: the cosines once the queries are taken about their own mean.

    Another camera moves all the queries one way, and leaves their classes as they were. `cosines`
    [..., rows, rows] end with the queries, and `weights` [..., queries] give each one's say.
    """
    n_query = weights.shape[-1]
    # One more query stays at the support set's centre, so that a lone query keeps a direction.
    shares = (weights / (weights.sum(-1, keepdim=True) + 1))[..., None, :]
    asked = cosines[..., -n_query:, :]
    of_mean = shares @ asked
    to_mean = of_mean[..., -n_query:].mT
    lengths = diagonal(cosines)[..., -n_query:, None] - 2 * to_mean + shares @ to_mean
    return (asked[..., :-n_query] - of_mean[..., :-n_query]) * lengths.clamp_min(0.01).rsqrt()


def _pattern(kernels: Tensor) -> Tensor:
    """[..., n * n]: the entries off the diagonal, as a unit vector."""
    return unit(off_diagonal(kernels).flatten(2))


def _cosine(first: Tensor, second: Tensor) -> Tensor:
    return (unit(first.flatten(2)) * unit(second.flatten(2))).sum(-1)


def _accuracy(scores: Tensor, support: Support) -> Tensor:
    hits = ((NEARLY_ARGMAX * scores).softmax(-1) * support.one_hot[:, None]).sum(-1)
    return (hits * support.even[:, None]).sum(-1)


def _flat(values: Tensor) -> Tensor:
    return values[..., 0, 0]
