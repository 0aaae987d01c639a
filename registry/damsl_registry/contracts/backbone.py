"""A backbone turns images into features."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class View:
    """Preprocessing: resize to a square of `size * zoom`, keep the centre `size`, normalise."""

    size: int = 224
    zoom: float = 1.0
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)


class Backbone(nn.Module):
    """Implement `forward`: normalised pixels [n, 3, size, size] -> features [n, d].

    `pretrained` is False when the engine has weights to load, so nothing needs downloading.
    """

    view = View()
    tail_start: str | None = None
    """The submodule at which the trainable tail starts. None makes the whole network the tail."""
    precision = torch.float32
    """Set by the engine. Run the network inside `autocast()` to honour it."""

    def __init__(self, options: Any, pretrained: bool = True) -> None:
        super().__init__()

    def depths(self, pixels: Tensor) -> list[Tensor]:
        """Features [n, d_i] at one or more depths, the deepest last."""
        return [self(pixels)]

    def load_weights(self, weights: dict[str, Tensor]) -> None:
        self.load_state_dict(weights)

    def normalise(self, pixels: Tensor) -> Tensor:
        """Turn uint8 images [n, 3, size, size] into the network's input, on its device."""
        device, colours = self.device, (tuple(self.view.mean), tuple(self.view.std))
        mean, std = _rows_of(colours, pixels.shape[-1], device)
        return pixels.to(device).float().div_(255).sub_(mean).div_(std)

    def autocast(self) -> torch.autocast:
        reduced = self.precision != torch.float32
        return torch.autocast(self.device.type if reduced else "cpu", torch.bfloat16, reduced)

    @property
    def device(self) -> torch.device:
        return next(self.parameters(), torch.empty(0)).device

    @cached_property
    def n_feature(self) -> int:
        """The width of `forward`'s output."""
        return self._probe(self).shape[1]

    @cached_property
    def depth_sizes(self) -> list[int]:
        return [features.shape[1] for features in self._probe(self.depths)]

    @torch.no_grad()
    def _probe(self, run: Any) -> Any:
        training = self.training
        self.eval()
        output = run(torch.zeros(1, 3, self.view.size, self.view.size, device=self.device))
        self.train(training)
        return output


@lru_cache(16)
def _rows_of(colours: tuple[tuple[float, ...], ...], width: int, device: torch.device) -> Tensor:
    """Whole rows of pixels: torch is ten times slower when it repeats just three numbers."""
    return torch.tensor(colours, device=device)[:, None, None].repeat(1, 1, width, 1).movedim(-1, 1)
