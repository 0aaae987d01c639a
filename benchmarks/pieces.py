"""What each hand-tuned piece gains on its own: the quickest runs with it and without it.

python benchmarks/pieces.py
"""

import json
import sys
import tempfile
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path

import torch
from arms import untrained_paper
from common import Measured, data, link, measure, print_header, print_row
from joblib import cpu_count

from damsl_registry.files import image_files

SWITCHED_OFF = {  # The arguments of `patch`.
    "Winograd": "'damsl_plugins.backbones.timm_base.use_winograd'",
    "oneDNN": "'damsl_plugins.backbones.onednn.HAS_AVX512', False",
    "the patch convolution": "'damsl_plugins.finetuners.last_block.use_matrix_products'",
    "the allocator settings": "'platform.libc_ver', lambda: ('', '')",
    "graph replay": "'damsl_plugins.finetuners.descent.Replayed', lambda step: step",
}
ON_A_CPU = ["Winograd", "oneDNN", "the patch convolution", "the allocator settings"]
REPEATS = 2
FROZEN = "[{backbone: {name: resnet18.tv_in1k, size: 128}, finetuner: prototype}]"
IN_FLOAT32 = ["--set", "precision=float32"]


def command(words: list, without: str | None = None) -> Measured:
    program = "from damsl_toolkit.cli import main; main()"
    if without:
        switch = f"from unittest.mock import patch; patch({SWITCHED_OFF[without]}).start()"
        program = f"{switch}; {program}"
    return measure([sys.executable, "-c", program, *words])


def evaluate(words: list, without: str | None = None) -> Measured:
    return command(["evaluate", *words, "--data", data("eurosat"), *IN_FLOAT32, "--json"], without)


def episodes(words: list, without: str | None) -> float:
    """Their seconds on one core, without start-up."""
    return json.loads(evaluate([*words, "--workers", 1], without).output)["results"][0]["seconds"]


def predict(without: str | None) -> float:
    """The seconds of the whole process, on all cores."""
    return command(["predict", "model.damsl", "images", "-o", "out.csv"], without).seconds


def compare(work: str, run: Callable[[str | None], float], pieces: list[str]) -> None:
    seconds: dict[str | None, list[float]] = {piece: [] for piece in [None, *pieces]}
    for piece in [None, *pieces] * REPEATS:
        seconds[piece].append(run(piece))
    for piece in pieces:
        report(piece, work, min(seconds[None]), min(seconds[piece]))


def report(piece: str, work: str, with_it: float, without: float) -> None:
    print_row(piece, work, with_it, without, f"{without / with_it:.2f}")


def main(folder: Path) -> None:
    small = ["damsl-v2", *untrained_paper(folder, 64)]
    large = ["damsl-v2", *untrained_paper(folder, 224)]
    frozen = ["fast", "--set", f"encoders={FROZEN}", "--set", "head=simpleshot"]
    on_a_gpu = torch.cuda.is_available()
    of_tuning = ["graph replay"] if on_a_gpu else ON_A_CPU
    print_header("Seconds in float32", ["Piece", "Work", "With it", "Without", "Ratio"])
    compare("`damsl-v2` at 224 px", partial(episodes, [*large, "--episodes", 1]), of_tuning)
    compare("`damsl-v2` at 64 px", partial(episodes, [*small, "--episodes", 3]), of_tuning)
    if on_a_gpu:
        return
    run = partial(episodes, [*frozen, "--episodes", 6])
    compare("frozen ResNet18 at 128 px", run, ["Winograd", "the allocator settings"])
    files = list(image_files(data("trashnet")))
    link("images", files[:400])
    command(["fit", link("labelled", files[::20]), *IN_FLOAT32, "-o", "model.damsl"])
    compare("`predict` with `standard`", predict, ["oneDNN", "the allocator settings"])
    one_process = ["--workers", 1, "--threads", cpu_count()]
    for work, words in {
        "`damsl-v2` at 224 px": [*large, "--episodes", 2 * cpu_count()],
        "`damsl-v2` at 64 px": [*small, "--episodes", 8 * cpu_count()],
        "frozen ResNet18 at 128 px": [*frozen, "--episodes", 600],
    }.items():
        crew, threads = (evaluate([*words, *own]).seconds for own in ([], one_process))
        report("workers, against torch's threads", f"{work}, with start-up", crew, threads)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary, chdir(temporary):
        main(Path(temporary))
