"""What all backbones built on a timm network share."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from damsl_plugins.backbones import ImageOptions
from damsl_plugins.backbones.onednn import use_onednn
from damsl_plugins.backbones.pooling import POOLINGS
from damsl_plugins.backbones.stages import last_stage
from damsl_plugins.backbones.winograd import use_winograd
from damsl_registry import UserError
from damsl_registry.contracts import Backbone, View
from damsl_registry.weights import load_exactly, mismatches, unwrapped


class TimmBackbone(Backbone):
    """Takes preprocessing, stages and the start of the tail from the network's own records.

    Args:
        options: The image size, the stages and how they are pooled.
        model: A timm network without a classifier.
    """

    normed = True
    """Whether the network's final norm layer is applied to each stage that it fits."""

    def __init__(self, options: ImageOptions, model: Any) -> None:
        super().__init__(options)
        self.model = model
        self.poolings = [POOLINGS[name] for name in options.pooling]
        use_winograd(model)
        use_onednn(model)
        config = getattr(model, "pretrained_cfg", {})
        colours = {key: tuple(config[key]) for key in ("mean", "std") if key in config}
        self.view = View(options.size, options.zoom, resize=options.resize, **colours)
        taps = [stage["module"] for stage in getattr(model, "feature_info", [])]
        if tail := options.tail or last_stage(model, taps):
            self.tail_start = f"model.{tail}"
        count = len(taps) if hasattr(model, "forward_intermediates") else 0
        default = {(count - 1) // 2, (count - 1) * 3 // 4} if count else set()
        self.stages = sorted(default if options.depths is None else set(options.depths))
        if not set(self.stages) <= set(range(count)):
            raise UserError(
                f"This backbone has the stages {list(range(count))}, so `depths` cannot be "
                f"{self.stages}. Choose among them; the output is always included."
            )

    def forward(self, pixels: Tensor) -> Tensor:
        return self.model(pixels)

    def depths(self, pixels: Tensor) -> list[Tensor]:
        if not self.stages:
            return [self(pixels)]
        last, maps = self._intermediates(pixels, self.stages)
        if self.options.separate:
            pooled = [pool(stage) for stage in maps for pool in self.poolings]
        else:
            pooled = [torch.cat([pool(stage) for pool in self.poolings], 1) for stage in maps]
        return [*pooled, self.model.forward_head(last)]

    def maps(self, pixels: Tensor) -> Tensor:
        if hasattr(self.model, "forward_intermediates"):
            _, (last,) = self._intermediates(pixels, 1)
        else:
            last = self.model.forward_features(pixels)
        return last if isinstance(last, Tensor) and last.ndim == 4 else super().maps(pixels)

    def load_weights(self, weights: dict[str, Tensor]) -> None:
        """Take this toolkit's files as well as timm's, whose classifier is left aside."""
        own = self.model.state_dict()
        weights = unwrapped(weights, own)
        if mismatches(self._without_classifier(weights), own):
            weights = _converted(weights, self.model)
        load_exactly(self.model, self._without_classifier(weights))

    def _intermediates(self, pixels: Tensor, stages: list[int] | int) -> tuple[Any, list[Tensor]]:
        """The head's input and the maps [n, c, h, w] of these stages, or of the last so many."""
        run = partial(self.model.forward_intermediates, pixels, indices=stages, stop_early=False)
        if self.normed:
            try:
                return run(norm=True)
            except AssertionError:  # How Hiera and its kin say that they have no such layer.
                self.normed = False
        return run(norm=False)

    def _without_classifier(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        names = getattr(self.model, "pretrained_cfg", {}).get("classifier") or "fc"
        classifiers = (names,) if isinstance(names, str) else tuple(names)
        # LeViT's classifier `head.linear` has a norm layer beside it, which goes with it.
        heads = tuple(f"{name.partition('.')[0]}." for name in classifiers)
        own = self.model.state_dict()
        return {k: tensor for k, tensor in weights.items() if k in own or not k.startswith(heads)}


def _converted(weights: dict[str, Tensor], model: nn.Module) -> dict[str, Tensor]:
    """What timm does to hub weights: rename old keys, and resize positions to this image size."""
    for family in type(model).__mro__:
        module = sys.modules[family.__module__]
        convert: Callable[..., dict[str, Tensor]] | None
        if convert := getattr(module, "checkpoint_filter_fn", None):
            try:
                return convert(dict(weights), model)
            except (AssertionError, AttributeError, LookupError, RuntimeError, ValueError):
                break  # They are another network's, which loading them will say by their keys.
    return weights
