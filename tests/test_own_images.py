import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import write_digits
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from damsl_toolkit import FewShotClassifier, UserError
from damsl_toolkit.apply.cross_validation import assign_folds
from damsl_toolkit.runtime.processor import computing


def rows(path="out.csv"):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))


def accuracy(found):
    return np.mean([row["label"] == Path(row["path"]).parent.name for row in found])


@pytest.fixture
def labelled(tmp_path):
    return write_digits(tmp_path / "labelled", 0, 5, range(4))


@pytest.fixture
def unlabelled(tmp_path):
    return write_digits(tmp_path / "unlabelled", 5, 12, range(4))


@pytest.fixture
def fit(cli, recipe):
    return lambda data, *words: cli(
        "fit", data, "-o", "m.damsl", "--recipe", recipe(head="booster"), *words
    )


def test_the_default_recipe_predicts_elsewhere_with_no_hub_and_no_store(
    cli, labelled, unlabelled, home, monkeypatch
):
    fitted = cli("fit", labelled, "-o", "m.damsl")
    assert "digit-3" in fitted.out
    assert not home.exists()
    shutil.rmtree(labelled)
    monkeypatch.setattr("damsl_plugins.backbones.hub.weights_file", None)
    assert cli("predict", "m.damsl", unlabelled, "-o", "out.csv").code == 0
    assert list(rows()[0]) == ["path", "label", "confidence", *(f"digit-{n}" for n in range(4))]
    assert accuracy(rows()) > 0.85


@pytest.mark.parametrize(
    "settings",
    [
        {"head": "booster", "augment": {"copies": 1}},
        {"finetuner": {"name": "last-block", "batch_norm": "support"}, "head": "tim"},
        {"finetuner": {"name": "full", "batch_norm": "batch", "epochs": 1}},
        {"finetuner": "linear"},
    ],
)
def test_a_reloaded_model_gives_the_same_answers_in_any_order(
    settings, recipe, labelled, unlabelled
):
    files = sorted(unlabelled.glob("*/*.png"))
    classifier = FewShotClassifier(recipe(**settings)).fit(labelled)
    answers = classifier.predict_proba(files)
    classifier.save("m.damsl")
    np.testing.assert_allclose(
        FewShotClassifier.load("m.damsl").predict_proba(files[::-1])[::-1], answers, atol=1e-4
    )
    alone = FewShotClassifier.load("m.damsl", inductive=True)
    np.testing.assert_allclose(
        alone.predict_proba(files[3]), alone.predict_proba(files[:9])[3:4], atol=1e-3
    )


def test_paths_images_arrays_and_tensors_agree(recipe, labelled, unlabelled):
    files = sorted(labelled.glob("*/*.png"))[4:]  # Leaves one class a single image.
    labels = torch.tensor([int(file.parent.name[-1]) * 10 for file in files])
    classifier = FewShotClassifier(recipe(head="booster")).fit(files, labels)
    queries = sorted(unlabelled.glob("*/*.png"))
    arrays = np.stack([np.asarray(Image.open(file)) for file in queries])
    expected = classifier.predict_proba(unlabelled)
    for form in (
        queries,
        list(map(Image.fromarray, arrays)),
        arrays,
        torch.from_numpy(arrays)[:, None] / 255,
    ):
        np.testing.assert_allclose(classifier.predict_proba(form), expected, atol=1e-3)
    assert set(classifier.predict(arrays)) == {0, 10, 20, 30}


def test_a_sorted_folder_is_mixed_before_it_is_chunked(recipe, labelled, unlabelled, monkeypatch):
    monkeypatch.setattr("damsl_toolkit.pipeline.chunks._most_queries", lambda traits: 12)
    classifier = FewShotClassifier(recipe(head="pt-map")).fit(labelled)
    truth = [file.parent.name for file in sorted(unlabelled.glob("*/*.png"))]
    assert np.mean(classifier.predict(unlabelled) == truth) > 0.6


def test_files_folders_and_globs_come_out_in_input_order(cli, fit, labelled, unlabelled):
    fit(labelled, "--no-validate")
    files = [sorted((unlabelled / f"digit-{n}").iterdir()) for n in range(4)]
    (unlabelled / "digit-0" / "Thumbs.db").write_text("junk")
    given = [files[3][0], unlabelled / "digit-2", unlabelled / "digit-[01]" / "*"]
    assert cli("predict", "m.damsl", *given, "-o", "out.csv").code == 0
    assert [row["path"] for row in rows()] == list(
        map(str, [files[3][0], *files[2], *files[0], *files[1]])
    )


def test_a_mislabelled_image_is_pointed_out(fit, tmp_path):
    data = write_digits(tmp_path / "data", 0, 12, [0, 1, 4])
    next((data / "digit-0").iterdir()).rename(data / "digit-1" / "stray.png")
    assert "digit-1/stray.png is digit-1, but looks" in fit(data).out


def test_folds_keep_groups_together_and_every_class_in_training():
    random = np.random.default_rng(0)
    for _ in range(50):
        labels = np.unique(random.integers(5, size=20), return_inverse=True)[1]
        groups = np.unique(random.integers(9, size=20), return_inverse=True)[1]
        folds = assign_folds(labels, groups)
        assert all(len(set(folds[groups == group])) == 1 for group in groups)
        assert all(set(labels[folds != fold]) == set(labels) for fold in set(folds) - {-1})
    assert np.bincount(assign_folds(np.arange(25) % 5, np.arange(25))).tolist() == [5] * 5


