"""The paper's datasets that come as class folders."""

import os
import re
from pathlib import Path

from damsl_plugins.datasets import benchmark
from damsl_plugins.datasets.benchmark import Benchmark
from damsl_plugins.datasets.folder import from_classes, list_classes
from damsl_registry.contracts import Dataset
from damsl_registry.files import image_files, subfolders


class CropDisease(Benchmark):
    """Mohanty et al. 2016. Rotated copies could put one leaf in both support and queries."""

    landmarks = ("dataset/train",)
    augmentation = benchmark.LEAVES_AND_TEXTURES
    COPY = re.compile(r"_(new)?(\d+deg|flip(LR|TB)|GRR|GGR|Pixel\d+)[a-z]*\.\w+$", re.IGNORECASE)

    def recognises(self, path: Path) -> bool:
        """Many datasets have a dataset/train folder; this one names classes Plant___disease."""
        root = self.locate(path) or path
        return root.is_dir() and sum("___" in folder.name for folder in subfolders(root)) > 1

    def parse_folders(self, root: Path) -> Dataset:
        classes = list_classes(root).items()
        return from_classes(
            root, {name: [f for f in files if not self.COPY.search(f)] for name, files in classes}
        )


class EuroSat(Benchmark):
    """Helber et al. 2019."""

    landmarks = ("2750", "eurosat/2750", "EuroSAT_RGB")
    augmentation = benchmark.FROM_ABOVE
    torchvision = ("EuroSAT", {})

    def recognises(self, path: Path) -> bool:
        root = self.locate(path)
        return root is not None and bool(subfolders(root))  # A class may be numbered 2750.


class Dtd(Benchmark):
    """Cimpoi et al. 2014."""

    landmarks = ("dtd/images", "dtd/dtd/images", "imdb/../images")
    augmentation = benchmark.LEAVES_AND_TEXTURES
    torchvision = ("DTD", {})


class Caltech256(Benchmark):
    """Griffin et al. 2007."""

    landmarks = ("256_ObjectCategories", "caltech256/256_ObjectCategories")
    augmentation = benchmark.OBJECTS
    torchvision = ("Caltech256", {})

    def parse(self, landmark: Path) -> Dataset:
        classes = {
            name: [file for file in files if os.path.dirname(file) == str(landmark / name)]
            for name, files in list_classes(landmark).items()
        }  # Leaves out the junk in 056.dog/greg.
        return from_classes(landmark, classes)


class Places(Benchmark):
    """Zhou et al. 2017: the even-indexed classes and the first 200 files of each."""

    landmarks = ("places365_standard/train", "data_256_standard", "data_256")
    augmentation = benchmark.SCENES
    torchvision = ("Places365", {"small": True})

    def parse(self, landmark: Path) -> Dataset:
        folders = subfolders(landmark)
        if all(len(folder.name) == 1 for folder in folders):  # The official tree: a/airfield.
            scenes = [scene for letter in folders for scene in subfolders(letter)]
            folders = [leaf for scene in scenes for leaf in subfolders(scene) or [scene]]
            names = ["-".join(folder.relative_to(landmark).parts[1:]) for folder in folders]
        else:
            names = [folder.name for folder in folders]
        chosen = sorted(zip(names, folders, strict=True))[::2]
        return from_classes(landmark, {name: list(image_files(f))[:200] for name, f in chosen})
