"""Shows many pictures to several backbones, a few at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from torch import Tensor

from damsl_registry.contracts import Backbone
from damsl_toolkit.data.pictures import Picture, UnreadableImage
from damsl_toolkit.pipeline.chunks import IMAGES_IN_MEMORY, Chunk, even_chunks
from damsl_toolkit.pipeline.encoders import Encoder
from damsl_toolkit.pipeline.images import CLEAN, ImageSet, PictureSet, Squares, decode
from damsl_toolkit.pipeline.weights import WeightsFinder
from damsl_toolkit.recipes.model import Recipe
from damsl_toolkit.runtime.guard import guarded
from damsl_toolkit.runtime.workspace import Workspace


@dataclass(frozen=True)
class Backbones:
    """Those of a recipe or of a model, before any fine-tuning."""

    workspace: Workspace
    networks: Sequence[Backbone]
    keys: Sequence[str]
    """Each one's name in the workspace's memory of features."""

    @classmethod
    @guarded()
    def of_recipe(cls, workspace: Workspace, recipe: Recipe) -> "Backbones":
        finder = WeightsFinder(workspace, recipe)
        encoders = [Encoder.plan(workspace, recipe, s, finder.encoder(s)) for s in recipe.encoders]
        networks = [encoder.backbone(workspace) for encoder in encoders]
        return cls(workspace, networks, [encoder.backbone_key for encoder in encoders])

    def features(
        self,
        pictures: Sequence[Picture],
        advance: Callable[[int], None] = lambda count: None,
        unreadable: dict[int, str] | None = None,
    ) -> Iterator[tuple[Chunk, list[Tensor]]]:
        """Piece by piece: readable positions, and their features [positions, d] for each source.

        Args:
            advance: is told how many more pictures are done.
            unreadable: as for `Reading`.
        """
        reading = Reading(self, pictures, unreadable, needs_pixels=False)
        for chunk in even_chunks(len(pictures), IMAGES_IN_MEMORY):
            with guarded():
                positions, images = reading.read(chunk)
                sources = [s.cpu() for own in images if positions for s in own.features()]
            del images  # Its pixels go before the next are decoded.
            advance(len(chunk))
            if positions:
                yield positions, sources


@dataclass
class Reading:
    """Reads the pictures of one call, and notes those that cannot be read."""

    backbones: Backbones
    pictures: Sequence[Picture]
    unreadable: dict[int, str] | None
    """Takes the reason for each unreadable picture, by its position. If None, that is an error."""
    needs_pixels: bool
    """False if frozen features are all that will be asked of the images."""

    def digest(self, position: int) -> str:
        try:
            return self.pictures[position].digest
        except UnreadableImage as error:
            self._note(position, error)
            return f"unreadable {position}"

    def read(self, positions: Chunk) -> tuple[Chunk, list[ImageSet]]:
        """Decode each picture once for all the backbones, and not at all if none needs it."""
        views = [network.view for network in self.backbones.networks]
        due = [
            p for p in self._readable(positions) if self.needs_pixels or not self._is_remembered(p)
        ]
        squares, errors = decode([self.pictures[position] for position in due], views)
        for index, error in errors.items():
            self._note(due[index], error)
        positions = self._readable(positions)
        return positions, list(self._images(positions, squares))

    def _readable(self, positions: Chunk) -> Chunk:
        return [position for position in positions if position not in (self.unreadable or {})]

    def _is_remembered(self, position: int) -> bool:
        with suppress(UnreadableImage):  # Decoding it will say so.
            return all(images.features_in_memory()[0] for images in self._images([position], {}))
        return False

    def _images(self, positions: Chunk, squares: Squares) -> list[PictureSet]:
        backbones, pictures = self.backbones, [self.pictures[position] for position in positions]
        return [
            PictureSet(backbones.workspace, network, key, False, pictures, CLEAN, squares)
            for network, key in zip(backbones.networks, backbones.keys, strict=True)
        ]

    def _note(self, position: int, error: UnreadableImage) -> None:
        if self.unreadable is None:
            raise error
        self.unreadable[position] = str(error)
