"""What each hand-tuned piece gains on its own: the quickest runs with it and without it.

python benchmarks/pieces.py
"""

import json
import sys
import tempfile
from pathlib import Path

import torch
from arms import untrained_paper
from common import data, measure, print_header, print_row
from joblib import cpu_count

SWITCHED_OFF = {  # The arguments of `patch`.
    "Winograd": "'damsl_plugins.backbones.timm_base.use_winograd'",
    "oneDNN": "'damsl_plugins.backbones.onednn.HAS_AVX512', False",
    "the patch convolution": "'damsl_plugins.finetuners.last_block.use_matrix_products'",
    "the allocator settings": "'platform.libc_ver', lambda: ('', '')",
    "graph replay": "'damsl_plugins.finetuners.descent.Replayed', lambda step: step",
}
REPEATS = 2
FROZEN = "[{backbone: {name: resnet18.tv_in1k, size: 128}, finetuner: prototype}]"


def evaluate(words: list, without: str | None = None) -> tuple[float, float]:
    """The seconds of the episodes alone, and those of the whole process."""
    program = "from damsl_toolkit.cli import main; main()"
    if without:
        program = (
            f"from unittest.mock import patch; patch({SWITCHED_OFF[without]}).start(); {program}"
        )
    options = ["--data", data("eurosat"), "--set", "precision=float32", "--json"]
    run = measure([sys.executable, "-c", program, "evaluate", *words, *options])
    return json.loads(run.output)["results"][0]["seconds"], run.seconds


def report(piece: str, work: str, with_it: float, without: float) -> None:
    print_row(piece, work, with_it, without, f"{without / with_it:.2f}")


def main(folder: Path) -> None:
    small = ["damsl-v2", *untrained_paper(folder, 64)]
    large = ["damsl-v2", *untrained_paper(folder, 224)]
    frozen = ["fast", "--set", f"encoders={FROZEN}", "--set", "head=simpleshot"]
    standard = ["standard", "--set", "head=simpleshot"]
    of_resnets = ["Winograd", "the allocator settings"]
    of_tuning = [*of_resnets, "the patch convolution", "oneDNN"]
    works = {
        "`damsl-v2` at 224 px": ([*large, "--episodes", 1], of_tuning),
        "`damsl-v2` at 64 px": ([*small, "--episodes", 3], of_tuning),
        "frozen ResNet18 at 128 px": ([*frozen, "--episodes", 6], of_resnets),
        "`standard`'s backbones": ([*standard, "--episodes", 1], ["oneDNN", of_resnets[1]]),
    }
    print_header("Seconds in float32", ["Piece", "Work", "With it", "Without", "Ratio"])
    for title, (words, pieces) in works.items():
        if torch.cuda.is_available():
            pieces = ["graph replay"] if pieces is of_tuning else []
        seconds: dict[str | None, list[float]] = {piece: [] for piece in [None, *pieces]}
        for piece in [None, *pieces] * REPEATS:
            seconds[piece].append(evaluate([*words, "--workers", 1], piece)[0])
        for piece in pieces:
            report(piece, title, min(seconds[None]), min(seconds[piece]))
    count = 8 * cpu_count()
    words = [*small, "--episodes", count, "--device", "cpu"]
    crew = evaluate(words)[1]
    threads = evaluate([*words, "--workers", 1, "--threads", cpu_count()])[1]
    report("workers, against torch's threads", f"{count} episodes at 64 px, whole", crew, threads)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
