"""Draws what a user labels and what their folder holds, as rows of a world.

Tables give each entry's share of the tasks.
"""

from dataclasses import dataclass

import numpy as np
from worlds import World

STRANGER = -1
"""The label of a query that is of no labelled class."""
WAYS = {2: 10, 3: 9, 4: 16, 5: 44, 7: 7, 10: 7, 16: 4, 25: 3}
SHOTS = {1: 36, 2: 8, 3: 8, 5: 33, 10: 10, 20: 5}
MOST_SUPPORT = 130
QUERIES_A_CLASS = {0: 5, 1: 5, 3: 7, 6: 13, 10: 24, 15: 39, 25: 7}
"""0 stands for one image in all."""
MOST_QUERIES = 330
MIXES = {"even": 42, "skewed": 21, "very skewed": 7, "one class": 4, "two alike": 12, "rare": 14}
TROUBLES = {
    "none": 49,
    "strangers": 24,
    "only strangers": 3,
    "repeats": 6,
    "shifted": 4,  # Real images from another camera, of which there are few.
    "drifted": 14,  # Any images, moved as another camera would move them.
}
STRANGERS = {"unseen classes": 45, "other domains": 26, "one other domain": 13, "blanks": 16}
UNEVEN_SHOTS, LOPSIDED_SHOTS = 0.12, 0.05
ALIKE = 0.15
"""The chance that a class is the one most like the task's first, and not a random one."""
MUDDLED = 0.1
"""The share of tasks with so many images in the wrong class that little can be learnt, as in
hard medical domains."""


@dataclass(frozen=True)
class Folder:
    rows: np.ndarray
    """Of the support images, then of the queries. A row that comes again is a repeated frame."""
    truth: np.ndarray
    """The queries' labels."""
    drifted: bool = False
    """Whether the queries are still to be moved as by another camera."""


def pick(random: np.random.Generator, shares: dict):
    chances = np.array(list(shares.values()), float)
    return list(shares)[random.choice(len(shares), p=chances / chances.sum())]


def draw_shape(random: np.random.Generator) -> tuple[np.ndarray, int]:
    """Each class's shots, and the number of queries."""
    ways = pick(random, WAYS)
    shots = np.full(ways, min(pick(random, SHOTS), MOST_SUPPORT // ways))
    chance = random.random()
    if chance < UNEVEN_SHOTS:
        shots = np.ceil(shots * random.lognormal(-0.2, 0.8, ways)).astype(int).clip(1, 30)
    elif chance < UNEVEN_SHOTS + LOPSIDED_SHOTS:
        shots = random.integers(1, 4, min(ways, random.integers(2, 5))) ** 2 // 2 + 1
        shots[0] = random.integers(15, 80)
    count = pick(random, QUERIES_A_CLASS) * max(len(shots), 3) * random.uniform(0.8, 1.2)
    return shots, int(np.clip(count, 1, MOST_QUERIES))


def class_counts(random: np.random.Generator, mix: str, ways: int, count: int) -> np.ndarray:
    """Queries of each class. The lopsided mixes favour class 0, and `two alike` also class 1."""
    shares = np.ones(ways)
    if mix in ("skewed", "very skewed"):
        shares = random.dirichlet([2.0 if mix == "skewed" else 0.5] * ways)
    elif mix == "one class":
        shares[1:] = 0
    elif mix == "two alike":
        shares[0], shares[2:] = random.lognormal(0, 0.4), 0
    elif mix == "rare":
        shares[0] = (ways - 1) * random.uniform(4, 20)
    edges = (shares / shares.sum()).cumsum()[:-1]
    labels = np.searchsorted(edges, (np.arange(count) + random.random()) / count)
    return np.bincount(labels, minlength=ways)


def draw_folder(
    random: np.random.Generator, world: World, shots: np.ndarray, count: int, mix: str, trouble: str
) -> Folder | None:
    """None if the world has too few images for it."""
    n_odd = {
        "strangers": round(count * random.uniform(0.03, 0.55)) or int(random.random() < 0.3),
        "only strangers": count,
        "repeats": int(count * random.uniform(0.2, 0.9)),
    }.get(trouble, 0)
    counts = class_counts(random, mix, len(shots), count - n_odd)
    classes = _classes(random, world, shots + counts, mix == "two alike", trouble == "shifted")
    if classes is None:
        return None
    support, queries = [], []
    for own, n_shot, n_query in zip(classes, shots, counts, strict=True):
        members = world.members[own]
        if trouble == "shifted":
            # No query may be a support image in another light.
            order = random.permutation(len(world.shifted[own]))[:n_query]
            if len(order) < n_query:
                return None
            queries.append(world.shifted[own][order])
            support.append(random.permutation(np.delete(members, order))[:n_shot])
        else:
            members = random.permutation(members)
            support.append(members[:n_shot])
            queries.append(members[n_shot : n_shot + n_query])
    rows, truth = np.concatenate(support + queries), np.repeat(range(len(shots)), counts)
    if trouble != "shifted" and random.random() < MUDDLED:
        muddled = np.flatnonzero(random.random(len(rows)) < random.uniform(0.3, 1))
        rows[muddled] = rows[random.permutation(muddled)]
    if trouble == "repeats":
        popularity = random.dirichlet([random.choice([0.05, 1, 20])] * len(truth))
        again = random.choice(len(truth), n_odd, p=popularity)
        return Folder(np.r_[rows, rows[shots.sum() + again]], np.r_[truth, truth[again]])
    if n_odd:
        strangers = _strangers(random, world, classes, n_odd)
        if len(strangers) < n_odd:
            return None
        return Folder(np.r_[rows, strangers], np.r_[truth, [STRANGER] * n_odd].astype(int))
    return Folder(rows, truth, drifted=trouble == "drifted")


def _classes(
    random: np.random.Generator, world: World, needs: np.ndarray, alike: bool, shifted: bool
) -> list[int] | None:
    """A class of the world for each need, the neediest choosing first."""
    offered = list(world.shifted) if shifted else range(len(world.members))
    free, chosen = random.permutation(offered).tolist(), {}
    for label in np.argsort(-needs, kind="stable"):
        able = [own for own in free if len(world.members[own]) >= needs[label]]
        if not able:
            return None
        if chosen and ((alike and len(chosen) == 1) or random.random() < ALIKE):
            first = next(iter(chosen.values()))
            chosen[label] = able[world.likeness[first, able].argmax()]
        else:
            chosen[label] = able[0]
        free.remove(chosen[label])
    return [chosen[label] for label in range(len(needs))]


def _strangers(
    random: np.random.Generator, world: World, classes: list[int], count: int
) -> np.ndarray:
    kind = pick(random, STRANGERS)
    unseen = [own for number, own in enumerate(world.members) if number not in classes]
    if kind == "unseen classes" and unseen:
        some = random.permutation(len(unseen))[: max(random.choice([1, 2, 5, 20]), count // 20 + 1)]
        offered = np.concatenate([unseen[number] for number in some])
    elif kind == "blanks":
        offered = np.resize(random.permutation(world.foreign[-1]), max(count, 1))
    elif kind == "one other domain":
        some = random.permutation(len(world.foreign))[: count // 12 + 1]
        offered = np.concatenate([world.foreign[number] for number in some])
    else:
        offered = np.concatenate(world.foreign)
    return random.permutation(offered)[:count]
