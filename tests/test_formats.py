"""Saved files. Release 0.1.0 wrote those named v1, so never make them again."""

import csv
import json
import platform
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import write_digits

import damsl_toolkit
from damsl_toolkit import FewShotClassifier, UserError
from damsl_toolkit.apply.model import Model
from damsl_toolkit.pipeline.weights import WeightsFinder
from damsl_toolkit.recipes.resolving import Changes, resolve_one
from damsl_toolkit.runtime.workspace import Workspace
from damsl_toolkit.storage.formats import read_notes

FIXTURES = Path(__file__).parent / "fixtures"


def test_a_version_1_model_gives_its_recorded_classes_with_todays_booster(tmp_path):
    model = FewShotClassifier.load(FIXTURES / "model-v1.damsl")
    found = model.predict_proba(write_digits(tmp_path / "images", 5, 3, range(3)))
    assert model.classes_.tolist() == ["digit-0", "digit-1", "digit-2"]
    recorded = np.array(json.loads((FIXTURES / "model-v1.json").read_text()))
    assert found.argmax(1).tolist() == recorded.argmax(1).tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    assert found.max(1).mean() > 0.8


def test_a_version_1_run_folder_is_reported_whole(cli):
    assert cli("report", FIXTURES / "run-v1", "-o", "report.html").code == 0
    assert cli("report", FIXTURES / "run-v1", "-o", "report.csv").code == 0
    (row,) = csv.DictReader(Path("report.csv").read_text().splitlines())
    stored = json.loads(next((FIXTURES / "run-v1" / "results").iterdir()).read_text())
    assert (row["recipe"], row["dataset"], row["episodes"]) == ("tiny", "digits", "3")
    assert float(row["accuracy"]) == pytest.approx(stored["accuracy"], abs=1e-3)


def test_version_1_head_weights_still_serve(recipe, digits):
    head = {"name": "score-protonet", "weights": str(FIXTURES / "head-v1.safetensors")}
    (result,) = damsl_toolkit.evaluate(recipe(head=head), digits, episodes=5, workers=1)
    assert result.accuracy > 60


def test_trained_weights_keep_their_place_in_the_store(home):
    """A change to these names would orphan what users have trained."""
    workspace = Workspace.open()
    finder = WeightsFinder(
        workspace, resolve_one(workspace.registry, "damsl-v1", Changes(source="digits"))
    )
    encoder = finder.recipe.encoders[1]
    paths = (
        finder.encoder_path(encoder.backbone, encoder.pretraining),
        finder.head_path(5, 5, "balanced"),
    )
    assert [path.relative_to(home).as_posix() for path in paths] == [
        "weights/resnet10-maml-0a43505940f0efc68e614bc1/17242083cdfc934c8aaf95b9.safetensors",
        "weights/gnn-ab8f01fc0125412d90773e7f/17242083cdfc934c8aaf95b9-5way-5shot-balanced.safetensors",
    ]


@pytest.fixture
def labelled(tmp_path):
    return write_digits(tmp_path / "labelled", 0, 3, range(3))


def load(path, *plugins):
    return Model.load(Workspace.open(plugins), Path(path))


def test_a_version_1_model_is_saved_again_as_version_2(labelled):
    old = FewShotClassifier.load(FIXTURES / "model-v1.damsl")
    old.save("m.damsl")
    notes = read_notes(Path("m.damsl"), "model")
    assert (notes["format"], notes["provenance"]["engine"]) == (2, 1)
    again = FewShotClassifier.load("m.damsl")
    np.testing.assert_array_equal(again.predict_proba(labelled), old.predict_proba(labelled))


def test_a_model_records_what_it_was_fitted_with(labelled):
    changes = {
        "precision": "float32",
        "encoders.*.backbone.size": 32,
        "encoders.*.finetuner": "prototype",
    }
    FewShotClassifier("l-ensem-pretrained", overrides=changes, device="cpu").fit(labelled).save("m")
    load("m").save(Path("again"))
    record = read_notes(Path("again"), "model")["provenance"]
    assert (record["device"], record["precision"]) == ("cpu", "float32")
    assert set(record["components"]) == {
        "backbone timm",
        "finetuner prototype",
        "head linear-ensemble",
    }
    assert record["libraries"]["python"] == platform.python_version()
    assert record["libraries"]["damsl-toolkit"]
    assert len(set(record["revisions"]) - {None}) == 2


def test_a_changed_byte_anywhere_in_a_model_is_damage(recipe, labelled):
    FewShotClassifier(recipe()).fit(labelled).save("m.damsl")
    whole, workspace = Path("m.damsl").read_bytes(), Workspace.open()
    header = 8 + int.from_bytes(whole[:8], "little")
    random = np.random.default_rng(0)
    stamp = whole.index(b"kind")
    places = [*range(stamp, stamp + 40), *random.integers(header, size=250)]
    for place in [*places, *random.integers(header, len(whole), size=10)]:
        changed = bytearray(whole)
        changed[place] ^= random.choice([1, 2, 3, 4, 32])
        Path("bad").write_bytes(changed)
        is_format = whole[:place].endswith(rb"\"format\": ")  # A higher one cannot be checked.
        with pytest.raises(UserError, match="damaged|newer" if is_format else "damaged"):
            Model.load(workspace, Path("bad"))


@pytest.mark.parametrize(
    "labels", [[10, 2, 33], [0.5, -1.0, 2.0], [True, False, True], list("b1a")]
)
def test_a_model_keeps_its_labels_types_and_order(labels, recipe, labelled):
    files = sorted(labelled.glob("*/*.png"))[::3]
    fitted = FewShotClassifier(recipe()).fit(files, labels)
    fitted.save("m.damsl")
    loaded = FewShotClassifier.load("m.damsl")
    assert repr(loaded.classes_) == repr(fitted.classes_)
    assert repr(loaded.predict(files).tolist()) == repr(labels)


def test_a_newer_untrainable_head_replaces_the_saved_one(recipe, labelled):
    source = (FIXTURES / "asking.py").read_text()
    Path("first.py").write_text(source)
    Path("edited.py").write_text(source.replace("float(HEAD_VERSION)", "7.0"))
    Path("second.py").write_text(source.replace("HEAD_VERSION = 1", "HEAD_VERSION = 2"))
    FewShotClassifier(recipe(head="doubting"), plugins=["first.py"]).fit(labelled).save("m")
    assert load("m", "edited.py").fitted.head.odds == 1
    assert load("m", "second.py").fitted.head.odds == 2
    load("m", "second.py").save(Path("upgraded"))
    with pytest.raises(UserError, match="version 2 of the head 'doubting', and version 1 is"):
        load("upgraded", "first.py")


def test_a_version_1_models_head_counts_as_version_1(monkeypatch):
    workspace, path = Workspace.open(), FIXTURES / "model-v1.damsl"
    head = Model.load(workspace, path).recipe.head
    find = workspace.registry.with_options

    class Newer(torch.nn.Module):
        def __init__(self, options, layout):
            super().__init__()
            self.shipped = torch.nn.Buffer(torch.ones(1))

    newer = replace(workspace.registry.component("head", head.name), version=99, target=Newer)
    component = workspace.registry.component
    monkeypatch.setattr(
        workspace.registry,
        "with_options",
        lambda kind, name: (newer, {}) if kind == "head" else find(kind, name),
    )
    monkeypatch.setattr(
        workspace.registry,
        "component",
        lambda kind, name: newer if kind == "head" else component(kind, name),
    )
    model = Model.load(workspace, path)
    assert list(model.fitted.head.state_dict()) == ["shipped"]
    assert model.provenance["components"] == {f"head {head.name}": 99}
