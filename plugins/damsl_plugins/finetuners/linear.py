"""A linear probe."""

import torch
from torch import Tensor, nn

from damsl_plugins.finetuners import LinearOptions
from damsl_plugins.finetuners.descent import descend, start_at_prototypes
from damsl_registry.contracts import Backbone, FineTuner, Images, Scores


class Linear(FineTuner):
    """One in-sample source: a classifier trained on the frozen backbone's output."""

    def __init__(self, options: LinearOptions, backbone: Backbone, n_way: int) -> None:
        super().__init__(options, backbone, n_way)
        self.classifier = nn.Linear(backbone.depth_sizes[-1], n_way)

    def fit(self, support: Images, support_labels: Tensor) -> Scores:
        views = [support.features(copy)[-1] for copy in range(1 + support.copies)]
        if self.options.init == "prototypes":
            start_at_prototypes(
                self.classifier, torch.cat(views), support_labels.repeat(len(views))
            )
        descend(self.options, self.classifier, torch.cat(views), support_labels)
        return self.score(support)

    def score(self, queries: Images) -> Scores:
        features = queries.features()[-1]
        return Scores(self.classifier(features)[:, None], [features])
