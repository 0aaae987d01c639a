import csv
import shlex
import shutil
from pathlib import Path

import pytest
from conftest import write_digits
from PIL import Image
from safetensors.torch import load_file

import damsl_toolkit
from damsl_toolkit import UserError
from damsl_toolkit.evaluation.comparisons import fold
from damsl_toolkit.pipeline.weights import source_classes
from damsl_toolkit.storage.formats import read_tensors, write_tensors
from damsl_toolkit.training.checkpoints import Run

SUPERVISED = {"name": "supervised", "epochs": 3, "batch_size": 32}
EPISODIC = {"epochs": 3, "episodes": 4, "queries": 4}
MAML = {"name": "maml", **EPISODIC, "finetuner": {"name": "last-block", "epochs": 1}}
META = {"episodes": 210, "bank": 12, "validation": 3, "queries": 3, "lr": 0.005}
BRIEF = {"episodes": 4, "bank": 2, "validation": 1, "queries": 2}
ASKING = Path(__file__).parent / "fixtures" / "asking.py"
SMALL_GNN = {"name": "gnn", "width": 4}


def train(recipes, source, **options):
    return list(damsl_toolkit.train(recipes, source, workers=1, progress=False, **options))


def evaluate(recipes, data, **options):
    return damsl_toolkit.evaluate(recipes, data, episodes=8, workers=1, progress=False, **options)


@pytest.mark.parametrize(
    "settings",
    [
        {"pretrainer": SUPERVISED},
        {"pretrainer": SUPERVISED | {"optimizer": "sgd", "schedule": "triangle"}},
        {"pretrainer": {"name": "protonet", **EPISODIC}},
        {"pretrainer": MAML},
        {"head": SMALL_GNN, "meta_train": META},
    ],
    ids=["adam", "sgd", "protonet", "maml", "gnn"],
)
def test_interrupted_training_resumes_to_the_same_weights(
    settings, recipe, digits, home, monkeypatch
):
    (file,) = train(recipe(**settings), digits)
    whole = load_file(file)
    whole = {name: value.clone() for name, value in whole.items()}
    shutil.rmtree(home / "weights")
    log, epochs = Run.log, []

    def interrupting(run, loss):
        epochs.append(len(run.curve))
        if epochs[-2:] == [1, 1] and epochs.count(1) == 2:
            raise KeyboardInterrupt
        log(run, loss)

    monkeypatch.setattr(Run, "log", interrupting)
    with pytest.raises(KeyboardInterrupt):
        train(recipe(**settings), digits)
    train(recipe(**settings), digits)
    assert epochs == sorted(epochs)
    assert all(value.equal(whole[name]) for name, value in load_file(file).items())
    curve = list(csv.DictReader(file.with_suffix(".csv").read_text().splitlines()))
    assert [row["epoch"] for row in curve] == ["1", "2", "3"]


def test_maml_reaches_every_initial_weight_and_shares_its_start(recipe, digits):
    recipes = [
        recipe("a", pretrainer=SUPERVISED),
        recipe("b", pretrainer=MAML | {"after": SUPERVISED}),
    ]
    start, end = map(load_file, train(recipes, digits))
    steps = [float((start[n] - end[n]).abs().max()) for n in start if n.endswith("weight")]
    assert 0 < min(steps) <= max(steps) < 0.02


def test_a_loss_that_is_not_finite_stops_the_run(cli, recipe, digits, home):
    ran = cli(
        "train",
        recipe(pretrainer=SUPERVISED | {"optimizer": "sgd", "lr": 1e30}),
        "--source",
        digits,
    )
    assert ran.code == 2
    assert "Lower the learning rate" in ran.err
    assert not list(home.rglob("*.safetensors"))


def test_the_printed_command_trains_what_is_missing(cli, recipe, digits):
    words = [recipe(head="score-protonet", meta_train=META), "--source", digits, "--set", "seed=2"]
    missing = cli("evaluate", *words, "--data", digits)
    assert cli(*shlex.split(missing.err.splitlines()[-1])[1:]).code == 0
    row = cli("evaluate", *words, "--data", digits, "--episodes", 5, "--shots", 3, "--json").json[
        "results"
    ][0]
    assert row["accuracy"] > 60
    assert "at 3 shots uses the head made for 5" in row["notes"][0]
    assert "trained for 5 ways, not 4" in cli("evaluate", *words, "--data", digits, "--ways", 4).err


