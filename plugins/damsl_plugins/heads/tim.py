"""Boudiaf et al. 2020, "Transductive Information Maximization for Few-Shot Learning", and
Veilleux et al. 2021, "Realistic Evaluation of Transductive Few-Shot Learning"."""

import torch
from torch import Tensor

from damsl_plugins.geometry import class_means, unit
from damsl_plugins.heads.feature_head import FeatureHead
from damsl_registry.contracts import ScoredTask


class Tim(FeatureHead):
    """Moves the class means so that queries are labelled confidently and classes evenly."""

    def forward(self, task: ScoredTask) -> Tensor:
        options = self.options
        support, queries = self.features(task)
        points = options.temperature * torch.cat([support, queries], 1).mT
        means = class_means(support, task.support_labels, task.n_way).requires_grad_()
        targets = task.one_hot.mT
        optimizer = torch.optim.Adam([means], options.lr, fused=True)
        with torch.enable_grad():
            for _ in range(options.steps):
                logits = means @ points / means.norm(dim=-1, keepdim=True).clamp_min(1e-12)
                known, unknown = logits.log_softmax(1).tensor_split([task.n_support], 2)
                shares = unknown.exp()
                loss = (
                    -options.support_weight * (targets * known).sum(1).mean(1)
                    - options.marginal_weight * self.entropy(shares.mean(2))
                    + options.conditional_weight * self.entropy(shares).mean(1)
                )
                optimizer.zero_grad()
                loss.sum().backward()
                optimizer.step()
        return options.temperature * queries @ unit(means.detach()).mT

    def entropy(self, shares: Tensor) -> Tensor:
        """Over axis 1."""
        return -(shares * (shares + 1e-12).log()).sum(1)


class AlphaTim(Tim):
    def entropy(self, shares: Tensor) -> Tensor:
        return (1 - shares.pow(self.options.alpha).sum(1)) / (self.options.alpha - 1)
