"""The one image loader: any file, bytes, PIL image, array or tensor becomes upright 8-bit RGB."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from functools import cached_property
from hashlib import sha256
from math import inf
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from damsl_registry import UserError
from damsl_registry.errors import some
from damsl_toolkit.data import rasters
from damsl_toolkit.data.decoding import (
    CHOOSE_BANDS,
    BandsUnknown,
    Decoding,
    raster_of,
    transparency,
)
from damsl_toolkit.data.rasters import Raster
from damsl_toolkit.data.scales import Extent
from damsl_toolkit.storage.identity import LENGTH, digest, digest_file

if TYPE_CHECKING:
    from torch import Tensor

SAMPLE = 64
"""How many images, spread over all of them, are looked at to choose a scale."""
PLAIN_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp")
"""Files that hardly ever hold several images, and are not opened to ask."""
OVERSAMPLING = 2
"""A JPEG is decoded at this many times the side that is wanted, or more, so that no blocks show."""
USUAL = Decoding()


class UnreadableImage(UserError):
    pass


class Picture:
    """An image that is decoded only when its pixels are needed.

    `source` is a path, a file's bytes, a binary file object, a PIL image, an array or a tensor.
    `name` stands for the image in messages, unless it is a path.
    """

    def __init__(self, source: Any, name: str, decoding: Decoding = USUAL) -> None:
        self.place, self.decoding = name, decoding
        self.source: str | bytes | Raster
        if isinstance(source, str | os.PathLike):
            self.source = self.place = os.path.abspath(source)
        else:
            with self._reading():
                self.source = _held(source)

    def decoded_by(self, decoding: Decoding) -> "Picture":
        if decoding == self.decoding:
            return self
        other = copy(self)
        other.decoding = decoding
        vars(other).pop("digest", None)
        return other

    @cached_property
    def digest(self) -> str:
        """Of the content and its decoding: a renamed image is known, and an edited one is not."""
        if isinstance(self.source, Raster):
            pixels = np.asarray(self.open(0))
            return sha256(str(pixels.shape).encode() + pixels.tobytes()).hexdigest()[:LENGTH]
        if isinstance(self.source, bytes):
            content = sha256(self.source).hexdigest()[:LENGTH]
        else:
            with self._reading():
                content = digest_file(self.source)
        return content if self.decoding == USUAL else digest(content, self.decoding.to_dict())

    def open(self, side: int) -> Image.Image:
        """Decode it, with enough detail for a square of this side."""
        return self._decode(side)[0]

    def pixels(self, side: int, resize: str = "square") -> "Tensor":
        """uint8 [side, side, 3]. `resize` is a `View`'s rule."""
        return self.squares([(side, resize)])[0]

    def squares(self, shapes: Sequence[tuple[int, str]]) -> list["Tensor"]:
        """`pixels` for each side and rule. A JPEG is decoded again only for more detail."""
        import torch

        images, detail = {}, 0.0
        for side in sorted({side for side, _ in shapes}):
            if detail <= OVERSAMPLING * side:
                image, is_whole = self._decode(side)
                detail = inf if is_whole else min(image.size)
            images[side] = image
        squares = [_square(images[side], side, resize) for side, resize in shapes]
        return [torch.from_numpy(np.array(square)) for square in squares]

    def extent(self) -> tuple[str, Extent] | None:
        """Its kind of number and what its values span, or None if it is of 8 bits."""
        with self._stored() as stored:
            return self.decoding.extent(stored) if isinstance(stored, Raster) else None

    def unread_parts(self) -> str | None:
        if isinstance(self.source, Raster) or self.place.lower().endswith(PLAIN_SUFFIXES):
            return None
        with self._reading():
            return None if self.decoding.bands else rasters.unread_parts(self.source)

    def has_doubtful_alpha(self) -> bool:
        """Whether it is in a format whose fourth band is transparency, but that looks unlike it."""
        if isinstance(self.source, Raster) or self.decoding.bands:
            return False
        with self._stored() as stored:
            if not isinstance(stored, Image.Image) or stored.mode != "RGBA":
                return False
            return transparency(raster_of(stored).values) is None

    def _decode(self, side: int) -> tuple[Image.Image, bool]:
        """The image, and whether it has its full size: a JPEG can be decoded smaller and faster."""
        with self._stored() as stored:
            is_whole = True
            if isinstance(stored, Image.Image):
                full_size = stored.size
                stored.draft(None, (OVERSAMPLING * side, OVERSAMPLING * side))
                is_whole = stored.size == full_size
            return self.decoding.render(stored), is_whole

    @contextmanager
    def _stored(self) -> Iterator[Image.Image | Raster]:
        with self._reading():
            if isinstance(self.source, Raster):
                yield self.source
            else:
                with rasters.opened(self.source, bool(self.decoding.bands)) as stored:
                    yield stored

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:  # Decoders raise many kinds.
            reason, advice = str(error).rstrip("."), "Mend or remove it"
            if isinstance(error, Image.UnidentifiedImageError):
                reason = "it is damaged, or in a format that the toolkit does not know"
            elif isinstance(error, Image.DecompressionBombError):
                reason = rasters.TOO_LARGE
            elif isinstance(error, BandsUnknown):
                advice = f"{CHOOSE_BANDS}, when you fit or evaluate"
            message = f"The image {self.place} cannot be read: {reason}. {advice}."
            raise UnreadableImage(message) from error


