"""What the booster is trained to get right."""

import torch
from folders import STRANGER
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot

from damsl_plugins.heads.booster.judge import Answer

EARLY_ROUNDS = 0.6
"""The weight, all together, of the answers before the last."""
STRANGERS = 0.7
"""The weight of telling strangers, beside that of telling classes."""
MISSED_STRANGER = torch.tensor(1.5)
"""What it costs to miss a stranger, beside calling a known image unknown."""


def query_weights(truth: Tensor, n_way: int, evenness: float) -> Tensor:
    """[batch, queries], summing to 1 over a task's known queries, and 0 for strangers.

    At an `evenness` of 1 a class with one query counts as much as one with a hundred.
    """
    members = one_hot(truth + 1, n_way + 1)[..., 1:].float()
    weights = (members * members.sum(1, keepdim=True).clamp_min(1) ** -evenness).sum(-1)
    return weights / weights.sum(1, keepdim=True).clamp_min(1e-6)


def class_loss(logits: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
    """[batch]"""
    chances = logits.log_softmax(-1).take_along_dim(truth.clamp_min(0)[..., None], -1)
    return -(chances[..., 0] * weights).sum(1)


def stranger_loss(answer: Answer, truth: Tensor) -> Tensor:
    """[batch]"""
    target = (truth == STRANGER).float()
    each = binary_cross_entropy_with_logits(
        answer.stranger, target, reduction="none", pos_weight=MISSED_STRANGER
    )
    return each.mean(1)


def total_loss(alone: Answer, together: list[Answer], truth: Tensor, weights: Tensor) -> Tensor:
    """[batch]. Doing worse on a task than the inductive answer costs double."""
    answers = [alone, *together]
    of_classes = torch.stack([class_loss(answer.logits, truth, weights) for answer in answers])
    both = of_classes + STRANGERS * torch.stack([stranger_loss(a, truth) for a in answers])
    regret = (of_classes[-1] - of_classes[0].detach()).relu()
    return both[0] + EARLY_ROUNDS * both[1:-1].mean(0) + both[-1] + regret
