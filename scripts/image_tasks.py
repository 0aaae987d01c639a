"""Batches of tasks on the worlds' images, under the sources of the shipped recipes and others."""

import numpy as np
import torch
from distortions import from_another_camera, with_clutter, with_moved_frames
from domains import BACKBONES, POOLINGS, SIDE_BY_SIDE
from folders import MIXES, TROUBLES, Folder, draw_folder, draw_shape, pick
from torch import Tensor
from torch.nn.functional import one_hot
from worlds import Source, World

from damsl_plugins.heads.booster.sources import Block, Sources, feature_facts, levelled
from damsl_plugins.heads.booster.support import Regression, Support

SOURCES = {
    "standard": 34,
    "best": 15,
    "fast": 15,
    "release 0.1": 7,
    "varied": 12,
    "any": 10,
    "few": 7,
}
CLUTTERED = 0.45
"""The share of tasks in which some sources are misled by something beside the class."""
PAIRS_IN_A_BATCH, MOST_TASKS = 90_000, 16
"""A step's cost follows the square of a task's images."""
ATTEMPTS = 40
FINE_TUNED = 0.35
"""Of the tasks with few sources, the share whose support set looks as fine-tuning leaves it."""


def sources_of(backbone: str, stages, poolings) -> list[Source]:
    pooled = [(backbone, stage, pooling) for stage in stages for pooling in poolings]
    return [*pooled, (backbone, None, "output")]


CONVNEXT = sources_of("convnext", (1, 2, 3), ["centre", "peak"])
STANDARD = CONVNEXT + sources_of("dino", (2, 5, 8, 11), ["centre", "subject"])
RECIPES = {
    "standard": STANDARD,
    "best": STANDARD + sources_of("large dino", (2, 5, 8, 11), ["centre", "subject"]),
    "fast": sources_of("mobilenet", (2, 3, 4), ["centre", "peak"])
    + sources_of("small convnext", (1, 2, 3), ["centre", "peak"]),
}


def draw_sources(random: np.random.Generator) -> list[Source]:
    kind = pick(random, SOURCES)
    if kind in RECIPES:
        return RECIPES[kind]
    if kind == "release 0.1":  # Models saved with its `fast` and `best` get today's booster.
        dino = sources_of("dino", (2, 5, 8, 11), ["centre"]) if random.random() < 0.4 else []
        return sources_of("resnet", (1, 2, 3), [SIDE_BY_SIDE]) + dino
    backbones = random.permutation([name for name in BACKBONES if name != "large dino"])
    chosen = []
    for name in backbones[: random.integers(1, 3)].tolist():
        stages = BACKBONES[name]["depths"]
        if kind == "varied":
            poolings = random.permutation(POOLINGS)[: random.integers(1, 3)].tolist()
            chosen += sources_of(name, stages[random.integers(3) :], poolings)
        else:
            *pooled, output = sources_of(name, stages, POOLINGS)
            count = random.integers(1, 5) if kind == "any" else 0
            chosen += [
                *(pooled[place] for place in random.permutation(len(pooled))[:count]),
                output,
            ]
    return chosen


