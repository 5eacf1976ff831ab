"""A fill-reducing order for a symmetric pattern, and the pattern of its factor."""

from typing import NamedTuple

import numpy as np
import qdldl
from scipy import sparse

from entrosweep.networks.system import Indices


class Pattern(NamedTuple):
    """The entries below the diagonal of a triangular factor, column by column, with rising rows."""

    place: Indices
    """Where each vertex comes in the order. Rows and columns are places."""
    start: Indices
    row: Indices


def analyse(size: int, one_end: Indices, other_end: Indices) -> Pattern:
    """Order a graph's vertices by approximate minimum degree."""
    low, high = np.minimum(one_end, other_end), np.maximum(one_end, other_end)
    vertices = np.arange(size)
    dominant = np.bincount(low, minlength=size) + np.bincount(high, minlength=size) + 1.0
    upper = sparse.csc_matrix(
        (np.r_[-np.ones(len(low)), dominant], (np.r_[low, vertices], np.r_[high, vertices])), (size, size)
    )
    factor, _, order = qdldl.Solver(upper, upper=True).factors()
    factor.sort_indices()
    place = np.empty(size, np.uint32)
    place[order] = vertices
    return Pattern(place, factor.indptr.astype(np.uint32), factor.indices.astype(np.uint32))


def locate(pattern: Pattern, one_place: Indices, other_place: Indices) -> Indices:
    """The entry that joins each pair of distinct places."""
    size = len(pattern.place)
    keys = np.repeat(np.arange(size) * size, np.diff(pattern.start)) + pattern.row
    wanted = np.minimum(one_place, other_place).astype(np.int64) * size + np.maximum(one_place, other_place)
    return np.searchsorted(keys, wanted).astype(np.uint32)
