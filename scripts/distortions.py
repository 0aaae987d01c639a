"""Makes new domains and cameras out of the few real ones, by changing a task's similarities.

Each function takes and gives squared distances [sources, rows, rows]. A sum of such distances is
that of features set side by side, so the result is always a real geometry.
"""

import numpy as np
import torch
from torch import Tensor

from damsl_plugins.heads.booster.layers import diagonal, off_diagonal
from damsl_plugins.heads.booster.measures import doubly_centred

FURTHEST_FRAME = 0.28
"""A near-identical frame's distance, as a share of that of two unrelated images."""
MOST_LOST = 0.6
"""The share of what sets an image apart that the worst camera loses."""
DRIFT_BY_DEPTH = 1.5, 0.35
"""The usual squared drift under the worst camera, in squared radii of the domain, at a backbone's
first stage and at its output. These two and the loss are about those of `synthetic.shifted`."""


def with_moved_frames(distances: Tensor, rows: np.ndarray) -> Tensor:
    """Repeated frames differ a little: each has moved in a direction of its own."""
    again = torch.from_numpy(rows[:, None] == rows).fill_diagonal_(False)
    if not again.any():
        return distances
    return distances.where(~again, _usual(distances) * FURTHEST_FRAME * torch.rand(()))


def with_clutter(distances: Tensor, clutter: Tensor, depths: Tensor, backbones: Tensor) -> Tensor:
    """Each source also sees something that says nothing of the class, such as a pen or a floor.

    `clutter` holds the distances of unrelated images. It may weigh on the early stages, on the late
    ones or on one backbone, so that the booster must judge a source by the evidence.

    Args:
        depths: [sources], from 0 at a backbone's first stage to 1 at its output.
        backbones: [sources], the number of each source's backbone.
    """
    slope = 4 * torch.randn(()) - 2  # More often it is the early stages that are misled.
    of_backbone = 1.3 * torch.randn(len(backbones))[backbones]
    logits = slope * (depths - 0.6) + of_backbone + 0.5 * torch.randn(len(depths))
    shares = (logits - logits.quantile(0.2) - 2).sigmoid()[:, None, None]  # Some stay nearly clean.
    return distances.lerp(clutter * _usual(distances) / _usual(clutter), shares)


def from_another_camera(distances: Tensor, n_support: int, depths: Tensor) -> Tensor:
    """The queries lose detail, gain noise, and all drift one way. The result has one row fewer.

    They drift partly towards the last row, an image of another domain, and partly out of the span
    of all the images.
    """
    n, strength = distances.shape[1] - 1, 0.15 + 0.85 * torch.rand(())
    products = -doubly_centred(distances) / 2
    radius = _usual(distances[:, :n, :n]) / 2  # Squared, as all lengths here are.

    def varied(spread: float) -> Tensor:
        return (spread * torch.randn(len(depths), 1, 1)).exp()

    kept = (1 - MOST_LOST * strength * varied(0.2)).clamp_min(0.2)
    noise = radius * (1 - kept**2) * (0.6 + 0.6 * torch.rand(()))
    early, late = DRIFT_BY_DEPTH
    by_depth = early * (late / early) ** depths[:, None, None]
    drift = radius * strength * by_depth * varied(0.4) * (0.8 * torch.randn(())).exp()
    in_span = torch.rand(())
    towards = (in_span * drift / products[:, n:, n:]).sqrt()

    is_query = (torch.arange(n) >= n_support).float()[:, None]
    scale = 1 + (kept - 1) * is_query  # [sources, n, 1]
    moved = scale * products[:, :n] + towards * is_query * products[:, n:]
    moved = moved[..., :n] * scale.mT + moved[..., n:] * towards * is_query.T
    lengths = diagonal(moved)[..., None] + noise * is_query
    across = (1 - in_span) * drift * (is_query - is_query.T).abs()
    return off_diagonal(lengths + lengths.mT - 2 * moved + across)


def _usual(distances: Tensor) -> Tensor:
    """[sources, 1, 1]"""
    return distances.mean((1, 2), keepdim=True).clamp_min(1e-6)
