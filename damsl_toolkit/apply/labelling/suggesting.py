"""Which images to label: those that stand for the most others, above all for doubtful ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from damsl_registry.left_out import LeftOut
from damsl_toolkit.apply.labelling import likeness
from damsl_toolkit.apply.labelling.coverage import choose_covering
from damsl_toolkit.apply.labelling.sampling import Sample
from damsl_toolkit.apply.model import Model
from damsl_toolkit.apply.reading import Backbones
from damsl_toolkit.data.pictures import Picture
from damsl_toolkit.runtime.progress import progress_bar

MOST_CANDIDATES = 3000
"""A larger folder is sampled. This many show a class of 1 in 1,000 nineteen times in twenty."""


@dataclass(frozen=True)
class _Candidates:
    pictures: list[Picture]
    miniatures: np.ndarray
    """[pictures, side, side, 3]"""
    blank: np.ndarray
    """[pictures]"""

    @classmethod
    def of(cls, sample: Sample) -> "_Candidates":
        """Of several blank frames one is kept, since all are twins."""
        miniatures = np.stack(sample.miniatures)
        blank = likeness.are_blank(miniatures)
        kept = np.union1d(np.flatnonzero(~blank), np.flatnonzero(blank)[:1])
        return cls([sample.pictures[index] for index in kept], miniatures[kept], blank[kept])


def suggest_images(
    pictures: Sequence[Picture], count: int, source: Model | Backbones, left_out: LeftOut
) -> list[Picture]:
    """At most `count` pictures, the most useful first: none labelled, and no two that are twins.

    Args:
        pictures: all with the same decoding, which is the model's if there is one.
        source: the model so far, or before any label the backbones of a recipe.
        left_out: is told of the pictures that are labelled, unreadable or blank.
    """
    model = source if isinstance(source, Model) else None
    backbones = source.backbones if isinstance(source, Model) else source
    digests = [*model.labelled_digests, *model.stranger_digests] if model else []
    sample = Sample.draw(pictures, MOST_CANDIDATES, digests, left_out, len(digests), distinct=True)
    if not sample.pictures:
        return []
    candidates = _Candidates.of(sample)
    kept = set(candidates.pictures)
    left_out.add("more blank frames", *(p.place for p in sample.pictures if p not in kept))
    similarity, covered = _similarities(candidates, sample, backbones, model)

    def twins_of(index: int) -> np.ndarray:
        look_alike = likeness.look_like(candidates.miniatures, candidates.miniatures[index])
        return look_alike | (similarity[index] > likeness.TWIN_SIMILARITY)

    allowed = covered <= likeness.TWIN_SIMILARITY
    for labelled in map(likeness.miniature, sample.labelled):
        allowed &= ~likeness.look_like(candidates.miniatures, labelled)
    if model:  # The first round has asked about blank frames, if they are common.
        allowed &= ~candidates.blank
    weights = _doubt(model, candidates.pictures) if model else np.ones(len(covered))
    chosen = choose_covering(similarity, covered, weights, allowed, twins_of, count)
    return [candidates.pictures[index] for index in chosen]


def _similarities(
    candidates: _Candidates, sample: Sample, backbones: Backbones, model: Model | None
) -> tuple[np.ndarray, np.ndarray]:
    """Between the candidates [n, n], and of each to its nearest labelled image [n]."""
    labelled, remembered = sample.labelled, []
    if model and model.is_frozen:  # A fine-tuned model's own features are not its backbones'.
        remembered.append([source.numpy() for source in model.labelled_features()])
        labelled = [picture for picture in labelled if picture.digest in model.stranger_digests]
    pictures = candidates.pictures + labelled
    with progress_bar("Images", len(pictures), shown=True) as advance:
        pieces = [sources for _, sources in backbones.features(pictures, advance)]
    sources = [np.vstack(source) for source in zip(*pieces, *remembered, strict=True)]
    depths = [len(network.depth_sizes) for network in backbones.networks]
    vectors, known = np.split(likeness.vectors(sources, depths), [len(candidates.pictures)])
    return vectors @ vectors.T, (vectors @ known.T).max(1, initial=-1)


def _doubt(model: Model, pictures: Sequence[Picture]) -> np.ndarray:
    """[pictures]: 1 for the one that the model is surest of, 2 for the next, and so on."""
    answers = model.answer(pictures, inductive=False)
    known = 1 if answers.unknown is None else 1 - answers.unknown
    return rankdata(-answers.probabilities.max(1) * known)
