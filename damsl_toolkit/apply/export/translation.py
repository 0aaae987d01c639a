"""From a model's file to the ONNX graphs of its parts."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import onnx
import torch

from damsl_registry import UserError
from damsl_toolkit.apply.export import tracing
from damsl_toolkit.apply.export.quantising import has_int8, quantised
from damsl_toolkit.apply.model import Model
from damsl_toolkit.pipeline.fitted import Fitted
from damsl_toolkit.runtime.guard import guarded
from damsl_toolkit.runtime.workers import Workers
from damsl_toolkit.runtime.workspace import Workspace

MOST_BYTES = 2**31 - 2**24
"""One ONNX file holds 2 GB. A little is left for the graph itself."""
MOST_PROCESSES = 2
"""Tracing uses one core, and the booster takes longer than all the backbones."""


@dataclass(frozen=True)
class Translation:
    """The parts of a model, as ONNX graphs."""

    backbones: list[onnx.GraphProto]
    head: onnx.GraphProto
    """The fine-tuners are in it too."""

    @classmethod
    @guarded()
    def of(cls, workspace: Workspace, file: Path) -> "Translation":
        model = load_in_float32(workspace, file)
        _check_exportable(model.fitted.inductive())
        numbers = range(len(model.fitted.scorers))
        # The head is first, as the slowest and the likeliest to fail.
        jobs = [partial(_translate, file, part) for part in (None, *numbers)]
        workers = Workers(min(Workers().processes(workspace), MOST_PROCESSES))
        graphs = dict(workers.run(workspace, jobs))
        return cls([graphs[number] for number in numbers], graphs[None])

    def in_int8(self) -> "Translation":
        return replace(self, backbones=[quantised(backbone) for backbone in self.backbones])

    @property
    def is_int8(self) -> bool:
        return any(map(has_int8, self.backbones))


def load_in_float32(workspace: Workspace, file: Path) -> Model:
    """The process's one instance, at the precision of its ONNX file whatever the processor."""
    key = "model to export", file
    if key not in workspace.built:
        workspace.built[key] = model = Model.load(workspace, file)
        for scorer in model.fitted.scorers:
            scorer.finetuner.backbone.precision = torch.float32
    return workspace.built[key]


def _translate(
    file: Path, encoder: int | None, workspace: Workspace
) -> tuple[int | None, onnx.GraphProto]:
    """The graph of that encoder's backbone, or for None of the head."""
    model = load_in_float32(workspace, file)
    if encoder is None:
        return None, tracing.head_graph(model.fitted.inductive())
    backbone = model.fitted.scorers[encoder].finetuner.backbone
    return encoder, tracing.backbone_graph(backbone, model.recipe.encoders[encoder].backbone.name)


def _check_exportable(fitted: Fitted) -> None:
    for part in [*(scorer.part for scorer in fitted.scorers), fitted.part]:
        if part.kind == "finetuner" and not part.traits.frozen:
            reason = "does not work on frozen features"
        elif part.traits.maps:
            reason = "needs feature maps"
        elif part.traits.transductive:
            reason = "cannot answer an image without the others"
        else:
            continue
        raise UserError(
            f"This model cannot be exported: its {part.kind} '{part.name}' {reason}. "
            f"{tracing.OTHER_RECIPE}"
        )
    backbones = [scorer.finetuner.backbone for scorer in fitted.scorers]
    check_size(sum(weight.nbytes for own in backbones for weight in own.parameters()))


def check_size(n_byte: int) -> None:
    if n_byte > MOST_BYTES:
        raise UserError(
            f"This model takes {n_byte / 2**30:.1f} GB, and an ONNX file holds 2. Fit with smaller "
            "backbones."
        )
