"""Meta-trains a head on a bank. The loss is taken here, so the head never sees a query label."""

from copy import deepcopy
from math import ceil
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from damsl_registry import UserError
from damsl_registry.contracts import Head
from damsl_toolkit.data.shape import Shape
from damsl_toolkit.pipeline.heads import answer, build_head
from damsl_toolkit.recipes.model import Recipe
from damsl_toolkit.storage.identity import seed_from
from damsl_toolkit.training.bank import Bank
from damsl_toolkit.training.batches import Batcher
from damsl_toolkit.training.checkpoints import Run

MOST_EPOCHS = 20
LEAST_STEPS = 100
"""In an epoch. Each one ends with a validation and a checkpoint, which take time."""
LEAST_PROBABILITY = 1e-12
"""Keeps one sure mistake from making the validation loss infinite."""


def meta_train(
    run: Run, recipe: Recipe, bank: Bank, validation: Bank, shape: Shape, start: Path | None
) -> Head:
    """Return the head as it was after the epoch with the lowest validation loss.

    `start` holds the weights to begin with, in place of random ones.
    """
    settings, part = recipe.settings.meta_train.for_shots(shape.shots), recipe.head
    head = build_head(run.workspace, part, bank[0][0].layout, start, run.seed)
    if not list(head.parameters()):
        raise UserError(f"The head '{part.name}' is declared trainable but has no parameters.")
    best, batcher = deepcopy(head), Batcher(run.workspace.registry, part, shape)
    optimizer = torch.optim.Adam(head.parameters(), settings.lr, fused=True)
    n_step = ceil(settings.episodes / settings.batch)
    n_epoch = min(ceil(n_step / LEAST_STEPS), MOST_EPOCHS)
    for epoch in run.epochs(n_epoch, optimizer, [head, best]):
        random = np.random.default_rng(seed_from(run.seed, epoch))
        head.train()
        for step in range(epoch * n_step // n_epoch, (epoch + 1) * n_step // n_epoch):
            chosen = [(step * settings.batch + i) % bank.size for i in range(settings.batch)]
            task, labels = batcher.batch([bank[i] for i in chosen], random)
            loss = _loss(head(task).flatten(0, 1), labels.flatten(), task.n_way)
            run.log(loss)
            if settings.decay:
                optimizer.param_groups[0]["lr"] = settings.lr * (1 - step / n_step)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        run.measures = _validate(head.eval(), validation, batcher)
        if all(run.measures["validation_loss"] <= row["validation_loss"] for row in run.curve):
            best.load_state_dict(head.state_dict())
    return best


def _loss(logits: Tensor, labels: Tensor, n_way: int) -> Tensor:
    """Logits [queries, n_way or n_way + 1] and labels [queries], where n_way means unknown."""
    if logits.shape[1] == n_way:
        return cross_entropy(logits, labels)
    of_class = cross_entropy(logits[:, :n_way], labels, ignore_index=n_way, reduction="none")
    is_unknown = (labels == n_way).to(logits.dtype)
    return of_class.mean() + binary_cross_entropy_with_logits(logits[:, n_way], is_unknown)


def _validate(head: Head, bank: Bank, batcher: Batcher) -> dict[str, float]:
    losses, hits = [], []
    for index in range(bank.size):
        task, labels = bank[index]
        label_built = batcher.label_built(labels)
        chunks = [label_built] if label_built else None
        (answers,) = answer(bank.workspace, bank.head, head, [task], chunks=chunks)
        chances, truth = answers.probabilities, labels.clamp(max=task.n_way).numpy()
        if answers.unknown is not None:
            unknown = answers.unknown[:, None]
            chances = np.hstack([chances * (1 - unknown), unknown])
        right = chances[np.arange(len(truth)), truth]
        losses.append(-np.log(np.maximum(right, LEAST_PROBABILITY)).mean())
        hits.append((chances.argmax(1) == truth).mean())
    return {
        "validation_loss": float(np.mean(losses)),
        "validation_accuracy": 100 * float(np.mean(hits)),
    }
