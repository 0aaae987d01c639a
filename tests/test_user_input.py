"""The rules for labels, columns and files, wherever they apply, and the limits."""

import csv
import os
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import write_digits
from PIL import Image
from torch.utils.data import ConcatDataset, Subset
from torchvision.datasets import ImageFolder

from damsl_registry import limits
from damsl_registry.columns import class_of, class_title
from damsl_registry.left_out import LeftOut
from damsl_registry.tables import cell_text, guard_formula
from damsl_toolkit import FewShotClassifier, ScoreBooster, UserError
from damsl_toolkit.apply.inputs import find_images
from damsl_toolkit.apply.scores.score_file import read_scores
from damsl_toolkit.data.datasets import open_data
from damsl_toolkit.data.labels import plain_labels
from damsl_toolkit.data.pictures import Picture
from damsl_toolkit.runtime.workspace import Workspace

COMPOSED, DECOMPOSED = (unicodedata.normalize(form, "café") for form in ("NFC", "NFD"))


def images(*names, kind="PNG"):
    for number, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), number).save(name, kind)


def read(data):
    return open_data(Workspace.open(), data).dataset


def label_file(text):
    images(*(f"{number}.png" for number in range(6)))
    Path("labels.csv").write_text(text, encoding="utf-8")
    return read("labels.csv")


def score_file(text):
    Path("scores.csv").write_text(text, encoding="utf-8")
    return read_scores(Path("scores.csv"))


def in_a_label_file(labels):
    return label_file(
        "path,label\n" + "".join(f"{n}.png,{v}\n" for n, v in enumerate(labels))
    ).labels


def in_folders(labels):
    images(*(f"data/{label}/{number}.png" for number, label in enumerate(labels)))
    return read("data").labels


@pytest.mark.parametrize("through", [in_a_label_file, in_folders, plain_labels])
@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["01", "1.0", "1", "10"], ["1", "1", "1", "10"]),
        ([DECOMPOSED, COMPOSED, "tea"], [COMPOSED, COMPOSED, "tea"]),
        (["1.1", "1.10", "none", "-"], ["-", "1.1", "1.10", "none"]),
        (["Cat", "cat"], None),
    ],
)
def test_one_rule_for_labels(through, labels, classes):
    if classes:
        assert sorted(through(labels)) == classes
    elif sys.platform == "linux" or through is not in_folders:
        with pytest.raises(UserError, match="differ only in letter case"):
            through(labels)


def test_score_files_follow_that_rule():
    file = score_file("id,label,1,Cat\na,1.0,1,0\nb,01,1,0\nc,cat,0,1\nd,NA,0,1\ne,none,0,1\n")
    assert (file.classes, file.labels.tolist()) == (["1", "Cat"], [0, 0, 1, -1, -1])
    assert score_file("id,label,NA,EU\na,NA,1,0\nb,EU,0,1\n").labels.tolist() == [0, 1]


def test_rows_that_are_left_out_are_counted():
    rows = "0.png,a,7\n1.png,NA,\n2.png,b,7.0\n0.png,a,7\n3.png,,\n4.png,b,NA\n5.png,b,NA\n"
    dataset = label_file(f"My labels\npath,label,group\n{rows}")
    assert list(dataset.labels) == ["a", "b", "b", "b"]
    assert dataset.groups[0] == dataset.groups[1]
    assert dataset.groups[2] != dataset.groups[3]
    assert dataset.notes == [
        "2 left out as having no label: row 4, row 7.",
        "1 left out as repeats of an earlier row: row 6.",
        "1 left out as a title above the header: row 1.",
    ]
    notes = score_file("id,label,a,b,remark\nx,a,1,0,3 legs\ny,b,0,1,\nTotal,,,,\n").notes
    assert notes == [
        "1 left out as columns that are not scores: remark.",
        "1 left out as a total: row 4.",
    ]


