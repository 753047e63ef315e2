"""Overlapping windows, as views. numpy's own take longer to set up than a small batch takes to work on."""

import numpy as np


def overlapping[T: np.generic](
    rows: np.ndarray[tuple[int, ...], np.dtype[T]], length: int, step: int
) -> np.ndarray[tuple[int, ...], np.dtype[T]]:
    """[rows, values], which must be contiguous, to a view [rows, windows, length]."""
    shape = (len(rows), (rows.shape[1] - length) // step + 1, length)
    size = rows.itemsize
    return np.ndarray(shape, rows.dtype, rows, strides=(rows.shape[1] * size, step * size, size))
