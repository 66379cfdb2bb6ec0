"""Grouping cells by shape, so that millions are parsed with a few pattern matches.

A cell's shape is its text with every digit written as 0. A column has few shapes, and within
one shape each part of a date or number stands at the same place, where NumPy can slice it out.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ..arrays import Array

_LONGEST_CELL = 64  # anything longer is prose, and is cut


def by_shape(cells: Array) -> Iterator[tuple[str, Array, Array]]:
    """Yield each shape, the rows that have it, and their code points (rows × characters)."""
    width = min(max(map(len, cells), default=0), _LONGEST_CELL)
    if width == 0:
        return
    codes = cells.astype(f"U{width}").view(np.uint32).reshape(-1, width)
    codes[(codes > 0xFF00) & (codes < 0xFF5F)] -= 0xFEE0  # full-width forms of ASCII
    shapes = np.where((codes >= ord("0")) & (codes <= ord("9")), np.uint32(ord("0")), codes)
    # Neighbours mostly share a shape, so only the first of each run is hashed.
    starts = np.r_[True, (shapes[1:] != shapes[:-1]).any(axis=1)]
    labels, distinct = pd.factorize(shapes[starts].view(f"U{width}").ravel())
    labels = labels[np.cumsum(starts) - 1]
    groups = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    for shape, rows in zip(distinct, groups, strict=True):
        if "0" in shape:
            yield str(shape), rows, codes[rows]


def integers(codes: Array, span: tuple[int, int]) -> Array:
    """Read the digits in a span of each row; an empty span gives zeros."""
    digits = codes[:, slice(*span)].astype(np.int64) - ord("0")
    return np.asarray(digits @ 10 ** np.arange(digits.shape[1])[::-1])
