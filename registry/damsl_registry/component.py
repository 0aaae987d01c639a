"""How a component is declared: its name, options and traits, and where its code lives."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict

from damsl_registry.errors import UserError, described

Kind = Literal["dataset", "backbone", "pretrainer", "finetuner", "head", "protocol"]
KINDS: tuple[Kind, ...] = get_args(Kind)


class Options(BaseModel):
    """A component's settings. Fields are the schema, and their docstrings are the help text."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )


@dataclass(frozen=True)
class Traits:
    """What a component needs and promises. `damsl-toolkit check` holds it to that."""

    transductive: bool = False
    """A query's answer depends on the other queries."""
    min_ways: int = 2
    max_ways: int | None = None
    """Other numbers of classes are refused before any work."""
    max_queries: int | None = None
    """The engine splits larger query sets into chunks of at most this many."""
    max_queries_per_way: int | None = None
    """Heads: a chunk also holds at most this many queries for each class."""
    enough_support: int | None = None
    """Heads: it gains nothing from more support images. Of more, a model keeps an even sample for
    it, with at least two a class. The fine-tuners still fit them all."""
    frozen: bool = False
    """Fine-tuners: scores follow so quickly from stored features that they are not stored."""
    features: bool = False
    """Heads: needs features as well as scores."""
    trainable: bool = False
    """Heads: `damsl-toolkit train` must fit its parameters, for one number of ways."""
    maps: bool = False
    """Needs the frozen backbone's feature maps: `Images.maps()`, or `ScoredTask.query_maps`."""
    class_names: bool = False
    """Needs the classes' names: `FineTuner.class_names`, or `ScoredTask.class_names`."""
    unlabelled: bool = False
    """Fine-tuners: `fit` learns from `FineTuner.unlabelled`. In an episode those are the queries,
    so the result is transductive."""
    open_set: bool = False
    """Heads: the logits have one more column, the log-odds that a query is of no labelled class."""
    uses_query_labels: bool = False
    """Protocols: the head's chunks of queries are built from their labels. Results are marked."""
    follows_paper: bool = False
    """Protocols: ignores the groups, such as patients, that a benchmark's own episodes ignore."""

    def allows(self, n_way: int) -> bool:
        """Whether the component takes this many classes."""
        return n_way >= self.min_ways and (self.max_ways is None or n_way <= self.max_ways)

    @property
    def uses(self) -> list[str]:
        """In words, what the answers rest on besides a query's scores and the labelled images."""
        declared = {
            "other queries": self.transductive,
            "features": self.features,
            "feature maps": self.maps,
            "class names": self.class_names,
            "unlabelled images": self.unlabelled,
        }
        return [words for words, used in declared.items() if used]


@dataclass(frozen=True)
class Component:
    """One registered implementation of a contract."""

    name: str
    summary: str
    target: str | type
    """The class, or "module:Class" so that it is imported only when it is used."""
    options: type[Options] = Options
    traits: Traits | Callable[[Any], Traits] = Traits()
    """The traits, or a function from the options to the traits."""
    version: int = 1
    """Raise this when weights trained by earlier code must no longer be used."""
    shorthand: Callable[[str], Mapping[str, Any] | None] | None = None
    """Maps an unregistered name to options of this component, or to None if it is not one."""
    example: Mapping[str, Any] = field(default_factory=dict)
    """Options for `damsl-toolkit check`, where the defaults are not enough. Its key `backbone`
    names the backbone to check with, as in a recipe."""

    @property
    def module(self) -> str:
        target = self.target
        return target.partition(":")[0] if isinstance(target, str) else target.__module__

    def load(self) -> Any:
        """Import and return the class."""
        if not isinstance(self.target, str):
            return self.target
        try:
            return getattr(import_module(self.module), self.target.partition(":")[2])
        except Exception as error:
            raise UserError(
                f"The code of '{self.name}' ({self.target}) does not load: {described(error)}. "
                "Mend or reinstall its plugin."
            ) from error

    def traits_for(self, options: Options) -> Traits:
        return self.traits if isinstance(self.traits, Traits) else self.traits(options)