@pytest.mark.parametrize("last", ["", '"odd', '12"'])
def test_an_unclosed_quote_is_refused_by_row(last):
    with pytest.raises(UserError, match="row 3: a quote is not closed"):
        label_file(f'path,label,note\n0.png,a,\n1.png,a,"5 inch\n2.png,b,\n3.png,b,{last}\n')
    with pytest.raises(UserError, match="row 3: a quote is not closed"):
        score_file(f'id,label,a,b,note\nw,a,1,0,\nx,b,0,1,"5 inch\ny,,0,1,{last}')


def test_a_remark_may_span_lines():
    text = 'path,label,note\n0.png,a,"torn, wet,\nand, sadly, old"\n1.png,b,"big" one\n'
    assert list(label_file(text).labels) == ["a", "b"]


@pytest.mark.parametrize("header", ["filename,class", ",label", "Unnamed: 0,Label"])
def test_score_files_take_the_titles_of_label_files(header):
    assert score_file(f"{header},a,b\nx,a,1,0\ny,b,0,1\n").ids == ["x", "y"]


def test_the_estimator_takes_masks():
    scores = np.array([[0, -np.inf], [np.finfo(np.float32).min, -1e30]])
    found = ScoreBooster().fit(scores, ["a", "b"]).predict_proba(scores)
    assert found.sum(1) == pytest.approx(1)


def test_score_files_from_pandas_with_masks():
    scores = [[0, -np.inf], [float(np.finfo(np.float32).min), -1e30]]
    frame = pd.DataFrame(scores, columns=["a", "b"]).assign(label=["a", "b"])
    for text, ids in [
        (frame.to_csv(), ["0", "1"]),
        (frame.to_csv(index=False), ["1", "2"]),
        (frame.assign(id=["x", "y"]).to_csv(sep=";", decimal=","), ["x", "y"]),
    ]:
        file = score_file(text)
        assert (file.ids, file.classes, file.scores.tolist()) == (ids, ["a", "b"], scores)
    spaced = score_file("label;a;b\na;-1\N{NO-BREAK SPACE}234,5;0\nb;\N{MINUS SIGN}2;50 %\n")
    assert spaced.scores.tolist() == [[-1234.5, 0], [-2, 0.5]]
    with pytest.raises(UserError, match="row 3, column 'b': 'inf' is not a finite"):
        score_file("id,label,a,b\nx,a,1,0\ny,b,0,inf\n")


@pytest.mark.parametrize(
    "layout",
    [
        ["seg_train/seg_train", "seg_test/seg_test"],
        ["train", "dev", "test"],
        ["monday", "tuesday"],
    ],
)
def test_splits_are_known_by_their_structure(layout):
    images(*(f"data/{split}/{name}/1.png" for split in layout for name in ("cat", "dog")))
    images("data/pred/1.png")
    with pytest.raises(UserError, match=r"holds splits.*nested:"):
        read("data")
    assert set(read("nested:data").labels) == {"pred", *(split.split("/")[0] for split in layout)}
    assert set(read(f"data/{layout[0].split('/')[0]}").labels) == {"cat", "dog"}


@pytest.mark.parametrize("inner", [("train", "test"), ("images",)])
def test_classes_with_folders_of_their_own_are_not_splits(inner):
    images(*(f"data/{name}/{part}/1.png" for name in ("cat", "dog") for part in inner))
    assert set(read("data").labels) == {"cat", "dog"}


