"""The images that the shipped heads are trained on: part of the source, and synthetic textures."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image

from damsl_registry.files import image_files, subfolders
from damsl_toolkit.data.datasets import open_data
from damsl_toolkit.pipeline.encoders import Encoder
from damsl_toolkit.pipeline.images import PictureSet
from damsl_toolkit.recipes.resolving import Changes, resolve_one
from damsl_toolkit.workspace import Workspace

PER_CLASS = 70
FAMILIES, IN_A_FAMILY, PER_TEXTURE, SIDE = 8, 6, 50, 64


def first_images(source: Path, folder: Path) -> Path:
    """Link the first images of each source class into `folder`."""
    for members in subfolders(source.resolve()):
        (folder / members.name).mkdir(parents=True, exist_ok=True)
        for file in map(Path, list(image_files(members))[:PER_CLASS]):
            if not (link := folder / members.name / file.name).exists():
                link.symlink_to(file)
    return folder


def textures(source: Path, folder: Path) -> Path:
    """Classes that differ in colour and grain, under objects that say nothing of the class.

    Source classes are objects, which the deepest features tell apart best. These show the
    booster that in another domain the shallow features may be the ones to trust.
    """
    random = np.random.default_rng(0)
    photos = list(image_files(source))
    for family in range(FAMILIES):
        parent, clutter = random.normal(size=16), random.uniform(0.15, 0.55)
        for member in range(IN_A_FAMILY):
            style = parent * 0.8 + random.normal(size=16) * random.uniform(0.3, 0.8)
            (own := folder / f"{family}-{member}").mkdir(parents=True, exist_ok=True)
            for number in range(PER_TEXTURE):
                texture = _texture(style + 0.3 * random.normal(size=16), random)
                photo = Image.open(photos[random.integers(len(photos))]).convert("RGB")
                image = Image.blend(texture, photo.resize((SIDE, SIDE)), clutter * random.random())
                image.save(own / f"{number:02}.png")
    return folder


def _texture(style: np.ndarray, random: np.random.Generator) -> Image.Image:
    """Filtered noise between three colours. `style` sets its spectrum, edges and palette."""
    rows, columns = np.meshgrid(*[np.fft.fftfreq(SIDE)] * 2)
    radius = np.hypot(rows, columns) + 1 / SIDE
    ring = np.exp(-((np.log(radius) + 2 - 0.5 * style[0]) ** 2) * 8 + style[1])
    grain = np.exp(style[2] * np.cos(2 * np.arctan2(rows, columns) + random.uniform(0, 7)))
    spectrum = radius ** (0.4 * style[3] - 1.2) * (1 + 2 * ring) * grain
    fields = np.fft.ifft2(np.fft.fft2(random.normal(size=(2, SIDE, SIDE))) * spectrum).real
    fields = (fields - fields.mean((1, 2), keepdims=True)) / fields.std((1, 2), keepdims=True)
    shapes = np.tanh(np.exp(style[4]) * (fields + 0.6 * style[5:7, None, None]))
    palette = style[7:].reshape(3, 3) @ np.array([[1, 1, 1], [0.4, -0.4, 0], [0.2, 0.2, -0.4]])
    colours = 0.45 * palette[0] + 0.3 * np.einsum("kyx,kc->yxc", shapes, palette[1:])
    return Image.fromarray((255 / (1 + np.exp(-colours))).astype(np.uint8))


def features_by_class(workspace: Workspace, folder: Path) -> list[torch.Tensor]:
    """[classes, images, d] at each depth of the recipe `best`."""
    recipe = resolve_one(workspace.registry, "best", Changes())
    data = open_data(workspace, folder)
    pictures = [data.picture(index) for members in data.members for index in members]
    depths = []
    for spec in recipe.encoders:
        encoder = Encoder.plan(workspace, recipe, spec, None)
        backbone = encoder.backbone(workspace)
        depths += PictureSet(workspace, backbone, encoder.backbone_key, True, pictures).features()
    return [depth.cpu().unflatten(0, (len(data.classes), -1)).contiguous() for depth in depths]
