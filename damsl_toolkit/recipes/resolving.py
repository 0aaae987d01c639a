"""From what a user typed to checked recipes."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from damsl_registry import UserError
from damsl_registry.errors import unknown
from damsl_registry.lookup import Registry
from damsl_toolkit.recipes.checking import check_recipe
from damsl_toolkit.recipes.editing import assign
from damsl_toolkit.recipes.model import Recipe
from damsl_toolkit.recipes.reading import expand

RecipeName = str | os.PathLike[str]


@dataclass(frozen=True)
class Changes:
    """Changes to every recipe of a run, applied in this order."""

    scale: str | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    sweep: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    source: str | os.PathLike[str] | None = None


def as_list(given: Any) -> list[Any]:
    """Arguments take one value or several."""
    return list(given) if isinstance(given, list | tuple | range) else [given]


def resolve(
    registry: Registry, names: RecipeName | Sequence[RecipeName], changes: Changes
) -> list[Recipe]:
    """Check every recipe before any is used, and report the errors of them all."""
    contents, errors, scales = [], [], set[str]()
    for given in as_list(names):
        try:
            contents += list(expand(registry, os.fspath(given)))
        except UserError as error:
            errors.append(str(error))
    recipes: list[Recipe] = []
    for (name, content), values in product(contents, product(*changes.sweep.values())):
        swept = dict(zip(changes.sweep, values, strict=True))
        try:
            scales |= _scales(name, content).keys()
            recipe = check_recipe(
                registry, _title(name, swept), _change(name, content, changes, swept)
            )
        except UserError as error:
            errors.append(str(error))
        else:
            recipes += [] if recipe in recipes else [recipe]
    if changes.scale and changes.scale not in scales and not errors:
        errors.append(unknown("scale", changes.scale, scales))
    for name, count in Counter(recipe.name for recipe in recipes).items():
        errors += [f"{count} different recipes are named '{name}'. Rename one."] * (count > 1)
    if errors or not recipes:
        raise UserError("\n".join(dict.fromkeys(errors)) or "Name at least one recipe.")
    return recipes


def resolve_one(registry: Registry, name: RecipeName, changes: Changes) -> Recipe:
    recipes = resolve(registry, name, changes)
    if len(recipes) > 1:
        raise UserError(f"'{name}' means {len(recipes)} recipes. Name one of them.")
    return recipes[0]


def _scales(name: str, content: Mapping[str, Any]) -> Mapping[str, Mapping[str, Any]]:
    scales = content.get("scales") or {}
    if not isinstance(scales, Mapping) or not all(isinstance(s, Mapping) for s in scales.values()):
        raise UserError(f"In '{name}', `scales` must map a name to {{key.path: value}} pairs.")
    return scales


def _change(name: str, content: Any, changes: Changes, swept: Mapping[str, Any]) -> Any:
    scaled = _scales(name, content).get(changes.scale or "", {})
    source = {"source": os.fspath(changes.source)} if changes.source else {}
    for edits in (scaled, changes.overrides, swept, source):
        for path, value in edits.items():
            content = assign(content, str(path), value)
    return content


def _title(name: str, swept: Mapping[str, Any]) -> str:
    """Swept values join the name, under the last step of their path where that is clear."""
    short = [path.rpartition(".")[2] for path in swept]
    keys = short if len(set(short)) == len(short) else list(swept)
    values = ",".join(f"{key}={value}" for key, value in zip(keys, swept.values(), strict=True))
    return f"{name}[{values}]" if swept else name
