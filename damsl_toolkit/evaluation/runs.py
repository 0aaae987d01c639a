"""The run folder, which holds results with the listings of their episodes."""

import json
import os
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from damsl_registry import UserError
from damsl_toolkit.evaluation import metrics
from damsl_toolkit.evaluation.listings import Listing, first_error, read_listing
from damsl_toolkit.evaluation.results import Result
from damsl_toolkit.evaluation.settings import completed
from damsl_toolkit.storage.formats import read_json, write_json
from damsl_toolkit.storage.identity import digest

LONGEST_NAME = 80
"""Characters of a recipe or a shape in a file's name. Two and a digest fit any file system."""
RECIPE_KEYS = {"encoders", "extends", "recipes"}
"""A recipe has one of these, and a result none."""
MOST_COUNT = 2**53
"""The largest count that a float holds exactly."""


@dataclass(frozen=True)
class Saved:
    result: Result
    listing: Path | None
    """The listing of its episodes, if that is still beside it."""


def write_run(folder: Path, results: Sequence[Result], listing: Listing) -> None:
    """Add one experiment to a run folder. A file is replaced only by a rerun of the same thing."""
    first = results[0]
    shape = _plain(f"{first.dataset}-{first.ways}way-{first.shots}shot-{first.protocol}")
    identity = first.pairing, first.content_fingerprint
    listing_name = f"episodes/{shape}-{digest(identity)[:8]}.json"
    write_json(
        folder / listing_name, "episodes", {"dataset": first.dataset, **listing.model_dump()}
    )
    for result in results:
        result.written = time.time()
        key = digest(identity, result.recipe, result.settings)[:8]
        content = result.summary() | {f.name: getattr(result, f.name) for f in fields(result)}
        file = folder / "results" / f"{_plain(result.recipe)}-{shape}-{key}.json"
        write_json(file, "result", content | {"listing": listing_name})


def read_runs(folders: Sequence[Path]) -> list[Result]:
    """All results, oldest first. Where one was run several times, the latest stands."""
    files: list[Path] = []
    for folder in folders:
        found = sorted(folder.glob("results/[!.]*.json"))
        if not found:
            raise UserError(f"{folder} holds no results. Make some with `evaluate --out {folder}`.")
        files += found
    # Version 1 results hold no time. They come before all others, in the order of their files'.
    files.sort(key=lambda file: file.stat().st_mtime_ns)
    results = sorted((read_result(file).result for file in files), key=lambda r: r.written)
    latest: dict[str, Result] = {}
    for result in results:
        key = digest(result.recipe, result.pairing, completed(result.settings))
        latest.pop(key, None)
        latest[key] = result
    return list(latest.values())


def is_result_file(name: str | os.PathLike[str]) -> bool:
    """JSON is also YAML, so a .json file may be a recipe instead."""
    path = Path(name)
    if path.suffix.lower() != ".json":
        return False
    try:
        return RECIPE_KEYS.isdisjoint(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError):
        return True  # Reading it as a result will say what is wrong.


def read_result(file: Path) -> Saved:
    """Read a result of any released format, or say what is wrong with it."""
    content = read_json(file, "result")
    listing = file.resolve().parent.parent / "episodes" / Path(str(content.get("listing"))).name
    beside = listing if listing.is_file() else None
    is_version_1 = content["format"] == 1
    if is_version_1:
        content |= {"uses": [], "balanced_accuracies": [], "macro_f1s": []}
    try:
        result = TypeAdapter(Result).validate_python(content)
        problem = _inconsistency(result, is_version_1)
    except ValidationError as invalid:
        problem = first_error(invalid)
    if problem:
        raise UserError(f"{file} is damaged ({problem}). Remove it, or evaluate again.")
    if is_version_1:
        _migrate(result, beside)
    return Saved(result, beside)


def _inconsistency(result: Result, is_version_1: bool) -> str | None:
    lengths = {len(result.predictions)}
    if not is_version_1:
        lengths |= {len(result.balanced_accuracies), len(result.macro_f1s)}
        lengths.add(len(result.episode_digests))
    if lengths != {result.episodes} or not all(result.predictions):
        return "its lists do not have one entry for each episode"
    for cell in result.confusion:
        if len(cell) != 3 or max(cell[:2]) >= len(result.classes) or not 0 < cell[2] < MOST_COUNT:
            return "its confusion does not fit its classes"
    if not isinstance(result.settings.get("meta_train", {}), dict):
        return "its recipe's meta_train is no mapping"
    if not isinstance(result.training_seed, int):
        return "its recipe's seed is no number"
    return None


def _migrate(result: Result, listing: Path | None) -> None:
    """Fill in what version 1 did not store and what it did store gives."""
    if result.transductive:
        result.uses = ["other queries"]
    if truths := _query_labels(result, listing):
        pairs = [
            (np.array(t), np.array(a)) for t, a in zip(truths, result.predictions, strict=True)
        ]
        result.balanced_accuracies = [metrics.balanced_accuracy(*pair) for pair in pairs]
        result.macro_f1s = [metrics.macro_f1(*pair) for pair in pairs]
        return
    truth, answers, counts = np.array(result.confusion).T
    result.balanced_accuracies = [metrics.balanced_accuracy(truth, answers, counts)]
    result.macro_f1s = [metrics.macro_f1(truth, answers, counts)]
    result.notes.append(
        f"The listing of {result.recipe} on {result.dataset} is lost, so its balanced accuracy "
        "and macro-F1 are over all its episodes together."
    )


def _query_labels(result: Result, listing: Path | None) -> list[Any] | None:
    """Each episode's, if the listing is whole and is this result's."""
    if listing is None:
        return None
    try:
        truths = [episode.query_labels or [] for episode in read_listing(listing).episodes]
    except UserError:
        return None
    if list(map(len, truths)) != list(map(len, result.predictions)):
        return None
    labels = (label for episode in (*truths, *result.predictions) for label in episode)
    return truths if all(0 <= label < len(result.classes) for label in labels) else None


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9=.-]+", "_", name)[:LONGEST_NAME].lstrip(".")