def image_batch(random: np.random.Generator, worlds: list[World]) -> tuple[Sources, Tensor]:
    """Tasks of one shape and one set of sources, and their queries' labels [batch, queries]."""
    while True:
        chosen, (shots, count) = draw_sources(random), draw_shape(random)
        able = [w for w in worlds if len(w.members) >= len(shots) and set(chosen) <= set(w.sources)]
        size = np.clip(PAIRS_IN_A_BATCH // (shots.sum() + count) ** 2, 1, MOST_TASKS)
        drawn = [_draw(random, able, shots, count) for _ in range(size if able else 0)]
        if drawn := [task for task in drawn if task]:
            fine_tuned = len(chosen) < 3 and random.random() < FINE_TUNED
            truth = torch.from_numpy(np.stack([folder.truth for _, folder in drawn]))
            found = [_similarity(random, *task, able, chosen) for task in drawn]
            widths = drawn[0][0].widths_of(chosen)
            return as_sources(torch.stack(found), shots, widths, fine_tuned), truth


def _draw(
    random: np.random.Generator, worlds: list[World], shots: np.ndarray, count: int
) -> tuple[World, Folder] | None:
    mix, trouble = pick(random, MIXES), pick(random, TROUBLES)
    for _ in range(ATTEMPTS):
        world = worlds[random.integers(len(worlds))]
        if folder := draw_folder(random, world, shots, count, mix, trouble):
            return world, folder
    return None


def as_sources(similarity: Tensor, shots: np.ndarray, widths: Tensor, fine_tuned: bool) -> Sources:
    """What `Sources.read` would make of features and of `ridge`'s scores on them.

    `similarity` [batch, sources, rows, rows] holds the features' inner products.
    """
    labels = torch.arange(len(shots)).repeat_interleave(torch.from_numpy(shots))
    support, n = Support(one_hot(labels).float().expand(len(similarity), -1, -1)), len(labels)
    if fine_tuned:  # Each class's labelled images have moved together.
        kept = 1 - 0.15 * torch.rand(())
        similarity[:, :, :n] *= kept.sqrt()
        similarity[:, :, :, :n] *= kept.sqrt()
        similarity[:, :, :n, :n] += (1 - kept) * (labels[:, None] == labels)
    held_out = torch.from_numpy((shots > 1) & (not fine_tuned))[labels]
    if len(widths) < 8:  # Other backbones have other widths.
        widths = widths * (0.5 * torch.randn(())).exp()
    facts = feature_facts(held_out.float().mean().expand(similarity.shape[:2]), widths)
    no_scores = torch.zeros(*similarity.shape[:3], len(shots))
    block = Block(no_scores, lambda rows, columns: similarity[:, :, rows, columns], facts)
    sources = Sources([block], support)
    regression = Regression.fit(sources.to_support[:, :, :n], support)
    scores = sources.to_support @ regression.dual
    scores[:, :, :n] = regression.left_out.where(held_out[:, None], scores[:, :, :n])
    sources.scores = levelled(scores, support)
    return sources


def _similarity(
    random: np.random.Generator,
    world: World,
    folder: Folder,
    worlds: list[World],
    chosen: list[Source],
) -> Tensor:
    """[sources, rows, rows]"""
    rows, depths = folder.rows, torch.tensor([_depth(source) for source in chosen])
    if folder.drifted:
        rows = np.r_[rows, random.choice(np.concatenate(world.foreign))]
    distances = 2 - 2 * world.similarities(rows, chosen)
    if random.random() < CLUTTERED:
        other = worlds[random.integers(len(worlds))]
        clutter = 2 - 2 * other.similarities(_stand_ins(random, other, rows), chosen)
        names = [backbone for backbone, _, _ in chosen]
        backbones = torch.tensor([names.index(name) for name in names])
        distances = with_clutter(distances, clutter, depths, backbones)
    if folder.drifted:
        distances = from_another_camera(distances, len(folder.rows) - len(folder.truth), depths)
    return 1 - with_moved_frames(distances, folder.rows) / 2


def _stand_ins(random: np.random.Generator, world: World, rows: np.ndarray) -> np.ndarray:
    """For each of `rows` a random image of `world`: the same one for the same row.

    They are of a few of its classes, so that they form clusters of their own.
    """
    distinct, places = np.unique(rows, return_inverse=True)
    offered = np.concatenate([world.members[c] for c in random.permutation(len(world.members))])
    few = random.permutation(offered[: round(len(distinct) * random.uniform(1, 4))])
    return np.resize(few, len(distinct))[places]


def _depth(source: Source) -> float:
    """From 0 at the backbone's first stage to 1 at its last, and at its output."""
    backbone, stage, _ = source
    stages = BACKBONES[backbone]["depths"]
    return 1.0 if stage is None else stages.index(stage) / (len(stages) - 1)
