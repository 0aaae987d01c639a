"""`standard` on folders as users have them, with and without `inductive`, over the nine.

python benchmarks/messy_folders.py [--episodes 67] [PART...]
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
import typer
from common import REPORTED_SEED, THE_FIVE, THE_FOUR, data, print_header, print_row
from sklearn.metrics import roc_auc_score
from tables import (
    STRANGER,
    WORKSPACE,
    Rows,
    Table,
    accuracies,
    domain,
    episodes,
    logits_of,
    subsets,
    table_of,
)

import synthetic  # isort: skip  # `tables` puts it on the path.

RECIPE, WAYS = "standard", 5
MODES = [{"name": "booster", "inductive": True}, {"name": "booster"}]
MOST = 35
"""Queries of one class. cropdisease has no more beside five shots."""
N_SHIFTED, N_FRAMED, N_FRAME, N_FOREIGN = 10, 2, 4, 20
SURE = 0.9


@dataclass(frozen=True)
class Scene:
    """A domain's table, with more rows after its own images."""

    table: Table
    members: list[np.ndarray]
    shifted: list[np.ndarray]
    """For the first five classes, their first members from another camera."""
    frames: list[np.ndarray]
    """For the same classes, near-identical frames of their first members."""
    foreign: np.ndarray
    blanks: np.ndarray


