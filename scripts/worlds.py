"""A training domain as the booster sees it: the similarities of its images under many sources.

The booster reads features only through their inner products. With those in a table, drawing a task
costs a look-up, and training takes minutes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from damsl_plugins.geometry import flatten_peaks

Source = tuple[str, int | None, str]
"""A backbone's short name, a stage and a pooling. The backbone's output has the stage None."""


@dataclass(frozen=True)
class World:
    name: str
    members: list[np.ndarray]
    """The rows of each class."""
    shifted: dict[int, np.ndarray]
    """For some classes, rows that show its first members as another camera would."""
    foreign: list[np.ndarray]
    """Rows from each of several other domains. The last are blank frames."""
    sources: dict[Source, int]
    """Each source's place in `table` and `widths`."""
    table: Tensor
    """float16 [rows * rows, sources]"""
    widths: Tensor

    def similarities(self, rows: np.ndarray, sources: list[Source]) -> Tensor:
        """[sources, rows, rows]"""
        side = round(len(self.table) ** 0.5)
        pairs = torch.from_numpy((rows[:, None] * side + rows).ravel())
        chosen = torch.tensor([self.sources[source] for source in sources])
        found = self.table.index_select(0, pairs).T[chosen]
        return found.float().view(len(sources), len(rows), len(rows))

    def widths_of(self, sources: list[Source]) -> Tensor:
        return self.widths[[self.sources[source] for source in sources]]

    @cached_property
    def likeness(self) -> np.ndarray:
        """[classes, classes]: the mean similarity of two classes' images, over all sources."""
        rows = np.concatenate([own[:8] for own in self.members])
        mean = self.similarities(rows, list(self.sources)).mean(0)
        return mean.view(len(self.members), 8, -1, 8).mean((1, 3)).numpy()


def tabulate(features: dict[Source, Tensor]) -> tuple[dict[Source, int], Tensor, Tensor]:
    """A world's `sources`, `table` and `widths`, from features [rows, d] of each source."""
    rooted = map(flatten_peaks, features.values())
    table = torch.stack([(rows @ rows.T).flatten().half() for rows in rooted], 1)
    widths = torch.tensor([float(rows.shape[1]) for rows in features.values()])
    return {source: place for place, source in enumerate(features)}, table, widths
