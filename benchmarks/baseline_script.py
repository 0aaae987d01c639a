"""What a practitioner writes in place of the toolkit: DINOv2-S and logistic regression.

python benchmarks/baseline_script.py fit MODEL.joblib CLASS/IMAGE...
python benchmarks/baseline_script.py predict MODEL.joblib IMAGE...
"""

import sys
from pathlib import Path

import joblib
import timm
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from torchvision.transforms import v2

BATCH, SIZE = 32, 224
PREPARE = v2.Compose(
    [
        v2.Resize((SIZE, SIZE)),
        v2.ToImage(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD),
    ]
)


def network() -> torch.nn.Module:
    name = "vit_small_patch14_dinov2.lvd142m"
    return timm.create_model(name, pretrained=True, img_size=SIZE).eval()


@torch.no_grad()
def embed(model: torch.nn.Module, files: list) -> torch.Tensor:
    outputs = []
    for start in range(0, len(files), BATCH):
        images = [PREPARE(Image.open(file).convert("RGB")) for file in files[start : start + BATCH]]
        outputs.append(model(torch.stack(images)))
    return torch.nn.functional.normalize(torch.cat(outputs))


def main(verb: str, saved: str, *files: str) -> None:
    rows = embed(network(), list(files)).numpy()
    if verb == "fit":
        labels = [Path(file).parent.name for file in files]
        joblib.dump(LogisticRegression(C=10).fit(rows, labels), saved)
    else:
        print(*joblib.load(saved).predict(rows), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
