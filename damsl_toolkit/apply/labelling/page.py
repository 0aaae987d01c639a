"""The page on which a person labels images: one HTML file that needs no server."""

from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np

from damsl_registry import columns
from damsl_registry.labels import NO_LABEL, UNKNOWN
from damsl_registry.tables import FORMULA, PLAIN_NUMBER
from damsl_toolkit.apply.answer_table import AnswerTable
from damsl_toolkit.data.pictures import Picture
from damsl_toolkit.storage.identity import digest
from damsl_toolkit.storage.output import write_page

MOST_DOUBTFUL = 300
SIDE = 320
"""Of a thumbnail, which the page also shows enlarged. It takes about 20 kB."""


@dataclass(frozen=True)
class Card:
    picture: Picture
    guesses: Sequence[tuple[str, float]] = ()
    """Labels with their chances, the model's answer first."""

    @property
    def name(self) -> str:
        return Path(self.picture.place).name

    def thumbnail(self) -> bytes:
        image = self.picture.open(SIDE)
        image.thumbnail((SIDE, SIDE))
        image.save(buffer := BytesIO(), "JPEG", quality=80)
        return buffer.getvalue()


def least_certain(pictures: Sequence[Picture], table: AnswerTable) -> list[Card]:
    """The least certain first, each with its answer and the likeliest other class."""
    readable = np.flatnonzero(~np.isnan(table.confidence))
    cards = []
    for row in readable[table.confidence[readable].argsort(kind="stable")][:MOST_DOUBTFUL]:
        label, confidence = str(table.labels[row]), table.confidence[row]
        chances = table.probabilities[row]
        first, second = (-chances).argsort(kind="stable")[:2]
        if label == UNKNOWN:
            other, known = first, 1 - confidence
        else:
            other, known = second, confidence / chances[first]
        guesses = [(label, confidence), (str(table.classes[other]), known * chances[other])]
        cards.append(Card(pictures[row], guesses))
    return cards


def write_labelling_page(
    path: Path, cards: Sequence[Card], classes: Sequence[object], chosen: str, total: int
) -> None:
    """The CSV file that it saves has absolute paths, so it can be read from any folder.

    Args:
        classes: those to offer at first.
        chosen: how the cards were picked out of `total` images, for the column `columns.CHOSEN`.
    """
    settings = {
        "paths": [card.picture.place for card in cards],
        "digests": [card.picture.digest for card in cards],
        "classes": [str(name) for name in classes],
        "header": [columns.PATH[0], columns.LABEL[0], columns.CHOSEN],
        "chosen": chosen,
        "fileName": f"{path.stem}-labels.csv",
        "storageKey": f"damsl-toolkit {digest(str(path.resolve()))}",
        "unknown": UNKNOWN,
        "noLabel": sorted(NO_LABEL),
        "formula": FORMULA.pattern,
        "plainNumber": PLAIN_NUMBER.pattern,
    }
    is_random = chosen == columns.AT_RANDOM
    write_page(
        path, "labelling.html", cards=cards, total=total, is_random=is_random, settings=settings
    )
