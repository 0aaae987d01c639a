"""Changes to an unchecked recipe: inheritance and `--set`."""

from collections.abc import Mapping
from typing import Any

from damsl_registry import UserError

SLOTS = {"backbone", "pretrainer", "finetuner", "head", "after"}


def as_mapping(component: Any) -> Any:
    return {"name": component} if isinstance(component, str) else component


def merge(base: Any, change: Any, key: str = "") -> Any:
    """Mappings merge and all else is replaced, as is a component that gets another name."""
    if key in SLOTS:
        base, change = as_mapping(base), as_mapping(change)
    if not (isinstance(base, Mapping) and isinstance(change, Mapping)):
        return change
    if key in SLOTS and change.get("name", base.get("name")) != base.get("name"):
        return change
    return {**base, **{name: merge(base.get(name), new, name) for name, new in change.items()}}


def assign(recipe: Any, path: str, value: Any) -> Any:
    """Return a copy with `value` merged in at a dotted path. In a list, `*` means every item."""

    def descend(node: Any, key: str, steps: list[str]) -> Any:
        if not steps or (key in SLOTS and steps == ["name"]):
            return merge(node, value, key)
        step, *rest = steps
        if isinstance(node, list):
            valid = [str(index) for index in range(len(node))]
            if step != "*" and step not in valid:
                raise UserError(f"{path}: '{key}' is a list. Follow it with *, {', '.join(valid)}.")
            return [
                descend(item, "", rest) if step in ("*", index) else item
                for index, item in zip(valid, node, strict=True)
            ]
        node = (as_mapping(node) if key in SLOTS else node) or {}
        if not isinstance(node, Mapping):
            raise UserError(f"{path}: '{key}' is a single value, so it has no '{step}'.")
        return {**node, step: descend(node.get(step), step, rest)}

    return descend(recipe, "", path.split("."))
