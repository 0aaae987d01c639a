"""Frozen 3 x 3 convolutions with a quarter of the multiplications.

Lavin and Gray 2016, "Fast Algorithms for Convolutional Neural Networks": F(4 x 4, 3 x 3).
Torch's CPU library already runs near the processor's peak, so only less arithmetic is faster.
"""

from math import ceil
from typing import Any

import torch
from torch import Tensor, nn

from damsl_plugins.backbones.precision import runs_in_float32_on_cpu

FROM_TILE = torch.tensor(
    [
        [4.0, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
FROM_KERNEL = (
    torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)
TO_OUTPUT = torch.tensor(
    [[1.0, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
)
# Each transform acts on rows and on columns, which is one matrix on the flattened tile.
FROM_TILE, FROM_KERNEL, TO_OUTPUT = (
    torch.kron(matrix, matrix).float() for matrix in (FROM_TILE, FROM_KERNEL, TO_OUTPUT)
)
LEAST_CHANNELS = 64
"""With fewer, the transforms cost more than they save."""


class WinogradConv2d(nn.Conv2d):
    """Equals Conv2d to about five digits. Steps aside in training and off float32 CPUs."""

    _transformed: tuple[tuple[int, int], Tensor] | None = None

    def forward(self, input: Tensor) -> Tensor:
        batch, channels, height, width = input.shape
        plain = torch.is_grad_enabled() or self.weight.requires_grad or min(height, width) < 4
        if plain or not runs_in_float32_on_cpu(input):
            return super().forward(input)
        rows, columns = ceil(height / 4), ceil(width / 4)
        kernels = self._kernels()
        output = input.new_empty(batch, rows, 4, columns, 4, self.out_channels)
        step = max(2 * channels // (rows * columns), 1)  # Pieces that stay in the cache.
        for maps, target in zip(
            input.permute(0, 2, 3, 1).split(step), output.split(step), strict=True
        ):
            maps = nn.functional.pad(
                maps, (0, 0, 1, 4 * columns + 1 - width, 1, 4 * rows + 1 - height)
            )
            tiles = maps.unfold(1, 6, 4).unfold(2, 6, 4).permute(4, 5, 0, 1, 2, 3).reshape(36, -1)
            spectra = (FROM_TILE @ tiles).view(36, -1, channels)
            found = TO_OUTPUT @ (spectra @ kernels).view(36, -1)
            target.copy_(found.view(4, 4, len(maps), rows, columns, -1).permute(2, 3, 0, 4, 1, 5))
        return output.view(batch, 4 * rows, 4 * columns, -1)[:, :height, :width].permute(0, 3, 1, 2)

    def __getstate__(self) -> dict[str, Any]:
        """A copy of the network does not copy the transformed kernels."""
        return self.__dict__ | {"_transformed": None}

    def _kernels(self) -> Tensor:
        """[36, in, out]"""
        weight = self.weight
        stamp = weight.data_ptr(), weight._version
        if self._transformed is None or self._transformed[0] != stamp:
            kernels = FROM_KERNEL @ weight.permute(2, 3, 1, 0).reshape(9, -1)
            self._transformed = stamp, kernels.view(36, self.in_channels, -1)
        return self._transformed[1]


def use_winograd(network: nn.Module) -> None:
    """Switch the convolutions that gain from it, keeping their weights and names."""
    for conv in network.modules():
        if type(conv) is nn.Conv2d and conv.in_channels >= LEAST_CHANNELS and conv.bias is None:
            form = conv.kernel_size, conv.stride, conv.padding, conv.dilation, conv.groups
            if form == ((3, 3), (1, 1), (1, 1), (1, 1), 1) and conv.padding_mode == "zeros":
                conv.__class__ = WinogradConv2d
