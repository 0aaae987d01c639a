"""Built-in pretrainers and their options. The defaults are the published settings."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from damsl_registry import Component, Options
from damsl_registry.augmentation import LEAST_CROP, Area


class TrainingOptions(Options):
    epochs: PositiveInt = 400
    optimizer: Literal["adam", "sgd"] = "adam"
    """SGD has momentum 0.9."""
    lr: PositiveFloat | None = None
    """By default 0.001 for Adam and 0.1 for SGD."""
    weight_decay: NonNegativeFloat = 0.0
    schedule: Literal["constant", "triangle"] = "constant"
    """`triangle` rises for a fifth of the run and then falls to zero, which suits short runs."""


class SupervisedOptions(TrainingOptions):
    batch_size: Annotated[int, Field(ge=2)] = 16
    least_crop: Area = LEAST_CROP
    """The least share of an image's area that a random crop keeps. Short runs want more."""


class EpisodicOptions(TrainingOptions):
    episodes: PositiveInt = 100
    """Episodes in an epoch."""
    ways: Annotated[int, Field(ge=2)] = 5
    shots: PositiveInt = 5
    queries: PositiveInt = 16


class MamlOptions(EpisodicOptions):
    epochs: PositiveInt = 200


COMPONENTS = [
    Component(
        "supervised",
        "Cross-entropy over all source classes",
        f"{__name__}.supervised:Supervised",
        SupervisedOptions,
    ),
    Component(
        "maml",
        "First-order MAML through a fine-tuner",
        f"{__name__}.maml:FirstOrderMaml",
        MamlOptions,
    ),
    Component(
        "protonet",
        "Episodic training of distances to class means",
        f"{__name__}.protonet:ProtoNet",
        EpisodicOptions,
    ),
]
