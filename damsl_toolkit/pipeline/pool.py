"""The unlabelled images that a model keeps, so that one query fares like one of a batch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from damsl_registry.contracts import Scores
from damsl_toolkit.pipeline.scoring import cat_scores


@dataclass(frozen=True)
class Pool:
    """Images that the head is shown beside the labelled ones, under its own guesses for them.

    The fine-tuners never see these guesses, and they have no part in the chance of "unknown".
    """

    scores: Sequence[Scores]
    """Each scorer's."""
    guesses: Tensor
    """[images, n_way]: the probabilities that they got as a batch."""
    digests: Sequence[str]
    sharpness: float = 1.0
    """Multiplies the head's logits, so that they are as sure as the guesses were."""

    def __len__(self) -> int:
        return len(self.digests)

    def only(self, positions: Sequence[int]) -> "Pool":
        return replace(
            self,
            scores=[own.only(positions) for own in self.scores],
            guesses=self.guesses[list(positions)],
            digests=[self.digests[position] for position in positions],
        )

    def added_to(self, support: Sequence[Scores], labels: Tensor) -> tuple[list[Scores], Tensor]:
        """A support set of the labelled images and then these."""
        joined = []
        for labelled, own in zip(support, self.scores, strict=True):
            held_out = labelled.held_out
            if held_out is None:
                held_out = labelled.scores.new_zeros(labelled.scores.shape[:2], dtype=torch.bool)
            held_out = torch.cat([held_out, held_out.new_ones(own.scores.shape[:2])])
            joined.append(replace(cat_scores([labelled, own]), held_out=held_out))
        return joined, torch.cat([labels, self.guesses.argmax(1).to(labels)])

    def recalled(self, probabilities: np.ndarray, digests: Sequence[str]) -> np.ndarray:
        """Give a query that is in the pool its first answer, which it would else just confirm."""
        guesses = dict(zip(self.digests, self.guesses.double().numpy(), strict=True))
        rows = zip(digests, probabilities, strict=True)
        return np.stack([guesses.get(content, row) for content, row in rows])
