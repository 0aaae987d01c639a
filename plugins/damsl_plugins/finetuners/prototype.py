"""The nearest class mean."""

import torch
from torch import Tensor, nn

from damsl_plugins.geometry import class_means, squared_distances
from damsl_registry import Options
from damsl_registry.contracts import Backbone, FineTuner, Images, Scores


class Prototype(FineTuner):
    """One in-sample source: negative squared distances to the class means of the output."""

    def __init__(self, options: Options, backbone: Backbone, n_way: int) -> None:
        super().__init__(options, backbone, n_way)
        self.means = nn.Buffer(torch.zeros(n_way, backbone.depth_sizes[-1]))

    def fit(self, support: Images, support_labels: Tensor) -> Scores:
        views = torch.stack([support.features(copy)[-1] for copy in range(1 + support.copies)])
        self.means.copy_(class_means(views.mean(0), support_labels, self.n_way))
        return self.score(support)

    def score(self, queries: Images) -> Scores:
        features = queries.features()[-1]
        return Scores(-squared_distances(features, self.means)[:, None], [features])
