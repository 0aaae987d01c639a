"""Labels images with an exported model, as a deployer would. It imports nothing of the toolkit.

python benchmarks/exported_labels.py MODEL.onnx IMAGE...
"""

import json
import os
import sys

import numpy as np
import onnxruntime
from PIL import Image, ImageOps


def main(model: str, *files: str) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", 0))  # 0 is all cores.
    session = onnxruntime.InferenceSession(model, options)
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    best, labels = [], []
    for file in files:
        image = ImageOps.exif_transpose(Image.open(file)).convert("RGB")
        probabilities, unknown = session.run(None, {"images": np.asarray(image)[None]})
        best.append(classes[probabilities[0].argmax()])
        labels.append("(unknown)" if unknown[0] > 0.5 else best[-1])
    print(json.dumps({"labels": labels, "best": best}))


if __name__ == "__main__":
    main(*sys.argv[1:])
