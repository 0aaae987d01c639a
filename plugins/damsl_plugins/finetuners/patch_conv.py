"""Convolution as one matrix product, for the small maps and batches of fine-tuning."""

from functools import lru_cache

import torch
from torch import Tensor, nn

from damsl_plugins.backbones.onednn import linear
from damsl_plugins.backbones.winograd import WinogradConv2d

Pair = tuple[int, ...]


class PatchConv2d(nn.Conv2d):
    """Equals Conv2d. The CPU library would reorder all the weights three times in each step."""

    def forward(self, input: Tensor) -> Tensor:
        if input.device.type != "cpu" or not torch.is_grad_enabled():
            return super().forward(input)
        batch, channels, height, width = input.shape
        index = _patch_index((height, width), self.kernel_size, self.stride, self.padding)
        rows = input.permute(0, 2, 3, 1).reshape(batch, height * width, channels)
        patches = nn.functional.pad(rows, (0, 0, 0, 1)).index_select(1, index.flatten())
        weight = self.weight.permute(0, 2, 3, 1).flatten(1)
        output = linear(patches.view(-1, weight.shape[1]), weight, self.bias)
        return output.view(batch, *index.shape[:2], -1).permute(0, 3, 1, 2)


def use_matrix_products(module: nn.Module) -> None:
    """Switch the plain convolutions inside `module` over, keeping their weights and names."""
    for conv in module.modules():
        if (
            type(conv) in (nn.Conv2d, WinogradConv2d)
            and (conv.groups, conv.dilation, conv.padding_mode) == (1, (1, 1), "zeros")
            and not isinstance(conv.padding, str)
        ):
            conv.__class__ = PatchConv2d


@lru_cache(64)
def _patch_index(size: Pair, kernel: Pair, stride: Pair, padding: Pair) -> Tensor:
    """[rows, columns, *kernel]: the pixel under each tap, or one past the last for padding."""
    n_pixel = size[0] * size[1]
    margins = (padding[1], padding[1], padding[0], padding[0])
    grid = nn.functional.pad(torch.arange(n_pixel).view(size), margins, value=n_pixel)
    return grid.unfold(0, kernel[0], stride[0]).unfold(1, kernel[1], stride[1]).contiguous()
