"""The pipeline for people who have scores, features or both, but no images."""

from collections.abc import Callable
from hashlib import blake2b

import numpy as np
import torch
from torch import Tensor

from damsl_registry import Traits
from damsl_registry.contracts import Backbone, FineTuner, Images, Scores
from damsl_toolkit.apply.scores.given_scores import GivenScores
from damsl_toolkit.pipeline.chunks import Chunk
from damsl_toolkit.pipeline.components import check_ways
from damsl_toolkit.pipeline.fitted import Fitted
from damsl_toolkit.pipeline.heads import Answers
from damsl_toolkit.pipeline.images import FeatureRows, ImageSet
from damsl_toolkit.pipeline.scoring import Scorer
from damsl_toolkit.recipes.checking import check_part
from damsl_toolkit.recipes.model import Part
from damsl_toolkit.runtime.guard import guarded
from damsl_toolkit.runtime.workspace import Workspace

FINETUNER, HEAD = "ridge", "booster"
_PASS_ON = Part("finetuner", "given scores", {}, {}, Traits(frozen=True), version=1)


class Boosting:
    """The head on a user's own scores, fitted to labelled rows.

    Args:
        scores: [rows, models, classes], from models that were not trained on these rows. There
            may be no models.
        features: [rows, d], where d may be 0 if there are. They give one more source of scores.
        labels: [rows], as positions among the classes.
    """

    @guarded()
    def __init__(self, scores: np.ndarray, features: np.ndarray, labels: Tensor) -> None:
        workspace = Workspace.open(device="cpu")
        tuning = check_part(workspace.registry, "finetuner", FINETUNER)
        head = check_part(workspace.registry, "head", HEAD)
        n_way, width = scores.shape[2], features.shape[1]
        check_ways([tuning, head], n_way)
        self.given = GivenScores(scores)
        # Columns may be in any units, so one that is constant here has no scale and is ignored.
        # Embeddings need no other rule: they lose nothing by this, even with 15 rows.
        self.mean = features.mean(0)
        self.scale = np.where(np.ptp(features, axis=0) > 0, features.std(0), np.inf)
        logits, standard = self._tensors(scores, features)
        scorers = []
        if logits.shape[1]:
            passing = _PassOn(None, _Width(n_way), n_way)
            support = passing.fit(FeatureRows(logits.unbind(1)), labels)
            scorers.append(Scorer(_PASS_ON, passing, support))
        if width:
            rows = FeatureRows([standard])
            scorers.append(Scorer.fit(workspace, tuning, _Width(width), rows, labels, seed=0))
        self.fitted = Fitted.build(workspace, scorers, labels, (), head)

    @guarded()
    def answer(
        self,
        scores: np.ndarray,
        features: np.ndarray,
        inductive: bool,
        advance: Callable[[int], None] = lambda count: None,
    ) -> Answers:
        """Answer rows shaped as the labelled ones. `advance` is told how many more are done."""
        logits, standard = self._tensors(scores, features)
        inputs = [FeatureRows(logits.unbind(1))] if logits.shape[1] else []
        if standard.shape[1]:
            inputs.append(FeatureRows([standard]))

        def read(positions: Chunk) -> tuple[Chunk, list[ImageSet]]:
            return positions, [rows.only(positions) for rows in inputs]

        contents = torch.cat([logits.flatten(1), standard], 1).numpy()
        digests = [blake2b(row.tobytes(), digest_size=16).hexdigest() for row in contents]
        return self.fitted.answer(digests, read, inductive, advance)

    def probabilities(
        self,
        scores: np.ndarray,
        features: np.ndarray,
        inductive: bool,
        advance: Callable[[int], None] = lambda count: None,
    ) -> np.ndarray:
        """[rows, classes], as `answer` gives them."""
        return self.answer(scores, features, inductive, advance).probabilities

    def _tensors(self, scores: np.ndarray, features: np.ndarray) -> tuple[Tensor, Tensor]:
        """Logits [rows, models, classes] and standardised features [rows, d]."""
        standard = torch.tensor((features - self.mean) / self.scale, dtype=torch.float32)
        logits = self.given.logits(scores) if scores.shape[1] else torch.empty(scores.shape)
        return logits, standard


class _PassOn(FineTuner):
    """Its "features" are each model's logits, which it passes on as one source each."""

    def fit(self, support: Images, support_labels: Tensor) -> Scores:
        given = self.score(support)
        held_out = torch.ones(given.scores.shape[:2], dtype=torch.bool)
        return Scores(given.scores, given.features, held_out)

    def score(self, queries: Images) -> Scores:
        logits = queries.features()
        return Scores(torch.stack(logits, 1), [torch.empty(len(queries), 0) for _ in logits])


class _Width(Backbone):
    """Stands for the model that made the features, of which only their width is known."""

    def __init__(self, width: int) -> None:
        super().__init__(None)
        self.n_feature, self.depth_sizes = width, [width]
