"""Trains the booster's two networks. Run it again to resume.

python scripts/train_booster.py DATA with-features
python scripts/train_booster.py DATA scores-alone

DATA holds the source and the development sets, as NAME/CLASS/IMAGE.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np
import torch
import typer
from domains import make_folders, make_worlds
from image_tasks import image_batch
from losses import query_weights, total_loss
from score_tasks import imagenet_logits, score_batch
from torch import Tensor, nn

from damsl_plugins.heads.booster.head import SCORES_ALONE, WITH_FEATURES
from damsl_plugins.heads.booster.network import Network, support_measures
from damsl_plugins.heads.booster.sources import Sources
from damsl_toolkit.runtime.startup import own_process
from damsl_toolkit.runtime.workspace import Workspace
from damsl_toolkit.storage.formats import write_tensors
from damsl_toolkit.training.checkpoints import Run

EPOCHS = {"with-features": 48, "scores-alone": 18}
STEPS_IN_AN_EPOCH = 250
PEAK_RATE, WEIGHT_DECAY = 3e-3, 0.05
IMAGE_EVENNESS = 0.85
"""Nearly every class counts alike, so that a rare one is not given up for a common one."""
SCORE_EVENNESS = 0.3
"""A model's scores may already know which classes are rare, and its accuracy must not fall."""
SPOILING = 0.6
"""Spoiling a right answer of a very good model costs this much more than leaving a wrong one.
The extra falls with the fourth power of the model's accuracy, so a poor one is freely overruled."""
TABLES = 0.07
"""Of the tasks with features, the share whose rows are a table of numbers and not images."""
FULL_BATCH = 400
"""Queries. A batch with fewer gives a noisier gradient, and counts less."""

Batch = Callable[[np.random.Generator], tuple[Sources, Tensor, Tensor]]
"""Draws tasks, with their queries' labels and weights in the loss."""


def train(run: Run, network: Network, batch: Batch, epochs: int) -> None:
    optimizer = torch.optim.AdamW(
        network.parameters(), PEAK_RATE, (0.9, 0.98), weight_decay=WEIGHT_DECAY, fused=True
    )
    for epoch in run.epochs(epochs, optimizer, [network]):
        random = np.random.default_rng(epoch)
        for step in range(STEPS_IN_AN_EPOCH):
            progress = (epoch + step / STEPS_IN_AN_EPOCH) / epochs
            warming, cooling = 0.05 + 50 * progress, 1.4 * (1 - progress)
            optimizer.param_groups[0]["lr"] = PEAK_RATE * min(warming, 1, cooling)
            sources, truth, weights = batch(random)
            measures = support_measures(sources)
            answers = network.inductive(sources, measures), network.transductive(sources, measures)
            loss = total_loss(*answers, truth, weights).mean()
            run.log(loss)
            optimizer.zero_grad()
            (loss * min(truth.numel() / FULL_BATCH, 1) ** 0.5).backward()
            if nn.utils.clip_grad_norm_(network.parameters(), 1.0).isfinite():
                optimizer.step()


def main(
    data: Path, part: Literal["with-features", "scores-alone"], synthetic: Path | None = None
) -> None:
    """`synthetic` is where the made-up images go: by default into the store."""
    own_process()
    torch.set_num_threads(1)  # The tensors are small, and more threads only wait for each other.
    torch.set_flush_denormal(True)
    workspace, has_features = Workspace.open(device="cpu"), part == "with-features"
    work = workspace.store.home / "shipped"
    folders = make_folders(data, synthetic or work / "synthetic")
    real, worlds = imagenet_logits(folders), make_worlds(folders) if has_features else []

    def batch(random: np.random.Generator) -> tuple[Sources, Tensor, Tensor]:
        if has_features and random.random() > TABLES:
            sources, truth = image_batch(random, worlds)
            return sources, truth, query_weights(truth, sources.support.n_way, IMAGE_EVENNESS)
        task, truth = score_batch(random, real, has_features)
        weights = query_weights(truth, task.n_way, SCORE_EVENNESS)
        was_right = task.query_scores[:, :, 0].argmax(-1) == truth
        if not has_features:
            cost = 1 + SPOILING * was_right.float().mean(1, keepdim=True) ** 4
            weights = torch.where(was_right, weights, weights / cost)
        return Sources.read(task), truth, weights

    with workspace.seeded(0):
        network = Network()
    run = Run(workspace, f"booster, {part}", work / f"{part}.safetensors", "source", 0, shown=True)
    train(run, network, batch, EPOCHS[part])
    write_tensors(WITH_FEATURES if has_features else SCORES_ALONE, "weights", network.state_dict())


if __name__ == "__main__":
    typer.run(main)
