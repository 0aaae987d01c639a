"""What can be measured of each score source without any learning.

Rows are the support images, then the queries. Features enter only through similarities, so
nothing depends on a backbone's width or basis.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from damsl_plugins.geometry import flatten_peaks, inverted, unit
from damsl_registry.contracts import ScoredTask

TINY = 1e-6
PENALTY = 0.3
N_READING = 3
N_SUPPORT_MEASURE = 9 + 5 * N_READING
N_QUERY_MEASURE = 8


@dataclass(frozen=True)
class Sources:
    readings: Tensor
    """[batch, sources, N_READING, rows, n_way]: the scores as given, and corrected in two ways."""
    scores: Tensor
    """[batch, sources, rows, n_way], at the support set's scale."""
    kernels: Tensor
    """[batch, sources, rows, support or rows]: cosines about the support set's centre."""
    measures: Tensor
    """[batch, sources, N_SUPPORT_MEASURE], from the support set alone."""


def read_sources(task: ScoredTask, inductive: bool) -> Sources:
    """With `inductive`, queries are compared with the support set and not with each other."""
    n_support, labels = task.n_support, task.one_hot[:, None]
    scores = torch.cat([task.support_scores, task.query_scores], 1).transpose(1, 2)
    scores = scores - scores[:, :, :n_support].mean((2, 3), keepdim=True)
    scores = (scores / _spread(scores[:, :, :n_support])).clamp(-100, 100)
    shares = labels / labels.sum(2, keepdim=True)
    readings = torch.stack([scores, *corrected(scores, shares)], 2).clamp(-30, 30)
    readings = readings - readings.mean(-1, keepdim=True)
    readings = (readings / _spread(readings[..., :n_support, :]).clamp_min(0.1)).clamp(-20, 20)
    sizes = [f.shape[-1] for f in task.support_features] or [0] * scores.shape[1]
    grams = [
        _feature_gram(task, source, inductive)
        if size
        else _score_gram(readings[:, source, 1], n_support if inductive else None)
        for source, size in enumerate(sizes)
    ]
    gram = torch.stack(grams, 1)
    kernels = _centred(gram, shares.mean(-1))
    has_features = scores.new_tensor(sizes).clamp(max=1).expand(scores.shape[:2])
    closeness = _off_diagonal(gram[..., :n_support, :n_support]).sum((2, 3)) / (
        n_support**2 - n_support
    )
    measures = [
        has_features[..., None],
        task.held_out.float().mean(1)[..., None],
        (1 - closeness).clamp_min(1e-3).log()[..., None] / 2,
        _kernel_measures(kernels[..., :n_support, :n_support], labels),
        _reading_measures(readings[..., :n_support, :], labels[:, None]),
    ]
    return Sources(readings, scores, kernels, torch.cat(measures, -1))


