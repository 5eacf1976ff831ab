"""What a factor of `elimination` gives: solutions, multipliers and variances.

Right-hand sides are the columns of an array, so that one pass over the factor serves many.
"""

import numpy as np

from entrosweep.networks.compiling import vectorised, vectorised_part
from entrosweep.networks.elimination import COLUMNS, ENTRIES, PIVOTS, ROTATIONS, Factor
from entrosweep.networks.system import Flags, Floats, Indices, Integers
from entrosweep.networks.tree import Groups, Tree

LANES = 32


@vectorised
def rotate(factor: Factor, first: int, last: int, y: Floats) -> None:
    """Apply the rotations of the fronts from `first` up to `last` to values of the rows."""
    log = factor.rotations
    for t in range(factor.extent[first, ROTATIONS], factor.extent[last, ROTATIONS]):
        pivot, other, clear, gain = log.pivot[t], log.other[t], log.clear[t], log.gain[t]
        for c in range(y.shape[1]):
            cleared = y[other, c] - clear * y[pivot, c]
            y[other, c] = cleared
            y[pivot, c] += gain * cleared


@vectorised
def rotate_back(factor: Factor, y: Floats) -> None:
    """Apply the transpose of all the rotations."""
    log = factor.rotations
    for t in range(factor.extent[-1, ROTATIONS] - 1, -1, -1):
        pivot, other, clear, gain = log.pivot[t], log.other[t], log.clear[t], log.gain[t]
        for c in range(y.shape[1]):
            gained = y[other, c] + gain * y[pivot, c]
            y[other, c] = gained
            y[pivot, c] -= clear * gained


@vectorised
def substitute(factor: Factor, y: Floats, x: Floats) -> None:
    """Solve for the variables x from rotated values y. Open variables keep the values that they have."""
    extent = factor.extent
    for f in range(len(extent) - 2, -1, -1):
        columns, end, at = extent[f, COLUMNS], extent[f + 1, COLUMNS], extent[f + 1, ENTRIES]
        for i in range(extent[f + 1, PIVOTS] - extent[f, PIVOTS] - 1, -1, -1):
            pivot, unknown = extent[f, PIVOTS] + i, factor.variable[columns + i]
            at -= end - (columns + i + 1)
            entries, known = factor.entry[at:], factor.variable[columns + i + 1 : end]
            for c in range(x.shape[1]):
                x[unknown, c] = y[factor.pivot_row[pivot], c] * factor.reciprocal[pivot]
            if x.shape[1] == 1:
                total = 0.0
                for p in range(len(known)):
                    total += entries[p] * x[known[p], 0]
                x[unknown, 0] -= total
                continue
            for p in range(len(known)):
                entry = entries[p]
                if entry != 0:
                    for c in range(x.shape[1]):
                        x[unknown, c] -= entry * x[known[p], c]


@vectorised
def _evaluate(variables: Groups, coefficient: Floats, x: Floats, forms: Floats) -> None:
    for form in range(len(forms)):
        for c in range(x.shape[1]):
            total = 0.0
            for p in range(variables.start[form], variables.start[form + 1]):
                total += coefficient[p] * x[variables.member[p], c]
            forms[form, c] = total


def fit(
    tree: Tree, coefficient: Floats, form_of: Indices, factor: Factor, value: Floats
) -> tuple[Floats, Floats]:
    """Solve, with one step of refinement. Returns every form's value, and the rotated residuals."""
    x, step = np.zeros((2, len(tree.due), value.shape[1]))
    forms = np.zeros((len(tree.home), value.shape[1]))
    for _ in range(2):
        y = value - forms.take(form_of, axis=0)
        rotate(factor, 0, len(tree.parent), y)
        substitute(factor, y, step)
        x += step
        _evaluate(tree.variables, coefficient, x, forms)
    return forms, y


def wander(tree: Tree, coefficient: Floats, factor: Factor) -> Floats:
    """How far each form moves when the open variables move by about 1, and the rest follow."""
    x, forms = np.random.default_rng(0).uniform(1, 2, (len(tree.due), 1)), np.empty((len(tree.home), 1))
    substitute(factor, np.zeros((len(factor.variance), 1)), x)
    _evaluate(tree.variables, coefficient, x, forms)
    return forms[:, 0]


