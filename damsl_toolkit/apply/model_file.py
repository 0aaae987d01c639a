"""What a model file holds, and how the files of earlier releases are brought up to date."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from damsl_registry import UserError
from damsl_toolkit.data.decoding import Decoding
from damsl_toolkit.pipeline.backbones import build_backbone
from damsl_toolkit.pipeline.fitted import Fitted
from damsl_toolkit.pipeline.pool import Pool
from damsl_toolkit.pipeline.provenance import component_title
from damsl_toolkit.pipeline.scoring import (
    Scorer,
    build_finetuner,
    pack_scores,
    tensors_under,
    unpack_scores,
)
from damsl_toolkit.recipes.checking import check_recipe
from damsl_toolkit.recipes.model import Part, Recipe
from damsl_toolkit.runtime.workspace import Workspace
from damsl_toolkit.storage.formats import read_tensors, write_tensors
from damsl_toolkit.storage.identity import digest, digest_tensors


@dataclass
class Contents:
    """All that a model consists of."""

    recipe: Recipe
    classes: list[Any]
    """The labels as they were given, in the order of the probabilities' columns."""
    decoding: Decoding
    """The bands and the scale by which its images become 8-bit colour."""
    fitted: Fitted
    keys: list[str]
    """Each backbone's name in this process's memory of features."""
    provenance: dict[str, Any]
    """What it was fitted with, as `record_provenance` gives it."""
    labelled_digests: list[str]
    """Of the labelled pictures, under `decoding`. Format 1 has none."""
    stranger_digests: list[str]
    """The same, of those that a person marked as of no class."""


def write_model(path: Path, model: Contents) -> None:
    _check_labels(model.classes)
    fitted = model.fitted
    tensors = {"support.labels": fitted.labels, **fitted.head.state_dict(prefix="head.")}
    for number, scorer in enumerate(fitted.scorers):
        tensors |= scorer.finetuner.backbone.state_dict(prefix=f"backbones.{number}.")
        tensors |= scorer.finetuner.state_dict(prefix=f"finetuners.{number}.")
        tensors |= pack_scores(f"support.{number}", scorer.support)
    recipe = model.recipe.to_dict()
    recipe.pop("source", None)
    for part in [recipe["head"], *(encoder["backbone"] for encoder in recipe["encoders"])]:
        part.pop("weights", None)  # They are in the file, which must not need the originals.
    notes: dict[str, Any] = {
        "name": model.recipe.name,
        "recipe": recipe,
        "classes": model.classes,
        "decoding": model.decoding.to_dict(),
        "provenance": model.provenance,
        "labelled_digests": model.labelled_digests,
        "stranger_digests": model.stranger_digests,
    }
    if pool := fitted.pool:
        notes["pool"] = {"digests": pool.digests, "sharpness": pool.sharpness}
        tensors["pool.guesses"] = pool.guesses
        for number, scores in enumerate(pool.scores):
            tensors |= pack_scores(f"pool.{number}", scores)
    write_tensors(path, "model", tensors, notes)


def read_model(workspace: Workspace, path: Path) -> Contents:
    if not path.is_file():
        raise UserError(f"There is no model file {path}. Make one with `damsl-toolkit fit`.")
    tensors, notes = read_tensors(path, "model")
    if notes["format"] == 1:
        notes = _from_format_1(path, tensors, notes)
    recipe = check_recipe(workspace.registry, notes["name"], notes["recipe"])
    classes, provenance = notes["classes"], notes["provenance"]
    names, versions = [str(label) for label in classes], provenance["components"]
    head, new_head = recipe.head, _is_superseded(recipe.head, versions)
    if new_head:
        versions[component_title(head)] = head.version
    for part in [*(encoder.backbone for encoder in recipe.encoders), *recipe.parts]:
        _check_version(path, part, versions)
    scorers = [_scorer(workspace, recipe, n, tensors, names) for n in range(len(recipe.encoders))]
    fitted = Fitted.build(workspace, scorers, tensors["support.labels"], names, head)
    if not new_head:
        _restore(head, fitted.head, tensors_under("head", tensors))
    if "pool" in notes:
        kept = [unpack_scores(f"pool.{n}", tensors, workspace.device) for n in range(len(scorers))]
        fitted = replace(fitted, pool=Pool(kept, tensors["pool.guesses"], **notes["pool"]))
    keys = [
        digest(spec.backbone.to_dict(), digest_tensors(tensors_under(f"backbones.{n}", tensors)))
        for n, spec in enumerate(recipe.encoders)
    ]
    decoding = Decoding.from_dict(notes["decoding"])
    judged = notes["labelled_digests"], notes["stranger_digests"]
    return Contents(recipe, classes, decoding, fitted, keys, provenance, *judged)


def _from_format_1(path: Path, tensors: dict[str, Tensor], notes: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has a digest of its tensors alone, no pixel scale and no provenance."""
    if digest_tensors(tensors) != notes.get("digest"):
        raise UserError(f"{path} is damaged: its checksum is wrong. Copy or fit it again.")
    unrecorded: dict[str, Any] = {
        "libraries": {},
        "components": {},
        "device": None,
        "precision": None,
    }
    revisions = [None] * len(notes["recipe"]["encoders"])
    provenance = {"engine": 1, "revisions": revisions, **unrecorded}
    judged: dict[str, list[str]] = {"labelled_digests": [], "stranger_digests": []}
    return notes | {"provenance": provenance, "decoding": {}, **judged}


def _is_superseded(head: Part, versions: dict[str, int]) -> bool:
    """A head that is not trainable has learnt nothing of the user's, so a newer one replaces it."""
    return not head.traits.trainable and versions.get(component_title(head), 1) < head.version


def _check_version(path: Path, part: Part, versions: dict[str, int]) -> None:
    saved = versions.get(component_title(part), part.version)
    if saved != part.version:
        raise UserError(
            f"{path} was fitted with version {saved} of the {part.kind} '{part.name}', and version "
            f"{part.version} is installed. Fit it again, or install that version."
        )


def _scorer(
    workspace: Workspace, recipe: Recipe, number: int, tensors: dict[str, Tensor], names: list[str]
) -> Scorer:
    spec, weights = recipe.encoders[number], tensors_under(f"backbones.{number}", tensors)
    backbone = build_backbone(workspace, spec.backbone, weights, 0, recipe.settings.precision)
    backbone.requires_grad_(False)  # As in `fit`: frozen convolutions are faster.
    with workspace.seeded(0):
        finetuner = build_finetuner(workspace, spec.finetuner, backbone, len(names), names)
    _restore(spec.finetuner, finetuner, tensors_under(f"finetuners.{number}", tensors))
    support = unpack_scores(f"support.{number}", tensors, workspace.device)
    return Scorer(spec.finetuner, finetuner, support)


def _restore(part: Part, module: nn.Module, state: dict[str, Tensor]) -> None:
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        raise UserError(
            f"The code of the {part.kind} '{part.name}' has changed since this model was fitted, "
            "and does not take its saved weights. Fit it again."
        ) from error


def _check_labels(classes: list[Any]) -> None:
    """Refuse labels that would come back as something else."""
    for label in classes:
        if json.loads(json.dumps(label, default=lambda other: None)) != label:
            raise UserError(
                f"The label {label!r} cannot be saved. Use text, numbers or booleans as labels."
            )
