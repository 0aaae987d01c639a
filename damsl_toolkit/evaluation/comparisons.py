"""Folds results that differ only in their training seed, and compares each with its baseline."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np

from damsl_registry import UserError
from damsl_registry.errors import unknown
from damsl_toolkit.evaluation.results import Result, holding_training_seed
from damsl_toolkit.evaluation.settings import completed
from damsl_toolkit.evaluation.statistics import Estimate, paired_difference
from damsl_toolkit.storage.identity import digest


@dataclass(frozen=True)
class Variant:
    """A recipe at one value of each swept option, whatever its training seed."""

    recipe: str
    swept: tuple[tuple[str, str], ...] = ()
    """Each option with its value."""

    @classmethod
    def named(cls, name: str) -> "Variant":
        """From RECIPE or RECIPE[OPTION=VALUE,...], as a sweep names its recipes."""
        match = re.fullmatch(r"(.*?)\[([\w.*-]+=.*)\]", name)
        if match is None:
            return cls(name)
        swept = _options(match[2])
        swept.pop("meta_train.seed" if "meta_train.seed" in swept else "seed", None)
        return cls(match[1], tuple(swept.items()))

    def __str__(self) -> str:
        values = ",".join(f"{option}={value}" for option, value in self.swept)
        return f"{self.recipe}[{values}]" if values else self.recipe


Seeds = Sequence[Result]
"""One variant's results on one set of episodes: one for each training seed."""


def fold(results: Sequence[Result]) -> dict[Variant, list[Result]]:
    """The results by variant, in order. One name with different settings gains a digest."""
    keys = [(Variant.named(result.recipe), _settings_digest(result)) for result in results]
    meanings = Counter(variant for variant, _ in set(keys))
    folded: dict[Variant, list[Result]] = {}
    for (variant, settings), result in zip(keys, results, strict=True):
        if meanings[variant] > 1:
            variant = replace(variant, recipe=f"{variant.recipe} [{settings[:6]}]")
        folded.setdefault(variant, []).append(result)
    return folded


def estimate(seeds: Seeds, metric: str, most: int | None = None) -> Estimate | None:
    """Over the episodes that all the seeds ran, up to `most`. None if they lack the metric."""
    figures = _figures(seeds, metric, most)
    return Estimate.of(figures) if figures else None


def difference(first: Seeds, second: Seeds, metric: str) -> Estimate | None:
    """First minus second: episode by episode, if they ran the same ones."""
    shared = None
    if are_paired([*first, *second]):
        shared = min(len(result.by_episode(metric)) for result in (*first, *second))
    ours, theirs = _figures(first, metric, shared), _figures(second, metric, shared)
    if not ours or not theirs:
        return None
    gap = Estimate.sum([Estimate.of(ours), Estimate.of(theirs)], [1, -1])
    if shared is None:
        return gap
    means = [np.mean(list(figures.values()), 0) for figures in (ours, theirs)]
    return replace(gap, episode_ci95=paired_difference(*means)[1])


def are_paired(results: Sequence[Result]) -> bool:
    return all(result.ran_with(results[0]) for result in results)


def default_baselines(variants: Mapping[Variant, Seeds]) -> dict[Variant, Variant]:
    """For each variant, the plainest one on the same encoders, or else the first."""
    encoders = {
        variant: digest(
            [completed(results[0].settings.get(key)) for key in ("encoders", "augment")]
        )
        for variant, results in variants.items()
    }
    baselines = {}
    for variant in variants:
        twins = [other for other in variants if encoders[other] == encoders[variant]]
        if len(twins) > 1:
            baselines[variant] = min(twins, key=lambda twin: variants[twin][0].transductive)
        else:
            baselines[variant] = next(iter(variants))
    return {variant: baseline for variant, baseline in baselines.items() if variant != baseline}


def chosen_baselines(variants: Iterable[Variant], baseline: str) -> dict[Variant, Variant]:
    """The variant of that name or, for OPTION=VALUE, each variant's sibling with that value."""
    named = {str(variant): variant for variant in variants}
    if baseline in named:
        return {variant: named[baseline] for name, variant in named.items() if name != baseline}
    wanted, baselines = _options(baseline), {}
    for variant in named.values():
        swept = tuple((option, wanted.get(option, value)) for option, value in variant.swept)
        sibling = replace(variant, swept=swept)
        if wanted.items() <= set(swept) and sibling != variant and str(sibling) in named:
            baselines[variant] = sibling
    if not baselines:
        values = {f"{option}={value}" for v in named.values() for option, value in v.swept}
        raise UserError(unknown("baseline", baseline, [*named, *values]))
    return baselines


def _options(text: str) -> dict[str, str]:
    """A comma within a value, as in a list, is not followed by OPTION=."""
    pairs = (pair.partition("=") for pair in re.split(r",(?=[\w.*-]+=)", text))
    return {option: value for option, _, value in pairs}


def _settings_digest(result: Result) -> str:
    """Of all but the training seed."""
    settings = deepcopy(completed(result.settings))
    holding_training_seed(settings)["seed"] = None
    return digest(settings)


def _figures(seeds: Seeds, metric: str, most: int | None) -> dict[int, list[float]]:
    shared = min(len(result.by_episode(metric)[:most]) for result in seeds)
    if shared == 0:
        return {}
    return {result.training_seed: result.by_episode(metric)[:shared] for result in seeds}
