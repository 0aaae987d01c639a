"""Labels images with an exported model, as a deployer would. It imports nothing of the toolkit.

python benchmarks/exported_labels.py MODEL.onnx IMAGE...
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
from PIL import Image, ImageOps


def main(model: str, *files: str) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # An image a core is faster than all cores on each image.
    session = onnxruntime.InferenceSession(model, options)
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])

    def answer(file: str) -> tuple[str, str]:
        image = ImageOps.exif_transpose(Image.open(file)).convert("RGB")
        probabilities, unknown = session.run(None, {"images": np.asarray(image)[None]})
        best = classes[probabilities[0].argmax()]
        return "(unknown)" if unknown[0] > 0.5 else best, best

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        labels, best = zip(*threads.map(answer, files), strict=True)
    print(json.dumps({"labels": labels, "best": best}))


if __name__ == "__main__":
    main(*sys.argv[1:])
