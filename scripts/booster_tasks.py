"""The tasks that the booster is trained on. Many are hard on purpose, so that it learns when
to leave scores alone: classes that do not cluster, useless sources, and lopsided query sets."""

from functools import cache

import numpy as np
import torch
from gaussians import curved_logits, linear_logits, tabular_features
from pools import Pool
from torch import Tensor

from damsl_plugins.finetuners.ridge import apply_ridge, can_leave_out, fit_ridge
from damsl_plugins.geometry import class_means, squared_distances
from damsl_registry.contracts import ScoredTask

RESNET, DINO = [0, 1, 2, 3], [4, 5, 6, 7, 8]
# These tables give each entry's share of the tasks in each phase of training.
POOLS = {
    "source": (60, 60, 60, 28, 36),
    "textures": (40, 40, 40, 17, 15),
    "close-ups": (0, 0, 0, 20, 18),
    "backgrounds": (0, 0, 0, 12, 10),
    "lookalikes": (0, 0, 0, 23, 21),
}
FAMILIES = {
    "plain": (52, 43, 45, 66, 66),  # A class is a class of the pool.
    "faint": (18, 8, 7, 5, 5),  # Each image is blended with one that is unrelated to its label.
    "mixed": (3, 3, 2, 2, 2),  # A class is several classes of the pool.
    "loose": (8, 8, 7, 5, 5),  # Some images come from other classes, or from clusters of no class.
    "shift": (19, 8, 15, 8, 8),  # All classes share one pool, and differ by a small step.
    "tilt": (0, 30, 24, 14, 14),  # Classes are overlapping regions of one narrow pool.
}
MODELS = {
    "ridge": (55, 55, 55, 40, 40),
    "linear": (45, 45, 45, 25, 25),
    "curved": (0, 0, 0, 35, 35),
}
FAULTY = (0.5, 0.5, 0.5, 0.35, 0.35)
TWINS_FROM = 4
"""From this phase on, classes 0 and 1 may be twins, and may be the only ones among the queries."""
MOST_TASKS, CELLS_IN_A_BATCH = 16, 4500


@cache
def class_centres(features: Tensor) -> Tensor:
    return features.mean(1)


