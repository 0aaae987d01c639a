"""Choosing the images to label."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import write_digits
from PIL import Image

from damsl_toolkit.apply.labelling import sampling, suggesting
from damsl_toolkit.apply.labelling.coverage import choose_covering


@pytest.fixture
def suggest(cli, recipe):
    def run(*words, model=None):
        source = ["--model", model] if model else ["--recipe", recipe()]
        ran = cli("suggest", *words, *source, "-o", "next.csv")
        assert ran.code == 0, ran.err
        return [
            Path(row["path"]) for row in csv.DictReader(Path("next.csv").read_text().split("\n"))
        ]

    return run


def with_twins(folder):
    """Each image gets a copy and a noisy frame. Their names start alike."""
    random = np.random.default_rng(0)
    for file in sorted(folder.glob("*/*.png")):
        shutil.copy(file, file.with_stem(f"{file.stem}-copy"))
        pixels = np.asarray(Image.open(file)) + random.integers(0, 4, (8, 8), np.uint8)
        Image.fromarray(pixels).save(file.with_stem(f"{file.stem}-frame"))
    return folder


def test_each_choice_is_the_one_that_covers_most():
    random = np.random.default_rng(0)
    points = random.normal(size=(60, 5))
    similarity, weights = points @ points.T, random.random(60)
    covered, allowed = similarity[0], np.arange(60) > 0
    chosen = choose_covering(similarity, covered, weights, allowed, lambda _: ~allowed, 8)
    for best in chosen:
        assert best == (np.maximum(similarity, covered) @ weights).argmax()
        covered = np.maximum(covered, similarity[best])


def test_a_few_suggestions_show_every_kind_of_an_uneven_folder(suggest):
    random = np.random.default_rng(0)
    Path("photos").mkdir()
    for kind, count in enumerate([30, 30, 8]):
        for number in range(count):
            pixels = random.integers(0, 120, (16, 16, 3), np.uint8)
            pixels[..., kind] += 130
            Image.fromarray(pixels).save(f"photos/{kind}-{number}.png")
    assert {file.name[0] for file in suggest("photos", "-n", 3)} == set("012")


@pytest.mark.parametrize("finetuner", ["ridge", {"name": "last-block", "epochs": 1}])
def test_no_labelled_image_twin_or_second_blank_is_suggested(cli, recipe, suggest, finetuner):
    photos = with_twins(write_digits(Path("photos"), 0, 5, range(4)))
    for level in range(0, 250, 10):
        Image.new("L", (8, 8), level).save(photos / f"none{level}.png")
    (photos / "bad.png").write_text("no image")
    first = suggest(photos, "-n", 100)
    assert len({file.name[:4] for file in first}) == len(first) > 10
    labelled = [file for file in first if file.parent.name != "photos"][:6]
    rows = [f"{file},{file.parent.name}" for file in labelled[1:]] + [f"{labelled[0]},(unknown)"]
    Path("next.csv").write_text("\n".join(["path,label", *rows]))
    tuned = recipe("tuned", finetuner)
    assert cli("fit", "next.csv", "-o", "m.damsl", "--recipe", tuned, "--no-validate").code == 0
    second = suggest(photos, "-n", 100, model="m.damsl")
    names = [file.name[:4] for file in labelled + second]
    assert len(set(names)) == len(names) > 10
    assert "none" not in names
    assert len(Path("next-checked.csv").read_text().splitlines()) == 7


def test_twins_of_labelled_images_in_another_folder_are_not_suggested(cli, recipe, suggest):
    labelled = write_digits(Path("labelled"), 0, 2, range(4))
    cli("fit", labelled, "-o", "m.damsl", "--recipe", recipe(), "--no-validate")
    photos = with_twins(write_digits(Path("photos"), 0, 6, range(4)))
    known = {file.stem for file in labelled.glob("*/*")}
    for file in photos.glob("*/*"):
        if file.name[:4] in known and "frame" not in file.name:
            file.unlink()
    assert not known & {file.name[:4] for file in suggest(photos, "-n", 100, model="m.damsl")}
    ran = cli("suggest", labelled, "--model", "m.damsl", "-o", "page.html")
    assert (ran.code, "nothing to suggest" in ran.err) == (2, True)


def test_only_a_sample_of_a_large_folder_is_read(suggest, digits, monkeypatch):
    read, miniature = [], sampling.miniature
    monkeypatch.setattr(suggesting, "MOST_CANDIDATES", 40)
    monkeypatch.setattr(sampling, "miniature", lambda one: read.append(one) or miniature(one))
    assert len(suggest(digits, "-n", 5)) == 5
    assert len(read) == 40
    assert len({Path(picture.place).parent for picture in read}) > 7


def test_a_random_sample_grows_and_leaves_out_the_labelled(cli, recipe, suggest):
    labelled, photos = (
        write_digits(Path(name), 0, n, range(4)) for name, n in [("a", 3), ("b", 6)]
    )
    cli("fit", labelled, "-o", "m.damsl", "--recipe", recipe(), "--no-validate")
    few, many = (suggest(photos, "--random", "-n", n, model="m.damsl") for n in (5, 50))
    assert (many[:5], len(many)) == (few, 12)
    assert not {file.name for file in many} & {file.name for file in labelled.glob("*/*")}
