"""Reads the file of `boost --features`: one NumPy array, and never a pickle."""

from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap

from damsl_registry import UserError

LARGEST_FEATURE = 1e15
"""Squares of larger ones would overflow."""


def read_features(path: Path, n_row: int) -> np.ndarray:
    """float64 [n_row, d], all finite."""
    try:
        stored = open_memmap(path, mode="r")  # Its shape is checked before it is read.
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Name a .npy file.") from error
    except ValueError as error:
        raise UserError(
            f"{path} is damaged, or is no .npy file of numbers. Write it with numpy.save."
        ) from error
    if (
        stored.dtype.kind not in "biuf"
        or stored.ndim < 2
        or len(stored) != n_row
        or not stored.size
    ):
        raise UserError(
            f"{path} holds {stored.dtype} of shape {stored.shape}. It needs numbers of shape "
            f"({n_row}, d): a row for each row of the table, in its order."
        )
    features = np.array(stored, np.float64).reshape(n_row, -1)
    faulty = np.argwhere(~(np.abs(features) < LARGEST_FEATURE))
    if len(faulty):
        row, column = faulty[0]
        raise UserError(
            f"{path} has {features[row, column]} at [{row}, {column}]. Give a finite number."
        )
    return features
