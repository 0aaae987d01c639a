"""Times every command and Python entry point, on a small input and on one ten times larger.

python benchmarks/commands.py [PART...]
"""

import csv
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import typer
from common import CLI, data, link, measure, print_header, print_row

from damsl_registry.files import image_files
from damsl_toolkit.storage.identity import digest_file

FIT = "damsl_toolkit.FewShotClassifier().fit('labelled').predict('{}')"
SORTING = ["--sort", "sorted", "--html", "page.html"]
BOOST = """import pandas
rows = pandas.read_csv('{}.csv', index_col=0); known = rows.dropna()
damsl_toolkit.ScoreBooster().fit(known.iloc[:, 1:], known.label).predict(rows.iloc[:, 1:])"""


def python(code: str) -> list[str]:
    return [sys.executable, "-c", f"import damsl_toolkit\n{code}"]


def write_scores(count: int) -> int:
    random = np.random.default_rng(0)
    labels = np.arange(100 + count) % 10
    scores = 3 * np.eye(10)[labels] + random.normal(size=(len(labels), 10)) + random.normal(size=10)
    with open(f"{count}.csv", "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "label", *(f"c{n}" for n in range(10))])
        writer.writerows(
            [n, f"c{labels[n]}" if n < 100 else "", *row.round(4)] for n, row in enumerate(scores)
        )
    return count


def row(title: str, *commands: list[object], home: str | None = None) -> None:
    print_row(
        title,
        *(measure(c, home and Path(home).absolute()) for c in commands),
        *[""] * (2 - len(commands)),
    )


def quick() -> None:
    row("`list`", [*CLI, "list"])
    row("`show` one recipe, 13 recipes", [*CLI, "show", "fast"], [*CLI, "show", "table1"])
    row("`new-plugin`", [*CLI, "new-plugin", "mine", "--kind", "head"])
    row("`check booster`", [*CLI, "check", "booster"])


def demo() -> None:
    row("`demo`, 12 episodes", [*CLI, "demo"])


def episodes() -> None:
    skin, counts = str(data("isic2018")), (30, 300)
    evaluate = [
        [*CLI, "evaluate", "fast", "--data", skin, "--episodes", n, "--out", n] for n in counts
    ]
    row("`evaluate fast` on isic2018, 30 episodes", *evaluate)
    measure(evaluate[0], Path("home").absolute())
    row(
        "`evaluate()`, the same",
        *(python(f"damsl_toolkit.evaluate('fast', {skin!r}, episodes={n})") for n in counts),
    )
    row("`report` of those runs, as HTML", *([*CLI, "report", n] for n in counts))
    row(
        "`audit fast`, 10 episodes",
        *([*CLI, "audit", "fast", "--data", skin, "--episodes", n] for n in (10, 100)),
    )
    row("`store`", [*CLI, "store"], home="home")
    one = [*CLI, "evaluate", "damsl-pretrained", "--data", data("eurosat"), "--episodes", 1]
    row("one episode of `damsl-pretrained`, 5 shots", *([*one, "--shots", n] for n in (5, 50)))


def training() -> None:
    source = list(image_files(data("tiny_imagenet")))
    folders = [link(f"source{step}", source[::step]) for step in (100, 10)]
    row(
        "`train trans-ft --scale cpu`, 300 images",
        *([*CLI, "train", "trans-ft", "--scale", "cpu", "--source", f] for f in folders),
    )
    row(
        "`train()`, the same",
        *(python(f"damsl_toolkit.train('trans-ft', {f!r}, scale='cpu')") for f in folders),
    )


def own_images() -> None:
    satellite = list(image_files(data("eurosat")))
    link("labelled", satellite[:1500:60])
    link("more", satellite[:1500:6])
    folders = [link(f"images{n}", satellite[1 : 1500 : 1500 // n]) for n in (50, 500)]
    row("`fit`, 25 images", *([*CLI, "fit", f, "-o", f"{f}.damsl"] for f in ("labelled", "more")))
    pooled = [[*CLI, "fit", "labelled", "--unlabelled", f, "-o", "pool.damsl"] for f in folders]
    row("`fit --unlabelled`, 25 and 50 images", *pooled)
    row("`suggest` from 50 images", *([*CLI, "suggest", f, "-o", "page.html"] for f in folders))
    predict = [[*CLI, "predict", "labelled.damsl", f, "-o", f"{f}.csv"] for f in folders]
    row("`predict --sort --html`, 50 images", *([*c, *SORTING] for c in predict))
    row("`assess` of those answers", *([*CLI, "assess", f"{f}.csv", f] for f in folders))
    row("`FewShotClassifier`, fit 25, predict 50", *(python(FIT.format(f)) for f in folders))
    models = "labelled.damsl", "more.damsl"
    row("`export`, 25 labels", *([*CLI, "export", m, "-o", "model.onnx"] for m in models))


def many_classes() -> None:
    """The backbones of `standard` on tiny images: their features are as wide, and cost little."""
    files = sorted(image_files(data("tiny_imagenet")))
    distinct = list({digest_file(file): file for file in files}.values())
    tiny = ["--set", "encoders.0.backbone.size=32", "--set", "encoders.1.backbone.size=28"]
    fits, predictions = [], []
    for ways in (100, 1000):
        for number, file in enumerate(distinct[: 20 * ways : 2]):
            (own := Path(f"ways{ways}", str(number // 10))).mkdir(parents=True, exist_ok=True)
            (own / Path(file).name).symlink_to(file)
        queries = link(f"queries{ways}", distinct[1 : 20 * ways : 20])
        fits.append([*CLI, "fit", f"ways{ways}", *tiny, "-o", f"{ways}.damsl"])
        predictions.append([*CLI, "predict", f"{ways}.damsl", queries, "-o", "out.csv"])
    row("`fit`, 100 classes of 10 labels, at 32 px", *fits)
    row("`fit --no-validate`, the same", *([*fit, "--no-validate"] for fit in fits))
    row("`predict` with that model, one image a class", *predictions)


def scores() -> None:
    counts = [write_scores(count) for count in (3000, 30_000)]
    row(
        "`boost`, 3,000 rows of 10 classes",
        *([*CLI, "boost", f"{n}.csv", "-o", "out.csv"] for n in counts),
    )
    for count in counts:
        np.save(f"{count}.npy", np.random.default_rng(0).normal(size=(100 + count, 64)))
    row(
        "`boost --features`, the same with 64 features",
        *([*CLI, "boost", f"{n}.csv", "--features", f"{n}.npy", "-o", "out.csv"] for n in counts),
    )
    row("`ScoreBooster`, the same without features", *(python(BOOST.format(n)) for n in counts))


def large_folder() -> None:
    files = list(image_files(data("tiny_imagenet")))
    for number in range(100_000):
        file = Path(files[number % len(files)])
        (own := Path("large", f"{file.parent.name}-{number // len(files)}")).mkdir(
            parents=True, exist_ok=True
        )
        os.symlink(file, own / file.name)
    link("smaller", files[:10_000])
    row(
        "one episode of `fast` from a folder of 10,000 images",
        *([*CLI, "evaluate", "fast", "--data", f, "--episodes", 1] for f in ("smaller", "large")),
    )


def main(only: list[str] = typer.Argument(None)) -> None:  # noqa: B008
    every = quick, demo, episodes, training, own_images, many_classes, scores, large_folder
    parts = {part.__name__: part for part in every}
    os.environ["DAMSL_TEST_DATA"] = str(data(""))
    print_header("Whole processes on an empty store", ["Entry point", "Small", "Ten times larger"])
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in only or parts:
            parts[name]()


if __name__ == "__main__":
    typer.run(main)
