"""Augmentation on tensors. A copy depends only on the image's content and the copy's number."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from damsl_registry.augmentation import LEAST_CROP, Augmentation

SOURCE_TRAINING = Augmentation(
    crop=(LEAST_CROP, 1.0), brightness=0.25, contrast=0.25, colour=0.2, flips="horizontal"
)
LUMA = (0.299, 0.587, 0.114)


def augment(
    images: Sequence[Tensor],
    digests: Sequence[str],
    copy: int,
    how: Augmentation,
    size: int,
    device: torch.device | str = "cpu",
) -> Tensor:
    """Crop, flip and jitter square uint8 images [side, side, 3] into [n, size, size, 3]."""
    draws = np.stack([np.random.default_rng([int(d, 16), copy]).random(9) for d in digests])
    crops = [_crop(image, draw, how, size) for image, draw in zip(images, draws, strict=True)]
    strengths = np.array([how.brightness, how.contrast, how.colour])
    factors = torch.from_numpy(1 + strengths * (2 * draws[:, 6:] - 1)).float()
    return _jitter(torch.stack(crops).to(device), *factors.to(device).T)


def _crop(image: Tensor, draw: np.ndarray, how: Augmentation, size: int) -> Tensor:
    side = len(image)
    area = how.crop[0] + draw[0] * (how.crop[1] - how.crop[0])
    aspect = (4 / 3) ** (2 * draw[1] - 1)
    height, width = (
        max(1, min(side, round(side * (area * a) ** 0.5))) for a in (aspect, 1 / aspect)
    )
    top, left = int(draw[2] * (side - height + 1)), int(draw[3] * (side - width + 1))
    window = image[top : top + height, left : left + width].contiguous()[None].permute(0, 3, 1, 2)
    crop = interpolate(window, (size, size), mode="bilinear", antialias=True).permute(0, 2, 3, 1)[0]
    allowed = {"none": (), "horizontal": (1,), "both": (0, 1)}[how.flips]
    axes = [axis for axis in allowed if draw[4 + axis] < 0.5]
    return crop.flip(axes) if axes else crop


def _jitter(images: Tensor, brightness: Tensor, contrast: Tensor, colour: Tensor) -> Tensor:
    """The three changes are linear in a pixel, so they make one affine map per image."""
    pixels = images.flatten(1, 2).float()
    luma, identity = pixels.new_tensor(LUMA), torch.eye(3, device=pixels.device)
    matrix = torch.lerp(luma[:, None].expand(3, 3), identity, colour[:, None, None])
    matrix *= (brightness * contrast)[:, None, None]
    shift = brightness * (1 - contrast) * (pixels @ luma).mean(1) + 0.5
    return shift[:, None, None].baddbmm(pixels, matrix).clamp_(0, 255).byte().view_as(images)
