"""Works out the stages that recipes need, and runs each of them once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from filelock import FileLock

from damsl_registry import UserError
from damsl_toolkit.data.datasets import LabelledData, open_data
from damsl_toolkit.data.protocols import protocol_traits
from damsl_toolkit.data.shape import Shape
from damsl_toolkit.pipeline.backbones import load_backbone
from damsl_toolkit.pipeline.components import check_ways
from damsl_toolkit.pipeline.weights import WeightsFinder, is_outdated, stamps
from damsl_toolkit.recipes.model import EncoderSpec, Part, Pretraining, Recipe
from damsl_toolkit.runtime.processor import computing
from damsl_toolkit.runtime.progress import console, progress_bar
from damsl_toolkit.runtime.workers import Workers
from damsl_toolkit.runtime.workspace import Workspace
from damsl_toolkit.storage.formats import read_notes
from damsl_toolkit.storage.identity import digest, seed_from
from damsl_toolkit.training.bank import bank_samplers, make_banks
from damsl_toolkit.training.batches import check_protocol
from damsl_toolkit.training.checkpoints import Run, discard_checkpoints
from damsl_toolkit.training.meta_training import meta_train
from damsl_toolkit.training.pretraining import pretrain


@dataclass(frozen=True)
class Stage:
    title: str
    finder: WeightsFinder
    built_on: list[Path]
    """The weights files of the encoders that it starts from or is trained on."""
    work: Callable[[Run], None]


class Stages:
    """Stages are known by their weights file, so recipes that share one share its training."""

    def __init__(
        self, workspace: Workspace, workers: Workers, shown: bool, bands: Sequence[int] | None
    ) -> None:
        self.bands = bands
        self.workspace, self.workers, self.shown = workspace, workers, shown
        self.planned: dict[Path, Stage] = {}
        self._sources: dict[str, tuple[LabelledData, str]] = {}
        self._with_features: list[EncoderSpec] = []
        """The banks' encoders whose features some head reads."""

    def add(self, recipe: Recipe, shapes: Sequence[Shape]) -> None:
        """Plan the recipe's encoders, and its head at each shape. Refuse what would fail later."""
        for shape in shapes:
            check_ways(recipe.parts, shape.ways)
        finder = WeightsFinder(self.workspace, recipe)
        for encoder in recipe.encoders:
            self._add_encoder(finder, encoder.backbone, encoder.pretraining)
        if recipe.head.traits.trainable and not recipe.head.weights:
            for shape in shapes:
                self._add_head(finder, shape)

    def run(self, retrain: bool) -> dict[Path, str]:
        """Return each weights file with its stage's title.

        `retrain` first marks every stage as due, so that a later run finishes an interrupted one.
        Until a stage is done, its old weights serve.
        """
        for target in self.planned:
            target.parent.mkdir(parents=True, exist_ok=True)
            if retrain:
                with FileLock(target.with_suffix(".lock")):
                    discard_checkpoints(target)
                    target.with_suffix(".due").touch()
        for target, stage in self.planned.items():
            with FileLock(target.with_suffix(".lock")):
                self._run_if_due(target, stage)
        return {target: stage.title for target, stage in self.planned.items()}

    def _run_if_due(self, target: Path, stage: Stage) -> None:
        content, mark = self._source(stage.finder)[1], target.with_suffix(".due")
        if mark.exists() or not target.exists() or is_outdated(target, stage.built_on):
            seed, built_on = seed_from(target.parent.name), stamps(stage.built_on)
            stage.work(
                Run(self.workspace, stage.title, target, content, seed, self.shown, built_on)
            )
            mark.unlink(missing_ok=True)
        elif read_notes(target, "weights")["data"] != content:
            raise UserError(
                f"The images in {stage.finder.source} have changed since {stage.title} was "
                "trained. Add --retrain to replace its weights."
            )

    def _source(self, finder: WeightsFinder) -> tuple[LabelledData, str]:
        """The source's images and the digest of their content."""
        if finder.source is None:
            raise UserError(f"'{finder.recipe.name}' needs images to train on: add --source DATA.")
        if finder.source not in self._sources:
            data = open_data(self.workspace, finder.source, bands=self.bands)
            for note in data.notes:
                console.print(f"Note: {note}")
            contents = [data.digest(index) for index in range(len(data))]
            self._sources[finder.source] = data, digest(data.fingerprint, contents)
        return self._sources[finder.source]

    def _source_notes(self, finder: WeightsFinder) -> dict[str, Any]:
        return {"source": finder.source, "classes": list(self._source(finder)[0].classes)}

    def _add_encoder(
        self, finder: WeightsFinder, backbone: Part, pretraining: Pretraining | None
    ) -> None:
        if pretraining is None:
            return
        self._source(finder)  # Fails before any work.
        self._add_encoder(finder, backbone, pretraining.after)
        title = f"{finder.recipe.name}'s backbone {backbone.name}, {pretraining.pretrainer.name}"
        work = partial(self._train_encoder, finder, backbone, pretraining)
        stage = Stage(title, finder, finder.encoder_chain(backbone, pretraining.after), work)
        self.planned.setdefault(finder.encoder_path(backbone, pretraining), stage)

    def _add_head(self, finder: WeightsFinder, shape: Shape) -> Path:
        """Return its weights file."""
        recipe = finder.recipe
        check_protocol(self.workspace.registry, recipe.head, shape)
        bank_samplers(finder, self._source(finder)[0], shape)  # Fails before any work.
        if recipe.head.traits.features:
            self._with_features += recipe.bank_encoders
        earlier = recipe.settings.meta_train.earlier_shots(shape.shots)
        start = self._add_head(finder, replace(shape, shots=earlier)) if earlier else None
        sizes = f"{shape.ways}-way {shape.shots}-shot"
        title = f"{recipe.name}'s head {recipe.head.name}, {sizes}, {shape.protocol}"
        work = partial(self._train_head, finder, shape, start)
        target = finder.head_path(shape.ways, shape.shots, shape.protocol)
        self.planned.setdefault(target, Stage(title, finder, finder.trained_encoders(), work))
        return target

    def _train_encoder(
        self, finder: WeightsFinder, part: Part, pretraining: Pretraining, run: Run
    ) -> None:
        after, precision = pretraining.after, finder.recipe.settings.precision
        start = finder.encoder_path(part, after) if after else finder.given(part)
        backbone = load_backbone(self.workspace, part, start, run.seed, precision)
        workers = self.workers
        with computing(workers.count * workers.threads if workers.count else None):
            pretrain(run, pretraining, backbone, self._source(finder)[0])
        settings = {"backbone": part.to_dict(), "pretrainer": pretraining.to_dict()}
        run.finish(backbone, self._source_notes(finder) | {"settings": settings})

    def _train_head(
        self, finder: WeightsFinder, shape: Shape, start: Path | None, run: Run
    ) -> None:
        recipe = finder.recipe
        bank, validation = make_banks(finder, self._source(finder)[0], shape, self._with_features)
        with progress_bar(f"Bank for {run.title}", bank.size + validation.size, self.shown) as step:
            for _ in self.workers.run(self.workspace, chain(bank.jobs(), validation.jobs())):
                step(1)
        with computing(self.workers.threads):
            head = meta_train(run, recipe, bank, validation, shape, start)
        traits = protocol_traits(self.workspace.registry, shape.protocol)
        notes = {
            "ways": shape.ways,
            "shots": shape.shots,
            "protocol": shape.protocol,
            "uses_query_labels": traits.uses_query_labels,
            "settings": recipe.to_dict(),
        }
        run.finish(head, self._source_notes(finder) | notes)
