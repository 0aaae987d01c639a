"""Turns soft labels into evidence for each image and class, always leaving the image itself out."""

import torch
from torch import Tensor

from damsl_plugins.geometry import inverted
from damsl_plugins.heads.booster.sources import corrected

NEIGHBOUR_SHARPNESS = (2.0, 6.0)
PENALTIES = (0.3, 2.0)
DIFFUSION = 0.8
N_EVIDENCE = len(NEIGHBOUR_SHARPNESS) + len(PENALTIES) + 4


class Graph:
    """The costly operators are linear in the labels, so they are made once for all rounds."""

    def __init__(self, kernel: Tensor, scores: Tensor) -> None:
        self.scores = scores
        identity = torch.eye(kernel.shape[-1], device=kernel.device)
        means = kernel.mean(-1, keepdim=True)
        self.kernel = kernel - means - means.mT + means.mean(1, keepdim=True)
        self.lengths = self.kernel.diagonal(dim1=1, dim2=2)[..., None].clamp_min(1e-4)
        cosines = self.kernel * self.lengths.rsqrt() * self.lengths.rsqrt().mT
        apart = cosines * (1 - identity)
        apart = apart * (apart.square().mean(-1, keepdim=True) + 1e-6).rsqrt() - 1e4 * identity
        # The floor keeps denormal numbers, which are very slow, out of the products.
        apart = (apart - apart.amax(-1, keepdim=True).detach()).clamp_min(-5)
        neighbours = [(sharp * apart).softmax(-1) * (1 - identity) for sharp in NEIGHBOUR_SHARPNESS]
        links = neighbours[0] + neighbours[0].mT
        walks = inverted(identity - DIFFUSION * links / links.sum(-1, keepdim=True))
        operators = [*neighbours, (1 - DIFFUSION) * walks * (1 - identity)]
        for penalty in PENALTIES:
            inverse = inverted(cosines + penalty * identity)
            operators.append(identity - inverse / inverse.diagonal(dim1=1, dim2=2)[..., None])
        self.operators = torch.cat(operators, 1)

    def evidence(self, labels: Tensor) -> Tensor:
        """[batch, rows, n_way, N_EVIDENCE] from labels [batch, rows, n_way], standardised."""
        mass = labels.sum(1, keepdim=True)
        linear = (self.operators @ labels).unflatten(1, (-1, labels.shape[1]))
        pull = self.kernel @ labels
        dot = pull - labels * self.lengths
        length = ((labels * pull).sum(1, keepdim=True) - labels * (pull + dot)).clamp_min(1e-3)
        others = (mass - labels).clamp_min(0.5)
        cosine = dot * length.rsqrt()
        closeness = 2 * dot / others - length / others.square()
        levelled = corrected(self.scores, 0.98 * labels / mass)[1].clamp(-5, 5)
        stacked = torch.cat([linear, torch.stack([cosine, closeness, levelled], 1)], 1)
        stacked = stacked - stacked.mean(-1, keepdim=True)
        stacked = stacked * (stacked.square().mean((2, 3), keepdim=True) + 1e-6).rsqrt()
        return stacked.permute(0, 2, 3, 1)
