"""The confidence above which answers have a wanted precision, as far as checked answers show.

Thresholds are tried from high to low, each by an exact binomial test, until one fails. The order
is fixed before any answer is looked at, so the tests share one chance of error with no correction.
"""

from dataclasses import dataclass

import numpy as np
from scipy.stats import binom, nbinom

CERTAINTY = 0.9
RISK = (1 - CERTAINTY) / 2
"""That the checked answers were lucky. The rest is left for the unchecked ones to be unlucky."""
FIRST_SHARE = 0.2
"""The first test takes in at least this share of the answers. Were it always the fewest, one
confident mistake would end the search however many were checked."""
MOST_WORTH_CHECKING = 20_000
GROWTH = 1.02
"""From one guess at the number of checked answers that would do, to the next."""


@dataclass(frozen=True)
class Checked:
    """Answers that name a class, the most confident first."""

    confidence: np.ndarray
    wrong: np.ndarray

    @classmethod
    def of(cls, confidence: np.ndarray, right: np.ndarray) -> "Checked":
        order = np.argsort(-confidence, kind="stable")
        return cls(confidence[order], ~right[order])

    def threshold(self, precision: float) -> float | None:
        """The lowest confidence at and above which `precision` holds with `CERTAINTY`."""
        return self._search(precision, _sizes(precision, len(self.wrong)))

    def needed(self, precision: float) -> int | None:
        """How many answers like these would give a threshold. None if no practical number."""
        count, sizes = len(self.wrong), _sizes(precision, MOST_WORTH_CHECKING)
        if count == 0:
            return fewest_answers(precision)
        more = count + 1
        while more <= MOST_WORTH_CHECKING:
            like = np.arange(more) * count // more
            if (
                Checked(self.confidence[like], self.wrong[like])._search(precision, sizes)
                is not None
            ):
                return more
            more = max(more + 1, int(more * GROWTH))
        return None

    def _search(self, precision: float, sizes: np.ndarray) -> float | None:
        count, found = len(self.wrong), None
        if count == 0:
            return None
        for size in [*sizes[(sizes >= FIRST_SHARE * count) & (sizes < count)], count]:
            kept = self.confidence >= self.confidence[size - 1]  # With any that tie.
            if binom.cdf(self.wrong[kept].sum(), kept.sum(), 1 - precision) > RISK:
                break
            found = float(self.confidence[size - 1])
        return found


def fewest_answers(precision: float) -> int:
    """How many it takes if none is wrong: 59 for 0.95."""
    return int(_sizes(precision, 0)[0])


def _sizes(precision: float, most: int) -> np.ndarray:
    """The fewest answers among which 0, 1, 2... mistakes pass. Testing between them only risks."""
    mistakes = np.arange(int(most * (1 - precision)) + 1)
    return (nbinom.ppf(1 - RISK, mistakes + 1, 1 - precision) + mistakes + 1).astype(int)
