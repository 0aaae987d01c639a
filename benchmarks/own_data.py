"""The figures of docs/own-data-results.md on unlabelled images, `fit`'s interval and embeddings.

python benchmarks/own_data.py pool|interval|embeddings|memory
"""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import typer
import yaml
from common import CLI, REPORTED_SEED, THE_FIVE, data, measure, print_header, print_row
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from damsl_registry.files import image_files, subfolders
from damsl_toolkit import FewShotClassifier, ScoreBooster
from damsl_toolkit.apply.cross_validation import cross_validate
from damsl_toolkit.apply.estimate import estimate
from damsl_toolkit.apply.labelled import Examples
from damsl_toolkit.apply.model import Model
from damsl_toolkit.apply.reading import Backbones
from damsl_toolkit.data.pictures import Picture
from damsl_toolkit.recipes.resolving import Changes, resolve_one
from damsl_toolkit.runtime.workspace import Workspace

WAYS = 5
DINOV2 = {"name": "vit_small_patch14_dinov2.lvd142m", "size": 224, "depths": []}
TINY = {"name": "resnet10", "size": 16, "zoom": 1, "stem": "small", "width": 8}

Classes = list[list[str]]
"""The files of each class."""

app = typer.Typer()


def draws(name: str, count: int) -> Iterator[Classes]:
    """A domain's classes and their files, each time in another order."""
    classes = [sorted(image_files(folder)) for folder in sorted(subfolders(data(name)))]
    random = np.random.default_rng(REPORTED_SEED)
    for _ in range(count):
        yield [random.permutation(classes[n]).tolist() for n in random.permutation(len(classes))]


def part(classes: Classes, start: int, count: int) -> tuple[list[str], np.ndarray]:
    """So many files of each class, and their labels."""
    files = [file for own in classes for file in own[start : start + count]]
    return files, np.repeat(range(len(classes)), count)


def with_margin(values: list[float] | np.ndarray) -> str:
    return f"{np.mean(values):+.1f} ± {1.96 * np.std(values, ddof=1) / len(values) ** 0.5:.1f}"


