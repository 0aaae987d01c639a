"""The booster's network: a first answer from trusted sources, then rounds of refinement."""

import torch
from torch import Tensor, nn

from damsl_plugins.heads.booster import sources
from damsl_plugins.heads.booster.graph import Graph
from damsl_plugins.heads.booster.rounds import STATE, Round
from damsl_plugins.heads.booster.trust import Trust
from damsl_registry.contracts import ScoredTask

N_ROUND = 4


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.alone = Trust(sources.N_SUPPORT_MEASURE)
        self.together = Trust(sources.N_SUPPORT_MEASURE + sources.N_QUERY_MEASURE)
        self.rounds = nn.ModuleList(Round() for _ in range(N_ROUND))

    def inductive(self, task: ScoredTask, read: sources.Sources) -> Tensor:
        """Logits [batch, queries, n_way] that depend on the support set and the query alone."""
        return self.alone(read, read.measures, task.one_hot, 1).logits[:, task.n_support :]

    def transductive(self, task: ScoredTask, read: sources.Sources) -> list[Tensor]:
        """The queries' logits before the first round and after each."""
        labels, n_support = task.one_hot, task.n_support
        measures = torch.cat([read.measures, sources.query_measures(read, n_support)], -1)
        first = self.together(read, measures, labels, task.query_scores.shape[1])
        graph = Graph(first.kernel, first.scores)
        state = labels.new_zeros(*first.logits.shape, STATE)
        carried = first.logits, torch.full_like(first.logits[..., :1], 0.7), state, first.context
        answers = [first.logits]
        for refine in self.rounds:
            carried = refine(first, graph, labels, carried)
            answers.append(carried[0])
        return [logits[:, n_support:] for logits in answers]
