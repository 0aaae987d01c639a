"""The pipeline, fitted to one support set and then asked about any number of queries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from damsl_registry.contracts import Head, ScoredTask, Scores
from damsl_toolkit.pipeline.chunks import Chunk, mixed_chunks, scoring_chunks
from damsl_toolkit.pipeline.heads import Answers, answer, build_head, task_for
from damsl_toolkit.pipeline.images import ImageSet
from damsl_toolkit.pipeline.pool import Pool
from damsl_toolkit.pipeline.scoring import Scorer, cat_scores, with_maps
from damsl_toolkit.recipes.checking import check_part
from damsl_toolkit.recipes.model import Part
from damsl_toolkit.runtime.workspace import Workspace

Reader = Callable[[Chunk], tuple[Chunk, list[ImageSet]]]
"""From positions to those of them that can be read, and their images for each scorer."""


@dataclass(frozen=True)
class Fitted:
    workspace: Workspace
    scorers: Sequence[Scorer]
    labels: Tensor
    """[support]"""
    class_names: Sequence[str]
    part: Part
    head: Head
    pool: Pool | None = None

    @classmethod
    def build(
        cls,
        workspace: Workspace,
        scorers: Sequence[Scorer],
        labels: Tensor,
        class_names: Sequence[str],
        part: Part,
        file: Path | None = None,
    ) -> "Fitted":
        """Put the head `part`, with the weights in `file`, on top of the scorers."""
        first = [scorer.support.only([0]) for scorer in scorers]  # One image shows all the sizes.
        layout = task_for(part, first, labels[:1], first, class_names).layout
        head = build_head(workspace, part, layout, file)
        return cls(workspace, scorers, labels, class_names, part, head)

    def answer(
        self, digests: Sequence[str], read: Reader, inductive: bool, advance: Callable[[int], None]
    ) -> Answers:
        """Answer each distinct query once. Only a few are held as pixels at a time.

        Args:
            digests: of each query's content.
            read: gives the queries at some positions. Those that it leaves out get NaN.
            inductive: answer each query on its own.
            advance: is told how many more queries are done.
        """
        fitted = self.inductive() if inductive else self
        traits, n_way = fitted.part.traits, int(self.labels.max()) + 1
        most = 1 if inductive else None
        results = Answers.blank(len(digests), n_way, traits.open_set)
        answered_at: dict[str, int] = {}
        for chunk in mixed_chunks(digests, traits, n_way):
            readable, scores = self.score(chunk, read, most, advance)
            if readable:
                own = [digests[position] for position in readable]
                results.fill(readable, fitted._answer_chunk(scores, own, most))
            answered_at |= {digests[position]: position for position in chunk}
        advance(len(digests) - len(answered_at))
        return results.only([answered_at[content] for content in digests])

    def score(
        self, chunk: Chunk, read: Reader, most: int | None, advance: Callable[[int], None]
    ) -> tuple[Chunk, list[Scores]]:
        """The positions that can be read, and each scorer's scores of them."""
        readable: Chunk = []
        pieces: list[list[Scores]] = []
        for some in scoring_chunks(chunk, [scorer.part.traits for scorer in self.scorers]):
            positions, queries = read(some)
            if positions:
                readable += positions
                pieces.append(self._score_piece(queries, most))
            del queries  # Its pixels go before the next are decoded.
            advance(len(some))
        return readable, [cat_scores(own) for own in zip(*pieces, strict=True)]

    def _score_piece(self, queries: Sequence[ImageSet], most: int | None) -> list[Scores]:
        found = []
        for scorer, images in zip(self.scorers, queries, strict=True):
            scores = scorer.score(self.workspace, images, 0, most)
            found.append(with_maps(scores, images) if self.part.traits.maps else scores)
        return found

    def answer_by_labels(self, queries: Sequence[Scores], most: int | None = None) -> Answers:
        """From each scorer's scores, without the pool. The head sees at most `most` together."""
        limit = most if self.part.traits.transductive else None
        return answer(self.workspace, self.part, self.head, [self._task(queries)], limit)[0]

    @property
    def has_inductive_mode(self) -> bool:
        """Whether the head is transductive, but can also answer each query on its own."""
        return self.part.traits.transductive and "inductive" in self.part.options

    def inductive(self) -> "Fitted":
        """The same head in its own inductive mode, if it has one."""
        return self._inductive if self.has_inductive_mode else self

    @cached_property
    def _inductive(self) -> "Fitted":
        raw = {"name": self.part.name, **self.part.options, "inductive": True}
        part = check_part(self.workspace.registry, "head", raw)
        head = self.build(self.workspace, self.scorers, self.labels, self.class_names, part).head
        head.load_state_dict(self.head.state_dict())
        return replace(self, part=part, head=head)

    def logits(self, queries: Sequence[Scores]) -> Tensor:
        """[queries, n_way], and a last column for "unknown" if the head has one.

        Those of `inductive()` are what `answer` goes by, in torch alone, so they can be traced.
        """
        logits = self.head(self._task(queries))[0]
        if self.pool is None:
            return logits
        of_classes = self.pool_logits(queries)
        return torch.cat([of_classes, logits[:, of_classes.shape[1] :]], 1)

    @torch.no_grad()
    def pool_logits(self, queries: Sequence[Scores]) -> Tensor:
        """[queries, n_way]: each query's on its own, with the pool in the support set."""
        assert self.pool is not None
        alone = self.inductive()
        support, labels = self.pool.added_to([s.support for s in self.scorers], self.labels)
        task = task_for(alone.part, support, labels, queries, self.class_names)
        certain = task.one_hot[0, : len(self.labels)]
        task = replace(task, guesses=torch.cat([certain, self.pool.guesses.to(certain)])[None])
        return self.pool.sharpness * alone.head(task)[0, :, : self.pool.guesses.shape[1]]

    def _task(self, queries: Sequence[Scores]) -> ScoredTask:
        support = [scorer.support for scorer in self.scorers]
        return task_for(self.part, support, self.labels, queries, self.class_names)

    def _answer_chunk(
        self, queries: Sequence[Scores], digests: Sequence[str], most: int | None
    ) -> Answers:
        """The pool and the other queries each have a say in proportion to their number."""
        answers = self.answer_by_labels(queries, most)
        if self.pool is None:
            return answers
        with self.workspace.seeded(0):
            taught = self.pool_logits(queries).cpu().double().softmax(1).numpy()
        n_other = (most or len(digests)) - 1
        both = [self.pool.recalled(taught, digests), answers.probabilities]
        return Answers(np.average(both, 0, [len(self.pool), n_other]), answers.unknown)
