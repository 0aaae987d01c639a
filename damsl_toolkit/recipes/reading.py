"""Reads recipe files, following `extends`, and expands names into the recipes that they mean."""

import fnmatch
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any

import yaml

from damsl_registry import UserError
from damsl_registry.lookup import Registry
from damsl_toolkit.recipes.editing import merge

MOST_BYTES = 100_000


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Safe YAML in which a repeated key is an error, where PyYAML would drop the first value."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                problem = f"the key '{key.value}' appears twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def parse_yaml(text: str | bytes, place: object) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        raise UserError(f"{place} is not valid YAML: {' '.join(str(error).split())}") from error


def read_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"There is no recipe file {path}. `damsl-toolkit list recipes` has names.")
    if path.stat().st_size > MOST_BYTES:
        raise UserError(f"{path} is too large for a recipe: the limit is {MOST_BYTES:,} bytes.")
    content = parse_yaml(path.read_bytes(), path)
    if not isinstance(content, dict):
        raise UserError(f"{path} is no recipe. `damsl-toolkit show fast` prints one to copy.")
    return content


def expand(
    registry: Registry, name: str, folder: Path = Path(), above: tuple[Path, ...] = ()
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name and content of each recipe that a name, pattern, path or set stands for."""
    names = registry.names("recipe")
    if "*" in name and (matches := fnmatch.filter(names, name)):
        for match in matches:
            yield from expand(registry, match, folder, above)
        return
    is_path = name.lower().endswith((".yaml", ".yml"))
    is_path |= name not in names and (folder / name).is_file()
    path = (folder / Path(name).expanduser() if is_path else registry.recipe(name)).resolve()
    if path in above:
        raise UserError(f"Recipes refer to each other in a circle, at {path}.")
    content = _anchor_weights(read_file(path), path.parent)
    if isinstance(members := content.get("recipes"), list):
        if extra := sorted(map(str, content.keys() - {"description", "recipes"})):
            raise UserError(f"{path} is a set of recipes, so it cannot have {', '.join(extra)}.")
        for member in members:
            yield from expand(registry, str(member), path.parent, (*above, path))
        return
    if (parent := content.pop("extends", None)) is not None:
        bases = list(expand(registry, str(parent), path.parent, (*above, path)))
        if len(bases) != 1:
            raise UserError(f"{path} must extend one recipe, but '{parent}' means {len(bases)}.")
        content = merge(bases[0][1] | {"description": ""}, content)
    yield path.stem, content


def _anchor_weights(content: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A weights file beside the recipe that names it is found from any working folder."""
    encoders = content.get("encoders")
    listed = encoders if isinstance(encoders, list) else []
    for part in [content.get("head"), *(e.get("backbone") for e in listed if isinstance(e, dict))]:
        if isinstance(part, dict) and (file := folder / str(part.get("weights"))).is_file():
            part["weights"] = str(file)
    return content