def test_every_file_is_kept_or_counted():
    kept = ["leaf_45deg.jpg", "a.pbm", "b.j2k", "no-suffix", "1.2.840.77"]
    images(*(f"data/Tomato___sick/{name}" for name in kept), "data/Tomato___well/1.png")
    images("data/beside.png", "data/Tomato___well/.hidden.png", "data/Tomato___well/raw.nef")
    for name in ("README", "notes.txt", "Thumbs.db"):
        Path("data/Tomato___well", name).write_text("text")
    dataset, left_out = read("data"), LeftOut()
    assert sorted(Path(file).name for file in dataset.images) == sorted([*kept, "1.png"])
    assert len(find_images(["data"], left_out)) == len(kept) + 2
    for notes, reasons in [(dataset.notes, 4), (left_out.notes, 3)]:
        assert len(notes) == reasons
        assert all(word in " ".join(notes) for word in ("2 left out as not", ".hidden", "raw.nef"))
    assert "1 left out as being in no class folder" in " ".join(dataset.notes)
    assert sorted(find_images(["data/**"], LeftOut())) == sorted(find_images(["data"], LeftOut()))


def test_the_commands_say_what_they_left_out(cli, recipe):
    write_digits(Path("data"), 0, 3, range(2))
    images("data/beside.png")
    Path("data/digit-0/notes.txt").write_text("text")
    page = Image.new("L", (8, 8))
    page.save("data/digit-1/pages.tif", save_all=True, append_images=[page])
    shape = ["--ways", 2, "--shots", 1, "--queries", 2, "--episodes", 6, "--workers", 1]
    for words in (
        ["fit", "data", "-o", "m.damsl", "--recipe", recipe(), "--no-validate"],
        ["predict", "m.damsl", "data", "-o", "out.csv"],
        ["evaluate", recipe(), "--data", "data", *shape],
    ):
        out = cli(*words).out
        assert "1 left out as not images" in out
        assert "several pages" in out
    with pytest.warns(UserWarning, match="left out|several pages") as warned:
        FewShotClassifier(recipe()).fit("data")
    assert len(warned) == 3


def test_paths_from_other_systems_are_followed():
    images(f"{COMPOSED}/{DECOMPOSED}.png", "Photos/IMG.png")
    dataset = label_file(f"path,label\n{COMPOSED}/{COMPOSED}.png,a\nphotos\\img.PNG,b\n")
    assert all(map(os.path.isfile, dataset.images))


def test_the_toolkit_reads_what_it_writes(cli, recipe, monkeypatch):
    names = sorted(["label", "Path", "confidence", "group", "id", "=1+1", "'-x", "NA"])
    write_digits(Path("-u"), 0, 1, range(len(names)))
    for folder, name in zip(sorted(Path("-u").iterdir()), names, strict=True):
        folder.rename(Path("-u", name))
    cli("fit", "./-u", "-o", "m.damsl", "--recipe", recipe(), "--no-validate")
    Path("-u/id/bad.png").write_text("no image")
    cli("predict", "m.damsl", "-o", "out/a.csv", "--inductive", "--", "-u/*/*.png")
    header = next(csv.reader(Path("out/a.csv").read_text().splitlines()))
    assert len({title.lower() for title in header}) == 3 + len(names)
    answers = Path("out/a.csv").absolute()
    monkeypatch.chdir(answers.parent)
    confirmed = pd.read_csv(answers, dtype=str, keep_default_na=False).assign(confidence="")
    confirmed.to_csv(answers, index=False)
    dataset = read(answers)
    assert list(dataset.labels) == [Path(file).parent.name for file in dataset.images] == names
    assert dataset.groups is None
    assert cli("boost", answers, "-o", "b.csv").code == 0
    boosted = read_scores(Path("b.csv"))
    assert (boosted.ids, boosted.classes) == (list(dataset.ids), names)


def test_guards_and_titles_are_undone_exactly():
    random = np.random.default_rng(0)
    for _ in range(2000):
        text = "".join(random.choice(["'", "=", "-", "1", "a", "label", " (class)"], 3)).strip()
        assert cell_text(guard_formula(text)) == text
        assert class_of(class_title(text)) == text


class Relabelled:
    """Its `targets` are not what it serves."""

    def __init__(self, pairs):
        self.pairs, self.targets = pairs, pairs.targets

    def __len__(self):
        return len(self.pairs)

    def __getitem__(self, index):
        image, label = self.pairs[index]
        return image, torch.tensor(11 - 9 * label)