def pools(classes: Classes, start: int) -> dict[str, list[str]]:
    """From the files at `start` and beyond. Classes after the first five are the strangers."""
    known, others = classes[:WAYS], classes[WAYS:]
    even = part(known, start, 20)[0]
    glut = known[0][start : start + 90]
    in_turn = [file for files in zip(*(own[start:] for own in known[1:])) for file in files]  # noqa: B905
    strangers = [file for files in zip(*others, strict=False) for file in files]
    return {
        "none": [],
        "20 a class": even,
        "90% one class": glut + in_turn[: round(len(glut) / 9)],
        "a third strangers": even + strangers[: len(even) // 2],
    }


@app.command()
def pool(domains: list[str] = THE_FIVE, tasks: int = 30, shots: list[int] = [1, 5]) -> None:  # noqa: B006
    """15 other images a class, each answered on its own."""
    classifier = FewShotClassifier(inductive=True)
    columns = ["Labels a class", "Pool", "Accuracy", "Gain", "Mean confidence"]
    print_header("Unlabelled images", [*columns, "Least gain on a domain"])
    for n_shot in shots:
        accuracy, confidence = defaultdict(list), defaultdict(list)
        for classes in (drawn for name in domains for drawn in draws(name, tasks)):
            queries, truth = part(classes[:WAYS], n_shot, 15)
            for kind, files in pools(classes, n_shot + 15).items():
                classifier.fit(*part(classes[:WAYS], 0, n_shot), unlabelled=files)
                table = classifier.table(queries, closed=True)
                accuracy[kind].append(100 * np.mean(table.label == truth))
                confidence[kind].append(100 * table.confidence.mean())
        for kind, found in accuracy.items():
            gains = np.subtract(found, accuracy["none"])
            least = gains.reshape(len(domains), -1).mean(1).min()
            sure = np.mean(confidence[kind])
            print_row(n_shot, kind, np.mean(found), with_margin(gains), sure, f"{least:+.1f}")


@app.command()
def interval(domains: list[str] = THE_FIVE, fits: int = 10) -> None:
    """All of a domain's classes. The truth is `predict` on a folder of 30 other images a class."""
    fit = partial(Model.fit, Workspace.open(), "standard", Changes())
    columns = ["Labels a class", "Fits", "True", "Right when held out", "Expected"]
    print_header("`fit`'s estimate", [*columns, "Interval's width", "Holds the truth, %"])
    every = []
    for n_shot in (2, 3, 5, 10):
        rows = []
        for classes in (drawn for name in domains for drawn in draws(name, fits)):
            files, labels = part(classes, 0, n_shot)
            examples = Examples.of([Picture(file, file) for file in files], labels)
            found = cross_validate(fit, examples, examples.origins, shown=False)
            expected = estimate(found)
            assert expected is not None
            classifier = FewShotClassifier()
            classifier.model_ = fit(examples)
            queries, truth = part(classes, n_shot, 30)
            true = 100 * np.mean(classifier.table(queries).label == truth)
            width, holds = expected.high - expected.low, expected.low <= true <= expected.high
            rows.append([true, 100 * found.hits.mean(), expected.accuracy, width, 100 * holds])
        print_row(n_shot, len(rows), *np.mean(rows, 0))
        every += rows
    print_row("all", len(every), *np.mean(every, 0))


@app.command()
def embeddings(domains: list[str] = THE_FIVE, tasks: int = 60) -> None:
    """Five classes, with 3 labelled and 15 other rows each."""
    workspace = Workspace.open()
    changes = Changes(overrides={"encoders": [{"backbone": DINOV2, "finetuner": "ridge"}]})
    backbones = Backbones.of_recipe(workspace, resolve_one(workspace.registry, "fast", changes))
    columns = ["Domain", "Logistic regression", "`ScoreBooster`", "Gain", "`inductive=True`"]
    print_header("Embeddings alone", columns)
    results = {}
    for name in domains:
        files = image_files(data(name))
        pieces = backbones.features([Picture(file, file) for file in files])
        rows = np.concatenate([sources[0].numpy() for _, sources in pieces])
        row_of = dict(zip(files, rows, strict=True))
        results[name] = [embedding_task(classes[:WAYS], row_of) for classes in draws(name, tasks)]
    results["all"] = [task for own in results.values() for task in own]
    for name, own in results.items():
        plain, together, alone = np.transpose(own)
        print_row(name, plain.mean(), together.mean(), with_margin(together - plain), alone.mean())


def embedding_task(classes: Classes, row_of: dict[str, np.ndarray]) -> list[float]:
    (support, labels), (queries, truth) = part(classes, 0, 3), part(classes, 3, 15)
    known, asked = (np.stack([row_of[file] for file in files]) for files in (support, queries))
    booster = ScoreBooster().fit(None, labels, features=known)
    found = [
        LogisticRegression(C=10).fit(normalize(known), labels).predict(normalize(asked)),
        booster.predict(None, features=asked),
        booster.set_params(inductive=True).predict(None, features=asked),
    ]
    return [100 * np.mean(answers == truth) for answers in found]


@app.command()
def memory(images: int = 50_000, classes: int = 20) -> None:
    """A tiny backbone on small generated files. 20 classes draw the largest sample of a pool."""
    random = np.random.default_rng(REPORTED_SEED)
    colours = random.integers(200, size=(classes, 3))
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        for number in range(2 * classes + images):
            label = number % classes
            folder = root / ("labelled" if number < 2 * classes else "pool") / str(label)
            folder.mkdir(parents=True, exist_ok=True)
            pixels = colours[label] + random.integers(55, size=(16, 16, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}.bmp")
        recipe = {"encoders": [{"backbone": TINY, "finetuner": "ridge"}], "head": "booster"}
        (root / "tiny.yaml").write_text(yaml.safe_dump(recipe))
        inputs = [root / "labelled", "--unlabelled", root / "pool", "--recipe", root / "tiny.yaml"]
        measured = measure([*CLI, "fit", *inputs, "-o", root / "model.damsl"])
        print(f"{measured.output}\nPeak memory: {measured.gigabytes:.1f} GB", flush=True)


if __name__ == "__main__":
    app()