@vectorised_part
def _extend(factor: Factor, f: int, z: Floats) -> None:
    """Takahashi's recursion: extend the covariance of a front's last columns to its pivots."""
    extent, width = factor.extent, len(z)
    at = extent[f + 1, ENTRIES]
    for i in range(extent[f + 1, PIVOTS] - extent[f, PIVOTS] - 1, -1, -1):
        pivot, rest = extent[f, PIVOTS] + i, range(np.uint32(i + 1), np.uint32(width))
        at -= width - 1 - i
        for k in rest:
            entry = factor.entry[at + k - i - 1]
            if entry != 0:
                for c in rest:
                    z[i, c] -= entry * z[k, c]
        own = factor.variance[factor.pivot_row[pivot]] * factor.reciprocal[pivot] ** 2
        for k in rest:
            z[k, i] = z[i, k]
            own -= factor.entry[at + k - i - 1] * z[i, k]
        z[i, i] = own


def form_variances(tree: Tree, coefficient: Floats, factor: Factor) -> Floats:
    """The variance of every form, with open variables held fixed. Rounding may leave one just below 0."""
    sizes = factor.extent[1:] - factor.extent[:-1]
    room = np.empty(sizes[:, COLUMNS].max() ** 2)
    stack = np.empty(((sizes[:, COLUMNS] - sizes[:, PIVOTS]) ** 2).sum())
    variance = np.empty(len(tree.home))
    _descend(tree, coefficient, factor, room, stack, np.empty(len(tree.due), np.uint32), variance)
    return variance


@vectorised
def _descend(
    tree: Tree,
    coefficient: Floats,
    factor: Factor,
    room: Floats,
    stack: Floats,
    local: Indices,
    variance: Floats,
) -> None:
    """Find each front's covariance, from the part of its parent's that waits on the stack."""
    extent, start, member, top = factor.extent, tree.variables.start, tree.variables.member, 0
    for f in range(len(tree.parent) - 1, -1, -1):
        width, pivots = extent[f + 1, COLUMNS] - extent[f, COLUMNS], extent[f + 1, PIVOTS] - extent[f, PIVOTS]
        z = room[: width * width].reshape(width, width)
        z[:] = 0.0
        if tree.parent[f] >= 0:
            top -= (width - pivots) ** 2
            for i in range(width - pivots):
                for c in range(width - pivots):
                    z[pivots + i, pivots + c] = stack[top + i * (width - pivots) + c]
        _extend(factor, f, z)
        for c in range(width):
            local[factor.variable[extent[f, COLUMNS] + c]] = c
        for k in range(tree.forms.start[f], tree.forms.start[f + 1]):
            form, total = tree.forms.member[k], 0.0
            for p in range(start[form], start[form + 1]):
                for q in range(start[form], start[form + 1]):
                    total += coefficient[p] * coefficient[q] * z[local[member[p]], local[member[q]]]
            variance[form] = total
        for k in range(tree.children.start[f], tree.children.start[f + 1]):
            child = tree.children.member[k]
            first = extent[child, COLUMNS] + extent[child + 1, PIVOTS] - extent[child, PIVOTS]
            for p in range(first, extent[child + 1, COLUMNS]):
                for q in range(first, extent[child + 1, COLUMNS]):
                    stack[top] = z[local[factor.variable[p]], local[factor.variable[q]]]
                    top += 1


def unit_misfits(tree: Tree, factor: Factor, weight: Floats, rows: Indices, homes: Indices) -> Floats:
    """The misfit that a value of 1 in each of `rows` would cause, which is its multiplier's variance.

    `weight` is that of each residual row. A value reaches only the fronts above its home, so the rows
    should come in the order of their homes.
    """
    misfit, y = np.zeros(len(rows)), np.zeros((len(weight), LANES))
    reached, touched = np.zeros(len(tree.parent), np.bool_), np.zeros(len(weight), np.bool_)
    _ascend(tree.parent, factor, weight, rows, homes, y, reached, touched, misfit)
    return misfit


@vectorised
def _ascend(
    parent: Integers,
    factor: Factor,
    weight: Floats,
    rows: Indices,
    homes: Indices,
    y: Floats,
    reached: Flags,
    touched: Flags,
    misfit: Floats,
) -> None:
    for first in range(0, len(rows), LANES):
        lanes = min(LANES, len(rows) - first)
        for c in range(lanes):
            y[rows[first + c], c], touched[rows[first + c]], reached[homes[first + c]] = 1.0, True, True
        for f in range(len(parent)):
            if reached[f]:
                reached[parent[f]] |= parent[f] >= 0
                reached[f] = False
                rotate(factor, f, f + 1, y)
                for t in range(factor.extent[f, ROTATIONS], factor.extent[f + 1, ROTATIONS]):
                    touched[factor.rotations.pivot[t]] = touched[factor.rotations.other[t]] = True
        for row in range(len(weight)):
            if touched[row]:
                touched[row] = False
                for c in range(lanes):
                    misfit[first + c] += weight[row] * y[row, c] ** 2
                    y[row, c] = 0.0
