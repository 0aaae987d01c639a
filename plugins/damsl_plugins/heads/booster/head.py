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
        sizes = task.layout.feature_sizes
        if task.n_way > MOST_WAYS_APART and len(sizes) > 1 and all(sizes):
            task = merged(task, self.network)
        sources = Sources.read(thinned(task, max(MOST_SUPPORT, 2 * task.n_way)))
        measures = support_measures(sources)
        is_alone = self.options.inductive or sources.n_query == 1
        if is_alone and task.guesses is not None:
            answer = self.network.taught(sources, measures)
        elif is_alone:
            answer = self.network.inductive(sources, measures)
        else:
            answer = self.network.transductive(sources, measures)[-1]
        logits = answer.logits
        if not self.has_features and not is_alone:
            # A model's own scores know more than their clusters show, so the rounds get half a say.
            logits = (logits + self.network.inductive(sources, measures).logits) / 2
        return torch.cat([logits, answer.stranger[..., None]], -1)
