"""Grids, kernels, exact moments and the basis."""

import mpmath
import numpy as np
import pytest
from scipy import special

from entrosweep.core.errors import InputError
from entrosweep.moments import basis
from entrosweep.moments.grids import GRIDS
from entrosweep.moments.kernels import ORDERED, SAMPLED
from entrosweep.moments.truths import integrals


@pytest.mark.parametrize("cells", [1, 7, 2001, 2500])
@pytest.mark.parametrize("kind", GRIDS)
def test_cells_tile_the_support_around_their_centres(kind, cells):
    grid = GRIDS[kind](2, 50, cells)
    assert grid.edges[[0, -1]].tolist() == [2, 50]
    np.testing.assert_allclose(np.diff(grid.edges), grid.widths, atol=1e-12)
    assert ((grid.edges[:-1] < grid.t) & (grid.t < grid.edges[1:])).all()
    assert grid.shares(np.array([[0, 10.5], [10.5, 50]])) @ grid.widths == pytest.approx([8.5, 39.5])


@pytest.mark.parametrize("cells", [2001, 30_000])
def test_large_gauss_grids_integrate_exactly(cells):
    grid = GRIDS["gauss"](0, 1, cells)
    assert grid.widths @ np.cos(1000 * grid.t) == pytest.approx(np.sin(1000) / 1000, abs=1e-14)
    assert grid.widths @ grid.t**300 == pytest.approx(1 / 301, rel=1e-12)


def test_kernels_are_the_functions_that_they_name():
    s, t = np.arange(6.0), np.array([2.5, 3, 5.9])
    k, z = s[:, None], (t - 4) / 2
    expected = {
        "power": t**k,
        "chebyshev": np.cos(k * np.arccos(z)),
        "legendre": special.eval_legendre(k.astype(int), z),
        "cosine": np.cos(k * np.pi * (t - 2) / 4),
        "laplace": np.exp(-k * t),
        "relaxation": np.exp(-k / t),
    }
    for name, kernel in (ORDERED | SAMPLED).items():
        np.testing.assert_allclose(kernel(s, t, (2, 6)), expected[name], atol=1e-14)


def test_integrals_are_exact_across_jumps_and_boundary_layers():
    def rows(t):
        return np.array([t**4 * np.exp(-5 * t * t), t > 0.3, np.exp(-3000 * t), t**0.5])

    gaussian = float(mpmath.quad(lambda t: t**4 * mpmath.exp(-5 * t * t), [0, 1]))
    np.testing.assert_allclose(
        integrals(rows, np.linspace(0, 1, 33)), [gaussian, 0.7, 1 / 3000, 2 / 3], 1e-12
    )
    assert integrals(lambda t: 1 / t[None], np.linspace(0, 1, 33)) is None


@pytest.mark.parametrize(("count", "cells"), [(60, 40), (40, 300), (700, 300)])
def test_the_basis_keeps_every_row_whatever_its_scale(count, cells):
    kernel = np.exp(-np.outer(np.linspace(0, 30, count), np.linspace(0, 1, cells)))
    kernel[-3:] = np.cos(np.outer([40, 55, 70], np.linspace(0, 1, cells)))
    sizes = 10 ** np.random.default_rng(0).uniform(-3, 3, (count, 1))
    sizes[-3:, 0] = 1e9, 1e60, 1e30
    found = basis.decompose(kernel * sizes, np.full(cells, 1 / cells))
    assert len(found.scales) < 30
    np.testing.assert_allclose(found.left * found.scales @ found.rows / sizes, kernel, atol=1e-11)


def test_a_rank_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(basis, "MAX_RANK", 150)
    with pytest.raises(InputError, match="rank is over the limit"):
        basis.decompose(np.random.default_rng(1).random((200, 200)), np.full(200, 1 / 200))
