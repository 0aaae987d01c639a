"""What the benchmarks share: the real images, measured subprocesses, and Markdown tables."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

THE_FOUR = ["eurosat", "cropdisease", "isic2018", "chestx"]
THE_FIVE = ["trashnet", "dtd10", "blood_cells", "sketches_pacs", "aerial_rsscn7"]
REPORTED_SEED = 2032
"""Used for reported figures only."""
CLI = [sys.executable, "-m", "damsl_toolkit"]


def data(name: str) -> Path:
    if "DAMSL_TEST_DATA" not in os.environ:
        sys.exit("Set DAMSL_TEST_DATA to the folder that holds eurosat/CLASS/IMAGE and the others.")
    return Path(os.environ["DAMSL_TEST_DATA"]).resolve() / name


def link(folder: str, files: list[str]) -> str:
    """Make class folders of links to these files."""
    for file in map(Path, files):
        (own := Path(folder, file.parent.name)).mkdir(parents=True, exist_ok=True)
        (own / file.name).symlink_to(file)
    return folder


@dataclass(frozen=True)
class Measured:
    seconds: float
    gigabytes: float
    """The peak of the summed resident memory of the process and its children."""
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.1f} GB"


def measure(command: Sequence[object], home: Path | None = None) -> Measured:
    """Run a command to its end, on the store `home` or else on an empty one."""
    with (
        tempfile.TemporaryDirectory() as empty,
        tempfile.TemporaryFile("w+") as output,
        tempfile.TemporaryFile("w+") as errors,
    ):
        environment = os.environ | {"DAMSL_HOME": str(home or empty)}
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(
            list(map(str, command)), stdout=output, stderr=errors, env=environment
        )
        while process.returncode is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=0.2)
        seconds = time.perf_counter() - started
        for file in (output, errors):
            file.seek(0)
        if process.returncode:
            sys.exit(f"{command} failed:\n{errors.read()}")
        return Measured(seconds, peak / 1e9, output.read())


def print_row(*cells: object) -> None:
    texts = [f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells]
    print(f"| {' | '.join(texts)} |", flush=True)


def print_header(title: str, columns: Iterable[str]) -> None:
    columns = list(columns)
    print(f"\n{title}\n")
    print_row(*columns)
    print("|---" * len(columns) + "|")
