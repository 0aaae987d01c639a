"""`export`: the ONNX file answers as `predict --inductive` does, or is not written."""

import csv
import json
import subprocess
import sys
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import tifffile
import yaml
from conftest import TINY, write_digits
from onnx import numpy_helper
from PIL import Image

from damsl_registry import UserError
from damsl_registry.contracts import View
from damsl_toolkit import FewShotClassifier
from damsl_toolkit.apply.export import graphs, writing
from damsl_toolkit.apply.export.translation import Translation, load_in_float32
from damsl_toolkit.data.pictures import Picture
from damsl_toolkit.runtime.workspace import Workspace

TINY_VIT = {"name": "timm", "model": "test_vit", "pretrained": False, "size": 32, "depths": []}
WITHOUT_TORCH = """
import json, sys
sys.modules.update(torch=None, damsl_toolkit=None)
import numpy as np, onnxruntime
from PIL import Image

session = onnxruntime.InferenceSession(sys.argv[1])
images = np.stack([Image.open(file).convert("RGB") for file in sys.argv[2:]])
outputs = [output.tolist() for output in session.run(None, {"images": images})]
print(json.dumps([json.loads(session.get_modelmeta().custom_metadata_map["classes"]), *outputs]))
"""
PLUGIN = """
from damsl_registry import Component, hookimpl
from damsl_registry.contracts import Head

class Branching(Head):
    def forward(self, task):
        scores = task.query_scores.mean(2)
        return scores if scores.sum() > 0 else 2 * scores

@hookimpl
def damsl_heads():
    return [Component("branching", "Looks at a value", Branching)]
"""


@pytest.fixture(scope="module")
def boosted(tmp_path_factory):
    """Two backbones, the booster and a pool, translated once: it takes some seconds."""
    folder = tmp_path_factory.mktemp("export")
    backbones = [TINY | {"zoom": 1.3, "depths": []}, TINY_VIT]
    encoders = [{"backbone": backbone, "finetuner": "ridge"} for backbone in backbones]
    (folder / "two.yaml").write_text(yaml.safe_dump({"encoders": encoders, "head": "booster"}))
    labelled = write_digits(folder / "labelled", 0, 5, range(4))
    pool = write_digits(folder / "pool", 5, 8, range(4))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DAMSL_HOME", str(folder / "home"))
        classifier = FewShotClassifier(folder / "two.yaml", overrides={"precision": "float32"})
        classifier.fit(labelled, unlabelled=pool).save(folder / "model.damsl")
        workspace = Workspace.open(device="cpu")
    model = load_in_float32(workspace, folder / "model.damsl")
    assert model.fitted.pool
    queries = sorted(write_digits(folder / "queries", 20, 6, range(6)).glob("*/*"))
    translation = Translation.of(workspace, folder / "model.damsl")
    writing.write(folder / "model.onnx", model, translation)
    return SimpleNamespace(folder=folder, model=model, translation=translation, queries=queries)


def run(file, images):
    return onnxruntime.InferenceSession(file).run(None, {"images": images})


def pixels_of(files):
    return np.stack([Image.open(file).convert("RGB") for file in files])


def test_without_torch_the_file_answers_as_predict_does(boosted, cli):
    model, file = boosted.folder / "model.damsl", boosted.folder / "model.onnx"
    assert cli("predict", model, *boosted.queries, "--inductive", "-o", "out.csv").code == 0
    header, *rows = csv.reader(Path("out.csv").read_text().splitlines())
    command = [sys.executable, "-c", WITHOUT_TORCH, file, *boosted.queries]
    classes, probabilities, unknown = json.loads(subprocess.check_output(command))

    assert classes == header[3:]
    assert np.allclose(probabilities, np.array([row[3:] for row in rows], float), atol=0.01)
    labels = [
        "(unknown)" if chance > 0.5 else classes[np.argmax(row)]
        for row, chance in zip(probabilities, unknown, strict=True)
    ]
    assert labels == [row[1] for row in rows]
    assert len(set(labels)) >= 4
    pictures = [Picture(query, "") for query in boosted.queries]
    assert np.allclose(unknown, boosted.model.answer(pictures, True).unknown, atol=0.01)


def test_the_file_has_one_free_input_and_nothing_of_this_machine(boosted):
    file = boosted.folder / "model.onnx"
    session = onnxruntime.InferenceSession(file)
    (given,) = session.get_inputs()
    assert (given.type, given.shape) == ("tensor(uint8)", ["n", "height", "width", 3])
    outputs = {output.name: output.shape for output in session.get_outputs()}
    assert list(outputs.items()) == [("probabilities", ["n", 4]), ("unknown", ["n"])]
    assert b"tracing.py" not in file.read_bytes()
    assert str(boosted.folder).encode() not in file.read_bytes()


def test_int8_is_smaller_and_close_and_answers_each_image_on_its_own(boosted):
    writing.write(Path("int8.onnx"), boosted.model, boosted.translation.in_int8())
    exact, images = boosted.folder / "model.onnx", pixels_of(boosted.queries)
    assert Path("int8.onnx").stat().st_size < 0.75 * exact.stat().st_size
    together = run("int8.onnx", images)[0]
    assert 0 < np.abs(together - run(exact, images)[0]).mean() < 0.02
    assert np.allclose(run("int8.onnx", images[:1])[0], together[:1], atol=1e-5)


