"""One round of refinement of a state that has a few channels per image and class."""

import torch
from torch import Tensor, nn

from damsl_plugins.heads.booster.graph import N_EVIDENCE, Graph
from damsl_plugins.heads.booster.trust import CONTEXT, Belief

STATE = 24
HIDDEN = 40
N_MIXED = N_EVIDENCE + 3
N_INPUT = N_MIXED + 5
MOST_EVENING = 1.0
"""Limits a round's push towards even classes, in logits. On very easy tasks it would
otherwise overshoot, until one class took every query."""


class Round(nn.Module):
    """Mixes fresh evidence with the state and its means over classes and over images."""

    def __init__(self) -> None:
        super().__init__()
        self.cell = nn.Linear(STATE + N_INPUT, HIDDEN)
        self.row = nn.Linear(STATE, HIDDEN, bias=False)
        self.column = nn.Linear(3 * STATE + CONTEXT, HIDDEN, bias=False)
        self.update = nn.Linear(HIDDEN, STATE)
        self.task = nn.Sequential(
            nn.Linear(CONTEXT + 3 * STATE, HIDDEN),
            nn.SiLU(),
            nn.Linear(HIDDEN, CONTEXT + N_MIXED + 1),
        )
        self.out = nn.Linear(STATE, 2)

    def forward(
        self, first: Belief, graph: Graph, labels: Tensor, carried: tuple[Tensor, ...]
    ) -> tuple[Tensor, ...]:
        """Carries (logits, confidence, state, context) from one round to the next."""
        logits, confidence, state, context = carried
        n_support, n_way = labels.shape[1:]
        logits = (logits - logits.logsumexp(-1, keepdim=True)).clamp_min(-20)
        guesses = logits.exp()
        queries = guesses[:, n_support:]
        soft = torch.cat([labels, queries * confidence[:, n_support:]], 1)
        share = (queries.sum(1, keepdim=True) + 1 / n_way) / (queries.shape[1] + 1) * n_way
        plain = [first.logits / 3, logits / 3, share.log().expand_as(logits)]
        mixed = torch.cat([graph.evidence(soft), torch.stack(plain, -1)], -1)
        known = nn.functional.pad(labels, (0, 0, 0, queries.shape[1]))
        is_support = known.sum(-1, keepdim=True).expand_as(known)
        shots = labels.sum(1, keepdim=True).log()
        more = [
            2 * guesses,
            known,
            is_support,
            (shots - shots.mean(2, keepdim=True)).expand_as(known),
            share.expand_as(known) / n_way,
        ]
        centred = mixed[..., N_EVIDENCE : N_EVIDENCE + 2].mean(2, keepdim=True)
        mixed = mixed - nn.functional.pad(centred, (N_EVIDENCE, 1))
        inputs = torch.cat([state, (mixed / 2).asinh() * 2, torch.stack(more, -1)], -1)
        columns = _columns(state, labels, queries)
        summary = context[:, None].expand(-1, n_way, -1)
        hidden = self.cell(inputs) + self.column(torch.cat([columns, summary], -1))[:, None]
        hidden = hidden + self.row(_expected(guesses, state))[:, :, None]
        state = state + self.update(nn.functional.silu(hidden))
        change, weights, gate = self.task(
            torch.cat([context, _columns(state, labels, queries).mean(1)], -1)
        ).split([CONTEXT, N_MIXED, 1], -1)
        correction, sureness = self.out(state).unbind(-1)
        correction = correction + (mixed.flatten(1, 2) @ weights[..., None]).view_as(correction)
        step = 2 * gate.sigmoid()[..., None]
        evening = step * weights[:, None, -1:].clamp(max=0) * share.log()
        excess = evening - evening.clamp(-MOST_EVENING, MOST_EVENING)
        logits = first.logits + step * correction - excess
        confidence = ((guesses * sureness).sum(-1, keepdim=True) + 1).sigmoid()
        return logits, confidence, state, context + change


def _expected(guesses: Tensor, state: Tensor) -> Tensor:
    """[batch, rows, STATE]: each image's state under its own guess, at any number of classes."""
    return (guesses[..., None] * state).sum(2)


def _columns(state: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
    """[batch, n_way, 3 * STATE]: a class's state over its support, its queries and all queries."""
    n_support, n_query = labels.shape[1], queries.shape[1]
    over_support = nn.functional.pad(labels / labels.sum(1, keepdim=True), (0, 0, 0, n_query))
    over_queries = [
        queries / (queries.sum(1, keepdim=True) + 0.5),
        torch.full_like(queries, 1 / n_query),
    ]
    weights = [over_support, *(nn.functional.pad(w, (0, 0, n_support, 0)) for w in over_queries)]
    return (torch.stack(weights, 1).permute(0, 3, 1, 2) @ state.transpose(1, 2)).flatten(2)
