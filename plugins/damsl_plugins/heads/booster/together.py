"""The evidence on a query that the other queries give, from the last answer to them."""

from math import log

import torch
from torch import Tensor
from torch.nn.functional import pad

from damsl_plugins.heads.booster.clusters import Clusters
from damsl_plugins.heads.booster.graph import Graph
from damsl_plugins.heads.booster.judge import Answer, Evidence
from damsl_plugins.heads.booster.layers import (
    about_row_mean,
    margin,
    root_mean_square,
)
from damsl_plugins.heads.booster.overview import Overview
from damsl_plugins.heads.booster.support import Support

LEAST_LOG_CHANCE = -15.0
LEAST_SHARE = 0.02
"""Added to the share of a row's neighbours in a class, so that none is not minus infinity."""
SIZES = 10, 5, 29, 11
"""Votes, and measures of cells, of queries and of classes."""


def _soft_labels(answer: Answer, graph: Graph, support: Support) -> Tensor:
    """[batch, rows, n_way]: the labels, then the guesses, as far as each query has a say."""
    say = answer.say * (-answer.stranger).sigmoid() * graph.speaks[:, support.size :]
    return torch.cat([support.one_hot, answer.logits.softmax(-1) * say[..., None]], 1)


def evidence_together(
    first: Answer,
    last: Answer,
    graph: Graph,
    support: Support,
    overview: Overview,
    even: Clusters,
    free: Clusters,
) -> Evidence:
    n, n_way = support.size, support.n_way
    labels, speaks = _soft_labels(last, graph, support), graph.speaks[:, n:]
    mass = labels.sum(1, keepdim=True)
    evened = labels / mass * mass.mean(2, keepdim=True)  # No class outvotes another by its size.
    strangers = pad(last.stranger.sigmoid(), (n, 0))[..., None]
    known = pad(support.one_hot, (0, 0, 0, speaks.shape[1]))

    near = graph.operators["near neighbours"] @ torch.cat([labels, strangers], -1)
    far = graph.operators["far neighbours"] @ torch.cat([evened, known, strangers], -1)
    far_known, far_strangers = far[..., n_way:-1], far[..., -1]
    two_steps = graph.operators["far neighbours"][:, n:] @ far_known
    reached = (far_known[:, n:] + two_steps) / support.shots * mass.sum(2, keepdim=True)
    to_means, lengths = graph.class_cosines(labels)
    raw = {
        "close regression": graph.operators["close regression"] @ labels,
        "smooth regression": graph.operators["smooth regression"] @ evened,
    }
    levelled = {name: about_row_mean(values) for name, values in raw.items()}
    levelled = {name: values / root_mean_square(values) for name, values in levelled.items()}

    guesses = last.logits.softmax(-1)
    n_speaker = speaks.sum(1, keepdim=True)
    counts = (guesses * speaks[..., None]).sum(1)
    shares = (counts + 0.5) / (n_speaker + 0.5 * n_way) * n_way
    of_members = guesses * speaks[..., None] / (counts[:, None] + 0.5)
    usual = (to_means * labels).sum(1, keepdim=True) / mass
    shots = support.shots[:, 0].clamp(max=100).log()
    first_chances, last_chances = _log_chances(first), _log_chances(last)
    return Evidence(
        votes={
            "first answer": about_row_mean(first_chances),
            "last answer": about_row_mean(last_chances) / 2,
            "even clusters": about_row_mean(even.logits) / 2,
            "free clusters": about_row_mean(free.logits) / 2,
            "near neighbours": about_row_mean((near[:, n:, :n_way] + LEAST_SHARE).log()),
            "far neighbours": about_row_mean((far[:, n:, :n_way] + LEAST_SHARE).log()),
            "paths from the labelled images": about_row_mean((reached + 0.1).log()),
            "regression without the drift": 10 * overview.steady,
            **{name: 2 * values[:, n:] for name, values in levelled.items()},
        },
        of_cells={
            "even clusters' guess": 2 * even.logits.softmax(-1),
            "free clusters' guess": 2 * free.logits.softmax(-1),
            "membership": 4 * overview.membership,
            "last guess": 2 * guesses,
            "cosine beside the class's usual one": 4 * (to_means[:, n:] - usual),
        },
        of_queries={
            "cosine to its free cluster": 4 * free.cosines.amax(-1) - 2,
            "fit of the free clusters": 6 * free.fit - 2,
            "what even clusters gain in fit": 30 * (even.fit - free.fit),
            "that, over all queries": ((even.fit - free.fit) * n_speaker).asinh(),
            "push that even clusters need": even.offsets[:, 0].std(1, keepdim=True),
            "unevenness of the free clusters": 2 * free.shares.log().std(1, keepdim=True),
            **overview.measures,
            "stranger at first": first.stranger / 3,
            "stranger at last": last.stranger / 3,
            "strangers among near neighbours": 3 * near[:, n:, -1],
            "strangers among far neighbours": 3 * far_strangers[:, n:],
            "paths from any labelled image": (reached.mean(-1) + 0.01).log(),
            "cosine to the nearest image": 4 * graph.closest[:, n:] - 2,
            "that, beside the usual": 4 * about_row_mean(graph.closest)[:, n:],
            "highest cosine to a class": 4 * to_means[:, n:].amax(-1) - 2,
            "highest regression": 3 * raw["close regression"][:, n:].amax(-1) - 1,
            "margin of the regression": margin(levelled["close regression"][:, n:]) / n_way**0.5,
            "doubt at last": -(guesses * last_chances).sum(-1) / log(n_way) * 3 - 1,
            "doubt at first": -(first_chances.exp() * first_chances).sum(-1) / log(n_way) * 3 - 1,
            "change of mind": 2 * (guesses - first_chances.exp()).abs().sum(-1),
            "size of its class": (guesses * shares.log()[:, None]).sum(-1),
            "queries a class": (n_speaker / n_way).clamp(max=60).log() / 2 - 1,
            "unevenness of the classes": 2 * shares.log().std(1, keepdim=True),
        },
        of_classes={
            "push that its even cluster needs": even.offsets[:, 0] / 2,
            "share of its free cluster": free.shares.log(),
            "what even clusters gain in fit": 30 * (even.fit - free.fit),
            "shots": shots - 1,
            "shots beside the other classes'": about_row_mean(shots),
            "share of the queries": shares.log(),
            "queries": (counts + 0.5).clamp(max=60).log() - 2,
            "unevenness of the classes": 2 * shares.log().std(1, keepdim=True),
            "tightness": 4 * about_row_mean(lengths),
            "fit of its labelled images": 4 * (to_means[:, :n] * support.averaging).sum(1),
            "first chance of its queries": 3 * (of_members * first_chances.exp()).sum(1) - 1,
        },
    )


def _log_chances(answer: Answer) -> Tensor:
    return answer.logits.log_softmax(-1).clamp_min(LEAST_LOG_CHANCE)
