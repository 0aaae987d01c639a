"""Images as a fine-tuner sees them: pixels, features or feature maps, and no names."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from math import ceil
from typing import Literal

import torch
from torch import Tensor

from damsl_registry import UserError
from damsl_registry.augmentation import Augmentation
from damsl_registry.contracts import Backbone, Images, View
from damsl_toolkit.data.augmenting import augment
from damsl_toolkit.data.pictures import Picture, UnreadableImage
from damsl_toolkit.runtime.workspace import Workspace
from damsl_toolkit.storage.identity import digest

PIXELS_IN_A_BATCH = 2**19
"""Larger batches fall out of the processor's cache and run no faster."""
LEAST_BATCH = 8
MOST_DECODERS = 4
"""Threads. Each may hold a whole image at its full size."""

Output = Literal["features", "maps"]
Squares = Mapping[tuple[str, int, str], Tensor]
"""Decoded images, uint8 [side, side, 3], by their digest, side and resize rule."""


@dataclass(frozen=True)
class Copies:
    """The augmented copies that come with each image."""

    count: int = 0
    how: Augmentation = field(default_factory=Augmentation)
    first: int = 0
    """Above 0, even copy 0 is augmented, as source images are in training."""


CLEAN = Copies()


def decode(
    pictures: Sequence[Picture], views: Sequence[View]
) -> tuple[Squares, dict[int, UnreadableImage]]:
    """Decode each image once, into the square that each view's copies are cut from.

    Also returns the error of each image that cannot be read, by its position.
    """
    shapes = sorted({_square_of(view) for view in views})

    def attempt(picture: Picture) -> Squares | UnreadableImage:
        try:
            squares = zip(shapes, picture.squares(shapes), strict=True)
            return {(picture.digest, *shape): square for shape, square in squares}
        except UnreadableImage as error:
            return error

    count = min(torch.get_num_threads(), MOST_DECODERS, len(pictures))
    if count > 1:  # Pillow lets go of the interpreter while it decodes and resizes.
        with ThreadPoolExecutor(count) as decoders:
            found = list(decoders.map(attempt, pictures))
    else:
        found = list(map(attempt, pictures))
    squares: dict[tuple[str, int, str], Tensor] = {}
    errors = {}
    for position, outcome in enumerate(found):
        if isinstance(outcome, UnreadableImage):
            errors[position] = outcome
        else:
            squares |= outcome
    return squares, errors


def _square_of(view: View) -> tuple[int, str]:
    return int(view.size * view.zoom), view.resize


class ImageSet(Images):
    """Images that the engine can split into chunks."""

    @abstractmethod
    def only(self, positions: Sequence[int]) -> "ImageSet": ...


class FeatureRows(ImageSet):
    """Images of which only the features [n, d_i] at each depth are known."""

    def __init__(self, depths: Sequence[Tensor]) -> None:
        self._depths = depths

    def __len__(self) -> int:
        return len(self._depths[0])

    def only(self, positions: Sequence[int]) -> "FeatureRows":
        index = torch.tensor(positions, dtype=torch.long)
        return FeatureRows([depth[index] for depth in self._depths])

    def batches(self, copy: int = 0) -> Iterator[Tensor]:
        raise UserError("Rows of features have no pixels. Choose a frozen fine-tuner.")

    def features(self, copy: int = 0) -> list[Tensor]:
        return list(self._depths)


