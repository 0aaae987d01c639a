"""The case that the faster layers are written for."""

import torch
from torch import Tensor


def runs_in_float32_on_cpu(input: Tensor) -> bool:
    return input.is_cpu and input.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
