"""`ScoreBooster`."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor

from damsl_registry import UserError
from damsl_toolkit.apply.labelled import number_classes
from damsl_toolkit.apply.scores.boosting import Boosting
from damsl_toolkit.apply.scores.feature_file import LARGEST_FEATURE
from damsl_toolkit.apply.scores.score_columns import (
    column_names,
    columns_of,
    in_fitted_order,
    titles_of,
)
from damsl_toolkit.data.labels import plain_labels
from damsl_toolkit.runtime.guard import guarded

NEEDS_FEATURES = "X is None, so give `features`, as [rows, d]."


class ScoreBooster(ClassifierMixin, BaseEstimator):
    """Corrects a model's scores from a few labelled rows that the model was not trained on.

    `X` has one column of logits or probabilities per class, as an array, a tensor or a DataFrame.
    Several models' scores go in as [rows, models, classes]. One column serves for two classes,
    as the second one's score unless it is named. `-inf` is a score like any other. `X` may be
    None where `features`, such as any model's embeddings, are all that there is.

    Parameters
    ----------
    classes : the label of each score column. By default a DataFrame's column names say, as
        in a score file, and an array's columns are the sorted labels.
    inductive : answer each row on its own. By default the rows of one call inform each other.
    """

    def __init__(self, classes: Sequence[Any] | None = None, inductive: bool = False) -> None:
        self.classes = classes
        self.inductive = inductive

    @guarded()
    def fit(self, X: Any, y: Any, features: Any = None) -> Self:
        """`features` [rows, d] are further numbers that describe the rows, such as embeddings."""
        self.titles_, self.feature_titles_ = titles_of(X), titles_of(features)
        if X is None:
            labels = self._fit_without_scores(y, features)
        else:
            X, labels = self._fit_scores(X, y)
        self.n_own_features_ = 0 if features is None else _matrix(features).shape[1]
        self.boosting_ = Boosting(*self._split(X, features, len(labels)), labels)
        return self

    def _fit_without_scores(self, y: Any, features: Any) -> Tensor:
        if features is None or not _matrix(features).size:
            raise UserError(NEEDS_FEATURES)
        y = validate_data(self, y=_plain(y))
        check_classification_targets(y)
        self.classes_, labels = number_classes(plain_labels(y))
        self.n_models_ = 0
        return labels

    def _fit_scores(self, X: Any, y: Any) -> tuple[np.ndarray, Tensor]:
        """Learn which column is which class. Returns X with two axes, and the numbered labels."""
        X, self.n_models_ = _flattened(X)
        X, y = validate_data(self, X, _plain(y), ensure_all_finite=False, dtype=np.float64)
        check_classification_targets(y)
        _check_numbers(X, "X", self.titles_, are_scores=True)
        self.classes_, labels = number_classes(plain_labels(y))
        texts, width = list(map(str, self.classes_)), X.shape[1] // self.n_models_
        names = column_names(texts, width, self.classes, self.titles_)
        self.columns_ = columns_of(texts, np.unique(labels, return_index=True)[1].tolist(), names)
        self.column_names_ = names[-width:]
        self.is_share_ = bool(((X >= 0) & (X <= 1)).all())
        return X, labels

    @guarded()
    def predict_proba(self, X: Any, features: Any = None) -> np.ndarray:
        """[rows, classes], in the order of `classes_`. A DataFrame's columns go by their names."""
        check_is_fitted(self)
        if (X is None) != (self.n_models_ == 0):
            raise UserError("X must be None in both `fit` and here, or in neither.")
        if X is None and features is None:
            raise UserError(NEEDS_FEATURES)
        features = in_fitted_order(features, self.feature_titles_, "`features`")
        X = None if X is None else self._checked(X)
        n_row = len(features if X is None else X)
        return self.boosting_.probabilities(*self._split(X, features, n_row), self.inductive)

    def predict(self, X: Any, features: Any = None) -> np.ndarray:
        """[rows], each one of `classes_`."""
        probabilities = self.predict_proba(X, features)
        return self.classes_[probabilities.argmax(1)]

    def _checked(self, X: Any) -> np.ndarray:
        X, n_model = _flattened(in_fitted_order(X, self.titles_, "X", self.column_names_))
        X = validate_data(self, X, reset=False, ensure_all_finite=False, dtype=np.float64)
        if n_model != self.n_models_:
            raise UserError(f"X has the scores of {n_model} models, but had {self.n_models_}.")
        _check_numbers(X, "X", self.titles_, are_scores=True)
        return X

    def _split(
        self, X: np.ndarray | None, features: Any, n_row: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Scores [rows, models, classes] in the order of `classes_`, and features [rows, d]."""
        own = np.empty((n_row, 0)) if features is None else _matrix(features)
        if own.shape != (n_row, self.n_own_features_):
            raise UserError(
                f"`features` must have the shape {n_row, self.n_own_features_}, not {own.shape}."
            )
        _check_numbers(own, "features", self.feature_titles_, are_scores=False)
        if X is None:
            return np.empty((n_row, 0, len(self.classes_))), own
        scores = X.reshape(n_row, self.n_models_, -1)
        if scores.shape[2] == 1:
            other = 1 - scores if self.is_share_ else -scores
            scores = np.concatenate([np.where(np.isposinf(other), 0, other), scores], 2)
        return scores[..., self.columns_], own


def _plain(values: Any) -> Any:
    if isinstance(values, torch.Tensor):
        return (values.double() if values.is_floating_point() else values).detach().cpu().numpy()
    return values


def _matrix(values: Any) -> np.ndarray:
    array = np.asarray(_plain(values), np.float64)
    return array.reshape(len(array), -1)


def _flattened(scores: Any) -> tuple[Any, int]:
    """Two axes, and the number of models."""
    scores = _plain(scores)
    if isinstance(scores, list | tuple):
        sizes = [np.size(row) for row in scores]
        for row, size in enumerate(sizes):
            if size != sizes[0]:
                column = min(size, sizes[0])
                raise UserError(
                    f"X is ragged at row {row}, column {column}: {size} values, not {sizes[0]}."
                )
        scores = np.asarray(scores)
    if getattr(scores, "ndim", 2) == 3:
        return scores.reshape(len(scores), -1), scores.shape[1]
    return scores, 1


def _check_numbers(
    values: np.ndarray, what: str, titles: list[Any] | None, are_scores: bool
) -> None:
    """-inf is the logarithm of a probability of 0, and any finite score may be a mask."""
    if are_scores:
        faulty = np.isnan(values) | np.isposinf(values)
    else:
        faulty = ~(np.abs(values) < LARGEST_FEATURE)
    if faulty.any():
        row, column = divmod(int(faulty.argmax()), values.shape[1])
        title = column if titles is None else repr(titles[column])
        found = "NaN" if np.isnan(values[row, column]) else values[row, column]
        raise UserError(f"{what} has {found} at row {row}, column {title}. Give a finite number.")
