"""The input of the paper's score-based heads."""

import torch
from torch import Tensor

from damsl_registry.contracts import ScoredTask


def normalised_scores(task: ScoredTask) -> Tensor:
    """[batch, support + queries, sources, n_way], each column standardised over its task."""
    return standardised(torch.cat([task.support_scores, task.query_scores], 1))


def standardised(values: Tensor) -> Tensor:
    """Over axis 1."""
    variance, mean = torch.var_mean(values, 1, correction=0, keepdim=True)
    return (values - mean) * (variance + 1e-5).rsqrt()
