"""Replays a training step as a CUDA graph: launching its small kernels takes most of its time."""

import warnings
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

_stream = cache(torch.cuda.Stream)


class Replayed:
    """Stands for `step`, which takes a batch's positions on the GPU and works in place."""

    def __init__(self, step: Callable[[Tensor], None]) -> None:
        self.step = step
        self.recordable: dict[int, bool] = {}
        self.graphs: dict[int, tuple[torch.cuda.CUDAGraph, Tensor]] = {}

    def __call__(self, batch: Tensor) -> None:
        size = len(batch)
        with torch.cuda.device(batch.device):
            if not self.recordable.get(size):
                self.recordable[size] = self._runs_without_waiting(batch)
                return
            if size not in self.graphs:
                graph, positions = self.graphs[size] = torch.cuda.CUDAGraph(), batch.clone()
                with torch.cuda.graph(graph, stream=_stream(batch.device)):
                    self.step(positions)
            graph, positions = self.graphs[size]
            positions.copy_(batch)
            graph.replay()

    def _runs_without_waiting(self, batch: Tensor) -> bool:
        """Run the step as it is. One that reads a value from the GPU cannot be recorded."""
        mode = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(record=True, action="always") as caught:
            torch.cuda.set_sync_debug_mode("warn")
            try:
                self.step(batch)
            finally:
                torch.cuda.set_sync_debug_mode(mode)
        return not any("called a synchronizing" in str(warning.message) for warning in caught)
