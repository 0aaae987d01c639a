from pathlib import Path

import pytest

from damsl_registry.component import KINDS
from damsl_registry.conformance import check
from damsl_registry.lookup import Registry

FAULTY = Path(__file__).parent / "fixtures" / "faulty.py"
BUILT_IN = [
    f"{kind}:{entry.name}"
    for kind in KINDS
    for entry in Registry().entries[kind]
    if entry.plugin == "damsl-toolkit"
]


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_built_in_conforms(name, cli):
    ran = cli("check", name)
    assert ran.code == 0, ran.out
    assert ran.out.count("ok ") >= 2


@pytest.mark.parametrize(
    ("name", "setting"),
    [("booster", "inductive=true"), ("gnn", "inputs=features")]
    + [("last-block", f"batch_norm={mode}") for mode in ("source", "support", "batch")],
)
def test_other_modes_conform(name, setting, cli):
    ran = cli("check", name, "--set", setting)
    assert ran.code == 0, ran.out


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("normalises-queries", r"declare Traits\(transductive=True\)"),
        ("five-ways", r"At 2 ways.*declare Traits\(min_ways"),
        ("counts-on-order", "treat them as a set"),
        ("scribbles", "Avoid in-place operations"),
        ("own-dice", "Two runs from one seed differ"),
        ("backwards", "of an easy task"),
        ("forgetful", "parameters or buffers"),
        ("trains-the-shared", "deepcopy the backbone"),
        ("unpooled", "average over the spatial axes"),
    ],
)
def test_faulty_components_fail_with_advice(name, advice):
    with pytest.raises(AssertionError, match=advice):
        check(name, plugins=[FAULTY])


def test_a_declared_limit_passes_and_is_enforced(cli, recipe, digits):
    assert cli("check", "five-ways", "--plugin", FAULTY).code == 1
    assert cli("check", "declared-five-ways", "--plugin", FAULTY).code == 0
    limited = recipe(head="declared-five-ways")
    ran = cli("evaluate", limited, "--data", digits, "--ways", 3, "--plugin", FAULTY)
    assert "takes 5 to 5 classes, not 3" in ran.err
