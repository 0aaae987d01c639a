"""Which column of an array or a DataFrame of scores belongs to which class."""

import re
from collections.abc import Sequence
from typing import Any

from damsl_registry import UserError
from damsl_registry.columns import class_of
from damsl_registry.errors import some
from damsl_registry.labels import Declared, loose_spelling

ADVICE = "Name the columns as the labels, or give `classes`."


def titles_of(table: Any) -> list[Any] | None:
    """A DataFrame's column names. None for an array."""
    return list(table.columns) if hasattr(table, "columns") else None


def column_names(
    labels: Sequence[str], width: int, classes: Sequence[Any] | None, titles: list[Any] | None
) -> list[str]:
    """The class of each column, given the sorted labels.

    One column serves for two classes, and is then named as if the other's stood before it.
    """
    is_binary = (width, len(labels)) == (1, 2)
    titled = None if titles is None else _named_by_titles(titles, labels)
    if classes is not None:
        names = list(map(str, classes))
        if len(names) != width and (width, len(names)) != (1, 2):
            raise UserError(f"`classes` names {len(names)} columns, but X has {width}.")
        if titled is not None:
            _check_agreement(names[-width:], titled)
    elif titled is not None:
        names = titled
    elif width == len(labels) or is_binary:
        if titles is not None and not is_binary and not _are_in_order(titles, labels):
            raise UserError(f"The columns {some(map(str, titles))} are not the labels. {ADVICE}")
        names = list(labels)
    elif all(loose_spelling(label).isdigit() for label in labels):
        names = list(map(str, range(width)))
    else:
        raise UserError(
            f"X has {width} score columns, but y has {len(labels)} classes. Give one column a "
            "class, and label at least one row of each."
        )
    if is_binary and len(names) == 1:
        return [label for label in labels if not Declared(names).matches(label)] + names
    return names


def columns_of(labels: Sequence[str], first_rows: Sequence[int], names: list[str]) -> list[int]:
    """The column of each label, by the rule of score files. `first_rows` is for messages."""
    declared, found = Declared(names), []
    for label, row in zip(labels, first_rows, strict=True):
        matches = declared.matches(label)
        if len(matches) != 1 or matches[0] in found:
            raise UserError(
                f"Row {row} has the label '{label}', which has no column of its own: {some(names)}."
            )
        found += matches
    if lacking := [name for column, name in enumerate(names) if column not in found]:
        raise UserError(f"No row is labelled {some(lacking)}. Label at least one of each class.")
    return found


def in_fitted_order(
    table: Any, fitted_titles: list[Any] | None, what: str, names: Sequence[str] = ()
) -> Any:
    """A DataFrame with its columns as in `fit`: by their titles there, or else by class `names`."""
    titles = titles_of(table)
    if titles is None or titles == fitted_titles:
        return table
    if fitted_titles is None and _named_by_titles(titles, names) is None:
        return table
    wanted = list(names) if fitted_titles is None else list(map(str, fitted_titles))
    declared = Declared([class_of(str(title)) for title in titles])
    matches = [declared.matches(class_of(name)) for name in wanted]
    if sorted(matches) != [[column] for column in range(len(titles))]:
        raise UserError(
            f"{what} has the columns {some(map(str, titles))}, but those in fit were "
            f"{some(wanted)}. Give the same ones."
        )
    ordered = table.iloc[:, [column for (column,) in matches]]
    return ordered.to_numpy() if fitted_titles is None else ordered.set_axis(fitted_titles, axis=1)


def _named_by_titles(titles: list[Any], labels: Sequence[str]) -> list[str] | None:
    """The titles, if they name classes. pandas' default of 0, 1, 2... names nothing."""
    names = [class_of(str(title)) for title in titles]
    declared = Declared(names)
    if titles == list(range(len(titles))) or not any(map(declared.matches, labels)):
        return None
    return names


def _check_agreement(names: list[str], titled: list[str]) -> None:
    declared = Declared(titled)
    if any(declared.matches(name) not in ([], [column]) for column, name in enumerate(names)):
        raise UserError(
            f"`classes` is {some(names)}, but the columns are named {some(titled)}. Drop `classes`."
        )


def _are_in_order(titles: list[Any], labels: Sequence[str]) -> bool:
    """Whether titles that are not the labels follow them anyway: p_cat, p_dog; or x0, x1."""
    words = [f" {_words(str(title))} " for title in titles]
    if all(f" {_words(label)} " in own for label, own in zip(labels, words, strict=True)):
        return True
    stems = {re.sub(r"\d+", "", str(title)) for title in titles}
    numbers = [list(map(int, re.findall(r"\d+", str(title)))) for title in titles]
    return len(stems) == 1 and numbers == sorted(numbers)


def _words(text: str) -> str:
    return " ".join(re.split(r"[\W_]+", loose_spelling(text)))
