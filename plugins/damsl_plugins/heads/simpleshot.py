"""Wang et al. 2019, "SimpleShot: Revisiting Nearest-Neighbor Classification for Few-Shot"."""

from torch import Tensor

from damsl_plugins.geometry import class_means, unit
from damsl_plugins.heads.feature_head import FeatureHead
from damsl_registry.contracts import ScoredTask


class SimpleShot(FeatureHead):
    """Cosine to the class means. A new domain has no base classes, so the support set centres."""

    centre_on_queries = False

    def forward(self, task: ScoredTask) -> Tensor:
        support, queries = self.features(task)
        means = class_means(support, task.support_labels, task.n_way)
        return self.options.temperature * queries @ unit(means).mT
