"""What one recipe achieved on one set of episodes."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt

from damsl_toolkit.evaluation.statistics import mean_and_interval

QUERY_LABELS = "uses query labels"
METRICS = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro-F1",
    "auroc": "AUROC",
}
"""Each metric's name and title."""
SUMMARY = (
    *("recipe", "dataset", "ways", "shots", "protocol", "episodes", "accuracy", "ci95", "seconds"),
    *("queries", "seed", "calibration_error", "transductive", "uses_query_labels", "left_out"),
    *("notes", "balanced_accuracy", "macro_f1", "auroc", "uses", "trained_on", "training_seed"),
)

Percent = Annotated[float, Field(ge=0, le=100)]


def holding_training_seed(settings: dict[str, Any]) -> dict[str, Any]:
    """The head's own settings if they have a seed, or else the recipe's."""
    of_head = settings.get("meta_train", {})
    return of_head if "seed" in of_head else settings


@dataclass(repr=False)
class Result:
    """One recipe on one dataset at one episode shape. Figures are in percent."""

    __pydantic_config__ = ConfigDict(allow_inf_nan=False)

    recipe: str
    dataset: str
    ways: PositiveInt
    shots: PositiveInt
    queries: PositiveInt
    protocol: str
    seed: NonNegativeInt
    accuracies: Annotated[list[Percent], Field(min_length=1)]
    """One per episode. As for all metrics but AUROC, of the queries of labelled classes."""
    seconds: float
    """Worker time when first computed. Work shared between recipes counts in full for each."""
    calibration_error: float
    transductive: bool
    notes: list[str]
    left_out: list[str]
    """Classes too small for an episode."""
    classes: list[str]
    confusion: Annotated[list[list[NonNegativeInt]], Field(min_length=1)]
    """[true class, predicted class, count] triples."""
    predictions: list[list[NonNegativeInt]]
    """Each episode's answers, as positions in its classes."""
    settings: dict[str, Any]
    """The resolved recipe."""
    data_fingerprint: str
    """Of every image's name and label."""
    content_fingerprint: str
    """Of the content of the images that the episodes used."""
    versions: dict[str, str]
    """Of Python, the toolkit and its libraries."""
    uses_query_labels: bool
    uses: list[str]
    """What the answers rest on besides the labelled images and the query, in words."""
    balanced_accuracies: list[Percent]
    """One per episode, or one for all, from a version 1 file that has lost its listing."""
    macro_f1s: list[Percent]
    aurocs: list[Percent] = field(default_factory=list)
    """One per episode that has queries of unknown classes."""
    trained_on: list[str] = field(default_factory=list)
    """Classes of these episodes that the recipe's weights were trained on, going by name."""
    provenance: dict[str, Any] = field(default_factory=dict)
    """The engine, components, hub revisions, device and precision that ran."""
    data: str | None = None
    """What `--data` opens the dataset by, or None if it was given as an object."""
    decoding: dict[str, Any] = field(default_factory=dict)
    """The dataset's pixel scale and bands. Empty for 8-bit images."""
    listed: str | None = None
    """A digest of the episodes, if they were not drawn here but came from another's file."""
    episode_digests: list[str] = field(default_factory=list)
    """Of each episode's images, by content."""
    written: float = 0.0
    """When the result was saved, in seconds since 1970."""
    changes: list[str] | None = None
    """For a stored result run again, what differs from it. Empty if nothing does."""
    reproduced: bool | None = None
    """For a stored result run again, whether every answer is the same."""

    @property
    def accuracy(self) -> float:
        return mean_and_interval(self.accuracies)[0]

    @property
    def ci95(self) -> float | None:
        """The half-width of the accuracy's 95% interval, or None for a single episode."""
        return mean_and_interval(self.accuracies)[1]

    @property
    def balanced_accuracy(self) -> float:
        return mean_and_interval(self.balanced_accuracies)[0]

    @property
    def macro_f1(self) -> float:
        return mean_and_interval(self.macro_f1s)[0]

    @property
    def auroc(self) -> float | None:
        """For telling unknown queries from known ones. None unless the set is open."""
        return mean_and_interval(self.aurocs)[0] if self.aurocs else None

    @property
    def episodes(self) -> int:
        return len(self.accuracies)

    @property
    def training_seed(self) -> int:
        """`seed` is that of the episodes."""
        return holding_training_seed(self.settings).get("seed", 0)

    @property
    def marked_protocol(self) -> str:
        text = self.protocol if self.listed is None else f"{self.protocol} [{self.listed}]"
        return f"{text} ({QUERY_LABELS})" if self.uses_query_labels else text

    @property
    def pairing(self) -> tuple[Any, ...]:
        """Results that agree in this asked for the same episodes."""
        shape = self.ways, self.shots, self.queries, self.protocol, self.seed, self.listed
        return self.dataset, self.data_fingerprint, *shape

    def ran_with(self, other: "Result") -> bool:
        """Whether the episodes that both have are the same ones, down to the images' content."""
        if self.pairing != other.pairing:
            return False
        if self.episode_digests and other.episode_digests:
            shared = min(self.episodes, other.episodes)
            return self.episode_digests[:shared] == other.episode_digests[:shared]
        both_version_1 = not self.episode_digests and not other.episode_digests
        if both_version_1 and self.episodes != other.episodes:
            return True  # One sampler drew both, and nothing that they hold tells more.
        return self.content_fingerprint == other.content_fingerprint

    def by_episode(self, metric: str) -> list[float]:
        """The figures of one of `METRICS`."""
        return {
            "accuracy": self.accuracies,
            "balanced_accuracy": self.balanced_accuracies,
            "macro_f1": self.macro_f1s,
            "auroc": self.aurocs,
        }[metric]

    def summary(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in SUMMARY}

    def __repr__(self) -> str:
        shape = f"{self.ways}-way {self.shots}-shot, {self.marked_protocol}"
        return f"<Result {self.recipe} on {self.dataset}, {shape}: {self.accuracy:.2f}%>"
