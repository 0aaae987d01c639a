"""A random sample of the readable images that a model was not fitted to."""

import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from damsl_registry.left_out import LeftOut
from damsl_toolkit.apply.labelling.likeness import miniature
from damsl_toolkit.data.pictures import Picture, UnreadableImage


@dataclass
class Sample:
    pictures: list[Picture] = field(default_factory=list)
    """In random order."""
    miniatures: list[np.ndarray] = field(default_factory=list)
    labelled: list[Picture] = field(default_factory=list)
    """The labelled ones that were met on the way."""

    @classmethod
    def draw(
        cls,
        pictures: Sequence[Picture],
        count: int,
        labelled_digests: Collection[str],
        left_out: LeftOut,
        seed: int,
        distinct: bool,
    ) -> "Sample":
        """Only as many files are read as it takes to find `count`. `distinct` leaves out copies."""
        order = sorted(pictures, key=lambda picture: picture.place)
        random.Random(seed).shuffle(order)
        sample, labelled, seen = cls(), set(labelled_digests), set()
        for picture in order:
            if len(sample.pictures) == count:
                break
            try:
                if distinct and picture.digest in seen:
                    left_out.add("copies of other images", picture.place)
                elif picture.digest in labelled:
                    left_out.add("already labelled", picture.place)
                    sample.labelled.append(picture)
                else:
                    sample.miniatures.append(miniature(picture))
                    sample.pictures.append(picture)
                seen.add(picture.digest)
            except UnreadableImage:
                left_out.add("unreadable", picture.place)
        return sample
