"""The input of the paper's score-based heads."""

import torch
from torch import Tensor

from damsl_registry.contracts import ScoredTask


def normalised_scores(task: ScoredTask) -> Tensor:
    """[batch, support + queries, sources, n_way], each column standardised over its task."""
    scores = torch.cat([task.support_scores, task.query_scores], 1)
    variance, mean = torch.var_mean(scores, 1, correction=0, keepdim=True)
    return (scores - mean) * (variance + 1e-5).rsqrt()
