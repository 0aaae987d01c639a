"""Exported files beside `predict --inductive`, with 5 labels a class: labels and accuracy.

python -m venv bare && bare/bin/pip install onnxruntime numpy pillow
python benchmarks/exported.py --python bare/bin/python
"""

import csv
import json
import random
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer
from common import REPORTED_SEED, THE_FIVE, data, print_header, print_row

from damsl_registry.files import image_files, subfolders
from damsl_toolkit import FewShotClassifier
from damsl_toolkit.apply.export.tracing import head_graph
from damsl_toolkit.apply.export.translation import Translation, load_in_float32
from damsl_toolkit.apply.export.writing import write
from damsl_toolkit.cli import app
from damsl_toolkit.evaluation.statistics import paired_difference, with_interval
from damsl_toolkit.runtime.workspace import Workspace

SHOTS = 5
FORMS = ["float32", "int8"]


def main(
    domains: list[str] = typer.Argument(None),  # noqa: B008
    python: str = typer.Option(sys.executable, help="Runs the exported files."),
    recipe: str = "standard",
    queries: int = 100,
) -> None:
    same = [f"Same label, {form}" for form in FORMS]
    right = ["Right, `predict`", *(f"Right, {form}" for form in FORMS)]
    print_header(f"`{recipe}`, {queries} images a domain", ["Data", *same, *right])
    translations: dict[str, Translation] = {}
    hits: dict[str, list[bool]] = defaultdict(list)
    for name in domains or THE_FIVE:
        labelled, files = split(name, queries)
        with tempfile.TemporaryDirectory() as temporary:
            folder, model = Path(temporary), Path(temporary, "model.damsl")
            classifier = FewShotClassifier(recipe, inductive=True, device="cpu")
            classifier.fit(labelled, [file.parent.name for file in labelled]).save(model)
            answers = {"predict": predicted(model, files)}
            export(model, translations)
            for form in FORMS:
                answers[form] = run_exported(python, folder / f"{form}.onnx", files)
        row = {
            f"same {form}": np.equal(answers[form]["labels"], answers["predict"]["labels"])
            for form in FORMS
        }
        truth = [file.parent.name for file in files]
        row |= {form: np.equal(own["best"], truth) for form, own in answers.items()}
        print_row(name, *(own.sum() for own in row.values()))
        for column, own in row.items():
            hits[column] += own.tolist()
    print_row(f"all {len(hits['predict'])}", *map(sum, hits.values()))

    print_header("Points of accuracy beside `predict`, with 95% intervals", FORMS)
    points = {form: [100.0 * hit for hit in own] for form, own in hits.items()}
    differences = [paired_difference(points[form], points["predict"]) for form in FORMS]
    print_row(*(with_interval(*difference, signed=True) for difference in differences))


def split(name: str, queries: int) -> tuple[list[Path], list[Path]]:
    """The labelled images, and a sample of the others."""
    draw, labelled, others = random.Random(REPORTED_SEED), [], []
    for folder in subfolders(data(name)):
        files = list(map(Path, image_files(folder)))
        draw.shuffle(files)
        labelled += files[:SHOTS]
        others += files[SHOTS:]
    return labelled, draw.sample(others, queries)


def predicted(model: Path, files: list[Path]) -> dict[str, list[str]]:
    output = model.with_suffix(".csv")
    words = ["predict", model, *files, "--inductive", "--device", "cpu", "-o", output]
    with redirect_stdout(sys.stderr):
        app(list(map(str, words)), standalone_mode=False)
    header, *rows = csv.reader(output.read_text().splitlines())
    best = [header[3 + np.array(row[3:], float).argmax()] for row in rows]
    return {"labels": [row[1] for row in rows], "best": best}


def export(file: Path, translations: dict[str, Translation]) -> None:
    """The steps of `export`. All the domains share their backbones, which are translated once."""
    workspace = Workspace.open(device="cpu")
    model = load_in_float32(workspace, file)
    if translations:
        head = head_graph(model.fitted.inductive())
    else:
        translations["float32"] = Translation.of(workspace, file)
        translations["int8"] = translations["float32"].in_int8()
        head = translations["float32"].head
    for form in FORMS:
        write(file.with_name(f"{form}.onnx"), model, replace(translations[form], head=head))


def run_exported(python: str, model: Path, files: list[Path]) -> dict:
    script = Path(__file__).with_name("exported_labels.py")
    return json.loads(subprocess.check_output([python, "-I", script, model, *files]))


if __name__ == "__main__":
    typer.run(main)
