"""Small operations on features [..., n, d] that several components share."""

import torch
from torch import Tensor
from torch.nn.functional import normalize


def unit(features: Tensor) -> Tensor:
    return normalize(features, dim=-1)


def flatten_peaks(features: Tensor) -> Tensor:
    """Signed square roots at unit length, so that no few channels dominate a similarity."""
    return unit(features.abs().sqrt().copysign(features))


def memberships(labels: Tensor, n_way: int) -> Tensor:
    """[..., n, n_way] of booleans, which take an eighth of the memory of torch's `one_hot`."""
    return labels[..., None] == torch.arange(n_way, device=labels.device)


def class_means(features: Tensor, labels: Tensor, n_way: int) -> Tensor:
    members = memberships(labels, n_way).to(features)
    return members.mT @ features / members.sum(-2)[..., None]


def inverted(matrices: Tensor) -> Tensor:
    """Large ones go singly: MKL's batched LU fails on them once `torch.set_num_threads` is used."""
    if matrices.is_cpu and matrices.ndim > 2 and matrices.shape[-1] > 100:
        return torch.stack([inverted(matrix) for matrix in matrices])
    return torch.linalg.inv(matrices)


def log_determinant(matrices: Tensor) -> Tensor:
    """[...] of positive definite [..., n, n]. Torch 2.6 cannot factorise them on Apple's GPUs."""
    roots = torch.linalg.cholesky_ex(matrices.cpu() if matrices.is_mps else matrices).L
    logs = roots.diagonal(dim1=-2, dim2=-1).clamp_min(torch.finfo(roots.dtype).tiny).log()
    return 2 * logs.sum(-1).to(matrices.device)


def squared_distances(rows: Tensor, columns: Tensor) -> Tensor:
    norms = rows.square().sum(-1)[..., :, None] + columns.square().sum(-1)[..., None, :]
    return norms - 2 * rows @ columns.mT
