"""The reported domains as tables of features, and the toolkit's `ridge` and heads on their rows.

This is the work of `evaluate` for many episodes at once, and for folders that no protocol draws.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from common import REPORTED_SEED, data
from torch import Tensor

from damsl_plugins.finetuners import RidgeOptions
from damsl_plugins.finetuners.ridge import apply_ridge, can_leave_out, fit_ridge
from damsl_registry.contracts import Dataset, ScoredTask
from damsl_registry.tables import read_table
from damsl_toolkit.data.datasets import LabelledData
from damsl_toolkit.data.episodes import Sampler
from damsl_toolkit.data.shape import Shape
from damsl_toolkit.pipeline.heads import build_head
from damsl_toolkit.recipes.checking import check_part
from damsl_toolkit.recipes.resolving import Changes, resolve_one
from damsl_toolkit.runtime.startup import own_process
from damsl_toolkit.runtime.workspace import Workspace

sys.path.append(str(Path(__file__).parents[1] / "scripts"))  # For the samples that training takes.
import subsets
from folders import STRANGER

MOST_IMAGES = defaultdict(lambda: 100, cropdisease=40)
"""Of each class. Only eurosat and cropdisease have more, and DINOv2-B takes 250 ms an image."""
IN_A_BATCH = 6
"""Episodes. More fall out of the processor's cache."""
Table = list[Tensor]
"""[images, d] for each source."""

own_process()
torch.set_flush_denormal(True)
WORKSPACE = Workspace.open(device="cpu")


@dataclass(frozen=True)
class Rows:
    """One episode, as rows of a table. The support rows are sorted by label."""

    support: np.ndarray
    labels: np.ndarray
    queries: np.ndarray
    truth: np.ndarray


@cache
def domain(name: str, classes: int | None = None, images: int | None = None) -> LabelledData:
    """A seeded sample of a dataset, with its groups if a file NAME.csv lists them."""
    chosen = subsets.sample(data(name), classes, images or MOST_IMAGES[name])
    files = [file for own in chosen.values() for file in own]
    ids, groups = [f"{name}/{file.parent.name}/{file.name}" for file in files], None
    if (listing := data(f"{name}.csv")).exists():
        table = read_table(listing, {"path": (), "group": ()})
        group_of = dict(zip(table.column("path"), table.column("group"), strict=True))
        groups = [group_of[path] for path in ids]
    return LabelledData(name, Dataset(files, [file.parent.name for file in files], ids, groups))


def table_of(recipe: str, files: Sequence[Path]) -> Table:
    checked = resolve_one(WORKSPACE.registry, recipe, Changes())
    backbones = [encoder.backbone.to_dict() for encoder in checked.encoders]
    return [source for backbone in backbones for source in subsets.features(backbone, files)]


def episodes(
    images: LabelledData, shots: int, count: int, protocol: str = "balanced", **shape: int
) -> list[Rows]:
    """The episodes that `evaluate` would draw."""
    sizes = {"ways": min(5, len(images.classes)), "queries": 15, "seed": REPORTED_SEED} | shape
    sampler = Sampler(images, Shape(shots=shots, protocol=protocol, **sizes))
    found = []
    for drawn in map(sampler.draw, range(count)):
        order = drawn.support_labels.argsort(kind="stable")
        truth = np.where(drawn.query_labels < drawn.n_way, drawn.query_labels, STRANGER)
        found.append(Rows(drawn.support[order], drawn.support_labels[order], drawn.queries, truth))
    return found


@torch.no_grad()
def logits_of(heads: Sequence[dict], table: Table, drawn: Sequence[Rows]) -> list[list[Tensor]]:
    """For each head and episode, its logits [queries, columns]."""
    found: list[list] = [[None] * len(drawn) for _ in heads]
    parts, built = [check_part(WORKSPACE.registry, "head", head) for head in heads], []
    for numbers in _batches(drawn):
        task = _scored(table, [drawn[number] for number in numbers])
        built = built or [build_head(WORKSPACE, part, task.layout, None) for part in parts]
        for head, own in zip(built, found, strict=True):
            for number, logits in zip(numbers, head(task), strict=True):
                own[number] = logits
    return found


def accuracies(logits: Sequence[Tensor], drawn: Sequence[Rows]) -> np.ndarray:
    """In percent for each episode, of the queries whose class has labels."""
    found = []
    for own, rows in zip(logits, drawn, strict=True):
        answers = own[:, : rows.labels.max() + 1].argmax(1).numpy()
        found.append(100 * np.mean((answers == rows.truth)[rows.truth != STRANGER]))
    return np.array(found)


def _batches(drawn: Sequence[Rows]) -> Iterator[list[int]]:
    by_shape = defaultdict(list)
    for number, rows in enumerate(drawn):
        by_shape[tuple(rows.labels), len(rows.queries)].append(number)
    for numbers in by_shape.values():
        for start in range(0, len(numbers), IN_A_BATCH):
            yield numbers[start : start + IN_A_BATCH]


def _scored(table: Table, drawn: Sequence[Rows]) -> ScoredTask:
    labels = torch.from_numpy(drawn[0].labels).long()
    support = [source[np.stack([rows.support for rows in drawn])] for source in table]
    queries = [source[np.stack([rows.queries for rows in drawn])] for source in table]
    known, asked = [], []
    for own, others in zip(support, queries, strict=True):
        n_way, penalty = int(labels.max()) + 1, RidgeOptions().penalty
        centre, weight, scores = fit_ridge(own[:, :, None], labels, n_way, penalty)
        known.append(scores)
        asked.append(apply_ridge(others, centre, weight))
    return ScoredTask(
        torch.stack(known, 2),
        labels.expand(len(drawn), -1),
        can_leave_out(labels)[None, :, None].expand(len(drawn), -1, len(table)),
        torch.stack(asked, 2),
        tuple(support),
        tuple(queries),
    )
