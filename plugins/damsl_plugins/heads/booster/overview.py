"""What the folder as a whole shows of each query, before any query has a guess."""

from dataclasses import dataclass

from torch import Tensor

from damsl_plugins.heads.booster.graph import Graph
from damsl_plugins.heads.booster.measures import without_drift
from damsl_plugins.heads.booster.support import Regression, Support


@dataclass(frozen=True)
class Overview:
    steady: Tensor
    """[batch, queries, n_way]: regression of the labels, with the queries' drift undone."""
    membership: Tensor
    """[batch, queries, n_way]: near 1 for an image's class, and low throughout for a stranger."""
    measures: dict[str, Tensor]
    """[batch, queries] each, or [batch, 1]."""


def take_overview(kernel: Tensor, graph: Graph, support: Support) -> Overview:
    """`kernel` [batch, rows, rows] holds the cosines about the support set's centre."""
    n, speaks = support.size, graph.speaks[:, support.size :]
    shares = speaks / speaks.sum(1, keepdim=True)

    def overall(values: Tensor) -> Tensor:
        return (values * shares).sum(1, keepdim=True)

    dual = Regression.fit(kernel[:, None, :n, :n], support).dual[:, 0]
    steady = without_drift(kernel, speaks) @ dual
    # About the centre of all images, strangers lie opposite every labelled one.
    inverse = Regression.fit(graph.cosines[:, None, :n, :n], support).inverse[:, 0]
    membership = graph.cosines[:, n:, :n] @ (inverse @ support.one_hot)
    highest, total = membership.amax(-1), membership.sum(-1)
    measures = {
        "drift of the queries": 3 * overall((kernel[:, n:, n:] @ shares[..., None])[..., 0]),
        "highest regression without it": 4 * steady.amax(-1) - 1,
        "that, over the queries": 8 * overall(steady.amax(-1)) - 2,
        "highest membership": 6 * highest - 2,
        "that, beside the usual membership": 6 * (highest - overall(highest)),
        "membership of any class": 2 * total,
        "that, beside the usual total": 2 * (total - overall(total)),
    }
    return Overview(steady, membership, measures)
