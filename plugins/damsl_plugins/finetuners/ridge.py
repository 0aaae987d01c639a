"""Ridge regression on frozen features, with exact leave-one-out scores."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from damsl_plugins.finetuners import RidgeOptions
from damsl_plugins.geometry import class_means, flatten_peaks, inverted, memberships, unit
from damsl_registry.contracts import Backbone, FineTuner, Images, Scores

SHARPNESS = 8.0
"""Regression outputs lie near 0 and 1; this makes them usable as logits."""
ALL = slice(None)


class Ridge(FineTuner):
    """One source per depth.

    A support image is scored by the regression fitted without it and without its augmented
    copies. The only image of a class cannot be left out, so its scores are marked in-sample.
    """

    def __init__(self, options: RidgeOptions, backbone: Backbone, n_way: int) -> None:
        super().__init__(options, backbone, n_way)
        self.centres: Tensor = nn.Buffer(torch.zeros(1, sum(backbone.depth_sizes)))
        self.weights: Tensor = nn.Buffer(torch.zeros(sum(backbone.depth_sizes), n_way))

    def fit(self, support: Images, support_labels: Tensor) -> Scores:
        return self._fit(support, support_labels, ALL)

    def fit_and_keep(self, support: Images, support_labels: Tensor, kept: Sequence[int]) -> Scores:
        return self._fit(support, support_labels, torch.tensor(kept))

    def _fit(self, support: Images, labels: Tensor, scored: Tensor | slice) -> Scores:
        views = [support.features(copy) for copy in range(1 + support.copies)]
        fits = [
            fit_ridge(torch.stack(copies, 1), labels, self.n_way, self.options.penalty, scored)
            for copies in zip(*views, strict=True)
        ]
        features = [depth[scored] for depth in views[0]]
        del views  # With many labels, joining the scores beside these would be the peak of memory.
        centres, weights, scores = zip(*fits, strict=True)
        self.centres, self.weights = torch.cat(centres, 1), torch.cat(weights)
        held_out = can_leave_out(labels)[scored, None].repeat(1, len(fits))
        return Scores(torch.stack(scores, 1), features, held_out)

    def score(self, queries: Images) -> Scores:
        features, sizes = queries.features(), self.backbone.depth_sizes
        scores = map(apply_ridge, features, self.centres.split(sizes, 1), self.weights.split(sizes))
        return Scores(torch.stack(list(scores), 1), features)


def can_leave_out(labels: Tensor) -> Tensor:
    return labels.bincount()[labels] > 1


def apply_ridge(features: Tensor, centre: Tensor, weight: Tensor) -> Tensor:
    return SHARPNESS * unit(flatten_peaks(features) - centre) @ weight


def fit_ridge(
    views: Tensor, labels: Tensor, n_way: int, penalty: float, scored: Tensor | slice = ALL
) -> tuple[Tensor, Tensor, Tensor]:
    """Regress centred one-hot labels [n] on square-rooted, centred views [..., n, copies, d].

    Returns the centre [..., 1, d], the weight [..., d, n_way] and the scores [..., m, n_way] of
    the first view of the m images `scored`. Every class weighs the same, and copies share their
    image's weight.
    """
    n, copies = views.shape[-3:-1]
    views = flatten_peaks(views)
    centre = class_means(views.mean(-2), labels, n_way).mean(-2, keepdim=True)
    root = (n / n_way / labels.bincount()[labels] / copies).sqrt()[:, None, None]
    inputs = root * unit(views - centre[..., None, :])
    targets = memberships(labels, n_way)[:, None].float().sub_(1 / n_way).mul_(root)
    solver = _regularised_inverse(inputs.flatten(-3, -2), penalty)  # [..., d, n * copies]
    weight = solver @ targets.expand(-1, copies, -1).flatten(0, 1)

    inputs, targets = inputs[..., scored, :, :], targets[scored]
    fitted = (inputs.flatten(-3, -2) @ weight).unflatten(-2, (-1, copies))
    leverage = inputs @ solver.mT.unflatten(-2, (n, copies))[..., scored, :, :].mT
    identity = torch.eye(copies, device=views.device)
    left_out = targets - inverted(identity - leverage) @ (targets - fitted)
    scores = torch.where(can_leave_out(labels)[scored, None, None], left_out, fitted) / root[scored]
    return centre, weight, SHARPNESS * scores[..., 0, :]


def _regularised_inverse(inputs: Tensor, penalty: float) -> Tensor:
    """(X'X + penalty I)^-1 X', through the smaller of the two Gram matrices."""
    if inputs.shape[-2] < inputs.shape[-1]:
        return _regularised_inverse(inputs.mT, penalty).mT
    gram = inputs.mT @ inputs
    gram.diagonal(dim1=-2, dim2=-1).add_(penalty)
    return inverted(gram) @ inputs.mT
