"""Each recipe's processor time for an image, from JPEG files to answers, beside the baseline's.

python benchmarks/cost.py [--images 64]
"""

import time
from functools import partial

import baseline_script
import torch
import typer
from common import data, print_header, print_row

from damsl_toolkit import FewShotClassifier
from damsl_toolkit.runtime.startup import own_process

N_LABELLED = 10


def main(images: int = 64) -> None:
    own_process()
    torch.set_num_threads(1)
    files = sorted(data("trashnet").glob("*/*"))
    labelled, others = files[:: len(files) // N_LABELLED], files[1::2][:images]
    labels = [file.parent.name for file in labelled]
    print_header("One core, float32", ["Recipe", "ms an image", "Of the baseline's"])
    costs = {}
    for name in ("baseline", "fast", "standard", "best"):
        if name == "baseline":
            answer = partial(baseline_script.embed, baseline_script.network())
            answer(labelled)  # As `fit` does for the others, this warms the network up.
        else:
            classifier = FewShotClassifier(name, overrides={"precision": "float32"}, device="cpu")
            answer = classifier.fit(labelled, labels).predict
        started = time.process_time()
        answer(others)
        costs[name] = 1000 * (time.process_time() - started) / len(others)
        print_row(name, costs[name], f"{costs[name] / costs['baseline']:.2f}")


if __name__ == "__main__":
    typer.run(main)
