"""What each hand-tuned piece gains on its own: one run with it, and one without.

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
    "the patch convolution": "'damsl_plugins.finetuners.last_block.use_matrix_products'",
    "the allocator settings": "'platform.libc_ver', lambda: ('', '')",
    "graph replay": "'damsl_plugins.finetuners.descent.Replayed', lambda step: step",
}
ON_A_CPU = ["Winograd", "the patch convolution", "the allocator settings"]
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
    works = {
        "`damsl-v2` at 224 px": [*large, "--episodes", 1],
        "`damsl-v2` at 64 px": [*small, "--episodes", 3],
        "frozen ResNet18 at 128 px": [*frozen, "--episodes", 6],
    }
    print_header("Seconds in float32", ["Piece", "Work", "With it", "Without", "Ratio"])
    for title, words in works.items():
        with_all = evaluate([*words, "--workers", 1])[0]
        for piece in ["graph replay"] if torch.cuda.is_available() else ON_A_CPU:
            if "frozen" not in title or piece in ("Winograd", "the allocator settings"):
                report(piece, title, with_all, evaluate([*words, "--workers", 1], piece)[0])
    count = 8 * cpu_count()
    words = [*small, "--episodes", count, "--device", "cpu"]
    crew = evaluate(words)[1]
    threads = evaluate([*words, "--workers", 1, "--threads", cpu_count()])[1]
    report("workers, against torch's threads", f"{count} episodes at 64 px, whole", crew, threads)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