@cache
def scene(name: str) -> Scene:
    images, made = domain(name), WORKSPACE.store.home / "benchmarks"
    files = list(images.dataset.images)

    def add(some: list[Path]) -> np.ndarray:
        files.extend(some)
        return np.arange(len(files) - len(some), len(files))

    def copies(write: Callable, title: str, count: int, seed: int) -> list[list[Path]]:
        firsts = [[files[row] for row in own[:count]] for own in images.members[:WAYS]]
        folder = write([file for own in firsts for file in own], made / title / name, seed)
        return [[folder / f.parent.name / f"{f.stem}.png" for f in own] for own in firsts]

    seed = REPORTED_SEED + (THE_FIVE + THE_FOUR).index(name)
    shifted = list(map(add, copies(synthetic.shifted, "shifted", N_SHIFTED, seed)))
    takes = [copies(synthetic.frames, f"frame-{n}", N_FRAMED, n) for n in range(N_FRAME)]
    frames = [add([file for take in takes for file in take[own]]) for own in range(WAYS)]
    others = [domain(other).dataset.images for other in THE_FIVE + THE_FOUR if other != name]
    foreign = add([file for own in others for file in own[:: len(own) // N_FOREIGN]])
    blanks = add(sorted(synthetic.blanks(made / "blanks", REPORTED_SEED).glob("*/*")))
    return Scene(table_of(RECIPE, files), images.members, shifted, frames, foreign, blanks)


def draw(own: Scene, kind: str, shots: int, random: np.random.Generator) -> Rows:
    classes, unseen = np.split(random.permutation(len(own.members)), [WAYS])
    copied = 0  # The first members, which have copies among the queries, are never labelled.
    if kind in ("near-identical frames", "all shifted"):
        classes, copied = np.arange(WAYS), N_SHIFTED
    pools = [random.permutation(own.members[c][copied:]) for c in classes]
    support, rest = [pool[:shots] for pool in pools], [pool[shots:] for pool in pools]

    def taking(*counts: int) -> list[np.ndarray]:
        return [pool[:count] for pool, count in zip(rest, counts, strict=False)]

    def alike() -> list[np.ndarray]:
        means = torch.stack([own.table[-1][own.members[c]].mean(0) for c in classes])
        distances = torch.cdist(means, means).fill_diagonal_(torch.inf)
        pair = divmod(int(distances.argmin()), WAYS)
        return taking(*(20 if label in pair else 0 for label in range(WAYS)))

    same_domain = random.permutation(np.concatenate([own.members[c] for c in unseen]))
    junk = {
        "unseen classes": same_domain[:20],
        "other domains": random.permutation(own.foreign)[:20],
        "blank frames": random.permutation(own.blanks)[:20],
    }
    junk["strangers"] = np.concatenate([rows[:7] for rows in junk.values()])
    kinds = {
        "even": lambda: taking(*[15] * WAYS),
        "skewed": lambda: taking(*np.rint(50 * random.dirichlet([2] * WAYS)).astype(int)),
        "one class": lambda: taking(MOST),
        "two alike classes": alike,
        "90% one class": lambda: taking(MOST, 1, 1, 1, 1),
        "every image twice": lambda: [np.tile(rows, 2) for rows in taking(*[8] * WAYS)],
        "near-identical frames": lambda: [
            np.r_[own.members[c][:N_FRAMED], own.frames[c], rest[c][:3]] for c in classes
        ],
        "all shifted": lambda: own.shifted,
        "one image": lambda: taking(1),
    }
    what, _, how = kind.partition(", ")
    queries, strangers = [], junk.get(what, np.empty(0, int))
    if what not in junk:
        queries = kinds[kind]()
    elif how == "mixed in":
        queries = taking(*[12] * WAYS)
    truth = [label for label, rows in enumerate(queries) for _ in rows]
    truth += [STRANGER] * len(strangers)
    labels = np.repeat(range(WAYS), shots)
    return Rows(
        np.concatenate(support), labels, np.concatenate([*queries, strangers]), np.array(truth)
    )


def answered(names: list[str], kind: str, shots: int, count: int) -> list[list[tuple]]:
    """For each mode and domain, by query: the truth, the class, its chance and a stranger's."""
    found: list[list[tuple]] = [[] for _ in MODES]
    for name in names:
        random = np.random.default_rng([REPORTED_SEED, shots])
        drawn = [draw(scene(name), kind, shots, random) for _ in range(count)]
        truth = np.concatenate([rows.truth for rows in drawn])
        for own, logits in zip(found, logits_of(MODES, scene(name).table, drawn), strict=True):
            joined = torch.cat(logits)
            chance, label = joined[:, :WAYS].softmax(1).max(1)
            own.append((truth, label.numpy(), chance.numpy(), joined[:, WAYS].sigmoid().numpy()))
    return found


def folders(count: int) -> None:
    kinds = ["even", "skewed", "one class", "two alike classes", "90% one class"]
    kinds += ["every image twice", "near-identical frames", "strangers, mixed in"]
    kinds += ["strangers, alone", "all shifted", "one image"]
    measures = ["Accuracy", "Balanced accuracy", f"Wrong above {SURE}", "Known called unknown"]
    print_header("Each cell: inductive / default", ["Folder", "Shots", *measures])
    for kind in kinds:
        for shots in (1, 5):
            modes = map(_summary, answered(THE_FIVE + THE_FOUR, kind, shots, count))
            cells = (" / ".join(own) for own in zip(*modes, strict=True))
            print_row(kind, shots, *cells)


def _summary(by_domain: list[tuple]) -> list[str]:
    """Accuracies are of the known queries, each given a class. Strangers should be unknown."""
    truth, label, chance, stranger = map(np.concatenate, zip(*by_domain, strict=True))
    known, called = truth != STRANGER, stranger > 0.5
    sure = np.where(called, stranger, chance * (1 - stranger)) > SURE
    wrong = np.where(called, STRANGER, label) != truth
    recalls = [np.mean(label[truth == own] == own) for own in np.unique(truth[known])]
    shares = [(label == truth)[known], np.array(recalls), wrong[sure], called[known]]
    return [f"{100 * share.mean():.1f}" if len(share) else "-" for share in shares]


def unknown(count: int) -> None:
    columns = ["Strangers", "Called unknown", "Known called unknown", "AUROC"]
    print_header("The five, 5 shots. Each cell: inductive / default", columns)
    for what in ("blank frames", "other domains", "unseen classes"):
        for how in ("mixed in", "alone"):
            cells = []
            for by_domain in answered(THE_FIVE, f"{what}, {how}", 5, count):
                truth, _, _, stranger = map(np.concatenate, zip(*by_domain, strict=True))
                own = [f"{100 * np.mean(stranger[truth == STRANGER] > 0.5):.1f}", "-", "-"]
                if how == "mixed in":
                    areas = [roc_auc_score(t == STRANGER, s) for t, _, _, s in by_domain]
                    own[1] = f"{100 * np.mean(stranger[truth != STRANGER] > 0.5):.1f}"
                    own[2] = f"{100 * np.mean(areas):.1f}"
                cells.append(own)
            print_row(f"{what}, {how}", *(" / ".join(own) for own in zip(*cells, strict=True)))
    modes = [_summary(own)[-1] for own in answered(THE_FIVE, "even", 5, count)]
    print_row("none", "", " / ".join(modes), "")


def lopsided(count: int) -> None:
    """One labelled Highway beside 200 of Forest, and 50 queries of each."""
    classes = subsets.sample(data("eurosat"))
    table = table_of(RECIPE, classes["Highway"][:100] + classes["Forest"][:250])
    random, drawn = np.random.default_rng(REPORTED_SEED), []
    for _ in range(count):
        rare, common = random.permutation(100), 100 + random.permutation(250)
        support, queries = np.r_[rare[:1], common[:200]], np.r_[rare[1:51], common[200:]]
        drawn.append(Rows(support, np.r_[0, [1] * 200], queries, np.repeat([0, 1], 50)))
    print_header("1 label against 200", ["Mode", "Highway found", "Forest found"])
    for mode, logits in zip(("inductive", "default"), logits_of(MODES, table, drawn), strict=True):
        hits = torch.stack(logits)[..., :2].argmax(2).numpy() == drawn[0].truth
        print_row(mode, 100 * hits[:, :50].mean(), 100 * hits[:, 50:].mean())


def many_classes(count: int) -> None:
    """All of cifar100's classes, 50 queries of each. One episode has 5,000 answers.

    The recipe is `fast`, since these images have only 32 px.
    """
    images = domain("cifar100", 100, 55)
    table = table_of("fast", images.dataset.images)
    print_header("100 classes", ["Shots", "Inductive", "Default"])
    for shots in (1, 5):
        drawn = episodes(images, shots, 1, ways=100, queries=50)
        print_row(shots, *(accuracies(own, drawn).mean() for own in logits_of(MODES, table, drawn)))


def main(
    only: list[str] = typer.Argument(None),  # noqa: B008
    count: int = typer.Option(67, "--episodes"),
) -> None:
    parts = {part.__name__: part for part in (folders, unknown, lopsided, many_classes)}
    for name in only or parts:
        parts[name](count)


if __name__ == "__main__":
    typer.run(main)
