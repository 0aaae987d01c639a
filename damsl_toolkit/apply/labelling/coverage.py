"""Chooses images so that every image has a similar labelled one: greedy facility location."""

from collections.abc import Callable

import numpy as np


def choose_covering(
    similarity: np.ndarray,
    covered: np.ndarray,
    weights: np.ndarray,
    allowed: np.ndarray,
    twins_of: Callable[[int], np.ndarray],
    count: int,
) -> list[int]:
    """At most `count` positions, the most useful first.

    Args:
        similarity: [images, images]
        covered: [images], each one's similarity to the nearest labelled image.
        weights: [images], how much it matters to cover each.
        allowed: [images], whether each may be chosen.
        twins_of: gives a mask [images] of those that a choice rules out.
    """
    covered, allowed = covered.copy(), allowed.copy()

    def gains_on(images: np.ndarray) -> np.ndarray:
        """[all images]: how much better each would cover these."""
        return weights[images] @ (similarity[images] - covered[images, None]).clip(min=0)

    gains = gains_on(np.arange(len(covered)))
    chosen: list[int] = []
    while len(chosen) < count and allowed.any():
        best = int(np.where(allowed, gains, -np.inf).argmax())
        chosen.append(best)
        allowed &= ~twins_of(best)
        allowed[best] = False
        improved = np.flatnonzero(similarity[best] > covered)
        gains -= gains_on(improved)
        covered[improved] = similarity[best, improved]
        gains += gains_on(improved)
    return chosen
