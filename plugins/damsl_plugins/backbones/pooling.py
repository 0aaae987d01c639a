"""Ways to sum a stage's map [n, channels, height, width] up as features [n, channels]."""

import torch
from torch import Tensor

CENTRE_WIDTH, CENTRE_SHARE = 0.2, 0.7


def mean(maps: Tensor) -> Tensor:
    return maps.mean((2, 3))


def centre(maps: Tensor) -> Tensor:
    """A mean that favours the middle, where people put the subject. The edges still count."""
    rows, columns = ((torch.arange(n, device=maps.device) + 0.5) / n - 0.5 for n in maps.shape[2:])
    bell = (-(rows[:, None] ** 2 + columns**2) / (2 * CENTRE_WIDTH**2)).exp()
    return mean(maps * (CENTRE_SHARE * bell / bell.mean() + 1 - CENTRE_SHARE))


def spread(maps: Tensor) -> Tensor:
    """The standard deviation, which tells a few strong spots from an even texture."""
    return mean((maps - mean(maps)[..., None, None]).square()).sqrt()


POOLINGS = {"mean": mean, "centre": centre, "spread": spread}