def corrected(scores: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Undo per-class offsets and scales, given each class's `weights` over the first rows.

    The first result is each column's z-score with classes weighed evenly. The second measures
    from the other classes' mean to the own class's. No row takes part in its own correction.
    """
    n_way, n_known = scores.shape[-1], weights.shape[-2]
    own = torch.nn.functional.pad(weights, (0, 0, 0, scores.shape[-2] - n_known))
    every = own.sum(-1, keepdim=True)

    def mean(values: Tensor, by: Tensor) -> Tensor:
        by_others = by * (by < 0.99)  # A class's only image cannot be left out.
        total = (by * values).sum(-2, keepdim=True) - by_others * values
        return total / (by.sum(-2, keepdim=True) - by_others).clamp_min(TINY)

    centre = mean(scores, every)
    deviation = (mean(scores.square(), every) - centre.square()).clamp_min(1e-4).sqrt()
    floor = mean(scores, every - own)
    height = (mean(scores, own) - floor).maximum(deviation * n_way**0.5 / 3)
    return (scores - centre) / deviation, (scores - floor) / height


def query_measures(sources: Sources, n_support: int) -> Tensor:
    """[batch, sources, N_QUERY_MEASURE]: how each source clusters, and agrees with the others."""
    kernels = _off_diagonal(sources.kernels)
    n = kernels.shape[-1]
    drift = kernels[..., n_support:, n_support:].mean((2, 3))
    means = kernels.mean(-1, keepdim=True)
    kernels = _off_diagonal(kernels - means - means.mT + means.mean(2, keepdim=True))
    squares = kernels.square()
    spread = squares.mean((2, 3)).clamp_min(TINY).sqrt()
    skew = (squares * kernels).mean((2, 3)) / spread**3
    flat = unit(kernels.flatten(2))
    guesses = sources.readings[:, :, 0]
    nearest = kernels.argmax(-1)[..., None].expand_as(guesses)
    votes = unit(guesses[:, :, n_support:] - guesses[:, :, n_support:].mean(2, keepdim=True))
    measures = [
        drift * 3,
        spread.log() + 2,
        skew.asinh(),
        kernels.amax(-1).mean(-1) / spread / (2 * torch.tensor(n).log()).sqrt() - 1,
        (flat @ flat.mT).mean(-1) * 2 - 1,
        (unit(guesses) * unit(guesses.gather(2, nearest))).sum(-1).mean(-1),
        (votes * votes.mean(1, keepdim=True)).sum(-1).mean(-1),
        _spread(guesses[:, :, n_support:])[..., 0, 0].log().clamp(-3, 3),
    ]
    return torch.stack(measures, -1)


def ridge_on_support(kernel: Tensor, labels: Tensor) -> Tensor:
    """Kernel ridge scores for all rows of [..., rows, support]; leave-one-out for the support."""
    n_support, n_way = labels.shape[-2:]
    weight = labels @ (n_support / n_way / labels.sum(-2)[..., None])
    inverse = inverted(kernel[..., :n_support, :] + torch.diag_embed(PENALTY / weight[..., 0]))
    targets = labels - 1 / n_way
    dual = inverse @ targets
    left_out = targets - dual / inverse.diagonal(dim1=-2, dim2=-1)[..., None]
    return torch.cat([left_out, kernel[..., n_support:, :] @ dual], -2)


def _feature_gram(task: ScoredTask, source: int, inductive: bool) -> Tensor:
    rows = flatten_peaks(torch.cat([task.support_features[source], task.query_features[source]], 1))
    return rows @ (rows[:, : task.n_support] if inductive else rows).mT


def _score_gram(rows: Tensor, n_column: int | None) -> Tensor:
    return (-torch.cdist(rows, rows[:, :n_column]).square() / (6 * rows.shape[-1])).exp()


def _centred(gram: Tensor, weights: Tensor) -> Tensor:
    """From similarities of unit vectors to cosines about their weighted support mean."""
    n_support, n_column = weights.shape[-1], gram.shape[-1]
    to_centre = gram[..., :n_support] @ weights[..., None]
    of_centre = weights[..., None, :] @ to_centre[..., :n_support, :]
    scale = (1 - 2 * to_centre + of_centre).clamp_min(1e-4).rsqrt()
    moved = (gram - to_centre).sub_(to_centre[..., :n_column, :].mT - of_centre)
    return moved.mul_(scale).mul_(scale[..., :n_column, :].mT)


def _kernel_measures(kernel: Tensor, labels: Tensor) -> Tensor:
    """How well the support labels follow the similarities."""
    n, n_way = labels.shape[-2:]
    targets = labels - labels.mean(2, keepdim=True)
    noisy = kernel + PENALTY * torch.eye(n, device=kernel.device)
    fit = (targets * (inverted(noisy) @ targets)).sum((2, 3)) / targets.square().sum((2, 3))
    roots = torch.linalg.cholesky_ex(noisy)[0].diagonal(dim1=2, dim2=3).clamp_min(TINY)
    likelihood = -fit.clamp_min(TINY).log() - 2 * roots.log().mean(-1)
    behind = (likelihood - likelihood.amax(1, keepdim=True)) * n * (n_way - 1) / 2
    left_out = ridge_on_support(kernel, labels)
    pairs, same = (unit(_off_diagonal(k).flatten(2)) for k in (kernel, targets @ targets.mT))
    measures = [
        likelihood * 2,
        (behind / 10).asinh(),
        (unit(left_out.flatten(2)) * unit(targets.flatten(2))).sum(-1) * 2,
        _accuracy(left_out, labels),
        (pairs * same).sum(-1) * 2,
        _off_diagonal(kernel).square().mean((2, 3)).clamp_min(TINY).log() / 2 + 2,
    ]
    return torch.stack(measures, -1)


def _reading_measures(readings: Tensor, labels: Tensor) -> Tensor:
    """How well each reading predicts the support labels, and how surely it beats the first."""
    n, n_way = labels.shape[-2:]
    sharpness = readings.new_tensor([0.5, 1, 2, 4])[:, None, None, None, None, None]
    scaled = sharpness * readings
    fits = (scaled * labels).sum(-1) - scaled.logsumexp(-1)
    best = fits.mean(-1, keepdim=True).argmax(0, keepdim=True)
    fit = fits.gather(0, best.expand(-1, -1, -1, -1, n))[0]
    gain = fit - fit[:, :, :1]
    measures = [
        1 + fit.mean(-1) / torch.tensor(n_way).log(),
        (gain.sum(-1) / 3).asinh(),
        (gain.sum(-1) / gain.square().sum(-1).clamp_min(TINY).sqrt()).asinh(),
        (readings * labels).sum(-1).mean(-1) / (n_way - 1) ** 0.5,
        _accuracy(readings, labels),
    ]
    return torch.cat(measures, -1)


def _accuracy(scores: Tensor, labels: Tensor) -> Tensor:
    """Softened, so that rounding cannot flip it."""
    return ((20 * scores).softmax(-1) * labels).sum(-1).mean(-1)


def _spread(scores: Tensor) -> Tensor:
    """The root mean square of scores about their row's mean."""
    about = scores - scores.mean(-1, keepdim=True)
    return about.square().mean((-2, -1), keepdim=True).sqrt().clamp_min(TINY)


def _off_diagonal(square: Tensor) -> Tensor:
    return square * (1 - torch.eye(square.shape[-1], device=square.device))