def sample_of(count: int) -> list[int]:
    """The positions of the images that stand for so many."""
    return np.linspace(0, count - 1, min(count, SAMPLE)).round().astype(int).tolist()


def measure(sample: Iterable[Picture], decoding: Decoding, tight: bool = True) -> Decoding:
    """Add to `decoding` a scale for each kind of deep image in the sample that it has none for."""
    extents = []
    for picture in sample:
        with suppress(UnreadableImage):  # It is reported if it is used.
            if extent := picture.decoded_by(decoding).extent():
                extents.append(extent)
    return decoding.with_scales(extents, tight)


def decode_alike(pictures: Sequence[Picture], decoding: Decoding, alone: bool) -> list[Picture]:
    """Queries, as a model decodes them.

    Those of a kind of number that the model has not seen share a scale of their own, unless each
    must be answered `alone`.
    """
    if not alone:
        by_name = sorted(pictures, key=lambda picture: picture.place)
        sample = [by_name[index] for index in sample_of(len(pictures))]
        decoding = measure(sample, decoding, tight=False)
    return [picture.decoded_by(decoding) for picture in pictures]


def reading_notes(pictures: Sequence[Picture]) -> list[str]:
    """Sentences on the images that were read, but not wholly or perhaps not as they are meant."""
    places = defaultdict(list)
    for picture in pictures:
        with suppress(UnreadableImage):
            if remark := picture.unread_parts():
                places[remark].append(picture.place)
    notes = [f"{len(own):,} of the files {what}: {some(own, 3)}." for what, own in places.items()]
    for index in sample_of(len(pictures)):
        with suppress(UnreadableImage):
            if pictures[index].has_doubtful_alpha():
                notes.append(
                    f"The fourth band of files such as {pictures[index].place} is read as "
                    "transparency. If it is a measurement, such as infrared, choose --bands 1,2,3."
                )
                break
    return notes


def _held(source: Any) -> bytes | Raster:
    """What is kept of an image that is not a path."""
    if hasattr(source, "read"):
        if hasattr(source, "seekable") and source.seekable():
            source.seek(0)  # As Pillow does, so that an upload can be used twice.
        source = source.read()
        if isinstance(source, str):
            raise ValueError("the file is open as text. Open it with 'rb'")
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    stored = rasters.from_memory(source)
    if isinstance(stored, Image.Image):
        return Raster(np.asarray(USUAL.render(stored)))
    return stored


def _square(image: Image.Image, side: int, resize: str) -> Image.Image:
    box = None
    if resize == "short-side":
        short = min(image.size)
        left, top = (image.width - short) / 2, (image.height - short) / 2
        box = (left, top, left + short, top + short)
    return image.resize((side, side), Image.Resampling.BICUBIC, box)
