import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from conftest import finish, spawn, write_digits
from PIL import Image
from safetensors.torch import save_file
from sklearn.metrics import balanced_accuracy_score, f1_score
from torchvision.datasets import ImageFolder
from torchvision.transforms.v2.functional import pil_to_tensor

import damsl_toolkit
from damsl_plugins.backbones.timm_base import TimmBackbone

COUNTING = Path(__file__).parent / "fixtures" / "counting.py"
COUNTED = {"name": "counted", "epochs": 1}


def evaluate(recipes, data, **options):
    defaults = {"episodes": 3, "workers": 1, "progress": False, "plugins": [COUNTING]}
    return damsl_toolkit.evaluate(recipes, data, **defaults | options)


def calls(what):
    return Path("calls.log").read_text().split().count(what)


def test_json_has_the_documented_fields_and_equals_python(cli, recipe, digits):
    recipes = [recipe("a"), recipe("b", head="pt-map")]
    printed = cli("evaluate", *recipes, "--data", digits, "--episodes", 5, "--json").json
    first, second = evaluate(recipes, digits, episodes=5)
    row = printed["results"][0]
    assert list(row)[:9] == [
        "recipe",
        "dataset",
        "ways",
        "shots",
        "protocol",
        "episodes",
        "accuracy",
        "ci95",
        "seconds",
    ]
    assert (row["recipe"], row["dataset"], row["accuracy"]) == ("a", "handwriting", first.accuracy)
    assert first.accuracy > 60
    assert [r["transductive"] for r in printed["results"]] == [False, True]
    assert printed["differences"][0]["difference"] == pytest.approx(
        first.accuracy - second.accuracy
    )


def test_shots_takes_several_numbers(cli, recipe, digits):
    ran = cli(
        "evaluate",
        "--shots",
        1,
        2,
        recipe(),
        "--shots",
        3,
        "--episodes",
        1,
        "--data",
        digits,
        "--json",
    )
    assert [(row["shots"], row["episodes"]) for row in ran.json["results"]] == [
        (1, 1),
        (2, 1),
        (3, 1),
    ]


def test_ablations_share_one_fine_tuning_and_reruns_need_none(recipe, digits):
    recipes = [
        recipe(head, COUNTED, head, augment={"copies": 2}) for head in ("tim", "linear-ensemble")
    ]
    first = evaluate(recipes, digits, protocol=["balanced", "published"])
    assert calls("fit") == calls("copies=0") == 3
    again = evaluate(recipes[::-1], digits, episodes=4)
    assert calls("fit") == 4
    assert again[1].predictions[:3] == first[0].predictions


def test_editing_a_plugin_or_an_image_invalidates_its_scores(recipe, tmp_path):
    data, plugin = (
        write_digits(tmp_path / "data", 0, 20, range(5)),
        Path(shutil.copy(COUNTING, ".")),
    )

    def run():
        return evaluate(recipe(finetuner=COUNTED), data, plugins=[plugin])[0]

    before = run()
    plugin.write_text(plugin.read_text() + "# Only a comment.\n")
    run()
    assert calls("fit") == 3
    plugin.write_text(plugin.read_text().replace("SCALE = 1.0", "SCALE = -1."))
    assert run().accuracy < 20 < before.accuracy
    Image.new("L", (8, 8), 77).save(next(data.glob("*/*.png")))
    assert run().content_fingerprint != before.content_fingerprint
    assert calls("fit") == 9


def test_frozen_features_are_computed_once_per_image(recipe, tmp_path, monkeypatch):
    data, seen, depths = write_digits(tmp_path / "data", 0, 20, range(5)), [], TimmBackbone.depths
    monkeypatch.setattr(
        TimmBackbone,
        "depths",
        lambda b, x: seen.append(int(x.flatten(1).any(1).sum())) or depths(b, x),
    )
    evaluate([recipe("a"), recipe("b", "prototype")], data, episodes=20, shots=[1, 5])
    evaluate(recipe("c", "linear"), data, seed=1)
    assert sum(seen) == 100
    Image.new("L", (8, 8), 77).save(next(data.glob("*/*.png")))
    evaluate(recipe("a"), data)
    assert sum(seen) == 101


