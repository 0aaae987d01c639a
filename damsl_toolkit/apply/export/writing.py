"""From a model's file to an ONNX file."""

import json
from dataclasses import asdict
from pathlib import Path

import onnx

from damsl_toolkit.apply.export import graphs
from damsl_toolkit.apply.export.checking import check
from damsl_toolkit.apply.export.translation import Translation, check_size, load_in_float32
from damsl_toolkit.apply.model import Model
from damsl_toolkit.data.decoding import Decoding
from damsl_toolkit.runtime.guard import guarded
from damsl_toolkit.runtime.workspace import Workspace
from damsl_toolkit.storage.atomic import replacing

FORMAT = 1
"""Of the input, the outputs and the metadata."""
INPUT = (
    "uint8 [n, height, width, 3]: upright RGB images of any one size. "
    "Do not resize, crop or normalise them: the model does."
)


def export(workspace: Workspace, model_file: Path, output: Path, int8: bool) -> list[str]:
    """Write the ONNX file, and return sentences that whoever deploys it must know."""
    model = load_in_float32(workspace, model_file)
    translation = Translation.of(workspace, model_file)
    if int8:
        translation = translation.in_int8()
    write(output, model, translation)
    notes = _decoding_notes(model.decoding)
    if int8 and not translation.is_int8:
        notes.append("--int8 changed nothing: these backbones have no matrix products.")
    return notes


@guarded()
def write(path: Path, model: Model, translation: Translation) -> None:
    """Join the parts, and write them only if they answer as the model does."""
    check_size(sum(part.ByteSize() for part in [*translation.backbones, translation.head]))
    views = [scorer.finetuner.backbone.view for scorer in model.fitted.scorers]
    encoders = graphs.encoders_graph(translation.backbones, views)
    if translation.is_int8:
        # A batch would share one int8 scale, and so its images would change each other's answers.
        encoders = graphs.one_at_a_time(encoders)
    exported = graphs.as_model(graphs.classifier_graph(encoders, translation.head))
    metadata = {
        "format": FORMAT,
        "classes": model.classes,
        "input": INPUT,
        "views": [asdict(view) for view in views],
        "decoding": model.decoding.to_dict(),
        "recipe": model.recipe.name,
        "int8": translation.is_int8,
    }
    onnx.helper.set_model_props(exported, {key: json.dumps(own) for key, own in metadata.items()})
    check(exported, model, translation.is_int8)
    with replacing(path) as partial:
        partial.write_bytes(exported.SerializeToString())


def _decoding_notes(decoding: Decoding) -> list[str]:
    notes = []
    if decoding.bands:
        bands = ", ".join(map(str, decoding.bands))
        colours = "all three colours" if len(decoding.bands) == 1 else "red, green and blue"
        notes.append(f"The file takes RGB. Of images with bands, give it {bands} as {colours}.")
    for kind, (black, white) in decoding.scales.items():
        notes.append(
            f"The file takes 8 bits. Scale {kind} images so that {black:g} becomes 0 and "
            f"{white:g} becomes 255, then round and clip them."
        )
    return notes
