"""Multifrontal QR of a sparse least-squares problem whose rows may be exact, sharp, redundant or too few.

A front gathers its own rows and what its children left. It eliminates the variables that occur nowhere
else, unless that would be unstable; those are passed up with the remaining rows. A variable that reaches
the root with no pivot is open, and a row that ends with no entry is a residual.
"""

from typing import NamedTuple

import numpy as np

from entrosweep.networks.compiling import vectorised, vectorised_part
from entrosweep.networks.front import ROUNDING, WORN, Front, Rotations, Rows, triangulate
from entrosweep.networks.system import Floats, Indices, Integers
from entrosweep.networks.tree import Groups, Tree

COLUMNS, PIVOTS, ENTRIES, ROTATIONS = range(4)


class Factor(NamedTuple):
    """Front f's part of each list runs from extent[f] to extent[f + 1], in the column named above."""

    extent: Integers
    variable: Indices
    """Each front's columns, pivots first."""
    pivot_row: Indices
    reciprocal: Floats
    """Of each pivot."""
    entry: Floats
    """Each pivot row's entries to the right of the pivot, over the pivot."""
    rotations: Rotations
    variance: Floats
    """Of each row's error after the rotations."""


class Stack(NamedTuple):
    """What fronts have left for their parents: rows, over the columns that follow their pivots."""

    entry: Floats
    row: Indices
    height: Integers
    """By front: how many rows it left."""


@vectorised_part
def _list_columns(tree: Tree, factor: Factor, f: int, variable: Indices, local: Integers) -> tuple[int, int]:
    """List the front's variables, those that are due first. Returns how many are due, and how many in all."""
    extent, width, due = factor.extent, 0, 0
    for k in range(tree.children.start[f], tree.children.start[f + 1]):
        child = tree.children.member[k]
        pivots = extent[child + 1, PIVOTS] - extent[child, PIVOTS]
        for p in range(extent[child, COLUMNS] + pivots, extent[child + 1, COLUMNS]):
            if local[factor.variable[p]] < 0:
                variable[width], local[factor.variable[p]] = factor.variable[p], width
                width += 1
    for k in range(tree.forms.start[f], tree.forms.start[f + 1]):
        form = tree.forms.member[k]
        for p in range(tree.variables.start[form], tree.variables.start[form + 1]):
            if local[tree.variables.member[p]] < 0:
                variable[width], local[tree.variables.member[p]] = tree.variables.member[p], width
                width += 1
    for c in range(width):
        if tree.due[variable[c]] <= f:
            variable[c], variable[due] = variable[due], variable[c]
            due += 1
    for c in range(width):
        local[variable[c]] = c
    return due, width


@vectorised_part
def _record(matrix: Floats, front: Front, factor: Factor, f: int, pivots: int, kept: int) -> None:
    """Write the pivot rows, and the first `kept` columns, to the factor."""
    extent = factor.extent
    at = extent[f, ENTRIES]
    for c in range(kept):
        factor.variable[extent[f, COLUMNS] + c] = front.variable[c]
    for i in range(pivots):
        reciprocal = 1.0 / matrix[i, i]
        factor.pivot_row[extent[f, PIVOTS] + i] = front.row[i]
        factor.reciprocal[extent[f, PIVOTS] + i] = reciprocal
        for c in range(i + 1, kept):
            factor.entry[at] = matrix[i, c] * reciprocal
            at += 1
    extent[f + 1, COLUMNS] = extent[f, COLUMNS] + kept
    extent[f + 1, PIVOTS] = extent[f, PIVOTS] + pivots
    extent[f + 1, ENTRIES] = at


