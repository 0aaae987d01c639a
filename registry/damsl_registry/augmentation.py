"""Settings for augmented copies of an image. A dataset may bring its own."""

from typing import Annotated, Literal

from pydantic import Field

from damsl_registry.component import Options

Share = Annotated[float, Field(ge=0, le=1)]
Area = Annotated[float, Field(gt=0, le=1)]
Flips = Literal["none", "horizontal", "both"]
LEAST_CROP = 0.08
"""The least share of a source image's area that a training crop keeps, as published."""


class Augmentation(Options):
    """The defaults suit an unknown domain: no flips, since letters and organs have sides."""

    crop: tuple[Area, Area] = (0.7, 1.0)
    """Least and greatest share of the area that a random crop keeps."""
    brightness: Share = 0.1
    contrast: Share = 0.1
    colour: Share = 0.05
    flips: Flips = "none"
