"""`make bench`: each speed ratio, with both sides measured in this run on the same cores.

The last line of the output is JSON. Run it on a quiet machine; two cores need about 25 minutes.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import easyfsl_peer
import torch
import typer
import yaml
from arms import plan, untrained_paper
from common import CLI, Measured, data, measure, print_header, print_row
from joblib import cpu_count
from predict_speed import predict_ratios

from damsl_registry.contracts import ScoredTask
from damsl_toolkit.data.datasets import open_data
from damsl_toolkit.data.episodes import Sampler, Shape
from damsl_toolkit.pipeline.encoders import join_scores
from damsl_toolkit.pipeline.heads import answer, build_head
from damsl_toolkit.recipes.checking import check_part
from damsl_toolkit.runtime.processor import computing
from damsl_toolkit.runtime.workspace import Workspace

CORES = min(cpu_count(), 8)
DEVICE = Workspace.open().device
WORKERS = CORES if DEVICE.type == "cpu" else 1
GPU_EPISODES = 8
FROZEN_SIZE, FROZEN_EPISODES = 128, 600


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder, self.ratios = folder, {}

    def report(self, key: str, baseline: object, ours: object, ratio: float) -> None:
        self.ratios[key] = round(ratio, 2)
        print_row(key, baseline, ours, f"{ratio:.2f}")

    def evaluate(self, *words: object, home: Path | None = None) -> Measured:
        return measure([*CLI, "evaluate", *words, "--data", data("eurosat"), "--json"], home)

    def paper(self, recipe: str, size: int, episodes: int, *words: object) -> Measured:
        untrained = untrained_paper(self.folder, size)
        return self.evaluate(recipe, *untrained, "--episodes", episodes, *words)

    def episodes(self, size: int, n_ours: int) -> None:
        """Seconds an episode from image files, leaving out each side's start-up."""
        # A GPU's first episode loads its kernels, so there both sides run equally many.
        n_released, n_ours = (1, n_ours) if DEVICE.type == "cpu" else (GPU_EPISODES, GPU_EPISODES)

        def per_episode(run: Measured, count: int, workers: int) -> float:
            return json.loads(run.output)["results"][0]["seconds"] / count / workers

        def compare(key: str, run: Measured, count: int, workers: int) -> None:
            each = per_episode(run, count, workers)
            cells = (
                f"{s:.2f} s an episode, {r.gigabytes:.1f} GB"
                for s, r in ((slow, released), (each, run))
            )
            self.report(key, *cells, slow / each)

        one_process = ["--workers", 1, "--threads", CORES]
        released = self.paper("damsl-v2-aug-as-released", size, n_released, *one_process)
        slow = per_episode(released, n_released, 1)
        ours = self.paper("damsl-v2-aug", size, n_ours)
        compare(f"episode_{size}", ours, n_ours, WORKERS)
        if Workspace.open().precision("auto") != torch.float32:
            ours = self.paper("damsl-v2-aug", size, n_ours, "--set", "precision=float32")
        compare(f"episode_{size}_float32", ours, n_ours, WORKERS)
        tuning = "optimized: false, batch_norm: batch, init: random, lr: 0.01, classifier_lr: 0.01"
        slip = ["--set", f"encoders.0.finetuner={{name: last-block, {tuning}}}"]
        mended = self.paper("damsl-v2-aug-as-released", size, n_released, *one_process, *slip)
        compare(f"episode_{size}_from_last_block_alone", mended, n_released, 1)

    def frozen_recipe(self, head: str) -> Path:
        backbone = {"name": easyfsl_peer.MODEL, "size": FROZEN_SIZE, "depths": []}
        recipe = {
            "encoders": [{"backbone": backbone, "finetuner": "prototype"}],
            "head": easyfsl_peer.our_options(head),
        }
        (path := self.folder / f"{head}.yaml").write_text(yaml.safe_dump(recipe))
        return path

    def frozen(self) -> None:
        """Whole commands on the CPU, from image files and an empty store."""
        script = Path(__file__).with_name("easyfsl_peer.py")
        for key, head in (("easyfsl", "simpleshot"), ("easyfsl_tim", "tim")):
            peer = measure(
                [sys.executable, script, data("eurosat"), FROZEN_SIZE, FROZEN_EPISODES, head]
            )
            words = self.frozen_recipe(head), "--device", "cpu", "--episodes", FROZEN_EPISODES
            ours = self.evaluate(*words, home=self.folder / head)
            accuracies = (
                float(peer.output.split()[1]),
                json.loads(ours.output)["results"][0]["accuracy"],
            )
            cells = (
                f"{run}, {accuracy:.1f}%"
                for run, accuracy in zip((peer, ours), accuracies, strict=True)
            )
            self.report(key, *cells, peer.seconds / ours.seconds)
        again = self.evaluate(*words, home=self.folder / head)
        start_up = self.evaluate(*words[:-1], 1, home=self.folder / head)
        self.ratios["rerun_extra_seconds"] = round(again.seconds - start_up.seconds, 2)
        print_row(
            "rerun_extra_seconds",
            f"start-up: {start_up}",
            again,
            self.ratios["rerun_extra_seconds"],
        )

    def heads(self, episodes: int = 200) -> None:
        """On the same features, in this process."""
        workspace = Workspace.open(device="cpu")
        workspace.store.cache = self.folder / "tim" / "cache"
        sampler = Sampler(open_data(workspace, data("eurosat")), Shape())
        arm = plan(workspace, str(self.frozen_recipe("tim")), "tim", sampler)
        drawn = [sampler.task(sampler.draw(index)) for index in range(episodes)]
        scored = arm.encoders[0].score_all(workspace, drawn)
        tasks = [
            join_scores(workspace, arm.recipe.head, arm.encoders, task, [scores])
            for task, scores in zip(drawn, scored, strict=True)
        ]
        joined = ScoredTask.stack(tasks)
        for name in easyfsl_peer.METHODS:
            part = check_part(workspace.registry, "head", easyfsl_peer.our_options(name))
            head, times = build_head(workspace, part, joined.layout, None), []
            for count in (2, episodes):  # The first pass warms both sides up.
                inputs = joined.support_features[0], joined.support_labels, joined.query_features[0]
                times = [time.perf_counter()]
                theirs = easyfsl_peer.answer(name, *(tensor[:count] for tensor in inputs))
                times.append(time.perf_counter())
                with computing():
                    found = answer(workspace, part, head, tasks[:count])
                times.append(time.perf_counter())
            ours = torch.stack([torch.from_numpy(answers.probabilities) for answers in found])
            same = 100 * float((ours.argmax(2) == theirs).float().mean())
            slow, quick = (1000 * (times[i + 1] - times[i]) / episodes for i in range(2))
            self.report(
                f"head_{name}",
                f"{slow:.2f} ms",
                f"{quick:.2f} ms, {same:.2f}% the same",
                slow / quick,
            )

    def second_head(self, episodes: int = 4) -> None:
        """The extra head runs on stored scores, so its cost is measured free of their noise."""
        home, words = self.folder / "second", ["--episodes", episodes, "--workers", 1]
        first = self.evaluate("l-ensem-pretrained", *words, home=home)
        start_up = self.evaluate("l-ensem-pretrained", *words, home=home)
        second = self.evaluate("l-ensem-pretrained", "damsl-pretrained", *words, home=home)
        share = 100 * (second.seconds - start_up.seconds) / first.seconds
        self.ratios["second_head_percent"] = round(share, 1)
        print_row(
            "second_head_percent", first, f"{second.seconds - start_up.seconds:.1f} s more", share
        )


def main(
    only: list[str] = typer.Argument(None, help="predict, 224, 64, frozen or second."),  # noqa: B008
) -> None:
    print_header(
        f"{CORES} cores, {DEVICE}, torch {torch.__version__}",
        ["Figure", "Baseline", "Ours", "Ratio"],
    )
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        parts = {
            "predict": lambda: predict_ratios(bench.folder, bench.report),
            "224": lambda: bench.episodes(224, CORES),
            "64": lambda: bench.episodes(64, 2 * CORES),
            "frozen": lambda: (bench.frozen(), bench.heads()),
            "second": bench.second_head,
        }
        for name in only or parts:
            parts[name]()
    print(json.dumps(bench.ratios))


if __name__ == "__main__":
    typer.run(main)
