"""Matrix products on oneDNN, which torch ships but leaves to its compiler.

Torch's float32 products go to MKL, which is slower on AMD processors with AVX-512. Its bfloat16
ones round and reorder frozen weights again for every batch.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from damsl_plugins.backbones.frozen import is_frozen_on_cpu, prepared

HAS_AVX512 = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
"""With AVX2 alone, oneDNN gains nothing."""
USUAL_ROWS = 2048
"""Tokens in a batch, for which frozen weights are laid out. Any other number works too."""


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Torch's `linear` of rows [n, in] on the CPU, with gradients."""
    if not HAS_AVX512 or rows.dtype != torch.float32 or torch.is_autocast_enabled("cpu"):
        return nn.functional.linear(rows, weight, bias)
    output = _Product.apply(rows, weight)
    return output if bias is None else output + bias


class FrozenLinear(nn.Linear):
    """Equals Linear up to rounding. Steps aside in training and off CPUs."""

    def forward(self, input: Tensor) -> Tensor:
        weight: Tensor = self.weight
        bias: Tensor | None = self.bias
        if not is_frozen_on_cpu(weight):
            return super().forward(input)
        if torch.is_autocast_enabled("cpu"):
            input, weight = input.bfloat16(), prepared(weight, _in_bfloat16)
            bias = None if bias is None else bias.bfloat16()
        return _linear(input, weight, bias)


def use_onednn(network: nn.Module) -> None:
    """Switch the linear layers over, keeping their weights and names."""
    for layer in network.modules():
        if HAS_AVX512 and type(layer) is nn.Linear:
            layer.__class__ = FrozenLinear


class _Product(torch.autograd.Function):
    """Rows [n, in] and a weight [out, in] -> [n, out]."""

    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(rows, weight)
        return _linear(rows, weight)

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor]:
        rows, weight = context.saved_tensors
        of_rows = _linear(gradient, weight.T) if context.needs_input_grad[0] else None
        return of_rows, _linear(gradient.T, rows.T)


def _linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")  # No activation.


def _in_bfloat16(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight.bfloat16(), USUAL_ROWS)
