from pathlib import Path

import pytest

from damsl_registry import UserError
from damsl_registry.lookup import Registry
from damsl_toolkit.recipes.resolving import Changes, resolve

REGISTRY = Registry()


def one(name, **changes):
    (recipe,) = resolve(REGISTRY, name, Changes(**changes))
    return recipe


@pytest.mark.parametrize("name", sorted(set(REGISTRY.names("recipe")) - {"table1"}))
def test_a_shown_recipe_reads_back_the_same(name, cli):
    Path("copy.yaml").write_text(cli("show", name).out)
    assert one("copy.yaml").to_dict() == one(name).to_dict()


def test_table1_has_the_published_settings():
    recipes = {recipe.name: recipe for recipe in resolve(REGISTRY, "table1", Changes())}
    assert len(recipes) == 13
    best = recipes["damsl-v2-aug"]
    assert [e.pretraining.pretrainer.options["optimizer"] for e in best.encoders] == ["adam", "sgd"]
    tuning = best.encoders[0].finetuner.options
    assert (tuning["lr"], tuning["batch_size"], tuning["epochs"], tuning["clean_copies"]) == (
        0.01,
        8,
        5,
        3,
    )
    assert best.augment == {"copies": 17}
    assert best.bank_encoders[0].finetuner.options["epochs"] == 15
    assert recipes["damsl-v1"].encoders[1].pretraining.after == best.encoders[1].pretraining


def test_the_cpu_scale_shrinks_every_row_and_keeps_encoders_shared():
    recipes = resolve(REGISTRY, "table1", Changes(scale="cpu"))
    encoders = [encoder for recipe in recipes for encoder in recipe.encoders]
    assert {encoder.backbone.options["size"] for encoder in encoders} == {32}
    assert len({str(encoder.pretraining) for encoder in encoders}) == 4


def test_set_reaches_lists_and_shorthands():
    recipe = one(
        "damsl-v2", overrides={"encoders.*.finetuner.lr": "1e-3", "encoders.1.backbone.size": 84}
    )
    assert [e.finetuner.options["lr"] for e in recipe.encoders] == [0.001, 0.001]
    assert [e.backbone.options["size"] for e in recipe.encoders] == [224, 84]


@pytest.mark.parametrize("path", ["head", "head.name"])
def test_another_name_drops_the_old_options(path):
    assert one("damsl-pretrained", overrides={path: "tim"}).head.weights is None


def test_sweeps_and_patterns_expand():
    sweep = {"augment.copies": [0, 3], "head": ["tim", "pt-map"]}
    names = [recipe.name for recipe in resolve(REGISTRY, "fast", Changes(sweep=sweep))]
    assert names[1] == "fast[copies=0,head=pt-map]"
    assert len(names) == 4
    assert len(resolve(REGISTRY, ["l-ensem-v*", "l-ensem-v1"], Changes())) == 4


def test_all_errors_come_at_once_with_places_and_choices():
    Path("bad.yaml").write_text(
        "encoders:\n"
        "  - {backbone: resnet11, finetuner: {name: last-block, epoch: 3, optimizer: lion}}\n"
        "head: {name: gnn, weights: gone.safetensors}\n"
        "augment: {copys: 2}\n"
    )
    with pytest.raises(UserError) as raised:
        one("bad.yaml")
    for expected in [
        "encoders.0.backbone: Unknown backbone 'resnet11'. Did you mean 'resnet10'?",
        "encoders.0.finetuner.epoch: Unknown option 'epoch'. Did you mean 'epochs'?",
        "encoders.0.finetuner.optimizer: Input should be 'adam' or 'sgd'",
        "head: There is no weights file 'gone.safetensors'",
        "augment.copys: Unknown option 'copys'. Did you mean 'copies'?",
    ]:
        assert expected in str(raised.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("extends: bad.yaml", "circle"),
        ("extends: fast\nseed: 1\nseed: 2", "appears twice"),
        ("head: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("", "is no recipe"),
        ("extends: table1", "must extend one recipe"),
        ("#" * 200_000, "too large"),
    ],
    ids=range(6),
)
def test_bad_files_are_refused(text, message):
    Path("bad.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        one("bad.yaml")


def test_a_recipe_saved_on_windows_reads_the_same():
    Path("win.YML").write_bytes(b"\xef\xbb\xbfextends: fast\r\nseed: 3\r\n")
    assert one("win.YML").settings.seed == 3
