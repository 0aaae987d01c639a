"""How alike the images of one folder are, and which of them are twins or blank."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from damsl_toolkit.data.pictures import Picture

SIDE = 32
"""Of a miniature. Shrinking to it averages away sensor noise and JPEG artefacts."""
SAME_LEVEL = 10
"""Of 255. Miniatures that differ by no more anywhere look the same."""
TWIN_SIMILARITY = 0.9
"""A frame that has moved by a hundredth scores 0.92 to 0.97. In most folders, 98 of 100
images have no neighbour as near as this."""


def miniature(picture: Picture) -> np.ndarray:
    """int16 [SIDE, SIDE, 3]"""
    return np.asarray(picture.open(SIDE).resize((SIDE, SIDE), Image.Resampling.BOX), np.int16)


def are_blank(miniatures: np.ndarray) -> np.ndarray:
    """[images, SIDE, SIDE, 3] -> [images]: whether each looks like plain black, grey or white."""
    return np.ptp(miniatures, axis=(1, 2, 3)) <= 2 * SAME_LEVEL


def look_like(miniatures: np.ndarray, one: np.ndarray) -> np.ndarray:
    """[images, SIDE, SIDE, 3] and [SIDE, SIDE, 3] -> [images]"""
    middle = SIDE // 2  # One row rules out most, at a fraction of the cost.
    alike = np.abs(miniatures[:, middle] - one[middle]).max((1, 2)) <= SAME_LEVEL
    alike[alike] = np.abs(miniatures[alike] - one).max((1, 2, 3)) <= SAME_LEVEL
    return alike


def vectors(sources: Sequence[np.ndarray], depths: Sequence[int]) -> np.ndarray:
    """[images, sum of d]. Dot products are cosines about the images' mean, averaged over sources.

    Args:
        sources: [images, d] each.
        depths: how many of the sources each backbone gives. Its later ones weigh more.
    """
    weights = np.concatenate([np.arange(1, count + 1) / count for count in depths])
    scales = np.sqrt(weights / weights.sum()).tolist()
    parts = []
    for features, scale in zip(sources, scales, strict=True):
        rooted = _unit(np.copysign(np.sqrt(np.abs(features)), features))  # No channel dominates.
        parts.append(scale * _unit(rooted - rooted.mean(0)))
    return np.hstack(parts)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-12)