def test_one_head_serves_with_and_without_augmentation(recipe, digits):
    settings = {"head": "score-protonet", "meta_train": META}
    recipes = [recipe("plain", **settings), recipe("aug", **settings, augment={"copies": 1})]
    assert len(train(recipes, digits)) == 1
    assert [r.settings["source"] for r in evaluate(recipes, digits)] == [str(digits)] * 2


def test_heads_of_several_seeds_share_one_bank_and_fold_into_one_row(recipe, digits, home):
    path = recipe(finetuner="linear", head=SMALL_GNN, meta_train=BRIEF)
    files = train(path, digits, sweep={"meta_train.seed": [1, 2]})
    first, second = (load_file(file)["last.convolve.lin_root.weight"] for file in files)
    assert not first.equal(second)
    assert len(list(home.glob("cache/scores/*/*"))) == BRIEF["bank"] + BRIEF["validation"]
    results = evaluate(path, digits, sweep={"meta_train.seed": [1, 2]})
    assert [result.training_seed for result in results] == [1, 2]
    assert list(map(str, fold(results))) == ["tiny"]


def test_a_sweep_of_both_seeds_folds_the_heads_of_each_encoder(recipe, digits):
    path = recipe(head=SMALL_GNN, meta_train=BRIEF)
    sweep = {"seed": [0, 1], "meta_train.seed": [1, 2]}
    train(path, digits, sweep=sweep)
    folded = fold(evaluate(path, digits, sweep=sweep))
    assert {str(variant): len(own) for variant, own in folded.items()} == {
        "tiny[seed=0]": 2,
        "tiny[seed=1]": 2,
    }


def test_a_head_for_more_shots_starts_from_the_one_for_fewer(recipe, digits, home):
    settings = BRIEF | {"start_shots": 2, "lr": 1e-4}
    path = recipe(finetuner="linear", head=SMALL_GNN, meta_train=settings)
    files = train(path, digits, shots=4)
    assert [read_tensors(file, "weights")[1]["shots"] for file in files] == [2, 4]
    start, end = (load_file(file)["last.convolve.lin_root.weight"] for file in files)
    assert 0 < (end - start).abs().max() < 2.1 * settings["lr"]  # Two of Adam's steps, not four.
    assert len(list(home.glob("cache/scores/*/*"))) == (2 + 1) + (1 + 1)  # Half the bank.


def test_a_published_head_is_marked_and_never_serves_unlabelled_data(cli, recipe, digits, tmp_path):
    path = recipe(head=SMALL_GNN, meta_train=META)
    (file,) = train(path, digits, protocol="published")
    words = ["evaluate", path, "--data", digits, "--episodes", 2]
    assert "published (uses query labels)" in cli(*words, "--protocol", "published").out
    assert "is not trained yet" in cli(*words).err
    five = write_digits(tmp_path / "five", 0, 3, range(5))
    ran = cli("fit", five, "-o", "m", "--recipe", path, "--set", f"head.weights={file}")
    assert ran.code == 2
    assert "trained with query labels" in ran.err


def test_changed_or_several_sources_are_never_mixed_up(cli, recipe, digits, tmp_path):
    path, source = recipe(pretrainer=SUPERVISED | {"epochs": 1}), write_digits(tmp_path / "s", 0, 4)
    (file,) = train(path, source)
    before = file.read_bytes()
    Image.new("L", (8, 8), 77).save(next(source.glob("*/*.png")))
    assert "--retrain" in cli("train", path, "--source", source).err
    assert file.read_bytes() == before
    train(path, source, retrain=True)
    assert file.read_bytes() != before
    train(path, digits)
    assert "several sources" in cli("evaluate", path, "--data", digits).err


def test_a_small_source_is_refused_before_any_training(cli, recipe, tmp_path, home):
    source = write_digits(tmp_path / "s", 0, 25, range(7))
    ran = cli("train", recipe(head="gnn", pretrainer=SUPERVISED), "--source", source)
    assert "needs 10 source classes" in ran.err
    assert not Path(home).exists()


