"""Liu, Song and Qin 2020, "Prototype Rectification for Few-Shot Learning"."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from damsl_plugins.geometry import class_means, unit
from damsl_plugins.heads.feature_head import FeatureHead
from damsl_registry.contracts import ScoredTask


class BdCspn(FeatureHead):
    """Cosine to the rectified class means."""

    def forward(self, task: ScoredTask) -> Tensor:
        support, queries = self.features(task)
        return self.options.temperature * queries @ unit(rectified_means(task, support, queries)).mT


def rectified_means(task: ScoredTask, support: Tensor, queries: Tensor) -> Tensor:
    """Shift the queries onto the support set, label them, and average both by closeness."""
    shifted = queries + (support.mean(1, keepdim=True) - queries.mean(1, keepdim=True))
    points = torch.cat([support, shifted], 1)
    cosines = points @ unit(class_means(support, task.support_labels, task.n_way)).mT
    cosines /= points.norm(dim=-1, keepdim=True).clamp_min(1e-12)
    labels = torch.cat([task.support_labels, cosines[:, task.n_support :].argmax(-1)], 1)
    weights = one_hot(labels, task.n_way) * cosines.exp()
    return (weights / weights.sum(1, keepdim=True)).mT @ points
