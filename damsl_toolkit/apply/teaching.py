"""Labels unlabelled images as a batch, and chooses those that a model keeps."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from damsl_toolkit.pipeline.fitted import Fitted, Reader
from damsl_toolkit.pipeline.heads import Answers
from damsl_toolkit.pipeline.pool import Pool

MOST_SUPPORT = 600
"""Labelled and kept images together. Of more, the booster would drop some of a person's."""
MOST_A_CLASS = 30
"""More guesses add little, and would drown the labels."""
SHARPNESS_RANGE = 0.05, 4.0
"""Wide enough for the best factor, and bounded for a pool whose guesses are all certain."""


def can_teach(fitted: Fitted) -> bool:
    """Whether the head both learns from a batch and answers alone, and has room for more images."""
    return fitted.has_inductive_mode and len(fitted.labels) < MOST_SUPPORT


def teach(
    fitted: Fitted, digests: Sequence[str], read: Reader, advance: Callable[[int], None]
) -> Fitted:
    """The same fit, with a pool from these images. They are distinct, mixed and all readable."""
    _, scores = fitted.score(list(range(len(digests))), read, None, advance)
    answers = fitted.answer_by_labels(scores)
    everything = Pool(scores, torch.from_numpy(answers.probabilities), digests)
    kept = choose(answers, fitted.labels.bincount().cpu().numpy())
    if not kept:
        return fitted
    sharpness = _sharpness(fitted.inductive(), everything, kept, _known(answers))
    return replace(fitted, pool=replace(everything.only(kept), sharpness=sharpness))


def choose(answers: Answers, shots: np.ndarray) -> list[int]:
    """The positions to keep, given the number of labels of each class, `shots` [n_way].

    An image must be more likely than not of some class. A class with too many keeps them evenly
    from its surest to its least sure, so that it keeps their variety.
    """
    guesses, top = answers.probabilities.argmax(1), answers.probabilities.max(1)
    known = _known(answers)
    candidates = np.flatnonzero(known > 0.5)
    candidates = candidates[np.argsort(-(top * known)[candidates], kind="stable")]
    available = np.bincount(guesses[candidates], minlength=len(shots))
    kept: list[int] = []
    for label, count in enumerate(_quotas(available, shots)):
        own = candidates[guesses[candidates] == label]
        kept += own[np.linspace(0, len(own), count, endpoint=False).astype(int)].tolist()
    return sorted(kept)


def _quotas(available: np.ndarray, shots: np.ndarray) -> np.ndarray:
    """[n_way]: fills the classes up to one size, the largest that the limits allow."""
    available = np.minimum(available, MOST_A_CLASS)
    for size in range((shots + available).max(), 0, -1):
        quotas = np.clip(size - shots, 0, available)
        if (shots + quotas).sum() <= MOST_SUPPORT:
            return quotas
    return np.zeros_like(shots)


def _known(answers: Answers) -> np.ndarray:
    """[images]: the chance of being of some labelled class."""
    return np.ones(len(answers.probabilities)) if answers.unknown is None else 1 - answers.unknown


def _sharpness(fitted: Fitted, everything: Pool, kept: list[int], known: np.ndarray) -> float:
    """The factor that makes answers with the pool as sure as the batch's answers, and no surer.

    Each half of the images is answered with what is kept of the other. Every class weighs the same.
    """
    from scipy.optimize import minimize_scalar  # It takes 0.4 s, which `predict` need not wait.

    if len(everything) < 2:
        return 1.0
    logits = torch.empty_like(everything.guesses)
    for half in (0, 1):
        others = everything.only([position for position in kept if position % 2 != half])
        queries = everything.only(range(half, len(everything), 2)).scores
        logits[half::2] = replace(fitted, pool=others).pool_logits(queries).cpu()
    guesses = everything.guesses.argmax(1)
    weights = torch.from_numpy(known) / guesses.bincount()[guesses]

    def loss(sharpness: float) -> float:
        each = cross_entropy(sharpness * logits, everything.guesses, reduction="none")
        return float(each @ weights)

    return float(minimize_scalar(loss, bounds=SHARPNESS_RANGE).x)
