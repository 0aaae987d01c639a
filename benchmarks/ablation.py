"""What each part of the booster earns: `standard` over the nine, with one part switched off.

The network is not trained again without the part, so these losses are upper bounds.

python benchmarks/ablation.py [--episodes 20]
"""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import torch
import typer
from common import THE_FIVE, THE_FOUR, print_header, print_row
from tables import accuracies, domain, episodes, logits_of, table_of

from damsl_plugins.heads.booster import network, together
from damsl_plugins.heads.booster.trust import Trust
from damsl_toolkit.evaluation.statistics import paired_difference, with_interval


def equal_trust() -> AbstractContextManager:
    weigh = Trust.forward

    def forward(self, *measures):
        weights = weigh(self, *measures)
        equal = torch.full_like(weights.of_scores, 1 / weights.of_scores.shape[1])
        return replace(weights, of_scores=equal, of_kernels=equal)

    return patch.object(Trust, "forward", forward)


def answers_up_to(count: int) -> AbstractContextManager:
    answer = network.Network.transductive
    return patch.object(network.Network, "transductive", lambda *given: answer(*given)[:count])


def without_votes(*words: str) -> AbstractContextManager:
    gather = together.evidence_together

    def evidence(*given):
        found = gather(*given)
        silent = {n: 0 * vote for n, vote in found.votes.items() if any(w in n for w in words)}
        return replace(found, votes={**found.votes, **silent})

    return patch.object(together, "evidence_together", evidence)


PARTS = {
    "nothing": nullcontext,
    "weighing the sources": equal_trust,
    "all three rounds": lambda: answers_up_to(1),
    "the last two rounds": lambda: answers_up_to(2),
    "the last round": lambda: answers_up_to(3),
    "the votes of k-means": lambda: without_votes("clusters"),
    "the votes of regression": lambda: without_votes("regression"),
    "the votes of neighbours and paths": lambda: without_votes("neighbours", "paths"),
}


def main(count: int = typer.Option(20, "--episodes")) -> None:
    found: dict[tuple[str, int], list] = {}
    for images in map(domain, THE_FIVE + THE_FOUR):
        table = table_of("standard", images.dataset.images)
        for shots in (1, 5):
            drawn = episodes(images, shots, count)
            for part, switched_off in PARTS.items():
                with switched_off():
                    (logits,) = logits_of([{"name": "booster"}], table, drawn)
                found.setdefault((part, shots), []).extend(accuracies(logits, drawn))
    print_header(f"Change in accuracy, {9 * count} episodes", ["Without", "1 shot", "5 shots"])
    for part in list(PARTS)[1:]:
        gaps = [paired_difference(np.array(found[part, n]), found["nothing", n]) for n in (1, 5)]
        print_row(part, *(with_interval(*gap, signed=True, digits=1) for gap in gaps))


if __name__ == "__main__":
    typer.run(main)
