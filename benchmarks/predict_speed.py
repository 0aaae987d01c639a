"""`predict` and the int8 export beside the baseline's script, as whole processes on the CPU."""

import csv
import json
import os
import sys
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

import torch
from common import CLI, Measured, data, link, measure

from damsl_registry.files import image_files, subfolders
from damsl_toolkit.runtime.workspace import Workspace

DOMAINS = ["trashnet", "dtd10", "aerial_rsscn7", "blood_cells"]
"""JPEG files of 256 px. Their classes make one task."""
SHOTS, N_IMAGE, COLD_STARTS = 5, 2000, 3
SCRIPT = [sys.executable, Path(__file__).with_name("baseline_script.py").resolve()]
RUNTIME = [sys.executable, Path(__file__).with_name("exported_labels.py").resolve()]

Report = Callable[[str, object, object, float], None]
"""Takes a figure's name, the baseline's cell, ours and the ratio."""


def predict_ratios(folder: Path, report: Report) -> None:
    classes = [list(image_files(own)) for name in DOMAINS for own in subfolders(data(name))]
    labelled = [file for own in classes for file in own[:SHOTS]]
    others = [file for own in classes for file in own[SHOTS:]]
    files = [others[number * len(others) // N_IMAGE] for number in range(N_IMAGE)]

    def cell(run: Measured, labels: list[str]) -> str:
        hits = [label == Path(file).parent.name for label, file in zip(labels, files, strict=True)]
        return f"{run}, {100 * fmean(hits):.1f}%"

    def ours(precision: str) -> tuple[str, float]:
        chosen = ["--set", f"precision={precision}", "--device", "cpu"]
        measure([*CLI, "fit", "labelled", "--no-validate", *chosen, "-o", "model.damsl"])
        run = measure(
            [*CLI, "predict", "model.damsl", *files, "--closed", "--device", "cpu", "-o", "out.csv"]
        )
        rows = csv.DictReader(Path("out.csv").read_text(encoding="utf-8-sig").splitlines())
        label_of = {os.path.abspath(row["path"]): row["label"] for row in rows}
        return cell(run, [label_of[file] for file in files]), script.seconds / run.seconds

    with chdir(folder):
        link("labelled", labelled)
        measure([*SCRIPT, "fit", "model.joblib", *labelled])
        with patch.dict(os.environ, HF_HUB_OFFLINE="1"):  # The script does not wait for the hub.
            script = measure([*SCRIPT, "predict", "model.joblib", *files])
            script_start = _quickest([*SCRIPT, "predict", "model.joblib", files[0]])
        baseline = cell(script, script.output.splitlines())
        report("predict", baseline, *(found := ours("auto")))
        if Workspace.open(device="cpu").precision("auto") != torch.float32:
            found = ours("float32")
        report("predict_float32", baseline, *found)
        measure([*CLI, "export", "model.damsl", "--int8", "-o", "model.onnx"])
        run = measure([*RUNTIME, "model.onnx", *files])
        exported = cell(run, json.loads(run.output)["best"])
        report("exported_int8", baseline, exported, script.seconds / run.seconds)
        start = _quickest([*RUNTIME, "model.onnx", files[0]])
        report("exported_cold_start", script_start, start, script_start.seconds / start.seconds)


def _quickest(command: list) -> Measured:
    return min((measure(command) for _ in range(COLD_STARTS)), key=lambda run: run.seconds)
