"""What `suggest` gains over random labels, and whether `assess --precision` keeps its promise.

    python benchmarks/labelling.py suggest|assess [DATASET...]

Both use `standard`, and answer the held-out images together, as `predict` does.
"""

import sys
from functools import cache

import numpy as np
from common import REPORTED_SEED, THE_FIVE, data, print_header, print_row

from damsl_registry.labels import UNKNOWN
from damsl_registry.left_out import LeftOut
from damsl_toolkit.apply.answer_table import AnswerTable
from damsl_toolkit.apply.assessment.threshold import Checked
from damsl_toolkit.apply.labelled import Examples
from damsl_toolkit.apply.labelling import likeness, sampling
from damsl_toolkit.apply.labelling.suggesting import suggest_images
from damsl_toolkit.apply.model import Model
from damsl_toolkit.apply.reading import Backbones
from damsl_toolkit.data.datasets import open_data
from damsl_toolkit.recipes.resolving import Changes, resolve_one
from damsl_toolkit.runtime.progress import console
from damsl_toolkit.runtime.workspace import Workspace

RECIPE = "standard"
SPLITS, HELD_OUT = 6, 180
ROUNDS, A_ROUND = 3, 2
"""Each round adds `A_ROUND` labels for every class that the dataset has."""
PRECISION, SHOTS, MODELS, SPLITS_A_MODEL = 0.95, 10, 5, 40

workspace = Workspace.open()


class Domain:
    """A dataset's distinct images, known by their positions."""

    def __init__(self, name):
        examples = Examples.from_data(open_data(workspace, data(name)))
        self.pictures, self.labels = examples.pictures, examples.labels.numpy()
        self.n_class = len(examples.classes)
        self.random = np.random.default_rng(REPORTED_SEED)

    def at(self, positions):
        return [self.pictures[position] for position in positions]

    def fit(self, positions):
        examples = Examples.of(self.at(positions), self.labels[positions])
        return Model.fit(workspace, RECIPE, Changes(), examples)

    def answer(self, model, positions, closed):
        answers = model.answer(self.at(positions), inductive=False)
        return AnswerTable.of(positions, answers, model.classes, closed)

    def accuracy(self, model, positions):
        labels = self.answer(model, positions, closed=True).labels
        return 100 * np.mean(self.labels[positions] == labels)

    def suggest(self, positions, a_class, source):
        chosen = suggest_images(self.at(positions), a_class * self.n_class, source, LeftOut())
        position_of = {picture.place: own for own, picture in enumerate(self.pictures)}
        return [position_of[picture.place] for picture in chosen]

    def first_of_each_class(self, positions, count):
        members = (positions[self.labels[positions] == label] for label in range(self.n_class))
        return np.concatenate([own[:count] for own in members])


def compare_once(domain, backbones):
    """Accuracies on one split: after each round, with 4 at once, and with random labels."""
    held_out, folder = np.split(domain.random.permutation(len(domain.labels)), [HELD_OUT])
    models, labelled = [], []
    for _ in range(ROUNDS):
        labelled += domain.suggest(folder, A_ROUND, models[-1] if models else backbones)
        models.append(domain.fit(labelled))
    models.append(domain.fit(domain.suggest(folder, 4, backbones)))
    models += [domain.fit(folder[: a_class * domain.n_class]) for a_class in (2, 4, 6, 8)]
    return [domain.accuracy(model, held_out) for model in models]


def measure_suggest(names):
    sampling.miniature = likeness.miniature = cache(likeness.miniature)  # Each split reads them.
    recipe = resolve_one(workspace.registry, RECIPE, Changes())
    backbones = Backbones.of_recipe(workspace, recipe)
    columns = ["Suggested 2", "2 + 2", "2 + 2 + 2", "4 at once", "Random 2", "4", "6", "8"]
    print_header(f"Accuracy % by labels a class, over {SPLITS} splits", ["Dataset", *columns])
    found = []
    for name in names:
        domain = Domain(name)
        found.append([compare_once(domain, backbones) for _ in range(SPLITS)])
        print_row(name, *np.mean(found[-1], 0))
    splits = np.concatenate(found)
    print_row("mean", *splits.mean(0))
    for column in (1, 3):
        gaps = splits[:, column] - splits[:, -1]
        margin = 1.96 * gaps.std(ddof=1) / len(gaps) ** 0.5
        print(f"\n{columns[column]}, less random 8: {gaps.mean():+.1f} ± {margin:.1f}")


def cuts(domain):
    """For each split into checked and other images: any threshold's precision and share there."""
    for _ in range(MODELS):
        order = domain.random.permutation(len(domain.labels))
        labelled = domain.first_of_each_class(order, SHOTS)
        rest = np.setdiff1d(order, labelled)
        table = domain.answer(domain.fit(labelled), rest, closed=False)
        labels = np.array(table.labels, dtype=object)
        is_named, right = labels != UNKNOWN, labels == domain.labels[rest]
        for _ in range(SPLITS_A_MODEL):
            is_checked = domain.random.permutation(len(rest)) < len(rest) // 2
            shown = is_checked & is_named
            threshold = Checked.of(table.confidence[shown], right[shown]).threshold(PRECISION)
            if threshold is not None:
                kept = ~is_checked & is_named & (table.confidence >= threshold)
                yield right[kept].mean(), kept.sum() / (~is_checked).sum()


def measure_assess(names):
    total = MODELS * SPLITS_A_MODEL
    columns = ["Promise unbroken", "Threshold given", "Held where given", "Precision", "Kept"]
    print_header(f"Precision {PRECISION}: % over {total} splits", ["Dataset", *columns])
    for name in names:
        precisions, kept = np.array(list(cuts(Domain(name)))).reshape(-1, 2).T
        holds = precisions >= PRECISION
        where_given = [100 * own.mean() if len(own) else "-" for own in (holds, precisions, kept)]
        print_row(name, 100 - 100 * (~holds).sum() / total, 100 * len(kept) / total, *where_given)


if __name__ == "__main__":
    console.quiet = True
    measures = {"suggest": measure_suggest, "assess": measure_assess}
    if len(sys.argv) < 2 or sys.argv[1] not in measures:
        sys.exit(__doc__)
    measures[sys.argv[1]](sys.argv[2:] or THE_FIVE)