class Tasks:
    def __init__(self, pools: dict[str, list[Pool]], phase: int, seed: int) -> None:
        self.pools, self.phase, self.random = pools, phase, np.random.default_rng(seed)

    def pick(self, options: dict) -> object:
        """One key, with chances in proportion to the values."""
        chances = np.array(list(options.values()), float)
        return list(options)[self.random.choice(len(options), p=chances / chances.sum())]

    def pick_for_phase(self, table: dict) -> object:
        return self.pick({key: shares[self.phase] for key, shares in table.items()})

    def batch(self, kind: str | None = None) -> tuple[ScoredTask, Tensor]:
        kind = kind or self.pick({"ridge": 66, "in-sample": 9, "scores": 19, "both": 6})
        ways, support, n_query = self.shape(kind)
        n_row = len(support) + n_query
        size = int(np.clip(CELLS_IN_A_BATCH / (n_row * (ways + n_row / 40)), 1, MOST_TASKS))
        queries = np.stack([self.query_labels(ways, n_query) for _ in range(size)])
        labels = torch.from_numpy(np.hstack([np.tile(support, (size, 1)), queries]))
        known, n = labels[0, : len(support)], len(support)
        sources = []  # Scores, whether they are held out, and features.
        if kind in ("scores", "both"):
            for _ in range(self.pick({1: 8, 2: 1, 3: 1})):
                scores = self.model_scores(labels, ways)
                sources.append((scores, torch.ones(n, dtype=torch.bool), scores[..., :0]))
        if kind != "scores":
            fit = self.in_sample if kind == "in-sample" else self.ridge
            depths = self.features(labels.numpy(), ways, few=kind != "ridge")
            sources += [(*fit(depth, known, ways), depth) for depth in depths]
        scores, held_out, features = zip(*sources, strict=True)
        if self.phase and self.random.random() < 0.3:  # Augmentation makes scores beat features.
            features = [depth[..., : max(depth.shape[-1] // 3, 24)] for depth in features]
        joined = torch.stack(scores, 2)
        task = ScoredTask(
            joined[:, :n],
            labels[:, :n],
            torch.stack(held_out, 1).expand(size, -1, -1),
            joined[:, n:],
            tuple(depth[:, :n] for depth in features),
            tuple(depth[:, n:] for depth in features),
        )
        return task, labels[:, n:]

    def shape(self, kind: str) -> tuple[int, np.ndarray, int]:
        ways = self.pick({2: 9, 3: 7, 4: 4, 5: 52, 7: 6, 10: 10, 20: 8, 40: 3, 90: 1})
        shots = self.pick({1: 33, 2: 7, 3: 6, 5: 30, 10: 10, 20: 11, 50: 2, 100: 1})
        if kind == "scores" and self.random.random() < 0.5:
            shots = self.pick({5: 1, 10: 3, 20: 1})
        counts = np.full(ways, min(shots, max(250 // ways, 3)))
        if self.random.random() < 0.15:
            counts = (
                np.ceil(counts * self.random.lognormal(-0.2, 0.8, ways)).astype(int).clip(1, 100)
            )
        n_query = self.pick({1: 7, 3: 4, 8: 5, 20: 7, 40: 16, 0: 55, 200: 4, 300: 2})
        return ways, np.repeat(np.arange(ways), counts), n_query or min(15 * ways, 300)

    def query_labels(self, ways: int, count: int) -> np.ndarray:
        if self.phase >= TWINS_FROM and self.random.random() < 0.2:
            return (self.random.random(count) < self.random.beta(5, 5)).astype(int)
        concentration = self.pick(
            {"even": 33, 2.0: 31, 20.0: 5, 0.5: 11, "one": 20 if count < 75 else 9}
        )
        if concentration == "even":
            return self.random.permutation(ways)[np.arange(count) % ways]
        if concentration == "one":
            return np.full(count, self.random.integers(ways))
        shares = self.random.dirichlet([concentration] * ways)
        return np.searchsorted(
            shares.cumsum(), (np.arange(count) + self.random.random()) / count
        ).clip(max=ways - 1)

    def features(self, labels: np.ndarray, ways: int, few: bool = False) -> list[Tensor]:
        """[batch, rows, d] for each source."""
        random = self.random
        if random.random() < 0.07:
            return [tabular_features(labels, ways) for _ in range(self.pick({1: 3, 2: 1}))]
        wide = {k: v for k, v in POOLS.items() if len(self.pools[k][0][0]) >= ways}
        pools = self.pools[self.pick_for_phase(wide)]
        pool = pools[random.integers(len(pools))]
        n_class, n_image = pool[0].shape[:2]
        if np.bincount(labels[0]).max() > 2 * n_image:
            return [tabular_features(labels, ways)]
        families = [self.pick_for_phase(FAMILIES) for _ in labels]
        pairs = zip(labels, families, strict=True)
        rows = np.stack([self.images(own, ways, n_class, n_image, family) for own, family in pairs])
        strays = np.stack([self.images(own, ways, n_class, n_image, "shift") for own in labels])
        blended = [f == "faint" or (f == "tilt" and random.random() < 0.6) for f in families]
        for number in np.flatnonzero(np.array(families) == "tilt"):
            rows[number], strays[number] = self.tilted(pool, labels[number], ways)
        anchors = torch.from_numpy(rows[:, random.integers(rows.shape[1], size=(ways, 4))])
        shifted, faint = (
            torch.tensor([f == name for f in families]) for name in ("shift", "faint")
        )
        shift = (shifted * 0.6 * torch.rand(len(labels)))[:, None, None]
        fading = torch.tensor(blended) * (0.15 + 0.2 * faint + 0.4 * torch.rand(len(labels)))
        some = sorted(random.choice(9, random.integers(1, 3 if few else 7), replace=False))
        sets = [RESNET, RESNET + DINO, DINO, some]
        sliced, depths = random.random() < 0.3, []
        moves = self.moves(labels, rows // n_image, n_class, families)
        for depth in some if few else sets[self.pick({0: 3, 1: 3, 2: 1, 3: 3})]:
            table, centres = pool[depth].flatten(0, 1), class_centres(pool[depth])
            if sliced:
                width = max(int(table.shape[1] * random.uniform(0.1, 1)), 16)
                start = random.integers(table.shape[1] - width + 1)
                table, centres = table.narrow(1, start, width), centres.narrow(1, start, width)
            own = table[torch.from_numpy(rows)]
            if moves.any():
                own += moves @ centres
                own = own.clamp_min_(0) if depth in RESNET else own
            if any(blended):
                own.lerp_(table[torch.from_numpy(strays)], fading[:, None, None])
            if shifted.any():
                steps = table[anchors].mT @ torch.tensor([0.5, 0.5, -0.5, -0.5])
                steps *= shift * random.uniform(0.5, 1.2)
                own += steps[torch.arange(len(own))[:, None], torch.from_numpy(labels)]
                own = own.clamp_min_(0) if depth in RESNET else own
            # Some noise, so that an image drawn twice is not its own perfect neighbour.
            depths.append(own * (1 + 0.1 * torch.randn(own.shape[1:])))
        return depths

    def moves(
        self, labels: np.ndarray, classes: np.ndarray, n_class: int, families: list[str]
    ) -> Tensor:
        """[batch, rows, n_class]: how much of each of the pool's class centres an image gains.

        Some tasks' classes move apart, and in some class 1 moves close to class 0.
        """
        random, moves = self.random, np.zeros((*labels.shape, n_class), np.float32)
        for number in np.flatnonzero((np.array(families) == "plain") & (self.phase >= TWINS_FROM)):
            own, member = labels[number], np.eye(n_class)[classes[number]]
            apart = random.uniform(0, 1) * (random.random() < 0.2)
            moves[number] = apart * (member - 1 / n_class)
            if random.random() < (0.85 if own[-8:].max() < 2 else 0.2):
                towards = member[own == 0][0] - member[own == 1][0]
                moves[number, own == 1] += random.uniform(0.2, 0.7) * (1 + apart) * towards
        return torch.from_numpy(moves)

    def images(
        self, labels: np.ndarray, ways: int, n_class: int, n_image: int, family: str
    ) -> np.ndarray:
        """Rows of the pool for one task, without repeats while a class has images to spare."""
        random, n = self.random, len(labels)
        order = random.permutation(n_class)
        if n_class < 100 and random.random() < 0.6:  # Neighbouring textures are alike.
            order = np.roll(np.arange(n_class), random.integers(n_class))
        classes = order[labels % n_class]
        n_nuisance = max(self.pick({1: 4, 2: 2, 4: 1, 12: 1, n_class: 2}), n // (2 * n_image) + 1)
        nuisance = order[-1 - random.integers(n_nuisance, size=n) % n_class]
        if family == "mixed":
            parts = random.integers(random.integers(2, 5), size=n)
            classes = order[(labels + ways * parts) % n_class]
        elif family == "loose":
            confused = order[random.integers(ways, size=n) % n_class]
            stray = nuisance if random.random() < 0.6 else confused
            classes = np.where(random.random(n) < random.uniform(0.1, 0.7), stray, classes)
        elif family == "shift":
            classes = nuisance
        rows, shuffled = np.empty(n, int), random.permutation(n)
        for own in np.unique(classes):
            members = shuffled[classes[shuffled] == own]
            rows[members] = own * n_image + np.resize(random.permutation(n_image), len(members))
        return rows

    def tilted(self, pool: Pool, labels: np.ndarray, ways: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows for the labels, each class favouring its own direction, and rows to blend in."""
        random, (n_class, n_image) = self.random, pool[0].shape[:2]
        count = max(random.integers(2, 7), 2 * len(labels) // n_image + 1)
        classes = (random.integers(n_class // 6) * 6 + np.arange(count)) % n_class
        rows = (classes[:, None] * n_image + np.arange(n_image)).ravel()
        ends, leaning = torch.from_numpy(random.integers(len(rows), size=(ways, 3))), 0
        for depth in random.choice(len(pool), 3, replace=False):
            points = pool[depth][torch.from_numpy(classes)].flatten(0, 1)
            points = points - points.mean(0)
            along = points @ points[ends].mean(1).T
            leaning += along / along.std(0)
        chances = random.uniform(0, 1.5) * (leaning / leaning.std(0)).numpy().T
        chances += random.gumbel(size=chances.shape)
        chosen = np.empty(len(labels), int)
        for position in random.permutation(len(labels)):
            chosen[position] = chances[labels[position]].argmax()
            chances[:, chosen[position]] = -np.inf
        return rows[chosen], random.choice(rows, len(labels))

    def ridge(self, features: Tensor, labels: Tensor, ways: int) -> tuple[Tensor, Tensor]:
        n = len(labels)
        centre, weight, support = fit_ridge(features[:, :n, None], labels, ways, 0.3)
        queries = apply_ridge(features[:, n:], centre, weight)
        return torch.cat([support, queries], 1), can_leave_out(labels)

    def in_sample(self, features: Tensor, labels: Tensor, ways: int) -> tuple[Tensor, Tensor]:
        """As fine-tuning leaves them: the support set is fitted, and may be pulled together."""
        n = len(labels)
        means = class_means(features[:, :n], labels, ways)
        if self.random.random() < 0.6:
            features[:, :n] += self.random.uniform(0, 1) * (means - means.mean(1, True))[:, labels]
        if self.random.random() < 0.3:
            scores = -squared_distances(features, means)
        else:
            scores = apply_ridge(features, *fit_ridge(features[:, :n, None], labels, ways, 1.0)[:2])
        return scores, torch.zeros(n, dtype=torch.bool)

    def model_scores(self, labels: Tensor, ways: int) -> Tensor:
        """The logits of a model trained elsewhere, often with per-class faults."""
        size = len(labels)
        model = self.pick_for_phase(MODELS)
        if model == "curved":
            scores = curved_logits(labels, ways)
        elif model == "ridge" and ways <= 20:
            taught = np.repeat(np.arange(ways), min(25, 200 // ways))
            both = np.hstack([np.tile(taught, (size, 1)), labels.numpy()])
            features = self.features(both, ways, few=True)[-1]
            scores = self.ridge(features, torch.from_numpy(taught), ways)[0][:, len(taught) :]
        else:
            scores = linear_logits(labels, ways)
        scores = scores / scores.std((1, 2), keepdim=True)
        faulty = (torch.rand(size, 1, 1) < FAULTY[self.phase]).float()
        offsets = torch.randn(size, 1, ways) * faulty * torch.rand(size, 1, 1) * 2
        scales = (torch.randn(size, 1, ways) * faulty * torch.rand(size, 1, 1) * 0.9).exp()
        scores = (scores * scales + offsets) * (0.5 + 3 * torch.rand(size, 1, 1))
        return scores.log_softmax(-1).clamp_min(-27) if self.random.random() < 0.4 else scores
