"""The dense matrices of Waldrip and Niven, with their symbols, for several inferred subsets X."""

import numpy as np
import pytest
from scipy import linalg
from support.networks import assert_close, assert_kirchhoff, incidence, random_ends, solve, write_network

NODES, LOOPS = 6, 3
EDGES = NODES - 1 + LOOPS
SIZE = NODES + EDGES  # Psi is the inflows, then the flows


def laws(ends, K):
    """C, W diag(K), and the matrix that gives the potentials from Psi along a tree, with the first at 0."""
    B = incidence(ends, NODES)
    C = np.hstack([np.eye(NODES), -B])
    W = np.hstack([np.zeros((LOOPS, NODES)), linalg.null_space(B).T * K])
    potentials = np.zeros((NODES, SIZE))
    potentials[1:, NODES : 2 * NODES - 1] = np.linalg.solve(B[1:, : NODES - 1].T, np.diag(K[: NODES - 1]))
    return np.vstack([C, W]), potentials


def subset(name, rng):
    inflows, flows, tree = np.arange(NODES), NODES + np.arange(EDGES), NODES + np.arange(NODES - 1)
    return {
        "all": np.arange(SIZE),
        "inflows but one": inflows[1:],
        "inflows": inflows,
        "flows": flows,
        "tree flows": tree,
        "mixed": np.union1d(inflows[2:], [*tree, rng.choice(flows)]),
    }[name]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["all", "inflows but one", "inflows", "flows", "tree flows", "mixed"])
def test_bayes_and_maxent_share_a_mean_and_not_a_covariance(name, seed, tmp_path):
    rng = np.random.default_rng(seed)
    ends, K = random_ends(rng, NODES, LOOPS), rng.uniform(0.5, 2, EDGES)
    A, potentials = laws(ends, K)
    E = subset(name, rng)
    D = np.setdiff1d(np.arange(SIZE), E)
    m, sd = rng.normal(size=len(E)), rng.uniform(0.5, 2, len(E))
    Sigma = np.diag(sd**2)

    used = linalg.qr(A[:, D].T, pivoting=True)[2][: len(D)] if len(D) else D  # the equations that give V
    V = -np.linalg.solve(A[np.ix_(used, D)], A[np.ix_(used, E)])
    whole = np.zeros((SIZE, len(E)))
    whole[E], whole[D] = np.eye(len(E)), V
    metered, (a, b) = rng.choice(EDGES, 2, replace=False), rng.choice(NODES, 2, replace=False)
    F, T = np.eye(SIZE)[NODES + metered], potentials[[a]] - potentials[[b]]
    readings, noise, count = rng.normal(size=3), rng.uniform(0.1, 0.5, 3), np.array([1, 4, 2])
    O = np.vstack([np.delete(A, used, 0), F, T]) @ whole  # noqa: E741
    y, S = np.r_[np.zeros(len(O) - 3), readings], np.diag(np.r_[np.zeros(len(O) - 3), noise**2 / count])

    gain = Sigma @ O.T @ np.linalg.inv(S + O @ Sigma @ O.T)
    bayes_mean, bayes_covariance = m + gain @ (y - O @ m), Sigma - gain @ O @ Sigma

    # MaxEnt works on (X, Y), whose prior holds the observations, and its constraints only move the mean.
    G = np.hstack([O, -np.eye(len(O))[:, -3:]])
    joint_mean, joint = np.r_[m, readings], linalg.block_diag(Sigma, S[-3:, -3:])
    gamma = np.linalg.solve(G @ joint @ G.T, G @ joint_mean)
    maxent_mean = (joint_mean - joint @ G.T @ gamma)[: len(E)]

    nodes = [{"id": i} for i in range(NODES)]
    edges = [{"id": e, "from": i, "to": j, "resistance": K[e]} for e, (i, j) in enumerate(ends)]
    for index, mean, width in zip(E, m, sd, strict=True):
        kind = "inflow" if index < NODES else "flow"
        [*nodes, *edges][index].update({kind: mean, f"{kind}_sd": width})
    places = [*({"kind": "flow", "at": e} for e in metered), {"kind": "difference", "at": a, "to": b}]
    rows = [
        p | {"value": v, "sd": s, "count": n}
        for p, v, s, n in zip(places, readings, noise, count, strict=True)
    ]
    result = solve(**write_network(tmp_path, nodes, edges, rows))

    def psi(suffix):
        return np.r_[result[f"inflow{suffix}"], result[f"flow{suffix}"]]

    assert_close(psi(""), whole @ bayes_mean, 1e-10)
    assert_close(psi(""), whole @ maxent_mean, 1e-10)
    assert_close(psi("_variance"), np.diag(whole @ bayes_covariance @ whole.T), 1e-10)
    assert_close(psi("_variance_maxent")[E], np.diag(Sigma), 1e-10)
    if len(O) == 3:  # no law is left over, so V is unique
        assert_close(psi("_variance_maxent")[D], np.diag(V @ Sigma @ V.T), 1e-10)
    assert (psi("_variance")[E] < 0.99 * psi("_variance_maxent")[E]).any()
    assert_close(result.multiplier, gamma[-3:], 1e-9)
    assert_kirchhoff(result, K)
