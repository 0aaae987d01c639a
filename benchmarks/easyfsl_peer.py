"""easyfsl on its fastest route: embed every image once, then run episodes on the embeddings."""

import sys
import time

import numpy as np
import timm
import torch
from easyfsl.methods import BDCSPN, PTMAP, TIM, LaplacianShot, SimpleShot
from easyfsl.utils import predict_embeddings
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

MODEL = "resnet18.tv_in1k"
METHODS = {  # easyfsl's method at its defaults, and our head's options that mean the same.
    "simpleshot": (SimpleShot, {}),
    "bd-cspn": (BDCSPN, {}),
    "tim": (TIM, {"lr": 1e-4}),
    "pt-map": (PTMAP, {"root": True}),
    "laplacianshot": (LaplacianShot, {}),
}


class NormalisedPtMap(PTMAP):
    """easyfsl leaves out the paper's normalisation after the power transform."""

    def compute_features(self, images: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.normalize(super().compute_features(images))


def our_options(name: str) -> dict:
    return {"name": name, "root": False, "centre": False, **METHODS[name][1]}


def answer(
    name: str, support: torch.Tensor, labels: torch.Tensor, queries: torch.Tensor
) -> torch.Tensor:
    """Predictions [episodes, queries] from features [episodes, images, d]."""
    method = NormalisedPtMap() if name == "pt-map" else METHODS[name][0](feature_normalization=2)
    answers = []
    with torch.no_grad():
        for own_support, own_labels, own_queries in zip(support, labels, queries, strict=True):
            method.process_support_set(own_support, own_labels)
            answers.append(method(own_queries).argmax(1))
    return torch.stack(answers)


def main(folder: str, size: int, episodes: int, names: list[str]) -> None:
    """Print each method's accuracy and seconds. Its TaskSampler fails on current torch."""
    model = timm.create_model(MODEL, pretrained=True, num_classes=0).eval()
    steps = [
        transforms.Resize((size, size), transforms.InterpolationMode.BICUBIC),
        transforms.ToTensor(),
    ]
    steps.append(transforms.Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"]))
    images = ImageFolder(folder, transforms.Compose(steps))
    table = predict_embeddings(DataLoader(images, batch_size=32), model)
    features, targets = torch.stack(list(table["embedding"])), np.array(images.targets)
    random = np.random.default_rng(0)
    chosen = np.array(
        [
            [
                random.choice(np.flatnonzero(targets == c), 20, False)
                for c in random.choice(len(images.classes), 5, False)
            ]
            for _ in range(episodes)
        ]
    )
    support, queries = (features[part.reshape(episodes, -1)] for part in np.split(chosen, [5], 2))
    labels = torch.arange(5).repeat_interleave(5).expand(episodes, -1)
    for name in names:
        started = time.perf_counter()
        hits = answer(name, support, labels, queries) == torch.arange(5).repeat_interleave(15)
        print(name, 100 * float(hits.float().mean()), time.perf_counter() - started)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4:])
