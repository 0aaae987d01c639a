"""Float32 matrix products on oneDNN, which torch ships but leaves to its compiler.

Torch gives them to MKL, which is slower on AMD processors with AVX-512.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from damsl_plugins.backbones.precision import runs_in_float32_on_cpu

HAS_AVX512 = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
"""With AVX2 alone, oneDNN gains nothing."""


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Torch's `linear` of rows [n, in], with gradients."""
    if not _gains(rows):
        return nn.functional.linear(rows, weight, bias)
    output = _Product.apply(rows, weight)
    return output if bias is None else output + bias


class OneDnnLinear(nn.Linear):
    """Equals Linear up to rounding. Steps aside with gradients on, and so while it is exported."""

    def forward(self, input: Tensor) -> Tensor:
        if torch.is_grad_enabled() or not _gains(input):
            return super().forward(input)
        return _linear(input, self.weight, self.bias)


def use_onednn(network: nn.Module) -> None:
    """Switch the linear layers over, keeping their weights and names."""
    for layer in network.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = OneDnnLinear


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


def _gains(rows: Tensor) -> bool:
    return HAS_AVX512 and runs_in_float32_on_cpu(rows)


def _linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")  # No activation.
