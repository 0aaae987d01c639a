"""The booster's network: a first answer from trusted sources, then rounds of refinement."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from damsl_plugins.heads.booster import alone, measures, together
from damsl_plugins.heads.booster.clusters import find_clusters
from damsl_plugins.heads.booster.graph import Graph
from damsl_plugins.heads.booster.judge import ROW, Answer, Judge
from damsl_plugins.heads.booster.layers import channels, mlp
from damsl_plugins.heads.booster.overview import take_overview
from damsl_plugins.heads.booster.sources import N_FACT, SAMPLED_QUERIES, Sources
from damsl_plugins.heads.booster.trust import CONTEXT, HIDDEN, Trust, Weights
from damsl_plugins.heads.booster.twins import find_speakers

N_SUPPORT_MEASURE = N_FACT + measures.N_KERNEL_MEASURE + measures.N_SCORE_MEASURE
N_MEASURE = N_SUPPORT_MEASURE + measures.N_QUERY_MEASURE
N_ROUND = 3
USUAL_QUERIES = 30


class Network(nn.Module):
    """Each round reviews the task as a whole, and judges the other queries' evidence anew."""

    def __init__(self) -> None:
        super().__init__()
        self.trust_alone = Trust(N_SUPPORT_MEASURE, measures.N_TASK_MEASURE)
        self.judge_alone = Judge(*alone.SIZES)
        self.trust_together = Trust(N_MEASURE, measures.N_TASK_MEASURE + 1)
        self.judge_first = Judge(*alone.SIZES)
        self.reviews = nn.ModuleList(mlp(CONTEXT + ROW, HIDDEN, CONTEXT) for _ in range(N_ROUND))
        self.judges = nn.ModuleList(Judge(*together.SIZES) for _ in range(N_ROUND))

    def weigh_alone(self, sources: Sources, of_support: Tensor) -> Weights:
        """`of_support` is from `support_measures`, which training computes once for both modes."""
        of_task = channels(measures.task_measures(sources.support, of_support.shape[1]))
        return self.trust_alone(of_support, of_task)

    def inductive(self, sources: Sources, of_support: Tensor) -> Answer:
        """An answer that depends on the support set and the query alone."""
        weights = self.weigh_alone(sources, of_support)
        return self.judge_alone(alone.evidence_alone(sources, weights), weights.context)

    def taught(self, sources: Sources, of_support: Tensor) -> Answer:
        """The same, from a support set of mostly guesses.

        The judge would lean on the scores, which only the few true labels have shaped. On the
        development sets the regression alone is 2 points better at 1 shot.
        """
        weights = self.weigh_alone(sources, of_support)
        evidence = alone.evidence_alone(sources, weights)
        answer = self.judge_alone(evidence, weights.context)
        return replace(answer, logits=evidence.votes["regression"])

    def transductive(self, sources: Sources, of_support: Tensor) -> list[Answer]:
        """The answer before the first round, and after each."""
        of_task = measures.task_measures(sources.support, of_support.shape[1])
        sampled = min(sources.n_query, SAMPLED_QUERIES)
        of_task["queries"] = of_support.new_tensor(sampled / USUAL_QUERIES).log()
        of_sources = torch.cat([of_support, channels(measures.query_measures(sources))], -1)
        weights = self.trust_together(of_sources, channels(of_task))
        first = self.judge_first(alone.evidence_alone(sources, weights), weights.context)
        return self._rounds(first, weights.context, sources.mixed(weights.of_kernels), sources)

    def _rounds(
        self, first: Answer, context: Tensor, kernel: Tensor, sources: Sources
    ) -> list[Answer]:
        support, graph = sources.support, Graph(kernel, find_speakers(sources))
        overview = take_overview(kernel, graph, support)
        answers, known = [first], (-first.stranger).sigmoid()
        even, free = (find_clusters(graph, support, known, even) for even in (True, False))
        speaks = graph.speaks[:, support.size :, None]
        for review, judge in zip(self.reviews, self.judges, strict=True):
            last = answers[-1]
            overall = (last.notes * speaks).sum(1) / speaks.sum(1)
            context = context + review(torch.cat([context, overall], -1))
            evidence = together.evidence_together(first, last, graph, support, overview, even, free)
            answers.append(judge(evidence, context, last.notes))
        return answers


def support_measures(sources: Sources) -> Tensor:
    """[batch, sources, N_SUPPORT_MEASURE]"""
    named = measures.kernel_measures(sources) | measures.score_measures(sources)
    return torch.cat([sources.facts, channels(named)], -1)