@vectorised
def _eliminate(
    tree: Tree,
    coefficient: Floats,
    form_of: Indices,
    rows_of: Groups,
    rows: Rows,
    front: Front,
    stack: Stack,
    factor: Factor,
) -> bool:
    """Returns False if it ran out of room."""
    extent, local = factor.extent, front.local
    top = top_row = 0
    for f in range(len(tree.parent)):
        due, width = _list_columns(tree, factor, f, front.variable, local)
        height = 0
        for k in range(rows_of.start[f], rows_of.start[f + 1]):
            if rows.variance[rows_of.member[k]] >= 0:
                front.row[height] = rows_of.member[k]
                height += 1
        own = height
        for k in range(tree.children.start[f], tree.children.start[f + 1]):
            height += stack.height[tree.children.member[k]]
        used = max(top, extent[f, ENTRIES], extent[f, ROTATIONS], extent[f, COLUMNS])
        if used + (height + 1) * width > len(factor.entry):
            return False

        matrix = front.entries[: height * width].reshape(height, width)
        matrix[:] = 0.0
        for i in range(own):
            form = form_of[front.row[i]]
            for p in range(tree.variables.start[form], tree.variables.start[form + 1]):
                matrix[i, local[tree.variables.member[p]]] += coefficient[p]
        for k in range(int(tree.children.start[f + 1]) - 1, int(tree.children.start[f]) - 1, -1):
            child = tree.children.member[k]
            first = extent[child, COLUMNS] + extent[child + 1, PIVOTS] - extent[child, PIVOTS]
            for _ in range(stack.height[child]):
                top, top_row = top - (extent[child + 1, COLUMNS] - first), top_row - 1
                front.row[own] = stack.row[top_row]
                for c in range(extent[child + 1, COLUMNS] - first):
                    matrix[own, local[factor.variable[first + c]]] = stack.entry[top + c]
                own += 1
        for i in range(height):
            largest = 0.0
            for c in range(width):
                largest = max(largest, abs(matrix[i, c]))
            front.largest[i] = largest
            rows.scale[front.row[i]] = max(rows.scale[front.row[i]], largest)

        log, is_root = factor.rotations, tree.parent[f] < 0
        soundness = 0.0 if is_root else WORN
        pivots, logged = 0, extent[f, ROTATIONS]
        for final in (True, False):
            end = due if final else width
            taken, logged = triangulate(matrix, front, rows, pivots, end, soundness, final, log, logged)
            pivots = taken if final else pivots
            # Triangulating the rest too sheds residual rows, and frees waiting variables for the parent.
            if is_root or (height <= width and due - pivots <= 4):
                break
        extent[f + 1, ROTATIONS] = logged
        for c in range(width):
            local[front.variable[c]] = -1
        _record(matrix, front, factor, f, pivots, width)

        stack.height[f] = 0
        for i in range(pivots, 0 if is_root else height):
            if front.largest[i] > ROUNDING * rows.scale[front.row[i]]:
                for c in range(pivots, width):
                    stack.entry[top + c - pivots] = matrix[i, c]
                stack.row[top_row] = front.row[i]
                top, top_row = top + width - pivots, top_row + 1
                stack.height[f] += 1
    return True


def eliminate(
    tree: Tree, coefficient: Floats, form_of: Indices, rows_of: Groups, given: Rows, room: int
) -> Factor:
    """Factorise. Row r states form_of[r], or nothing if its variance is negative; `rows_of` is by front.

    `room` is a guess at the factor's length. Memory that is not reached is never touched.
    """
    variables, count = len(tree.due), len(given.variance)
    while True:
        rows = given._replace(variance=given.variance.copy(), scale=given.scale.copy())
        front = Front(
            np.empty(room),
            np.empty(variables, np.uint32),
            np.empty(count, np.uint32),
            np.empty(count),
            np.full(variables, -1),
        )
        stack = Stack(np.empty(room), np.empty(count, np.uint32), np.empty(len(tree.parent), np.int64))
        factor = Factor(
            extent=np.zeros((len(tree.parent) + 1, 4), np.int64),
            variable=np.empty(room, np.uint32),
            pivot_row=np.empty(variables, np.uint32),
            reciprocal=np.empty(variables),
            entry=np.empty(room),
            rotations=Rotations(
                np.empty(room, np.uint32), np.empty(room, np.uint32), np.empty(room), np.empty(room)
            ),
            variance=rows.variance,
        )
        if _eliminate(tree, coefficient, form_of, rows_of, rows, front, stack, factor):
            return factor
        room *= 3