def test_large_query_sets_are_chunked_to_the_declared_limit(recipe, digits):
    evaluate(recipe(head="watching"), digits, queries=12, episodes=1)
    assert Path("calls.log").read_text().split()[::2] == ["queries=20"]


def test_the_callers_random_state_is_left_alone(recipe, digits):
    torch.manual_seed(5)
    state = torch.get_rng_state()
    evaluate(recipe(finetuner=COUNTED), digits, episodes=1)
    assert torch.get_rng_state().equal(state)


def test_a_run_folder_names_every_image(recipe, digits):
    (result,) = evaluate(recipe(), digits, out="run", episodes=20)
    record = json.loads(next(Path("run/results").iterdir()).read_text())
    episode = json.loads(Path("run", record["listing"]).read_text())["episodes"][2]
    classes = [episode["classes"][label] for label in episode["query_labels"]]
    assert [(digits / name).parent.name for name in episode["queries"]] == classes
    hits = [a == b for a, b in zip(record["predictions"][2], episode["query_labels"], strict=True)]
    assert 100 * sum(hits) / 75 == pytest.approx(result.accuracies[2])
    assert record["settings"]["encoders"][0]["finetuner"] == {"name": "ridge", "penalty": 0.3}
    assert record["versions"]["torch"] in torch.__version__
    assert "understates the uncertainty" in record["notes"][0]


def test_a_csv_and_a_torch_dataset_give_the_folders_result(recipe, digits, tmp_path):
    rows = [f"{file},{file.parent.name}" for file in sorted(digits.glob("*/*.png"))]
    Path("labels.csv").write_text("\n".join(["path,label", *rows]))
    forms = [digits, "labels.csv", ImageFolder(digits, lambda image: pil_to_tensor(image) / 255)]
    folder, *others = evaluate(recipe(), forms)
    assert [other.predictions for other in others] == [folder.predictions] * 2


@pytest.mark.parametrize("finetuner", ["ridge", "last-block"])
def test_a_users_module_is_a_backbone_and_is_never_cached(finetuner, recipe, digits, home):
    torch.manual_seed(0)
    layers = [torch.nn.Flatten(), torch.nn.Linear(192, 64), torch.nn.Linear(64, 64)]
    module = torch.nn.Sequential(*layers)
    weight = module[2].weight.clone()
    (result,) = evaluate(recipe(finetuner=finetuner), digits, backbone=module, image_size=8)
    assert result.accuracy > 75
    assert module[2].weight.equal(weight)
    assert module.training
    assert not (home / "cache").exists()


def test_a_local_timm_file_replaces_the_hub(recipe, digits):
    for seed in (0, 1):
        torch.manual_seed(seed)
        save_file(timm.create_model("resnet10t").state_dict(), f"{seed}.safetensors")
    backbone = {"name": "resnet10t.c3_in1k", "size": 32}
    results = [
        evaluate(recipe(), digits, overrides={"encoders.0.backbone": backbone | {"weights": file}})[
            0
        ]
        for file in ("0.safetensors", "1.safetensors")
    ]
    assert results[0].predictions != results[1].predictions
    with pytest.raises(damsl_toolkit.UserError, match="do not fit this backbone"):
        evaluate(recipe(), digits, overrides={"encoders.0.backbone.weights": "0.safetensors"})


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["fastt"], "Did you mean 'fast'"),
        (["fast", "--set", "head.inductiv=true"], "Did you mean 'inductive'"),
        (["fast", "--set", "seed"], "KEY.PATH=VALUE"),
        (["fast", "--set", "encoders.3.finetuner=ridge"], "is a list"),
        (["fast", "--set", "encoders.0.backbone=resnet18.typo"], "timm has no model"),
        (["fast", "--set", "encoders.0.backbone.weights=gone"], "no weights file 'gone'"),
        (["fast", "--data", "nowhere"], "no folder or file"),
        (["fast", "--ways", 11], "too few for 11-way"),
        (["fast", "--shots", 20], "need 35 images a class"),
        (["fast", "--shots", 0], "shots must be 1 or more"),
        (["fast", "--episodes", 0], "episodes must be 1 or more"),
        (["fast", "--episodes", 100_000, "--ways", 1000], "the limit is 20,000,000"),
        (["fast", "--baseline", "best"], "Unknown baseline 'best'"),
        (["fast", "--protocol", "dirichlett"], "Did you mean 'dirichlet'"),
        (["fast", "--device", "abacus"], "not available"),
        (["damsl-v2", "--scale", "gpu"], "Choose from: 64px, cpu"),
        (
            ["damsl-v2", "--scale", "cpu"],
            "train damsl-v2 --source DATA --ways 5 --shots 5 --scale cpu",
        ),
        (["damsl-pretrained", "--ways", 3], "trained for 5 ways, not 3"),
    ],
)
def test_mistakes_exit_2_and_say_what_to_do(words, message, cli, digits):
    ran = cli("evaluate", *words, "--data", digits)
    assert (ran.code, ran.out) == (2, "")
    assert message in ran.err


