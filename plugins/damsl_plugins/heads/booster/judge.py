"""The one learned step from evidence to an answer, used for the first answer and in each round."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from damsl_plugins.heads.booster.layers import channels, mlp
from damsl_plugins.heads.booster.trust import CONTEXT

CELL = 16
"""Channels for each query and class. They take most of the time and memory."""
ROW = 32
"""Channels for each query."""


@dataclass(frozen=True)
class Evidence:
    """Named measures. Only `votes` are summed into logits; the rest say how to take them."""

    votes: Mapping[str, Tensor]
    """[batch, queries, n_way] each, higher for a likelier class."""
    of_cells: Mapping[str, Tensor]
    """[batch, queries, n_way] each."""
    of_queries: Mapping[str, Tensor]
    """[batch, queries] each."""
    of_classes: Mapping[str, Tensor]
    """[batch, n_way] each."""


@dataclass(frozen=True)
class Answer:
    logits: Tensor
    """[batch, queries, n_way]"""
    stranger: Tensor
    """[batch, queries]: the log-odds that a query is of no labelled class."""
    say: Tensor
    """[batch, queries]: from 0 to 1, how much its guess should count with the other queries."""
    notes: Tensor
    """[batch, queries, ROW]: what the next round is told of each query."""


class Judge(nn.Module):
    """Weighs the votes query by query, and corrects their sum cell by cell."""

    def __init__(self, n_vote: int, n_of_cell: int, n_of_query: int, n_of_class: int) -> None:
        super().__init__()
        self.from_query = nn.Linear(n_of_query, ROW)
        self.from_context = nn.Linear(CONTEXT, ROW, bias=False)
        self.task_weights = nn.Linear(CONTEXT, n_vote)
        self.query_weights = nn.Linear(ROW, n_vote, bias=False)
        self.cell = nn.Linear(n_vote + n_of_cell, CELL)
        self.cell_from_query = nn.Linear(ROW, CELL, bias=False)
        self.cell_from_class = mlp(n_of_class + CONTEXT, ROW, CELL + 1)
        self.correction = nn.Linear(CELL, 1, bias=False)
        self.note = mlp(ROW + CELL, ROW, ROW)
        self.verdicts = nn.Linear(ROW, 2)
        for layer in (self.task_weights, self.query_weights, self.correction):
            nn.init.zeros_(layer.weight)  # Training starts from a plain mean of the votes.
        nn.init.constant_(self.task_weights.bias, 1 / n_vote)

    def forward(self, evidence: Evidence, context: Tensor, notes: Tensor | float = 0.0) -> Answer:
        """`context` [batch, CONTEXT] describes the task, and `notes` are the last answer's."""
        votes = torch.stack(list(evidence.votes.values()), -1)
        queries = self.from_query(channels(evidence.of_queries))
        queries = silu(queries + self.from_context(context)[:, None] + notes)
        weights = self.task_weights(context)[:, None] + self.query_weights(queries)
        context = context[:, None].expand(-1, votes.shape[2], -1)
        classes = self.cell_from_class(torch.cat([channels(evidence.of_classes), context], -1))
        cells = self.cell(channels({**evidence.votes, **evidence.of_cells}))
        cells += self.cell_from_query(queries)[:, :, None]
        cells = silu(cells.add_(classes[:, None, :, 1:]))
        logits = (votes * weights[:, :, None]).sum(-1) + self.correction(cells)[..., 0]
        logits = logits + classes[:, None, :, 0]
        expected = (logits.softmax(-1)[..., None] * cells).sum(2)
        notes = self.note(torch.cat([queries, expected], -1))
        stranger, say = self.verdicts(silu(notes)).unbind(-1)
        return Answer(logits, stranger, say.sigmoid(), notes)
