import json
from dataclasses import asdict
from typing import Annotated, Any

import yaml
from pydantic import ValidationError
from typer import Argument

from damsl_registry import Component, Traits, UserError
from damsl_registry.component import KINDS
from damsl_registry.errors import unknown
from damsl_registry.lookup import SHELVES, Registry
from damsl_toolkit.cli.options import Plugins, Scale, Sets, parse_sets
from damsl_toolkit.cli.printing import print_table


def show(
    name: Annotated[str, Argument(help="A component, KIND:NAME, a recipe or a YAML file.")],
    scale: Scale = None,
    sets: Sets = None,
    plugins: Plugins = None,
) -> None:
    """Print a component's options, or a resolved recipe ready to copy.

    Example: damsl-toolkit show damsl-v2 > mine.yaml
    """
    from damsl_toolkit.recipes.resolving import Changes, resolve

    registry = Registry(plugins or ())
    kinds = [kind for kind in KINDS if name in registry.names(kind)]
    is_file = name.lower().endswith((".yaml", ".yml")) or "*" in name
    if name not in registry.names("recipe") and not is_file:
        if not kinds and not set(name) & set(":."):
            names = {name for shelf in SHELVES for name in registry.names(shelf)}
            raise UserError(" ".join([unknown("name", name, names), *registry.problems]))
        for kind, component, _ in registry.matching(name):
            _describe(kind, component)
        return
    recipes = resolve(registry, name, Changes(scale, parse_sets(sets)))
    print(
        yaml.safe_dump_all([r.to_dict() for r in recipes], sort_keys=False),
        end="",
    )
    for kind in kinds:
        print(f"# For the options of the {kind} of this name: damsl-toolkit show {kind}:{name}")


def _describe(kind: str, component: Component) -> None:
    print(f"{kind} {component.name}: {component.summary}")
    try:
        traits = asdict(component.traits_for(component.options()))
    except ValidationError:
        traits = {}
    usual = asdict(Traits())
    if declared := [f"{key}={value}" for key, value in traits.items() if value != usual[key]]:
        print(f"By default: {', '.join(declared)}")
    fields = component.options.model_json_schema().get("properties", {})
    rows = [
        (
            key,
            _type(f),
            json.dumps(f["default"]) if "default" in f else "required",
            f.get("description", ""),
        )
        for key, f in fields.items()
    ]
    if rows:
        print_table(["Option", "Type", "Default", "Meaning"], rows)
    else:
        print("It has no options.")


def _type(field: dict[str, Any]) -> str:
    if "anyOf" in field:
        return " | ".join(map(_type, field["anyOf"]))
    return " | ".join(map(str, field.get("enum", [field.get("type", "mapping")])))
