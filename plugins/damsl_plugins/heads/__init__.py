"""Built-in heads and their options."""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from damsl_registry import Component, Options, Traits
from damsl_registry.limits import MOST_CLASSES


class GnnOptions(Options):
    inputs: Literal["scores", "features"] = "scores"
    """`features` is the paper's FT-GNN ablation."""
    width: PositiveInt = 32
    """Edge networks have 2, 2, 1 and 1 times this width, and each layer adds half of it."""
    group: PositiveInt = 100
    """The most queries in one graph. Larger sets are split into random groups."""


class BoosterOptions(Options):
    inductive: bool = False
    """Answer each query on its own."""


class FeatureOptions(Options):
    sources: Annotated[tuple[int, ...], Field(min_length=1)] | None = None
    """The score sources whose features are concatenated. By default all."""
    root: bool = True
    """Take signed square roots first."""
    centre: bool = True
    """Subtract the mean feature: the support set's if the head is inductive, else the task's."""
    temperature: PositiveFloat = 10.0
    """Multiplies similarities."""


class RectifiedOptions(FeatureOptions):
    shift_queries: bool = False
    """Classify the queries as shifted onto the support set's mean, as published. By default the
    shift serves only to rectify the class means."""


class BdCspnOptions(RectifiedOptions):
    sharpness: PositiveFloat = 1.0
    """Multiplies the cosines that weigh a class's images. 10 as published."""
    confident: PositiveInt | None = None
    """The most queries that join a class, surest first. 8 as published; by default all."""


class LaplacianShotOptions(RectifiedOptions):
    temperature: PositiveFloat = 1.0
    """Multiplies negative squared distances."""
    neighbours: PositiveInt = 2
    smoothing: NonNegativeFloat = 0.7
    """Weight of the neighbours' agreement."""
    steps: PositiveInt = 20


class TimOptions(FeatureOptions):
    metric: Literal["cosine", "euclidean"] = "cosine"
    """Between an image and a class's weights. `euclidean` as published."""
    steps: NonNegativeInt = 50
    lr: PositiveFloat = 1e-3
    support_weight: NonNegativeFloat = 1.0
    """Weight of the support set's cross-entropy."""
    marginal_weight: NonNegativeFloat = 1.0
    conditional_weight: NonNegativeFloat = 0.1


class AlphaTimOptions(TimOptions):
    conditional_weight: NonNegativeFloat = 1.0
    alpha: Annotated[float, Field(gt=1)] = 5.0
    """Order of the Tsallis entropies; higher tolerates more uneven classes."""


class PtMapOptions(FeatureOptions):
    steps: NonNegativeInt = 10
    rate: Annotated[float, Field(gt=0, le=1)] = 0.2
    """Share of the way that class means move in a step."""


class PropagationOptions(FeatureOptions):
    neighbours: PositiveInt = 10
    alpha: Annotated[float, Field(gt=0, lt=1)] = 0.7
    """Share of a node's label that comes from its neighbours."""


class Dn4Options(Options):
    neighbours: PositiveInt = 3
    """The nearest patches of a class that count for each patch of a query."""
    temperature: PositiveFloat = 30.0
    """Multiplies the mean cosine."""


def _gnn_traits(options: GnnOptions) -> Traits:
    features = options.inputs == "features"
    return Traits(transductive=True, trainable=True, features=features, max_queries=options.group)


def _booster_traits(options: BoosterOptions) -> Traits:
    # It reads 600 support images, which it chooses better from a few times as many.
    alone = Traits(features=True, open_set=True, max_ways=MOST_CLASSES, enough_support=2000)
    if options.inductive:
        return alone
    # The gain from unlabelled images levels off at about 50 a class, and the cost is cubic.
    return replace(alone, transductive=True, max_queries=5000, max_queries_per_way=80)


_PEER = Traits(transductive=True, features=True, max_queries=1000)

COMPONENTS = [
    Component(
        "booster",
        "A trained, equivariant network that corrects any scores, at any ways and shots",
        f"{__name__}.booster.head:Booster",
        BoosterOptions,
        _booster_traits,
        version=3,
    ),
    Component("gnn", "DAMSL's graph network", f"{__name__}.gnn:Gnn", GnnOptions, _gnn_traits),
    Component(
        "score-protonet",
        "An MLP on normalised scores, then the nearest class mean",
        f"{__name__}.score_protonet:ScoreProtoNet",
        traits=Traits(transductive=True, trainable=True),
    ),
    Component(
        "linear-ensemble",
        "The sum of the sources' softmax outputs",
        f"{__name__}.linear_ensemble:LinearEnsemble",
    ),
    Component(
        "simpleshot",
        "The nearest class mean of normalised features",
        f"{__name__}.simpleshot:SimpleShot",
        FeatureOptions,
        Traits(features=True),
    ),
    Component(
        "dn4",
        "Matches the patches of a query's feature map to those of each class",
        f"{__name__}.dn4:Dn4",
        Dn4Options,
        Traits(maps=True),
    ),
    Component(
        "bd-cspn",
        "Class means rectified with pseudo-labelled queries",
        f"{__name__}.bd_cspn:BdCspn",
        BdCspnOptions,
        _PEER,
    ),
    Component(
        "laplacianshot",
        "Rectified class means, with neighbouring queries made to agree",
        f"{__name__}.laplacianshot:LaplacianShot",
        LaplacianShotOptions,
        _PEER,
    ),
    Component(
        "tim",
        "Maximises the information between queries and labels; assumes even classes",
        f"{__name__}.tim:Tim",
        TimOptions,
        _PEER,
    ),
    Component(
        "alpha-tim",
        "TIM with Tsallis entropies, for uneven classes",
        f"{__name__}.tim:AlphaTim",
        AlphaTimOptions,
        _PEER,
    ),
    Component(
        "pt-map",
        "Optimal transport of queries to class means; assumes even classes",
        f"{__name__}.pt_map:PtMap",
        PtMapOptions,
        _PEER,
    ),
    Component(
        "label-propagation",
        "Spreads the support labels over a nearest-neighbour graph",
        f"{__name__}.label_propagation:LabelPropagation",
        PropagationOptions,
        _PEER,
    ),
]
