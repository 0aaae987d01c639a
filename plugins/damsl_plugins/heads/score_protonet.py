"""The paper's S-Proto."""

from torch import Tensor, nn

from damsl_plugins.geometry import class_means, squared_distances
from damsl_plugins.heads.columns import normalised_scores
from damsl_registry import Options
from damsl_registry.contracts import Head, Layout, ScoredTask


class ScoreProtoNet(Head):
    """Embeds all sources' normalised scores and measures distances to the class means."""

    def __init__(self, options: Options, layout: Layout) -> None:
        super().__init__(options, layout)
        self.embed = nn.Sequential(
            nn.Linear(layout.n_source * layout.n_way, 32),
            nn.LeakyReLU(),
            nn.Linear(32, 32),
            nn.LeakyReLU(),
            nn.Linear(32, 32),
        )

    def forward(self, task: ScoredTask) -> Tensor:
        points = self.embed(normalised_scores(task).flatten(2))
        support, queries = points.tensor_split([task.n_support], 1)
        return -squared_distances(queries, class_means(support, task.support_labels, task.n_way))
