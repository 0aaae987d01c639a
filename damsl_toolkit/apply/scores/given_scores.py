"""Turns the scores that a user gives, in whatever form, into float32 logits for a head."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from damsl_registry import UserError

LEAST_PROBABILITY = 1e-12
HIGHEST_FLOOR = 0.01
"""Votes of 0 and 1 alone show no small value, so a zero is taken for this."""
LARGEST = 1e150
"""Stands for infinity. Differences and ratios of such numbers are still finite in float64."""
LINEAR_WITHIN = 100.0
"""Usual margins. Scores that are further off are squeezed until float32 holds them."""
LEAST_GAP = 1e-2
"""In usual margins. A row's top score stays this far ahead, where float32 would round it level."""


class GivenScores:
    """Learns each model's form from the labelled rows' scores [rows, models, classes]."""

    def __init__(self, labelled: np.ndarray) -> None:
        self.forms = [_Form.of(own) for own in labelled.swapaxes(0, 1)]

    def logits(self, scores: np.ndarray) -> Tensor:
        """float32 [rows, models, classes], all finite, with every row's top class as given."""
        models = zip(self.forms, scores.swapaxes(0, 1), strict=True)
        logits = np.stack([form.logits(own) for form, own in models], 1)
        return torch.tensor(logits, dtype=torch.float32)


@dataclass(frozen=True)
class _Form:
    floor: float | None
    """For probabilities, what a zero stands for."""
    best: float
    """A row's usual top score."""
    margin: float
    """Its usual lead over the second."""

    @classmethod
    def of(cls, labelled: np.ndarray) -> "_Form":
        floor = _floor(labelled) if _are_probabilities(labelled) else None
        second, best = np.sort(_finite_logits(labelled, floor))[:, -2:].T
        margins = (best - second)[best > second]
        margin = np.quantile(margins, 0.5, method="lower") if len(margins) else 1
        return cls(floor, float(np.median(best)), max(float(margin), 1 / LARGEST))

    def logits(self, scores: np.ndarray) -> np.ndarray:
        if self.floor is not None and (scores < 0).any():
            raise UserError(
                "The labelled rows are probabilities, but others are negative. Use one form."
            )
        logits = _finite_logits(scores, self.floor)
        best = logits.max(1, keepdims=True)
        gaps = np.maximum((best - logits) / self.margin, np.where(logits < best, LEAST_GAP, 0))
        return _squeezed((best - self.best) / self.margin) - _squeezed(gaps)


def _are_probabilities(scores: np.ndarray) -> bool:
    """Whether the rows are shares of 1 or of 100, allowing for rounding."""
    if not ((scores >= 0) & (scores <= 105)).all():
        return False
    return any(np.allclose(scores.sum(1), total, rtol=0.05) for total in (1, 100))


def _floor(probabilities: np.ndarray) -> float:
    """Zeros from rounding or from votes stand for half the least value that does occur."""
    if (probabilities > 0).all():
        return LEAST_PROBABILITY
    least = probabilities[probabilities > 0].min()
    return float(np.clip(least / 2, LEAST_PROBABILITY, HIGHEST_FLOOR))


def _finite_logits(scores: np.ndarray, floor: float | None) -> np.ndarray:
    logits = scores if floor is None else np.log(np.maximum(scores, floor))
    return np.clip(logits.astype(np.float64), -LARGEST, LARGEST)


def _squeezed(scores: np.ndarray) -> np.ndarray:
    return LINEAR_WITHIN * np.arcsinh(scores / LINEAR_WITHIN)
