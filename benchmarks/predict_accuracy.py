"""`FewShotClassifier` beside `evaluate` on the same images, sorted by class, and on one class.

python benchmarks/predict_accuracy.py
"""

import json
import tempfile
from pathlib import Path
from statistics import fmean

import numpy as np
import typer
from common import REPORTED_SEED, data, print_header, print_row

import damsl_toolkit

CASES = [("eurosat", 5, 15, 4), ("cropdisease", 28, 12, 1), ("cifar100", 100, 6, 1)]


def main(recipes: list[str] = typer.Argument(None)) -> None:  # noqa: B008
    columns = ["Recipe", "Data", "Classes", "Queries", "`evaluate`", "`predict`, sorted"]
    print_header("5 shots", [*columns, "One class at a time", "`--inductive`"])
    for recipe in recipes or ["fast", "best"]:
        classifier = damsl_toolkit.FewShotClassifier(recipe)
        for name, ways, queries, episodes in CASES:
            shape = {"ways": ways, "queries": queries, "episodes": episodes, "seed": REPORTED_SEED}
            with tempfile.TemporaryDirectory() as run:
                (result,) = damsl_toolkit.evaluate(
                    recipe, data(name), out=run, progress=False, workers=1, **shape
                )
                listed = json.loads(next(Path(run).glob("episodes/*")).read_text())["episodes"]
            found = [accuracies(classifier, data(name), episode) for episode in listed]
            print_row(
                recipe,
                name,
                ways,
                ways * queries * episodes,
                result.accuracy,
                *map(fmean, zip(*found, strict=True)),
            )


def accuracies(
    classifier: damsl_toolkit.FewShotClassifier, root: Path, episode: dict
) -> list[float]:
    classifier.fit([root / name for name in episode["support"]], episode["support_labels"])
    truth = np.sort(episode["query_labels"])
    files = np.array([root / name for name in episode["queries"]])[
        np.argsort(episode["query_labels"])
    ]
    classifier.inductive = False
    together = classifier.predict(files)
    by_class = np.concatenate(
        [classifier.predict(files[truth == label]) for label in np.unique(truth)]
    )
    classifier.inductive = True
    return [
        100 * np.mean(found == truth) for found in (together, by_class, classifier.predict(files))
    ]


if __name__ == "__main__":
    typer.run(main)
