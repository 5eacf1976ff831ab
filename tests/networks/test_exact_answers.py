"""Random small networks against exact rational arithmetic. ENTROSWEEP_NETWORKS sets how many."""

import os

import numpy as np
import pytest
from support.networks import (
    Rational,
    assert_close,
    assert_kirchhoff,
    awkward_network,
    solve,
    word,
    write_network,
)

COUNT = int(os.environ.get("ENTROSWEEP_NETWORKS", 60))


@pytest.mark.parametrize("seed", range(COUNT))
def test_every_output_equals_the_rational_answer(seed, tmp_path):
    nodes, edges, observations = tables = awkward_network(
        np.random.default_rng(seed), awkwardness=seed % 3 / 2
    )
    exact, result = Rational(*tables), solve(**write_network(tmp_path, *tables))
    if np.isinf(exact.variance("flow")).any():
        assert word(result.status) == "undetermined"
        assert result.flow.isnull().all() and result.flow_variance.isnull().all()
        return
    assert word(result.status) == "ok"
    for kind in ("flow", "inflow", "potential"):
        expected, variance = exact.expected(kind), exact.variance(kind)
        assert_close(result[kind], expected, 1e-8, np.nanmax(abs(expected)) + 1)
        assert_close(result[f"{kind}_variance"], variance, 1e-7, variance[np.isfinite(variance)].max() + 1)
        assert (result[f"{kind}_variance"] >= 0).all()
    for kind, rows in (("flow", edges), ("inflow", nodes)):
        lawful = exact.prior_variance[kind]
        maxent = np.array(
            [row[f"{kind}_sd"] ** 2 if kind in row else v for row, v in zip(rows, lawful, strict=True)]
        )
        assert_close(
            result[f"{kind}_variance_maxent"], maxent, 1e-7, maxent[np.isfinite(maxent)].max(initial=0) + 1
        )
    assert_kirchhoff(
        result, *(np.array([row.get(key, np.nan) for row in edges]) for key in ("resistance", "offset"))
    )
    assert result.chi2_dof == exact.freedom
    assert result.chi2 == pytest.approx(exact.chi2, rel=1e-4, abs=1e-4)
    if exact.redundant and sum(row["sd"] == 0 for row in observations) > 1:
        assert (
            result.multiplier == 0
        ).sum() >= exact.redundant  # which of them repeats the others is a choice
        return
    spread = np.sqrt(exact.multiplier_variance)
    assert (abs(result.multiplier - exact.multiplier) <= 1e-4 * spread + 1e-7).all()
    checked = spread > 1e-6
    assert_close(result.normalised_residual[checked], exact.multiplier[checked] / spread[checked], 1e-4, 3)