def test_int8_leaves_the_first_sixth_of_the_products(boosted):
    """The tiny transformer has 6 blocks of 4."""
    transformer = boosted.translation.in_int8().backbones[1]
    weights = {tensor.name for tensor in transformer.initializer}
    products = [node for node in transformer.node if node.op_type.startswith("MatMul")]
    kinds = [node.op_type for node in products if node.input[1] in weights]
    assert kinds == ["MatMul"] * 4 + ["MatMulInteger"] * 20


@pytest.mark.parametrize(("part", "said"), [("head", "answers"), ("backbone", "features")])
def test_a_wrong_translation_leaves_the_old_file(boosted, part, said):
    head, backbones = deepcopy((boosted.translation.head, boosted.translation.backbones))
    for tensor in (head if part == "head" else backbones[1]).initializer:
        if (values := numpy_helper.to_array(tensor)).ndim == 2 and values.dtype == np.float32:
            tensor.CopyFrom(numpy_helper.from_array(values[::-1], tensor.name))
    wrong = replace(boosted.translation, head=head, backbones=backbones)
    Path("old.onnx").write_text("old")
    with pytest.raises(UserError, match=f"Nothing was written.*other {said}"):
        writing.write(Path("old.onnx"), boosted.model, wrong)
    assert Path("old.onnx").read_text() == "old"


@pytest.mark.parametrize("shape", [(8, 8), (40, 40), (384, 512), (300, 100), (20, 90)])
@pytest.mark.parametrize("resize", ["square", "short-side"])
def test_resizing_matches_the_toolkits(shape, resize):
    patches = np.random.default_rng(0).integers(50, 200, (9, 9, 3), np.uint8)
    image = np.asarray(Image.fromarray(patches).resize(shape))
    resizing = graphs.as_model(graphs.resizing_graph(View(32, 1.25, resize=resize)))
    ((found,),) = run(resizing.SerializeToString(), image[None])
    right = Picture(image, "").pixels(40, resize).numpy()[4:36, 4:36]
    assert np.abs(found.astype(int) - right).max() <= 1


def test_the_command_says_how_to_convert_deep_images_with_bands(cli, recipe):
    random = np.random.default_rng(0)
    images = random.integers(1000, 3000, (8, 12, 12, 5), np.uint16)
    for number, image in enumerate(images):
        Path("labelled", "é,"[number % 2]).mkdir(parents=True, exist_ok=True)
        file = Path("labelled", "é,"[number % 2], f"{number}.tif")
        tifffile.imwrite(file, image, photometric="minisblack", planarconfig="contig")
    own = recipe(finetuner="prototype", head="simpleshot", precision="float32")
    fit = ["fit", "labelled", "--recipe", own, "--bands", "4,3,2", "--no-validate"]
    assert cli(*fit, "-o", "model.damsl").code == 0
    ran = cli("export", "model.damsl", "-o", "model.onnx", "--int8")
    assert ran.code == 0, ran.err
    assert "give it 4, 3, 2 as red, green and blue" in ran.out
    assert "Scale int16 images" in ran.out
    assert "--int8 changed nothing" in ran.out

    metadata = onnxruntime.InferenceSession("model.onnx").get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == [",", "é"]
    decoding = json.loads(metadata["decoding"])
    black, white = decoding["scales"]["int16"]
    colours = images[..., np.array(decoding["bands"]) - 1]
    converted = ((colours - black) * 255 / (white - black)).round().clip(0, 255).astype(np.uint8)
    (probabilities,) = run("model.onnx", converted)  # This head has no "unknown".
    right = FewShotClassifier.load("model.damsl", inductive=True).predict_proba(list(images))
    assert np.allclose(probabilities, right, atol=0.01)


@pytest.mark.parametrize(
    ("parts", "said"),
    [
        ({"finetuner": "last-block"}, "'last-block' does not work on frozen features"),
        ({"head": "label-propagation"}, "cannot answer an image without the others"),
        ({"head": "dn4"}, "needs feature maps"),
        ({"head": "branching"}, "'branching', or a fine-tuner, cannot be translated"),
    ],
)
def test_what_cannot_be_exported_is_refused(cli, recipe, tmp_path, parts, said):
    Path("branching.py").write_text(PLUGIN)
    labelled, plugin = write_digits(tmp_path / "two", 0, 2, range(2)), ["--plugin", "branching.py"]
    fit = ["fit", labelled, "--recipe", recipe(**parts), "--no-validate", *plugin]
    assert cli(*fit, "-o", "model.damsl").code == 0
    ran = cli("export", "model.damsl", "-o", "model.onnx", *plugin)
    assert (ran.code, Path("model.onnx").exists()) == (2, False)
    _, error = ran.err.splitlines()
    assert said in error


def test_the_model_is_not_overwritten_and_a_missing_extra_is_named(cli, monkeypatch):
    Path("model.damsl").write_text("mine")
    assert "also an input" in cli("export", "model.damsl", "-o", "model.damsl").err
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    assert "damsl-toolkit[export]" in cli("export", "model.damsl", "-o", "model.onnx").err
