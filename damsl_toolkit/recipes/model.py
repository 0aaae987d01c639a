"""A checked recipe, as plain data that can be sent to a worker or saved."""

from dataclasses import dataclass
from math import ceil
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from damsl_registry import Kind, Options, Traits
from damsl_registry.augmentation import Augmentation


class Augment(Augmentation):
    """What a recipe leaves unset comes from the dataset."""

    copies: Annotated[int, Field(ge=0, le=200)] = 0
    """Augmented copies of each support image."""


class MetaTrain(Options):
    episodes: PositiveInt = 20000
    """Episodes that the head sees in all."""
    bank: PositiveInt | None = None
    """Distinct source episodes to fine-tune. By default as many as `episodes`."""
    validation: PositiveInt = 100
    """Episodes from held-out source classes, which choose the best checkpoint."""
    queries: PositiveInt = 16
    batch: PositiveInt = 1
    lr: PositiveFloat = 1e-3
    decay: bool = False
    """Let the rate fall linearly to zero."""
    augmented: bool = False
    """Draw the source episodes from augmented images."""
    finetuner: dict[str, Any] | str = Field(default_factory=dict)
    """Changes to each encoder's fine-tuner while the bank is made."""
    seed: NonNegativeInt | None = None
    """Seeds the head alone, so that several heads share their encoders and their bank."""
    start_shots: PositiveInt | None = None
    """A head for more shots starts from the head for this many, and takes fewer episodes."""

    def earlier_shots(self, shots: int) -> int | None:
        """The shots of the head that the one for `shots` starts from, if there is one."""
        return self.start_shots if self.start_shots and shots > self.start_shots else None

    def for_shots(self, shots: int) -> Self:
        """A head that starts from another sees as many labelled images as that one did."""
        earlier = self.earlier_shots(shots) or shots
        episodes = ceil(self.episodes * earlier / shots)
        bank = self.bank and ceil(self.bank * earlier / shots)
        return self.model_copy(update={"episodes": episodes, "bank": bank})


class Settings(Options):
    """The parts of a recipe that name no component."""

    description: str = ""
    source: str | None = None
    seed: NonNegativeInt = 0
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    augment: Augment = Field(default_factory=Augment)
    meta_train: MetaTrain = Field(default_factory=MetaTrain)


@dataclass(frozen=True)
class Part:
    """A component with its options filled in."""

    kind: Kind
    name: str
    options: dict[str, Any]
    changed: dict[str, Any]
    """The options that differ from their defaults."""
    traits: Traits
    version: int
    weights: str | None = None

    def to_dict(self) -> dict[str, Any]:
        weights = {"weights": self.weights} if self.weights else {}
        return {"name": self.name, **self.options, **weights}


@dataclass(frozen=True)
class Pretraining:
    pretrainer: Part
    after: "Pretraining | None"
    finetuner: Part | None

    def to_dict(self) -> dict[str, Any]:
        nested = {"after": self.after, "finetuner": self.finetuner}
        return self.pretrainer.to_dict() | {k: v.to_dict() for k, v in nested.items() if v}


@dataclass(frozen=True)
class EncoderSpec:
    backbone: Part
    pretraining: Pretraining | None
    finetuner: Part
    copies: int | None = None
    """Overrides the recipe's `augment.copies` for this encoder."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "backbone": self.backbone.to_dict(),
            **({"pretrainer": self.pretraining.to_dict()} if self.pretraining else {}),
            "finetuner": self.finetuner.to_dict(),
            **({} if self.copies is None else {"copies": self.copies}),
        }


@dataclass(frozen=True)
class Recipe:
    name: str
    settings: Settings
    encoders: tuple[EncoderSpec, ...]
    head: Part
    bank_encoders: tuple[EncoderSpec, ...]
    """The encoders as meta-training runs them. Empty if the head is not trainable."""

    @property
    def parts(self) -> list[Part]:
        """The components that see queries."""
        return [*(encoder.finetuner for encoder in self.encoders), self.head]

    @property
    def transductive(self) -> bool:
        return any(part.traits.transductive for part in self.parts)

    @property
    def augment(self) -> dict[str, Any]:
        return self.settings.augment.model_dump(mode="json", exclude_unset=True)

    def to_dict(self) -> dict[str, Any]:
        """The recipe with nothing inherited or left to a default, ready to be read again."""
        plain = self.settings.model_dump(mode="json", exclude_none=True)
        meta_train = plain.pop("meta_train")
        encoders = [encoder.to_dict() for encoder in self.encoders]
        plain |= {"augment": self.augment, "encoders": encoders, "head": self.head.to_dict()}
        return plain | ({"meta_train": meta_train} if self.bank_encoders else {})