def test_no_network_says_what_to_do(digits, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    ran = finish(spawn("evaluate", "fast", "--data", digits))
    assert ran.code == 2
    assert "Connect to the network once, or give a local file" in ran.err
    assert "Traceback" not in ran.err


def test_audit_tells_what_accuracy_rests_on(cli, recipe, digits):
    def audit(head):
        return cli(
            "audit",
            recipe(head=head),
            "--data",
            digits,
            "--episodes",
            20,
            "--shots",
            1,
            "--workers",
            1,
            "--json",
        ).json

    plain, even = audit("linear-ensemble"), audit("pt-map")
    assert [finding["depends"] for finding in plain["findings"]] == [False] * 3
    assert plain["findings"][0]["difference"] == 0
    assert [finding["depends"] for finding in even["findings"]] == [True] * 3
    assert "groups built from the query labels" in even["verdict"]


def test_audit_runs_each_number_of_shots(cli, recipe, digits):
    words = ["--data", digits, "--episodes", 2, "--workers", 1, "--json"]
    audits = cli("audit", recipe(), "--shots", 1, 5, *words).json["audits"]
    shots = [{row["shots"] for row in audit["conditions"].values()} for audit in audits]
    assert shots == [{1}, {5}]


def listed_episodes():
    return json.loads(next(Path("run/episodes").iterdir()).read_text())["episodes"]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("protocol", ["rare", "variable", "open-set"])
def test_metrics_are_each_episodes_own_over_its_known_queries(protocol, recipe, digits):
    (result,) = evaluate(recipe(), digits, protocol=protocol, episodes=12, out="run")
    expected = []
    for episode, answers in zip(listed_episodes(), result.predictions, strict=True):
        truth = np.array(episode["query_labels"])
        known = truth <= max(episode["support_labels"])
        pair = truth[known], np.array(answers)[known]
        accuracy = np.mean(pair[0] == pair[1])
        expected.append(
            [accuracy, balanced_accuracy_score(*pair), f1_score(*pair, average="macro")]
        )
    found = [result.accuracy, result.balanced_accuracy, result.macro_f1]
    assert found == pytest.approx(100 * np.mean(expected, 0))
    assert result.accuracy > 60
    assert result.auroc > 60 if protocol == "open-set" else result.auroc is None


CONTRARY = """
import torch
from damsl_registry import Component, Traits, hookimpl
from damsl_registry.contracts import Head

class Contrary(Head):
    def forward(self, task):
        logits = task.query_scores.mean(2).log_softmax(-1)
        return torch.cat([logits, logits.amax(-1, keepdim=True)], -1)

class Plain(Head):
    def forward(self, task):
        return task.query_scores.mean(2).log_softmax(-1)

@hookimpl
def damsl_heads():
    return [
        Component("contrary", "", Contrary, traits=Traits(open_set=True, class_names=True)),
        Component("plain", "", Plain),
    ]
"""


def test_auroc_follows_the_heads_own_chance_of_unknown(cli, recipe, digits):
    """One head calls a query unknown exactly where the other is surest of it."""
    Path("heads.py").write_text(CONTRARY)
    words = [recipe("a", head="plain"), recipe("b", head="contrary"), "--plugin", "heads.py"]
    words += ["--data", digits, "--protocol", "open-set", "--episodes", 3, "--workers", 1]
    plain, contrary = cli("evaluate", *words, "--json").json["results"]
    assert plain["auroc"] > 60
    assert contrary["auroc"] == pytest.approx(100 - plain["auroc"], abs=0.1)
    assert (plain["uses"], contrary["uses"]) == ([], ["class names"])
    assert contrary["provenance"]["components"]["head contrary"] == 1
    assert {"engine", "revisions", "device", "precision"} < contrary["provenance"].keys()
    printed = cli("evaluate", *words).out
    assert all(text in printed for text in ("AUROC", f"{plain['auroc']:.2f}", "class names"))


def test_a_head_trained_for_five_ways_is_refused_variable_ones(recipe, digits):
    head = {"name": "score-protonet", "weights": str(COUNTING.with_name("head-v1.safetensors"))}
    with pytest.raises(damsl_toolkit.UserError, match="trained for one number of ways"):
        evaluate(recipe(head=head), digits, protocol="variable", episodes=10)


@pytest.mark.parametrize("protocol", ["balanced", "published"])
def test_the_groups_of_a_csv_are_kept_apart(protocol, recipe, digits):
    files = sorted(digits.glob("*/*.png"))
    patients = {str(file): f"p{number % 10}" for number, file in enumerate(files)}
    rows = [f"{file},{file.parent.name},{patients[str(file)]}" for file in files]
    Path("labels.csv").write_text("\n".join(["path,label,group", *rows]))
    evaluate(recipe(), "labels.csv", protocol=protocol, out="run")
    for episode in listed_episodes():
        support, queries = ({patients[i] for i in episode[s]} for s in ("support", "queries"))
        assert not support & queries
        assert len(episode["queries"]) == 75


def test_a_result_says_when_episodes_have_fewer_queries(recipe, tmp_path):
    data = write_digits(tmp_path / "data", 0, 20, range(5))
    (result,) = evaluate(recipe(), data, protocol="dirichlet")
    assert "queries on average, not 75" in result.notes[0]


def test_a_result_says_which_of_its_classes_were_trained_on(recipe, tmp_path):
    own = recipe(pretrainer={"name": "supervised", "epochs": 1})
    source = write_digits(tmp_path / "source", 0, 8, range(5))
    damsl_toolkit.train(own, source, workers=1, progress=False)
    seen = write_digits(tmp_path / "seen", 8, 20, range(3, 8))
    new = write_digits(tmp_path / "new", 8, 20, range(5, 10))
    overlapping, apart = evaluate(own, [seen, new])
    assert overlapping.trained_on == ["digit-3", "digit-4"]
    assert "was trained on 2 of the classes" in overlapping.notes[0]
    assert (apart.trained_on, apart.notes) == ([], [])


def test_weights_that_name_only_their_source_are_noticed_on_it(recipe, digits):
    """As those of release 0.1.0 do."""
    head = {"name": "score-protonet", "weights": str(COUNTING.with_name("head-v1.safetensors"))}
    (result,) = evaluate(recipe(head=head), digits, source=digits, episodes=1)
    assert len(result.trained_on) == 5


def test_absurd_sizes_are_refused_before_torch_is_imported():
    script = """
import sys
from damsl_toolkit.cli import main
for verb in ("evaluate", "audit"):
    for option in ("--ways", "--shots", "--queries", "--episodes"):
        sys.argv = ["", verb, "fast", "--data", "digits", option, "1000000000000"]
        try:
            main()
        except SystemExit as stopped:
            assert stopped.code == 2
assert "torch" not in sys.modules
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert ran.stderr.count("or less, not 1,000,000,000,000") == 8


def test_fast_on_real_satellite_images(real_images):
    assert evaluate("fast", real_images / "eurosat", episodes=10)[0].accuracy > 85
