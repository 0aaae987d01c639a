"""`ScoreBooster`."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from damsl_registry import UserError
from damsl_registry.errors import some
from damsl_toolkit.apply.boosting import Boosting
from damsl_toolkit.apply.labelled import number_classes
from damsl_toolkit.apply.score_file import LARGEST


class ScoreBooster(ClassifierMixin, BaseEstimator):
    """Corrects a model's scores from a few labelled rows that the model was not trained on.

    `X` has one column of logits or probabilities per class, as an array, a tensor or a DataFrame.
    Several models' scores go in as [rows, models, classes]. One column serves for two classes,
    as the second one's score.

    Parameters
    ----------
    classes : the label of each score column. By default a DataFrame's column names if they are
        the labels, and otherwise the sorted labels.
    inductive : answer each row on its own. By default the rows of one call inform each other.
    """

    def __init__(self, classes: Sequence[Any] | None = None, inductive: bool = False) -> None:
        self.classes = classes
        self.inductive = inductive

    def fit(self, X: Any, y: Any, features: Any = None) -> Self:
        """`features` [rows, d] are further numbers that describe the rows, such as embeddings."""
        titles = list(getattr(X, "columns", ()))
        X, self.n_models_ = _flattened(X)
        X, y = validate_data(self, X, _plain(y), ensure_all_finite=False, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, labels = number_classes(y)
        self.columns_ = self._columns(titles, y, X.shape[1] // self.n_models_)
        self.n_own_features_ = 0 if features is None else _matrix(features).shape[1]
        self.is_share_ = bool(((X >= 0) & (X <= 1)).all())
        self.boosting_ = Boosting(*self._split(X, features), labels)
        return self

    def predict_proba(self, X: Any, features: Any = None) -> np.ndarray:
        """[rows, classes], in the order of `classes_`."""
        check_is_fitted(self)
        X = validate_data(
            self, _flattened(X)[0], reset=False, ensure_all_finite=False, dtype=np.float64
        )
        return self.boosting_.probabilities(*self._split(X, features), self.inductive)

    def predict(self, X: Any, features: Any = None) -> np.ndarray:
        probabilities = self.predict_proba(X, features)
        return self.classes_[probabilities.argmax(1)]

    def _columns(self, titles: list[Any], y: np.ndarray, width: int) -> list[int]:
        """The score column of each class in `classes_`."""
        wanted = [_name(label) for label in self.classes_]
        names = [_name(n) for n in (titles if self.classes is None else self.classes)]
        if self.classes is None and not (set(names) & set(wanted) and titles != list(range(width))):
            fits = width == len(wanted) or (width, len(wanted)) == (1, 2)
            numbered = not fits and all(name.isdigit() for name in wanted)
            if not fits and not numbered:
                raise UserError(
                    f"X has {width} score columns, but y has {len(wanted)} classes. Give one "
                    "column a class, and label at least one row of each."
                )
            names = list(map(str, range(width))) if numbered else wanted
        if len(names) != width and (width, len(names)) != (1, 2):
            raise UserError(f"`classes` names {len(names)} columns, but X has {width}.")
        for row, label in enumerate(y):
            if _name(label) not in names:
                raise UserError(
                    f"Row {row} has the label '{label}', which has no column: {some(names)}."
                )
        if unlabelled := [name for name in names if name not in wanted]:
            raise UserError(
                f"No row is labelled {some(unlabelled)}. Label at least one of each class."
            )
        return [names.index(name) for name in wanted]

    def _split(self, X: np.ndarray, features: Any) -> tuple[np.ndarray, np.ndarray]:
        own = np.empty((len(X), 0)) if features is None else _matrix(features)
        if own.shape != (len(X), self.n_own_features_):
            raise UserError(
                f"`features` must have the shape {len(X), self.n_own_features_}, not {own.shape}."
            )
        _check_finite(X, "X", getattr(self, "feature_names_in_", None))
        _check_finite(own, "features", None)
        scores = X.reshape(len(X), self.n_models_, -1)
        if scores.shape[2] == 1:
            scores = np.concatenate([1 - scores if self.is_share_ else -scores, scores], 2)
        return scores[..., self.columns_], own


def _name(label: Any) -> str:
    return (
        str(int(label))
        if isinstance(label, float | np.floating) and label == int(label)
        else str(label)
    )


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


def _check_finite(values: np.ndarray, what: str, titles: Sequence[str] | None) -> None:
    for row, column in np.argwhere(~(np.abs(values) < LARGEST))[:1]:
        title = column if titles is None else repr(titles[column])
        found = "NaN" if np.isnan(values[row, column]) else values[row, column]
        raise UserError(f"{what} has {found} at row {row}, column {title}. Give a finite number.")
