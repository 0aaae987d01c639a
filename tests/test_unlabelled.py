"""Several inputs to `fit`, the pool of unlabelled images, and the estimate of accuracy."""

import csv
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import write_digits

from damsl_toolkit import FewShotClassifier
from damsl_toolkit.apply.cross_validation import CrossValidation, assign_folds
from damsl_toolkit.apply.estimate import effective_size, estimate
from damsl_toolkit.apply.teaching import MOST_A_CLASS, MOST_SUPPORT, choose
from damsl_toolkit.data.pictures import Picture
from damsl_toolkit.pipeline.heads import Answers
from damsl_toolkit.pipeline.images import PictureSet


def files_of(folder):
    return sorted(folder.glob("*/*.png"))


def write_labels(name, rows, header=("path", "label")):
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return name


@pytest.fixture
def labelled(tmp_path):
    return write_digits(tmp_path / "labelled", 0, 2, range(4))


@pytest.fixture
def pool(tmp_path):
    return write_digits(tmp_path / "pool", 5, 15, range(4))


@pytest.fixture
def others(tmp_path):
    return files_of(write_digits(tmp_path / "others", 20, 25, range(4)))


@pytest.fixture
def booster(recipe):
    return recipe(head="booster")


@pytest.fixture
def fit(cli, booster):
    return lambda *words: cli("fit", "-o", "m.damsl", "--recipe", booster, *words)


def test_a_pool_helps_single_images_and_keeps_them_no_surer_than_right(booster, digits):
    files = np.array(files_of(digits)).reshape(10, 30)  # [classes, images]
    classifier, random = FewShotClassifier(booster, inductive=True), np.random.default_rng(0)
    plain, taught, confidence = [], [], []
    for _ in range(8):
        own = random.permuted(files[random.choice(10, 4, replace=False)], axis=1)
        queries, truth = own[:, 20:].ravel(), np.repeat(range(4), 10)
        plain.append(classifier.fit(own[:, 0], range(4)).score(queries, truth))
        taught.append(
            classifier.fit(own[:, 0], range(4), own[:, 1:20].ravel()).score(queries, truth)
        )
        confidence.append(classifier.predict_proba(queries).max(1).mean())
    assert np.mean(taught) > np.mean(plain) + 0.02
    assert np.mean(confidence) < np.mean(taught) + 0.1


def test_a_pool_has_no_say_in_what_is_unknown(booster, labelled, pool, others):
    pictures = [Picture(file, "") for file in others]
    plain, taught = (FewShotClassifier(booster).fit(labelled, unlabelled=u) for u in (None, pool))
    for inductive in (True, False):
        first, second = (each.model_.answer(pictures, inductive) for each in (plain, taught))
        np.testing.assert_allclose(first.unknown, second.unknown, atol=1e-5)
        assert not np.allclose(first.probabilities, second.probabilities, atol=1e-2)


def test_a_pool_is_saved_and_its_order_does_not_matter(booster, labelled, pool, others):
    first = FewShotClassifier(booster).fit(labelled, unlabelled=files_of(pool)[::-1])
    FewShotClassifier(booster).fit(labelled, unlabelled=pool).save("m.damsl")
    loaded = FewShotClassifier.load("m.damsl")
    np.testing.assert_allclose(loaded.predict_proba(others), first.predict_proba(others), atol=1e-4)
    loaded.set_params(inductive=True)
    alone = loaded.predict_proba(others[3])
    np.testing.assert_allclose(loaded.predict_proba(others)[3:4], alone, atol=1e-3)
    np.testing.assert_allclose(first.predict_proba(others[3]), alone, atol=0.02)


def test_an_image_of_the_pool_does_not_confirm_its_own_guess(booster, labelled, pool):
    as_a_batch = FewShotClassifier(booster).fit(labelled).predict_proba(pool)
    taught = FewShotClassifier(booster, inductive=True).fit(labelled, unlabelled=pool)
    same = np.isclose(taught.predict_proba(pool), as_a_batch, atol=1e-4).all(1)
    assert same.sum() >= len(taught.model_.fitted.pool) > 30


def test_doubtful_images_are_kept_but_strangers_and_a_glut_of_one_class_are_not():
    guesses = np.repeat([0, 1, 2, 1, 2], [200, 4, 4, 5, 5])
    probabilities = np.eye(3)[guesses] * 0.85 + 0.05
    probabilities[-5:] = [0.3, 0.3, 0.4]
    unknown = np.repeat([0.1, 0.9, 0.1], [208, 5, 5])
    kept = choose(Answers(probabilities, unknown), np.array([1, 1, 1]))
    assert not set(kept) & set(range(208, 213))
    assert np.bincount(guesses[kept]).tolist() == [MOST_A_CLASS, 4, 9]


