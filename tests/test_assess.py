"""Answers against checked labels."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import write_digits

from damsl_toolkit.apply.assessment.threshold import Checked

ANSWERS = """path,label,confidence,cat,dog
a.png,cat,0.9,0.9,0.1
b.png,cat,0.8,0.8,0.2
c.png,dog,0.7,0.3,0.7
d.png,(unknown),0.6,0.5,0.5
e.png,(unknown),0.9,0.5,0.5
f.png,dog,0.6,0.4,0.6
g.png,(unreadable),,,
"""
CHECKED = "path,label\na.png,Cat\nb.png,dog\nc.png,dog\nd.png,dog\ne.png,hen\nf.png,(unknown)\n"


@pytest.fixture
def assess(cli):
    def run(answers, checked, *words):
        Path("a.csv").write_text(answers)
        Path("c.csv").write_text(checked)
        return cli("assess", "a.csv", "c.csv", *words)

    return run


def all_right(count, checked):
    """Answers of falling confidence, and labels that agree with the chosen ones."""
    labels = np.random.default_rng(0).choice(["cat", "dog"], count)
    answers = "".join(f"{n}.png,{labels[n]},{1 - n / count / 2}\n" for n in range(count))
    rows = "".join(f"{n}.png,{labels[n]}\n" for n in checked)
    return "path,label,confidence\n" + answers, "path,label\n" + rows


def test_unknown_is_right_only_for_a_class_that_the_model_lacks(assess):
    found = assess(ANSWERS, CHECKED + "g.png,dog\nz.png,dog\n", "--json").json
    wanted = {"right": 3, "of": 6, "value": 0.5, "low": 0.1532, "high": 0.8468}
    assert found["accuracy"] == pytest.approx(wanted, abs=1e-4)
    shares = {
        n: (c["recall"]["value"], c["precision"]["value"]) for n, c in found["classes"].items()
    }
    assert shares == {"cat": (1, 0.5), "dog": (1 / 3, 0.5), "(unknown)": (0.5, 0.5)}
    assert found["confusion"]["dog"] == {"cat": 1, "dog": 1, "(unknown)": 1}
    assert found["confusion"]["hen"] == {"(unknown)": 1}
    assert "2 left out as having no answer" in found["notes"][0]
    assert "Accuracy 50.0 (15.3 to 84.7)" in assess(ANSWERS, CHECKED).out


def test_unusable_input_is_explained(assess):
    assert "no label that a person has set" in assess(ANSWERS, ANSWERS).err
    assert "has been edited" in assess(ANSWERS.replace("b.png,cat", "b.png,dog"), CHECKED).err
    assert "row 2, column 'confidence'" in assess(ANSWERS.replace("t,0.9", "t,90"), CHECKED).err
    assert "checked as 'dog' and as 'hen'" in assess(ANSWERS, CHECKED + "b.png,hen\n").err
    assert "between 0 and 1" in assess(ANSWERS, CHECKED, "--precision", 95).err


def test_59_right_answers_show_95_percent(assess):
    options = "--precision", 0.95, "--json"
    cut = assess(*all_right(450, range(0, 450, 15)), *options).json["cut"]
    assert (cut["threshold"], cut["more_needed"]) == (None, 29)
    cut = assess(*all_right(590, range(0, 590, 10)), *options).json["cut"]
    assert (cut["threshold"], cut["kept"]) == pytest.approx((1 - 580 / 1180, 581 / 590))


@pytest.mark.parametrize("checked", [range(100), range(350, 450)])
def test_a_picked_sample_gets_no_threshold(assess, checked):
    found = assess(*all_right(450, checked), "--precision", 0.95, "--json").json
    assert (found["at_random"], found["cut"]["threshold"]) == (False, None)


@pytest.mark.parametrize(("slope", "least_given"), [(0.2, 0.2), (0.02, 0)])
def test_the_promise_holds_for_an_overconfident_model(slope, least_given):
    """The chance of a mistake rises evenly as confidence falls, so the true precision is known."""
    random, best = np.random.default_rng(0), 0.995 if least_given else 0.949
    found = []
    for _ in range(300):
        confidence = random.random(400)
        right = random.random(400) < best - slope * (1 - confidence)
        found.append(Checked.of(confidence, right).threshold(0.95))
    given = np.array([threshold for threshold in found if threshold is not None])
    assert (best - slope * (1 - given) / 2 < 0.95).sum() <= 0.1 * len(found)
    assert len(given) >= least_given * len(found)


def test_no_number_of_checks_helps_a_poor_model():
    assert Checked.of(np.linspace(1, 0.5, 100), np.arange(100) % 4 > 0).needed(0.95) is None


def test_copied_and_moved_images_are_found_and_fitted_ones_left_out(cli, recipe):
    write_digits(Path("labelled"), 0, 2, range(3))
    write_digits(Path("photos"), 0, 6, range(3))
    cli("fit", "labelled", "-o", "m.damsl", "--recipe", recipe(), "--no-validate")
    cli("predict", "m.damsl", "photos", "-o", "out/a.csv")
    whole = cli("assess", "out/a.csv", "photos", "--json").json
    shutil.copytree("photos", "copied")
    for file in sorted(Path("copied").glob("*/*")):
        shutil.copy(file, file.with_stem(f"{file.stem}-again"))
    assert cli("assess", "out/a.csv", "copied", "--json").json["accuracy"] == whole["accuracy"]
    Path("photos").rename("moved")
    assert cli("assess", "out/a.csv", "moved", "--json").json["accuracy"] == whole["accuracy"]
    assert whole["checked"] == 18

    words = ["assess", "out/a.csv", "moved", "--model", "m.damsl", "--precision", "0.9"]
    command = [sys.executable, "-X", "importtime", "-m", "damsl_toolkit", *words]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "on 12 checked images" in ran.stdout
    assert " torch\n" not in ran.stderr
