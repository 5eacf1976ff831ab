"""The tree of dense fronts along which a sparse least-squares problem is eliminated."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from entrosweep.core.jit import kernel
from entrosweep.networks.ordering import analyse
from entrosweep.networks.system import Indices, Integers

SMALL_FRONT = 10
"""Fronts are merged up to this many columns, below which handling one costs more than its arithmetic."""


class Groups(NamedTuple):
    """Group g has the members from start[g] up to start[g + 1]."""

    start: Indices
    member: Indices


class Tree(NamedTuple):
    """Fronts are numbered in postorder. A form is a linear combination of a few variables."""

    variables: Groups
    """Of each form."""
    home: Indices
    """The front at which each form comes in."""
    forms: Groups
    """Of each front."""
    children: Groups
    parent: Integers
    """-1 for a root."""
    due: Indices
    """The front from which on each variable may be eliminated."""
    entries: int
    """Of the factor, if no variable has to wait."""


def group(labels: Integers | Indices, count: int) -> Groups:
    """The positions of each label. Negative labels are left out."""
    order = np.argsort(labels, kind="stable")
    start = np.searchsorted(labels[order], np.arange(count + 1))
    return Groups(start.astype(np.uint32), order.astype(np.uint32))


@kernel()
def _merge(start: Indices, row: Indices) -> tuple[Integers, Integers]:
    """Merge the elimination tree into fronts. Returns each place's front and each front's parent."""
    size = len(start) - 1
    above, top = np.full(size, -1), np.arange(size)
    pivots, below = np.full(size, 1), np.full(size, 0)
    for j in range(size):
        if start[j] < start[j + 1]:
            above[j] = parent = row[start[j]]
            outside, parents_outside = int(start[j + 1] - start[j]), int(start[parent + 1] - start[parent])
            width = pivots[j] + pivots[parent] + parents_outside
            if width <= SMALL_FRONT or width - pivots[j] <= 1.1 * outside:
                top[j] = parent
                pivots[parent] += pivots[j]
            below[parent] += below[j] + (top[j] == j)
    front, unused = np.full(size, 0), np.full(size, 0)
    parents, count = np.full(size, -1), 0
    for j in range(size - 1, -1, -1):
        if top[j] != j:
            front[j] = front[top[j]]
            continue
        if above[j] < 0:
            count += below[j] + 1
            front[j] = count - 1
        else:
            parents_front = front[above[j]]
            front[j] = unused[parents_front]
            unused[parents_front] -= below[j] + 1
            parents[front[j]] = parents_front
        unused[front[j]] = front[j] - 1
    return front, parents[:count]


def grow(variables: Groups, size: int) -> Tree:
    """The tree for forms over `size` variables."""
    forms = len(variables.start) - 1
    matrix = sparse.csr_array(
        (np.ones(len(variables.member)), variables.member, variables.start), (forms, size)
    )
    meet = sparse.triu(matrix.T @ matrix, 1)
    pattern = analyse(size, meet.row, meet.col)
    front, parent = _merge(pattern.start, pattern.row)
    due = front[pattern.place].astype(np.uint32)
    home = np.full(forms, len(parent) - 1, np.uint32)
    np.minimum.at(home, np.repeat(np.arange(forms), np.diff(variables.start)), due[variables.member])
    return Tree(
        variables, home, group(home, len(parent)), group(parent, len(parent)), parent, due, len(pattern.row)
    )
