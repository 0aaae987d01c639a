"""A recipe fitted to labelled images."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from torch import Tensor

from damsl_toolkit.apply.labelled import Examples
from damsl_toolkit.apply.model_file import Contents, read_model, write_model
from damsl_toolkit.apply.reading import Backbones, Reading
from damsl_toolkit.apply.teaching import can_teach, teach
from damsl_toolkit.data.pictures import Picture, decode_alike
from damsl_toolkit.data.shape import Shape
from damsl_toolkit.pipeline.advice import advising_to_train
from damsl_toolkit.pipeline.heads import Answers
from damsl_toolkit.pipeline.plan import Pipeline
from damsl_toolkit.recipes.resolving import Changes, RecipeName, resolve_one
from damsl_toolkit.runtime.guard import guarded
from damsl_toolkit.runtime.workspace import Workspace


class Model(Contents):
    """Classifies pictures. It is saved as one file that needs nothing else."""

    @classmethod
    @guarded()
    def fit(
        cls,
        workspace: Workspace,
        name: RecipeName,
        changes: Changes,
        examples: Examples,
        unlabelled: Sequence[Picture] = (),
        advance: Callable[[int], None] = lambda count: None,
    ) -> "Model":
        """Nothing of the user's images goes to the store, and their order does not matter.

        Args:
            name: a recipe's name or file, to which `changes` are applied.
            unlabelled: as `sample_unlabelled` gives them. Fine-tuners that ask for them get all,
                and a head that can be taught keeps some.
            advance: is told how many more of them the head has been shown.
        """
        recipe = resolve_one(workspace.registry, name, changes)
        shape = Shape(len(examples.classes), int(examples.labels.bincount().median()))
        with advising_to_train(workspace, name, changes, shape):
            pipeline = Pipeline.plan(workspace, recipe, shape, examples.augmentation)
        ordered = examples.only(np.argsort([picture.digest for picture in examples.pictures]))
        decoding = examples.decoding
        by_digest = {p.digest: p for p in decode_alike(unlabelled, decoding, alone=False)}
        pool = [by_digest[content] for content in sorted(by_digest)]
        names = [str(label) for label in examples.classes]
        fitted = pipeline.fit(workspace, ordered.pictures, ordered.labels, names, pool)
        keys = [encoder.backbone_key for encoder in pipeline.encoders]
        model = cls(
            pipeline.recipe,
            examples.classes,
            decoding,
            fitted,
            keys,
            pipeline.provenance,
            labelled_digests=[picture.digest for picture in ordered.pictures],
            stranger_digests=list(examples.stranger_digests),
        )
        if pool and can_teach(fitted):
            reading = Reading(model.backbones, pool, None, needs_pixels=not model.is_frozen)
            model.fitted = teach(fitted, sorted(by_digest), reading.read, advance)
        return model

    @classmethod
    @guarded()
    def load(cls, workspace: Workspace, path: Path) -> "Model":
        return cls(**vars(read_model(workspace, path)))

    @property
    def backbones(self) -> Backbones:
        networks = [scorer.finetuner.backbone for scorer in self.fitted.scorers]
        return Backbones(self.fitted.workspace, networks, self.keys)

    @property
    def is_frozen(self) -> bool:
        """Whether it needs nothing of an image but the features that `backbones` give."""
        frozen = all(scorer.part.traits.frozen for scorer in self.fitted.scorers)
        return frozen and not self.fitted.part.traits.maps

    def notes_on_unlabelled(self, count: int) -> list[str]:
        """Why it learnt nothing from the `count` unlabelled images that it was given, if so."""
        if not count or self.fitted.pool or any(p.traits.unlabelled for p in self.recipe.parts):
            return []
        reason = "they all seem to be of no labelled class"
        if not self.fitted.has_inductive_mode:
            reason = f"the recipe {self.recipe.name} cannot use them"
        elif not can_teach(self.fitted):
            reason = "with so many labels it has no room for them"
        return [f"The model learnt nothing from the {count} unlabelled images: {reason}."]

    def labelled_features(self) -> list[Tensor]:
        """[labelled images, d] for each source. If it `is_frozen`, as `backbones` give them."""
        sources = [source for scorer in self.fitted.scorers for source in scorer.support.features]
        return [source.cpu() for source in sources]

    @guarded()
    def save(self, path: Path) -> None:
        write_model(path, self)

    @guarded()
    def answer(
        self,
        pictures: Sequence[Picture],
        inductive: bool,
        advance: Callable[[int], None] = lambda count: None,
        unreadable: dict[int, str] | None = None,
    ) -> Answers:
        """Classify pictures. Copies of an image are answered once.

        Args:
            inductive: answer each picture on its own.
            advance: is told how many more pictures are done.
            unreadable: if given, a picture that cannot be read gets NaN and its reason is put
                here, by its position. Otherwise it is an error.
        """
        pictures = decode_alike(pictures, self.decoding, inductive)
        queries = Reading(self.backbones, pictures, unreadable, needs_pixels=not self.is_frozen)
        digests = [queries.digest(position) for position in range(len(pictures))]
        answers = self.fitted.answer(digests, queries.read, inductive, advance)
        for position in np.flatnonzero(np.isnan(answers.probabilities[:, 0])).tolist():
            queries.read([position])  # A copy of an unreadable file needs its own reason.
        return answers