def test_pairs_keep_the_labels_that_they_serve(recipe):
    def classes(pairs):
        return FewShotClassifier(recipe()).fit(pairs).classes_.tolist()

    random = np.random.default_rng(0)
    noise = [(random.integers(256, size=(8, 8), dtype=np.uint8), label) for label in range(12)]
    assert classes(noise[::-1]) == list(range(12))
    folders = ImageFolder(write_digits(Path("data"), 0, 2, [4, 7]))
    assert classes(folders) == ["digit-4", "digit-7"]
    assert classes(Relabelled(folders)) == [2, 11]
    assert classes(ImageFolder("data", target_transform=bool)) == [False, True]
    part = ConcatDataset([Subset(folders, [3, 0]), Subset(folders, [2])])
    assert read(part).labels == ["digit-7", "digit-4", "digit-7"]
    with pytest.raises(UserError, match="Label number 1 is nan"):
        FewShotClassifier(recipe()).fit([noise[0][0]] * 2, pd.Series(["a", np.nan]))


def test_a_random_transform_is_keyed_by_the_pixels_that_it_gave():
    random = np.random.default_rng(0)

    def noisy(image):
        return np.asarray(image) // 2 + random.integers(99, size=(8, 8, 3), dtype=np.uint8)

    data = open_data(Workspace.open(), ImageFolder(write_digits(Path("data"), 0, 1, [0, 1]), noisy))
    data.digest(0)
    for picture in (data.picture(0), data.picture(0)):
        assert picture.digest == Picture(picture.open(8), "").digest != data.digest(0)


CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (500 * 2**20,) * 2)
sys.modules["torch"] = None
from damsl_toolkit.cli import main
main()
"""


def too_many_labels(file):
    rows = (f"{number}.png,c{number}\n" for number in range(limits.MOST_CLASSES + 1))
    file.write_text("path,label\n" + "".join(rows))


def too_many_columns(file):
    titles = ",".join(f"c{number}" for number in range(limits.MOST_CLASSES + 1))
    file.write_text(f"id,label,{titles}\nx,c0" + ",0" * (limits.MOST_CLASSES + 1))


def too_many_folders(folder):
    for number in range(limits.MOST_CLASSES + 1):
        (folder / str(number)).mkdir(parents=True)


def too_many_rows(file):
    file.write_text("path,label,a,b\n" + "x,a,0,1\n" * (limits.MOST_ROWS + 1))


def too_large(file):
    with file.open("wb") as stream:
        stream.truncate(20 * limits.MOST_TABLE_BYTES)


def too_wide(file):
    file.write_text("," * 5 * limits.MOST_LINE_CHARACTERS + "x")


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap.")
@pytest.mark.parametrize(
    ("verb", "write", "message"),
    [
        ("fit", too_many_labels, "2,000 classes"),
        ("fit", too_many_folders, "2,000 classes"),
        ("fit", too_many_rows, "500,000 rows"),
        ("boost", too_many_columns, "2,000 classes"),
        ("boost", too_large, "250 MB"),
        ("boost", too_wide, "1,000,000 characters"),
    ],
)
def test_input_past_a_limit_is_refused_without_torch_or_much_memory(verb, write, message):
    write(Path("given"))
    command = [sys.executable, "-c", CAPPED, verb, "given", "-o", "out"]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    ran = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert ran.returncode == 2, ran.stderr
    assert message in ran.stderr


def test_a_folder_past_the_limit_of_files_is_refused(monkeypatch):
    monkeypatch.setattr("damsl_registry.files.MOST_FILES", 5)
    images(*(f"data/{name}/{number}.png" for name in "ab" for number in range(3)))
    for given in ("data", "data/*/*"):
        with pytest.raises(UserError, match="more than 5 files"):
            find_images([given], LeftOut())
    with pytest.raises(UserError, match="more than 5 files"):
        read("data")