@pytest.mark.parametrize("shots", [1, 50, 58, 60])
def test_guesses_never_push_a_label_out_of_the_support_set(shots):
    answers = Answers(np.eye(10)[np.arange(1000) % 10], None)
    kept = choose(answers, np.full(10, shots))
    assert len(kept) == min(10 * MOST_A_CLASS, MOST_SUPPORT - 10 * shots)


def test_a_large_pool_is_sampled_and_a_bad_file_is_left_out(fit, tmp_path, monkeypatch):
    two = write_digits(tmp_path / "two", 0, 2, range(2))
    large = write_digits(tmp_path / "large", 2, 110, range(2))
    ran = fit(two, "--unlabelled", large, "--no-validate")
    assert "Drew 200 of the 220 unlabelled images" in ran.out
    Path("bad.png").write_text("no image")
    ran = fit(two, "--unlabelled", "bad.png", "--unlabelled", large / "*/00*", "--no-validate")
    assert "1 left out as unlabelled images that cannot be read" in ran.out
    assert "keeping" in ran.out


def test_a_recipe_that_cannot_use_a_pool_says_so(recipe, labelled, pool):
    with pytest.warns(UserWarning, match="learnt nothing from the 60 unlabelled"):
        FewShotClassifier(recipe()).fit(labelled, unlabelled=pool)


def test_the_output_may_not_replace_an_unlabelled_image(cli, booster, labelled, pool):
    ran = cli("fit", labelled, "--unlabelled", pool, "-o", files_of(pool)[0], "--recipe", booster)
    assert "also an input" in ran.err


def test_folders_and_files_are_joined_and_rows_without_a_label_are_the_pool(fit, labelled, pool):
    files = files_of(pool)
    some = write_labels(
        "some.csv", [(files[0], "digit-0"), (files[1], "(unknown)"), (files[2], "")]
    )
    none = write_labels("none.csv", [(file, "") for file in files + files_of(labelled)])
    assert re.search(r"on 9 images of 4 .* of 58 unlabelled", fit(labelled, some, none).out)
    assert FewShotClassifier.load("m.damsl").model_.stranger_digests == [
        Picture(files[1], "").digest
    ]
    assert fit(none, none).code == 2
    assert "same image has two" in fit(some, write_labels("b.csv", [(files[0], "digit-1")])).err
    assert "letter case" in fit(labelled, write_labels("c.csv", [(files[0], "Digit-0")])).err


def test_a_group_holds_across_inputs(fit, labelled, pool):
    files = [*files_of(labelled)[:2], files_of(pool)[0]]
    header = "path", "label", "group"
    first = write_labels("a.csv", [(file, "digit-0", "Ann") for file in files[:2]], header)
    second = write_labels("b.csv", [(files[2], "digit-0", "Ann")], header)
    assert "too few to test: digit-0." in fit(labelled, first, second).out


def test_validation_tests_labels_alone_and_runs_no_backbone_again(fit, labelled, pool, monkeypatch):
    passes, compute = [], PictureSet._compute

    def counted(self, output, pictures, copy):
        passes.extend(pictures)
        return compute(self, output, pictures, copy)

    monkeypatch.setattr(PictureSet, "_compute", counted)
    shutil.copytree(labelled, pool / "copies")
    out = fit(labelled, "--unlabelled", pool).out
    assert len(passes) == 8 + 60
    assert len(re.findall(r"\d of 2\s*$", out, re.MULTILINE)) == 4
    middle, low, high = map(int, re.search(r"(\d+)% \(90% interval (\d+) to (\d+)", out).groups())
    assert low < middle <= high
    assert high - low > 15


def test_one_label_a_class_tells_no_accuracy(fit, tmp_path):
    out = fit(write_digits(tmp_path / "one", 0, 1, range(3))).out
    assert "cannot be told" in out
    assert "Expected" not in out


def validated(hits, n_way=4):
    labels, groups = np.arange(len(hits)) % n_way, np.arange(len(hits))
    folds = assign_folds(labels, groups)
    return CrossValidation(labels, groups, folds, np.zeros((len(hits), n_way)), hits)


def test_the_allowance_shrinks_with_more_labels_and_gives_guessing_nothing():
    few, many = (estimate(validated(np.arange(n) % 4 > 0)) for n in (8, 400))
    assert few.low < many.low < 75 < many.accuracy < 78 < few.accuracy < few.high
    assert few.low == pytest.approx(24.9, abs=0.1)  # The exact bound for 3 of 4.
    assert estimate(validated(np.arange(8) % 4 == 0)).accuracy == 25


def test_images_that_fail_with_their_group_count_as_one():
    groups = np.repeat(np.arange(8), 10)
    assert effective_size(groups > 1, groups) == pytest.approx(8)
    assert effective_size(np.arange(80) % 10 > 1, groups) == pytest.approx(80)
    assert effective_size(groups >= 0, groups) == 8