def test_a_class_of_one_group_cannot_be_tested(fit, labelled):
    files = sorted(labelled.glob("*/*.png"))
    lines = [
        f"{f},{f.parent.name},{'same' if f.parent.name == 'digit-0' else f.name}" for f in files
    ]
    Path("labels.csv").write_text("\n".join(["path,label,group", *lines]))
    table = fit("labels.csv").out.splitlines()
    assert ["too few" in line for line in table if line.startswith("digit-")] == [
        True,
        False,
        False,
        False,
    ]


def test_an_unreadable_image_stops_fit_but_only_marks_its_row_in_predict(
    cli, fit, labelled, unlabelled
):
    fit(labelled, "--no-validate")
    model = Path("m.damsl").read_bytes()
    for folder in (labelled, unlabelled):
        (folder / "digit-1" / "bad.png").write_text("no image")
    ran = fit(labelled)
    assert (ran.code, "bad.png" in ran.err) == (2, True)
    assert Path("m.damsl").read_bytes() == model
    ran = cli("predict", "m.damsl", unlabelled, "-o", "out.csv", "--html", "next.html")
    assert (ran.code, "bad.png" in ran.err) == (1, True)
    assert [Path(row["path"]).name for row in rows() if row["label"] == "(unreadable)"] == [
        "bad.png"
    ]
    assert len(rows()) == 49


def test_unusable_labelled_sets_are_explained(fit, labelled, tmp_path):
    assert "only 1 class" in fit(write_digits(tmp_path / "one", 0, 3, [7])).err
    (tmp_path / "empty").mkdir()
    assert "has no images" in fit(tmp_path / "empty").err
    (labelled / "forgotten").mkdir()
    assert "no images: forgotten" in fit(labelled).err
    shutil.copy(next((labelled / "digit-0").iterdir()), labelled / "forgotten")
    assert "same image has two labels" in fit(labelled).err


def test_damaged_and_newer_models_are_refused(fit, labelled):
    fit(labelled, "--no-validate")
    whole = Path("m.damsl").read_bytes()
    for content in (whole[:-100], whole[:-500] + bytes(range(250)) * 2, b""):
        Path("bad").write_bytes(content)
        with pytest.raises(UserError, match="damaged"):
            FewShotClassifier.load("bad")
    with safe_open("m.damsl", "pt") as file:
        notes = json.loads(file.metadata()["damsl_toolkit"]) | {"format": 99}
    save_file(load_file("m.damsl"), "newer", {"damsl_toolkit": json.dumps(notes)})
    with pytest.raises(UserError, match="newer release"):
        FewShotClassifier.load("newer")


def test_an_interrupted_or_misdirected_predict_loses_nothing(cli, fit, labelled, monkeypatch):
    fit(labelled, "--no-validate")
    assert "also an input" in cli("predict", "m.damsl", labelled, "-o", "m.damsl").err
    Path("out.csv").write_text("earlier")

    def interrupt(value):
        raise KeyboardInterrupt

    monkeypatch.setattr("damsl_toolkit.storage.output._cell", interrupt)
    assert cli("predict", "m.damsl", labelled, "-o", "out.csv").code != 0
    assert Path("out.csv").read_text() == "earlier"
    assert not list(Path().glob(".*partial"))


def test_names_stay_text_and_the_least_certain_come_first(cli, fit, labelled, unlabelled):
    (labelled / "digit-0").rename(labelled / "=1+1")
    (labelled / "digit-1").rename(labelled / "<img src=x> 猫")
    fit(labelled, "--no-validate")
    cli("predict", "m.damsl", unlabelled, "--closed", "-o", "out.csv", "--html", "next.html")
    assert {"'=1+1", "<img src=x> 猫"} <= {row["label"] for row in rows()} <= set(rows()[0])
    page = Path("next.html").read_text(encoding="utf-8")
    assert "&lt;img src=x&gt; 猫" in page
    assert "<img src=x>" not in page
    shown = [
        float(row["confidence"]) for row in sorted(rows(), key=lambda row: page.index(row["path"]))
    ]
    assert shown == sorted(shown)


def test_fitting_an_untrained_recipe_prints_the_train_command(cli, digits):
    ran = cli("fit", digits, "-o", "model.damsl", "--recipe", "damsl-v2", "--scale", "cpu")
    assert ran.code == 2
    assert "train damsl-v2 --source DATA --ways 10 --shots 30 --scale cpu" in ran.err


def test_of_very_many_labels_the_head_keeps_an_even_sample_and_every_class(recipe):
    random = np.random.default_rng(0)
    labels = np.repeat([0, 1, 2], [1500, 800, 3])
    images = (60 * np.eye(3)[labels, None, None] + random.integers(0, 150, (2303, 8, 8, 3))).astype(
        np.uint8
    )
    FewShotClassifier(recipe(head="booster")).fit(images, labels).save("m.damsl")
    assert load_file("m.damsl")["support.labels"].bincount().tolist() == [1197, 800, 3]
    assert FewShotClassifier.load("m.damsl").score(images[-1000::9], labels[-1000::9]) > 0.95


def test_decoding_on_several_threads_keeps_the_order_and_names_each_bad_file(
    fit, cli, labelled, unlabelled
):
    fit(labelled)
    files = sorted(unlabelled.glob("*/*"))
    for file in files[5::20]:
        file.write_bytes(file.read_bytes()[:40])
    found = []
    for threads in (1, 3):
        with computing(threads):
            ran = cli("predict", "m.damsl", *files, "-o", "out.csv")
        assert all(str(file) in ran.err for file in files[5::20])
        found.append([row["label"] for row in rows()])
    assert found[0] == found[1]
    assert [n for n, label in enumerate(found[1]) if label == "(unreadable)"] == [5, 25, 45]
