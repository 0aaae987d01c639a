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
from common import CLI, data, measure, print_header, print_row

from damsl_registry.files import image_files

FIT = "damsl_toolkit.FewShotClassifier().fit('labelled').predict('{}')"
BOOST = """import pandas
rows = pandas.read_csv('{}.csv', index_col=0); known = rows.dropna()
damsl_toolkit.ScoreBooster().fit(known.iloc[:, 1:], known.label).predict(rows.iloc[:, 1:])"""


def python(code: str) -> list[str]:
    return [sys.executable, "-c", f"import damsl_toolkit\n{code}"]


def link(folder: str, files: list[str]) -> str:
    for file in map(Path, files):
        (own := Path(folder, file.parent.name)).mkdir(parents=True, exist_ok=True)
        (own / file.name).symlink_to(file)
    return folder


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
    skin, counts = str(data("isic2018")), (60, 600)
    evaluate = [
        [*CLI, "evaluate", "fast", "--data", skin, "--episodes", n, "--out", n] for n in counts
    ]
    row("`evaluate fast` on isic2018, 60 episodes", *evaluate)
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
    others = [*satellite, *image_files(data("cifar100"))]
    folders = [link(f"images{n}", others[:n]) for n in (1000, 10_000)]
    row("`fit`, 25 images", *([*CLI, "fit", f, "-o", f"{f}.damsl"] for f in ("labelled", "more")))
    row(
        "`predict`, 1,000 images",
        *([*CLI, "predict", "labelled.damsl", f, "-o", "out.csv"] for f in folders),
    )
    row("`FewShotClassifier`, fit 25, predict 1,000", *(python(FIT.format(f)) for f in folders))


def scores() -> None:
    counts = [write_scores(count) for count in (10_000, 100_000)]
    row(
        "`boost`, 10,000 rows of 10 classes",
        *([*CLI, "boost", f"{n}.csv", "-o", "out.csv"] for n in counts),
    )
    row("`ScoreBooster`, the same", *(python(BOOST.format(n)) for n in counts))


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
    parts = {
        p.__name__: p for p in (quick, demo, episodes, training, own_images, scores, large_folder)
    }
    os.environ["DAMSL_TEST_DATA"] = str(data(""))
    print_header("Whole processes on an empty store", ["Entry point", "Small", "Ten times larger"])
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in only or parts:
            parts[name]()


if __name__ == "__main__":
    typer.run(main)
