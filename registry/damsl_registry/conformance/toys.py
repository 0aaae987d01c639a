"""Small, easy stand-ins for the other parts of the pipeline."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from damsl_registry.contracts import Backbone, Images, ScoredTask, View


class ToyBackbone(Backbone):
    view = View(16)
    tail_start = "late"

    def __init__(self) -> None:
        super().__init__(None)
        self.early = nn.Sequential(nn.Conv2d(3, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.ReLU())
        self.late = nn.Sequential(nn.Conv2d(16, 32, 3, 2, 1), nn.BatchNorm2d(32), nn.ReLU())

    def forward(self, pixels: Tensor) -> Tensor:
        return self.late(self.early(pixels)).mean((2, 3))

    def depths(self, pixels: Tensor) -> list[Tensor]:
        return [self.early(pixels).mean((2, 3)), self(pixels)]


class ToyImages(Images):
    def __init__(self, backbone: Backbone, pixels: Tensor, copies: int = 0) -> None:
        self.backbone, self.pixels, self.copies = backbone, pixels, copies

    def __len__(self) -> int:
        return len(self.pixels)

    def batches(self, copy: int = 0) -> Iterator[Tensor]:
        yield self.pixels.roll(copy, -1) if copy else self.pixels

    @torch.no_grad()
    def features(self, copy: int = 0) -> list[Tensor]:
        return self.backbone.depths(self.backbone.normalise(next(self.batches(copy))))


def coloured(labels: Tensor, size: int = 16) -> Tensor:
    """Noisy uint8 images, of one colour a class."""
    palette = torch.stack([labels % 2, labels // 2 % 2, labels // 4 % 4 / 3], 1) * 150 + 30
    noise = 30 * torch.rand(len(labels), 3, size, size) + 15 * torch.rand(len(labels), 3, 1, 1)
    return (palette[..., None, None] + noise).byte()


def toy_labels(ways: int, shots: int, n_query: int, uneven: bool = False) -> tuple[Tensor, Tensor]:
    """Shuffled support labels and query labels."""
    support = torch.arange(ways).repeat_interleave(shots + uneven * (torch.arange(ways) % 3))
    return support[torch.randperm(len(support))], torch.randperm(max(n_query, ways))[
        :n_query
    ] % ways


def scored_task(
    support: Tensor, queries: Tensor, n_source: int, features: bool, apart: float = 4.0
) -> ScoredTask:
    """A batch of one, in which each source's scores and features follow the labels."""
    labels, ways, n = torch.cat([support, queries]), int(support.max()) + 1, len(support)
    marks = apart * nn.functional.one_hot(labels, 16)[None, :, None]
    scores = marks[..., :ways] + torch.randn(1, len(labels), n_source, ways)
    rows = (marks + torch.rand(1, len(labels), n_source, 16) * 2).unbind(2) if features else ()
    held_out = torch.ones(1, n, n_source, dtype=torch.bool)
    parts = tuple(r[:, :n] for r in rows), tuple(r[:, n:] for r in rows)
    return ScoredTask(scores[:, :n], support[None], held_out, scores[:, n:], *parts)
