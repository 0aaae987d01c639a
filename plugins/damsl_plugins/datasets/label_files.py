"""The paper's datasets that come as images beside a label file."""

import os
from collections.abc import Iterable
from pathlib import Path

from damsl_plugins.datasets import benchmark
from damsl_plugins.datasets.benchmark import Benchmark
from damsl_registry import UserError
from damsl_registry.contracts import Dataset
from damsl_registry.errors import some
from damsl_registry.files import image_files
from damsl_registry.tables import read_table


class MiniImageNet(Benchmark):
    """Vinyals et al. 2016, in the split of Ravi and Larochelle 2017."""

    landmarks = ("train.csv", "train")

    def recognises(self, path: Path) -> bool:
        return all(
            (path / name).exists() for name in ("images", "train.csv", "val.csv", "test.csv")
        )

    def parse(self, landmark: Path) -> Dataset:
        if landmark.is_dir():
            return self.parse_folders(landmark)
        table = read_table(landmark, {"filename": (), "label": ()})
        rows = zip(table.column("filename"), table.column("label"), strict=True)
        return _match(landmark, [landmark.parent / "images"], dict(rows))


class Isic2018(Benchmark):
    """Tschandl et al. 2018; Codella et al. 2019."""

    TRUTH = "ISIC2018_Task3_Training_GroundTruth"
    landmarks = (f"{TRUTH}/{TRUTH}.csv", f"{TRUTH}.csv")
    augmentation = benchmark.FROM_ABOVE

    def parse(self, landmark: Path) -> Dataset:
        table = read_table(landmark, {"image": (), "MEL": ()})
        labels = {}
        for row, name in enumerate(table.column("image")):
            cells = zip(table.header, table.rows[row], strict=True)
            marked = [title for title, cell in cells if cell in {"1", "1.0", "1,0"}]
            if len(marked) != 1:
                raise table.error(row, "exactly one diagnosis must be 1.")
            labels[f"{name}.jpg"] = marked[0]
        root = landmark.parents[1] if landmark.parent.name == self.TRUTH else landmark.parent
        return _match(landmark, [root / "ISIC2018_Task3_Training_Input"], labels)


class ChestX(Benchmark):
    """Wang et al. 2017, from the NIH Clinical Center."""

    FINDINGS = frozenset(
        [
            "Atelectasis",
            "Cardiomegaly",
            "Effusion",
            "Infiltration",
            "Mass",
            "Nodule",
            "Pneumothorax",
        ]
    )
    landmarks = ("Data_Entry_2017.csv", "Data_Entry_2017_v2020.csv")
    augmentation = benchmark.X_RAYS

    def parse(self, landmark: Path) -> Dataset:
        table = read_table(landmark, {"Image Index": (), "Finding Labels": ()})
        rows = zip(table.column("Image Index"), table.column("Finding Labels"), strict=True)
        labels = {name: finding for name, finding in rows if finding in self.FINDINGS}
        return _match(landmark, sorted(landmark.parent.glob("images*")), labels)


def _match(label_file: Path, folders: Iterable[Path], labels: dict[str, str]) -> Dataset:
    """Find each labelled file name among the images of the folders."""
    found = {os.path.basename(f): f for top in folders if top.is_dir() for f in image_files(top)}
    if missing := [name for name in labels if name not in found]:
        raise UserError(
            f"{len(missing)} of the {len(labels)} images that {label_file} lists are missing: "
            f"{some(missing, 3)}. Unpack all of the dataset's archives beside its label file."
        )
    return Dataset([found[name] for name in labels], list(labels.values()), list(labels))
