"""Recipes as the benchmarks change them: under another head, or with untrained encoders."""

from pathlib import Path

import torch
from safetensors.torch import save_file

from damsl_plugins.backbones import ResNet10Options
from damsl_plugins.backbones.resnet10 import ResNet10
from damsl_toolkit.data.episodes import Sampler
from damsl_toolkit.evaluation.arms import Arm
from damsl_toolkit.recipes.resolving import Changes, resolve_one
from damsl_toolkit.runtime.workspace import Workspace


def plan(workspace: Workspace, recipe: str, head: object, sampler: Sampler) -> Arm:
    checked = resolve_one(workspace.registry, recipe, Changes(overrides={"head": head}))
    return Arm.plan(workspace, checked, sampler.shape, sampler.data.dataset.augmentation)


def untrained_paper(folder: Path, size: int) -> list[str]:
    """Options that let a v2 recipe run untrained. Its time does not depend on training."""
    changes = ["encoders.*.pretrainer=null", f"encoders.*.backbone.size={size}"]
    for number in range(2):
        torch.manual_seed(number)
        save_file(
            ResNet10(ResNet10Options()).state_dict(), file := folder / f"{number}.safetensors"
        )
        changes.append(f"encoders.{number}.backbone.weights={file}")
    changes.append("head.weights=damsl-pretrained")
    return [word for change in changes for word in ("--set", change)]
