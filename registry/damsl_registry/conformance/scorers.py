"""Checks of fine-tuners and heads, which both answer queries from a support set."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from damsl_registry.conformance import toys
from damsl_registry.conformance.suite import (
    SAVE_ADVICE,
    SEED_ADVICE,
    Broken,
    Suite,
    close,
    require,
    reseed,
    same_state,
    snapshot,
)
from damsl_registry.contracts import ScoredTask

ALL = slice(None)
TRAINING_STEPS = 120


@dataclass
class Trial:
    """A component set to work on one toy task."""

    module: nn.Module
    build: Callable[[], nn.Module]
    ask: Callable[[nn.Module, Tensor | slice], Tensor]
    """Logits [queries, n_way] for some of the queries."""
    truth: Tensor
    untouched: Callable[[], bool]

    def answer(self, chosen: Tensor | slice = ALL, module: nn.Module | None = None) -> Tensor:
        reseed()
        with torch.no_grad():
            return self.ask(self.module if module is None else module, chosen).softmax(-1)


class ScorerChecks(Suite, ABC):
    @abstractmethod
    def trial(self, support: Tensor, queries: Tensor, easy: bool = False) -> Trial: ...

    @property
    def ways(self) -> int:
        return min(max(5, self.traits.min_ways), self.traits.max_ways or 1000)

    def usual(self, easy: bool = False) -> Trial:
        reseed()
        n_query = min(4 * self.ways, self.traits.max_queries or 1000)
        return self.trial(*toys.toy_labels(self.ways, 5, n_query), easy)

    def check_gives_the_right_shapes(self) -> None:
        for ways, shots, n_query, uneven in [
            (self.ways, 5, 10, False),
            *[(2, 1, 6, False), (3, 1, 1, True), (5, 1, 7, False), (10, 3, 20, True)],
        ]:
            if not self.traits.allows(ways):
                continue
            n_query = min(n_query, self.traits.max_queries or n_query)
            shape = f"At {ways} ways, {'uneven' if uneven else shots} shots and {n_query} queries"
            advice = "Take sizes from the inputs, or declare Traits(min_ways=..., max_ways=...)."
            try:
                answer = self.trial(*toys.toy_labels(ways, shots, n_query, uneven)).answer()
            except Broken:
                raise
            except Exception as error:
                raise Broken(f"{shape} it raised {error!r}. {advice}") from error
            require(
                answer.shape == (n_query, ways), f"{shape} it gave {list(answer.shape)}. {advice}"
            )
            require(
                answer.isfinite().all(), f"{shape} it gave NaN. Guard divisions and logarithms."
            )

    def check_learns_an_easy_task(self) -> None:
        trial = self.usual(easy=True)
        accuracy = float((trial.answer().argmax(1) == trial.truth).float().mean())
        require(
            accuracy >= 0.8,
            f"It got {accuracy:.0%} of an easy task right. Higher outputs must mean likelier "
            "classes, and column c must belong to the label c.",
        )

    def check_repeats_itself_from_one_seed(self) -> None:
        require(self.usual().answer().equal(self.usual().answer()), SEED_ADVICE)

    def check_leaves_its_inputs_unchanged(self) -> None:
        trial = self.usual()
        trial.answer()
        require(
            trial.untouched(),
            "It changed its inputs or the backbone, which other recipes and episodes share. "
            "Avoid in-place operations on them, and deepcopy the backbone before training it.",
        )

    def check_survives_save_and_load(self) -> None:
        trial = self.usual()
        reseed(1)
        fresh = trial.build()
        fresh.load_state_dict(snapshot(trial.module))
        require(close(trial.answer(), trial.answer(ALL, fresh)), SAVE_ADVICE)

    def check_ignores_query_order(self) -> None:
        trial = self.usual()
        order = torch.randperm(len(trial.truth))
        require(
            close(trial.answer()[order], trial.answer(order)),
            "Reordering the queries changed their answers. They come shuffled, so a position "
            "means nothing: treat them as a set.",
        )

    def check_is_inductive_unless_it_says_otherwise(self) -> None:
        if not self.traits.transductive:
            trial = self.usual()
            pairs = [trial.answer(pair) for pair in torch.arange(len(trial.truth)).split(2)]
            require(
                close(trial.answer(), torch.cat(pairs)),
                "A query's answer depends on the other queries, as with batch norm in training "
                "mode. Use the support set's statistics, or declare Traits(transductive=True).",
            )


class FineTunerChecks(ScorerChecks):
    def trial(self, support: Tensor, queries: Tensor, easy: bool = False) -> Trial:
        backbone, ways = toys.ToyBackbone().eval().requires_grad_(False), int(support.max()) + 1
        inputs = [toys.coloured(support), toys.coloured(queries), support]
        before, state = deepcopy(inputs), snapshot(backbone)
        finetuner = self.target(self.options, backbone, ways)
        scores = finetuner.fit(toys.ToyImages(backbone, inputs[0], copies=2), support)
        require(
            scores.scores.shape == (len(support), len(scores.features), ways)
            and all(
                features.ndim == 2 and len(features) == len(support) for features in scores.features
            ),
            "fit must return Scores of the support set: scores [n, sources, n_way], and a list "
            "of features [n, d] with one entry a source.",
        )

        def ask(module: nn.Module, chosen: Tensor | slice) -> Tensor:
            found = module.score(toys.ToyImages(backbone, inputs[1][chosen]))  # type: ignore[operator]
            return found.scores.log_softmax(-1).mean(1)

        def untouched() -> bool:
            training = any(module.training for module in backbone.modules())
            return (
                all(map(Tensor.equal, inputs, before))
                and same_state(backbone, state)
                and not training
            )

        return Trial(
            finetuner, lambda: self.target(self.options, backbone, ways), ask, queries, untouched
        )


class HeadChecks(ScorerChecks):
    def trial(self, support: Tensor, queries: Tensor, easy: bool = False) -> Trial:
        n_source = 1 + len(support) % 3
        task = toys.scored_task(
            support, queries, n_source, self.traits.features, 4.0 if easy else 1.5
        )
        before = deepcopy(task)
        head = self.target(self.options, task.layout)
        if self.traits.trainable:
            self._train(head, support, queries, n_source, TRAINING_STEPS if easy else 2)

        def ask(module: nn.Module, chosen: Tensor | slice) -> Tensor:
            logits = module.eval()(task.with_queries(chosen))
            require(logits.ndim == 3, "forward must return logits [batch, queries, n_way].")
            return logits[0]

        def untouched() -> bool:
            return all(map(Tensor.equal, _tensors(task), _tensors(before)))

        return Trial(head, lambda: self.target(self.options, task.layout), ask, queries, untouched)

    def check_keeps_the_tasks_of_a_batch_apart(self) -> None:
        n_query = min(10, self.traits.max_queries or 10)
        labels = [toys.toy_labels(self.ways, 3, n_query) for _ in range(2)]
        tasks = [toys.scored_task(*own, 2, self.traits.features, 1.5) for own in labels]
        head = self.target(self.options, tasks[0].layout).eval()
        with torch.no_grad():
            together, apart = head(ScoredTask.stack(tasks)), torch.cat(list(map(head, tasks)))
        require(
            close(together.softmax(-1), apart.softmax(-1)),
            "One task's answers depend on the others in its batch. Never reduce over axis 0.",
        )

    def _train(
        self, head: nn.Module, support: Tensor, queries: Tensor, n_source: int, steps: int
    ) -> None:
        require(list(head.parameters()), "It is declared trainable but has no parameters.")
        optimizer = torch.optim.Adam(head.train().parameters(), 0.01)
        for _ in range(steps):
            truth = torch.randint_like(queries, int(support.max()) + 1)
            task = toys.scored_task(support, truth, n_source, self.traits.features)
            optimizer.zero_grad()
            nn.functional.cross_entropy(head(task)[0], truth).backward()
            optimizer.step()


def _tensors(task: ScoredTask) -> list[Tensor]:
    return [
        t for value in vars(task).values() for t in (value if isinstance(value, tuple) else [value])
    ]
