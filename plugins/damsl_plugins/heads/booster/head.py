"""The booster as a head, with its shipped weights."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from damsl_plugins.heads import BoosterOptions
from damsl_plugins.heads.booster.network import Network, support_measures
from damsl_plugins.heads.booster.shrinking import merged, thinned
from damsl_plugins.heads.booster.sources import Sources
from damsl_registry.contracts import Head, Layout, ScoredTask

WITH_FEATURES = Path(__file__).with_name("with_features.safetensors")
SCORES_ALONE = Path(__file__).with_name("scores_alone.safetensors")
MOST_SUPPORT = 600
"""The work is cubic in the support images. The scores still reflect them all."""
MOST_WAYS_APART = 120
"""With more classes the sources are merged first, or their cosines would take gigabytes."""
MANY_WAYS, ENOUGH_A_CLASS = 40, 3
"""The rounds are trained on up to 25 classes. Among many more they need this many queries a class,
and as many as there are labels. With fewer they cost up to 5 points on the source set."""
LEAST_SAY = 0.25
"""With merged sources, a smaller one is not worth thrice the time and the added memory."""


class Booster(Head):
    """Takes any number of ways, shots, sources and queries, with or without features.

    Transductive, unless the option `inductive` is set. Its last logit is the log-odds that a query
    is of no labelled class.
    """

    def __init__(self, options: BoosterOptions, layout: Layout) -> None:
        super().__init__(options, layout)
        self.has_features = any(layout.feature_sizes)
        self.network = Network()
        weights = WITH_FEATURES if self.has_features else SCORES_ALONE
        self.network.load_state_dict(load_file(weights))

    def forward(self, task: ScoredTask) -> Tensor:
        sources = Sources.read(self._affordable(task))
        measures = support_measures(sources)
        say = self._say_of_rounds(task)
        if say:
            answer = self.network.transductive(sources, measures)[-1]
        elif task.guesses is None:
            answer = self.network.inductive(sources, measures)
        else:
            answer = self.network.taught(sources, measures)
        logits = answer.logits
        if 0 < say < 1:
            logits = say * logits + (1 - say) * self.network.inductive(sources, measures).logits
        return torch.cat([logits, answer.stranger[..., None]], -1)

    def _say_of_rounds(self, task: ScoredTask) -> float:
        """From 0, where each query is answered alone, to 1."""
        n_query = task.query_scores.shape[1]
        if self.options.inductive or n_query == 1:
            return 0
        # A model's own scores know more than their clusters show, so the rounds get half a say.
        say = 1 if self.has_features else 0.5
        if task.n_way > MANY_WAYS:
            say = min(say, n_query / max(ENOUGH_A_CLASS * task.n_way, task.n_support))
        return 0 if task.n_way > MOST_WAYS_APART and say < LEAST_SAY else say

    def _affordable(self, task: ScoredTask) -> ScoredTask:
        sizes = task.layout.feature_sizes
        if task.n_way > MOST_WAYS_APART and len(sizes) > 1 and all(sizes):
            task = merged(task, self.network)
        return thinned(task, max(MOST_SUPPORT, 2 * task.n_way))
