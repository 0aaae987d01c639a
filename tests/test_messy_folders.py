"""The booster on folders as users have them, with `fast` on real handwriting."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_sample_image

from damsl_toolkit import FewShotClassifier

both_modes = pytest.mark.parametrize("inductive", [False, True])
DIGITS = load_digits()
CLASSES = [0, 3, 4, 7]


def digits_of(label, start, count):
    images = DIGITS.images[DIGITS.target == label][start : start + count]
    return list((images * 15).astype(np.uint8))


@pytest.fixture(scope="module")
def classifier():
    images = [image for label in CLASSES for image in digits_of(label, 0, 50)[::10]]
    return FewShotClassifier("fast", device="cpu").fit(images, np.repeat(CLASSES, 5))


def junk():
    random = np.random.default_rng(0)
    blanks = [np.full((32, 32, 3), level, np.uint8) for level in (0, 128, 255)]
    photos = [load_sample_image(name) for name in ("china.jpg", "flower.jpg")]
    corners = random.integers(0, 250, (4, 2))
    return blanks + [photo[y : y + 160, x : x + 160] for photo in photos for y, x in corners]


@both_modes
def test_junk_is_unknown_alone_and_mixed_in_and_digits_are_not(inductive, classifier):
    classifier.inductive = inductive
    known = [image for label in CLASSES for image in digits_of(label, 60, 10)]
    mixed = classifier.table(known + junk())["label"] == "(unknown)"
    assert mixed[len(known) :].all()
    assert mixed[: len(known)].sum() <= 2
    assert (classifier.table(junk())["label"] == "(unknown)").all()


def test_a_folder_from_another_camera_is_not_taken_for_strangers(classifier):
    classifier.inductive = False
    random = np.random.default_rng(0)
    images = np.array([image for label in CLASSES for image in digits_of(label, 60, 12)])
    tinted = 30 + images[..., None] * [0.8, 0.7, 0.55] + random.normal(0, 3, (*images.shape, 3))
    answers = classifier.table(list(tinted.astype(np.uint8)))["label"]
    assert np.mean(answers == "(unknown)") <= 0.05
    assert np.mean(answers == np.repeat(CLASSES, 12)) >= 0.85


def test_one_image_of_each_other_class_is_found_in_a_folder_of_one(classifier):
    classifier.inductive = False
    images = digits_of(0, 60, 36) + [digits_of(label, 60, 1)[0] for label in CLASSES[1:]]
    assert classifier.predict(images).tolist() == [0] * 36 + CLASSES[1:]


def test_near_identical_frames_do_not_make_an_answer_surer(classifier):
    classifier.inductive = False
    random = np.random.default_rng(0)
    known = [image for label in CLASSES for image in digits_of(label, 60, 10)]
    doubtful = [image for label in (8, 9) for image in digits_of(label, 0, 2)]
    frames = [image + random.integers(0, 3, image.shape, np.uint8) for image in doubtful * 6]
    once, often = (
        classifier.predict_proba(known + doubtful + more)[len(known) :][: len(doubtful)].max(1)
        for more in ([], frames)
    )
    assert often.mean() < once.mean() + 0.03


def test_one_label_is_heard_beside_many():
    images, labels = digits_of(4, 0, 1) + digits_of(0, 0, 60), [4] + [0] * 60
    lopsided = FewShotClassifier("fast", inductive=True, device="cpu").fit(images, labels)
    assert np.mean(lopsided.predict(digits_of(4, 60, 10)) == 4) >= 0.5
    assert np.mean(lopsided.predict(digits_of(0, 60, 30)) == 0) >= 0.9