class PictureSet(ImageSet):
    """Pictures, as one backbone sees them.

    Args:
        key: identifies the backbone, and all else that its features depend on.
        stored: whether features and maps go to the store, or to this process's memory alone.
        squares: those of the pictures that are already decoded.
    """

    def __init__(
        self,
        workspace: Workspace,
        backbone: Backbone,
        key: str,
        stored: bool,
        pictures: Sequence[Picture],
        copies: Copies = CLEAN,
        squares: Squares | None = None,
    ) -> None:
        self._workspace, self._backbone, self._key, self._stored = workspace, backbone, key, stored
        self._pictures, self._copies, self._squares = pictures, copies, squares or {}
        self._batch = max(PIXELS_IN_A_BATCH // backbone.view.size**2, LEAST_BATCH)
        self.copies = copies.count

    def __len__(self) -> int:
        return len(self._pictures)

    def only(self, positions: Sequence[int]) -> "PictureSet":
        pictures = [self._pictures[position] for position in positions]
        seen_by = self._workspace, self._backbone, self._key, self._stored
        return PictureSet(*seen_by, pictures, self._copies, self._squares)

    def batches(self, copy: int = 0) -> Iterator[Tensor]:
        n_batch = ceil(len(self) / self._batch)
        for index in range(n_batch):
            start, stop = index * len(self) // n_batch, (index + 1) * len(self) // n_batch
            yield self._cut(self._pictures[start:stop], copy, keep=True)

    def pixels(self, among: int) -> Tensor:
        """All the images as one batch, in a pass over `among` images.

        They are kept decoded only if all those fit in the memory. Otherwise each would be dropped
        before its next turn, and their coming and going would only fragment the heap.
        """
        side, _ = _square_of(self._backbone.view)
        return self._cut(self._pictures, 0, self._workspace.has_room(among, 3 * side**2))

    def features(self, copy: int = 0) -> list[Tensor]:
        return list(self._outputs("features", copy).split(self._backbone.depth_sizes, 1))

    def maps(self, copy: int = 0) -> Tensor:
        return self._outputs("maps", copy)

    def features_in_memory(self) -> list[bool]:
        """For each image, whether its features can be had without decoding it."""
        return [key in self._workspace.memo for key in self._keys("features", 0)]

    def _keys(self, output: Output, copy: int) -> list[str]:
        number = self._copies.first + copy
        how = self._copies.how.model_dump() if number else None
        is_plain = output == "features" and number == 0
        suffix = "" if is_plain else f"-{digest(output, number, how)}"
        return [f"features/{self._key}/{picture.digest}{suffix}" for picture in self._pictures]

    def _outputs(self, output: Output, copy: int) -> Tensor:
        """[n, ...], computing only what neither the memory nor the store has."""
        keys = self._keys(output, copy)
        rows: dict[str, Tensor] = {}
        missing: dict[str, Picture] = {}
        for key, picture in zip(keys, self._pictures, strict=True):
            # Looked up as late as can be: another worker may be computing the same images.
            if (row := self._recall(key)) is not None:
                rows[key] = row
            else:
                missing[key] = picture
            if len(missing) == self._batch:
                rows |= self._compute(output, missing, copy)
                missing = {}
        if missing:
            rows |= self._compute(output, missing, copy)
        return torch.stack([rows[key] for key in keys]).to(self._backbone.device)

    def _recall(self, key: str) -> Tensor | None:
        row = self._workspace.memo.get(key)
        if row is None and self._stored and (entry := self._workspace.store.get_tensors(key)):
            row = self._workspace.memo[key] = entry["features"]
        return row

    @torch.no_grad()
    def _compute(
        self, output: Output, pictures: dict[str, Picture], copy: int
    ) -> dict[str, Tensor]:
        backbone = self._backbone
        pixels = self._cut([*pictures.values()], copy, keep=self._copies != CLEAN)
        inputs = backbone.normalise(pixels)
        if inputs.is_cuda:  # CUDA picks its kernels, and so its rounding, by the batch's size.
            blank = torch.zeros_like(inputs[:1]).expand(self._batch - len(inputs), -1, -1, -1)
            inputs = torch.cat([inputs, blank]).contiguous(memory_format=torch.channels_last)
        with backbone.autocast():
            if output == "maps":
                found = backbone.maps(inputs).contiguous()
            else:
                found = torch.cat(backbone.depths(inputs), 1)
        own = map(torch.clone, found[: len(pictures)].float().cpu())  # A view would pin its batch.
        rows = dict(zip(pictures, own, strict=True))
        for key, row in rows.items():
            self._workspace.memo[key] = row
            if self._stored:
                self._workspace.store.put_tensors(key, {"features": row})
        return rows

    def _cut(self, pictures: Sequence[Picture], copy: int, keep: bool) -> Tensor:
        """uint8 [n, 3, size, size] on the device, laid out channels-last.

        `keep` holds the decoded images in memory, for those that will be cut again.
        """
        squares = self._decoded(pictures, keep)
        size, device = self._backbone.view.size, self._workspace.device
        if number := self._copies.first + copy:
            digests = [picture.digest for picture in pictures]
            pixels = augment(squares, digests, number, self._copies.how, size, device)
        else:
            margin = (len(squares[0]) - size) // 2
            centre = slice(margin, margin + size)
            pixels = torch.stack([square[centre, centre] for square in squares]).to(device)
        return pixels.permute(0, 3, 1, 2)

    def _decoded(self, pictures: Sequence[Picture], keep: bool) -> list[Tensor]:
        view, memo = self._backbone.view, self._workspace.memo
        keys = [(picture.digest, *_square_of(view)) for picture in pictures]
        at_hand = {key: memo[key] for key in keys if key in memo} | dict(self._squares)
        missing = {k: p for k, p in zip(keys, pictures, strict=True) if k not in at_hand}
        decoded, errors = decode(list(missing.values()), [view])
        if errors:
            raise errors[min(errors)]
        if keep:
            memo.update(decoded.items())
        return [decoded[key] if key in decoded else at_hand[key] for key in keys]
