"""Ziko et al. 2020, "Laplacian Regularized Few-Shot Learning"."""

from torch import Tensor

from damsl_plugins.heads.bd_cspn import rectified_means
from damsl_plugins.heads.feature_head import FeatureHead, nearest
from damsl_registry.contracts import ScoredTask


class LaplacianShot(FeatureHead):
    """Bound optimisation of distances to rectified means plus a neighbour-agreement term."""

    def forward(self, task: ScoredTask) -> Tensor:
        options = self.options
        support, queries = self.features(task)
        means = rectified_means(task, support, queries)
        # Classes come first: a softmax over a short last axis is several times slower.
        unary = options.temperature * (2 * means @ queries.mT - means.square().sum(-1, True))
        pull = options.smoothing * nearest(queries @ queries.mT, options.neighbours).mT
        logits = unary
        for _ in range(options.steps):
            logits = unary.baddbmm(logits.softmax(1), pull)
        return logits.mT
