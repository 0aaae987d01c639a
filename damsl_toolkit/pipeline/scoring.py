"""The pipeline's first two steps: fit a fine-tuner to a support set, then score queries."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from damsl_registry import UserError
from damsl_registry.contracts import Backbone, FineTuner, Images, Scores
from damsl_toolkit.pipeline.chunks import even_chunks
from damsl_toolkit.pipeline.components import build
from damsl_toolkit.pipeline.images import ImageSet
from damsl_toolkit.recipes.model import Part
from damsl_toolkit.runtime.workspace import Workspace


@dataclass(frozen=True)
class Scorer:
    """A fitted fine-tuner, with its scores of the support set."""

    part: Part
    finetuner: FineTuner
    support: Scores

    @classmethod
    def fit(
        cls,
        workspace: Workspace,
        part: Part,
        backbone: Backbone,
        support: Images,
        labels: Tensor,
        seed: int,
        class_names: Sequence[str] = (),
        unlabelled: Images | None = None,
        kept: Sequence[int] | None = None,
    ) -> "Scorer":
        """The fine-tuner is given `class_names` and `unlabelled` only if it asks for them.

        It learns from all of `support`, but only the scores at the positions `kept` are held.
        """
        with workspace.seeded(seed), torch.enable_grad():
            n_way = int(labels.max()) + 1
            finetuner = build_finetuner(workspace, part, backbone, n_way, class_names)
            if part.traits.unlabelled:
                finetuner.unlabelled = unlabelled
            labels = labels.to(workspace.device)
            if kept is None or len(kept) == len(support):
                scores = finetuner.fit(support, labels)
            else:
                scores = finetuner.fit_and_keep(support, labels, kept)
        if part.traits.unlabelled:
            finetuner.unlabelled = None
        return cls(part, finetuner, _checked(part, scores))

    @torch.no_grad()
    def score(
        self, workspace: Workspace, queries: ImageSet, seed: int, most: int | None = None
    ) -> Scores:
        """A transductive fine-tuner is shown at most `most` queries together."""
        traits = self.part.traits
        chunks = even_chunks(
            len(queries), traits.max_queries, most if traits.transductive else None
        )
        with workspace.seeded(seed):
            pieces = [self.finetuner.score(queries.only(chunk)) for chunk in chunks]
        return cat_scores([_checked(self.part, piece) for piece in pieces])


def build_finetuner(
    workspace: Workspace, part: Part, backbone: Backbone, n_way: int, class_names: Sequence[str]
) -> FineTuner:
    """One that is not fitted yet."""
    finetuner: FineTuner = build(workspace, part, backbone, n_way).to(workspace.device)
    if part.traits.class_names:
        finetuner.class_names = tuple(class_names)
    return finetuner


def with_maps(scores: Scores, images: Images) -> Scores:
    return replace(scores, maps=images.maps())


def cat_scores(pieces: Sequence[Scores]) -> Scores:
    """Join one encoder's scores of several chunks of queries."""
    if len(pieces) == 1:
        return pieces[0]
    features = [torch.cat(depth) for depth in zip(*(p.features for p in pieces), strict=True)]
    maps = [piece.maps for piece in pieces if piece.maps is not None]
    scores = torch.cat([piece.scores for piece in pieces])
    return Scores(scores, features, maps=torch.cat(maps) if maps else None)


def pack_scores(prefix: str, scores: Scores) -> dict[str, Tensor]:
    """Name each tensor, for a file."""
    named = {"scores": scores.scores, "held_out": scores.held_out, "maps": scores.maps}
    named |= {f"features.{number}": depth for number, depth in enumerate(scores.features)}
    return {f"{prefix}.{name}": tensor for name, tensor in named.items() if tensor is not None}


def unpack_scores(prefix: str, packed: dict[str, Tensor], device: torch.device) -> Scores:
    own = {name: tensor.to(device) for name, tensor in tensors_under(prefix, packed).items()}
    n_depth = len(tensors_under("features", own))
    features = [own[f"features.{number}"] for number in range(n_depth)]
    return Scores(own["scores"], features, own.get("held_out"), own.get("maps"))


def tensors_under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Those named `prefix.NAME`, by NAME."""
    start = f"{prefix}."
    return {name.removeprefix(start): t for name, t in tensors.items() if name.startswith(start)}


def _checked(part: Part, scores: Scores) -> Scores:
    if not torch.stack(scores.scores.aminmax()).isfinite().all():  # No copy, as they may be large.
        raise UserError(
            f"The fine-tuner '{part.name}' gave scores that are not finite. Lower its learning "
            "rate, or set precision=float32."
        )
    features = [depth.detach().float() for depth in scores.features]
    return Scores(scores.scores.detach().float(), features, scores.held_out)