@pytest.mark.parametrize("release", ["this", "0.1.0"])
def test_what_was_trained_on_replaced_encoders_no_longer_serves(release, recipe, tmp_path):
    source, once = write_digits(tmp_path / "s", 0, 7), SUPERVISED | {"epochs": 1}
    alone = recipe("alone", pretrainer=once)
    headed = recipe("headed", pretrainer=once, head="score-protonet", meta_train=BRIEF)
    chained = recipe("chained", pretrainer=once | {"after": once})
    files = train([headed, chained], source)
    assert (
        source_classes(files[1:2]) == source_classes(files[:1]) == {f"digit-{n}" for n in range(10)}
    )
    for file in files if release == "0.1.0" else ():
        tensors, notes = read_tensors(file, "weights")
        added = ("stamp", "built_on", "classes", "uses_query_labels")
        write_tensors(file, "weights", tensors, {k: v for k, v in notes.items() if k not in added})
    assert len(evaluate([headed, chained], source, queries=2)) == 2
    Image.new("L", (8, 8), 77).save(next(source.glob("*/*.png")))
    train(alone, source, retrain=True)
    with pytest.raises(UserError, match=r"older than its encoders.*\n.* train "):
        evaluate(headed, source, queries=2)
    with pytest.raises(UserError, match="since been trained again"):
        evaluate(chained, source, queries=2)
    train([headed, chained], source)
    assert len(evaluate([headed, chained], source, queries=2)) == 2


def test_retrain_starts_afresh_and_a_plain_train_finishes_it(recipe, tmp_path, monkeypatch):
    path, source = recipe(pretrainer=SUPERVISED), write_digits(tmp_path / "s", 0, 3)
    (file,) = train(path, source)
    log, epochs = Run.log, []

    def interrupting(run, loss):
        epochs.append(len(run.curve))
        if epochs[-2:] == [0, 1]:
            raise KeyboardInterrupt
        log(run, loss)

    monkeypatch.setattr(Run, "log", interrupting)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train(path, source, retrain=True)
    assert file.exists()
    train(path, source)
    train(path, source)
    assert epochs == [0, 1, 0, 1, 1, 2]


@pytest.mark.parametrize(("inputs", "kept"), [(["scores"], False), (["scores", "features"], True)])
def test_a_bank_holds_features_only_if_some_head_reads_them(inputs, kept, recipe, digits, home):
    settings = {"finetuner": {"name": "linear", "epochs": 1}, "meta_train": BRIEF}
    train([recipe(name, head=SMALL_GNN | {"inputs": name}, **settings) for name in inputs], digits)
    entries = [load_file(file) for file in home.glob("cache/**/scores/**/*.safetensors")]
    assert ["queries.features.0" in entry for entry in entries] == [kept] * 3


def test_an_open_set_head_learns_from_queries_of_unknown_classes(recipe, digits):
    path = recipe(head="learns-doubt", meta_train=META | {"episodes": 150, "lr": 0.05})
    with pytest.raises(UserError, match="no queries of unknown classes"):
        train(path, digits, ways=3, plugins=[ASKING])
    (file,) = train(path, digits, ways=3, protocol="open-set", plugins=[ASKING])
    line = load_file(file)
    assert line["line.weight"] < -0.2 < 0.2 < line["line.bias"]


@pytest.mark.parametrize(
    ("protocol", "reason"),
    [
        ("one-class", "all of one class"),
        ("variable", "vary"),
        ("open-set", "cannot answer"),
        ("nil", "Unknown"),
    ],
)
def test_a_protocol_that_would_mislead_a_head_is_refused(protocol, reason, recipe, digits):
    with pytest.raises(UserError, match=reason):
        train(recipe(head="score-protonet"), digits, protocol=protocol)


@pytest.mark.parametrize("protocol", ["rare", "dirichlet[concentration=0.5]"])
def test_a_head_is_trained_on_skewed_queries_of_unequal_number(protocol, recipe, digits):
    path = recipe(head="score-protonet", meta_train=META | {"episodes": 30, "batch": 3})
    train(path, digits, protocol=protocol)
    assert evaluate(path, digits)[0].accuracy > 50
