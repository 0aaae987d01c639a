"""What the layers share that have a faster form while their weights do not change."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

_prepared = WeakIdKeyDictionary()
"""Kept apart from the layers, so that a copy of a network does not copy it."""


def is_frozen_on_cpu(weight: Tensor) -> bool:
    return weight.is_cpu and not weight.requires_grad and not torch.is_grad_enabled()


def prepared(weight: Tensor, prepare: Callable[[Tensor], Tensor]) -> Tensor:
    """`prepare(weight)`, computed again only once the weight has changed."""
    stamp = weight.data_ptr(), weight._version
    if weight not in _prepared or _prepared[weight][0] != stamp:
        _prepared[weight] = stamp, prepare(weight)
    return _prepared[weight][1]
