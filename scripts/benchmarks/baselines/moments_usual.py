"""What a careful user assembles today: xyzpy over SciPy's trust-exact, warm-started along beta.

Usage: python moments_usual.py STORE.zarr REPLICATES [M]      (needs xyzpy and matplotlib)
"""

import sys
import time

import numpy as np
from scipy.optimize import minimize
from study import BETA, NOISE, N, basis, data


def solve(noise, replicate, M):
    U, s, V = basis(M)
    target = data(noise, replicate) @ U / s
    a = np.zeros(N)
    x_hat, variance = np.empty((2, len(BETA), M))
    evidence = np.empty(len(BETA))

    def density(a):
        return np.exp(np.minimum(a @ V, 200))

    def dual(a, p):
        x = density(a)
        return x.mean() - a @ target + a @ (p * a) / 2, V @ x / M - target + p * a

    def hessian(a, p):
        return V * density(a) @ V.T / M + np.diag(p)

    for k, beta in enumerate(BETA):
        p = beta / s**2
        options = {"gtol": 1e-10, "max_trust_radius": 1e18, "initial_trust_radius": 1 + np.linalg.norm(a)}
        a = minimize(dual, a, args=(p,), jac=True, hess=hessian, method="trust-exact", options=options).x
        x, H = density(a), hessian(a, p) * (1 + 4e-15 * np.eye(N))
        x_hat[k] = x
        variance[k] = noise**2 / beta * x * (M - x * (V * np.linalg.solve(H, V)).sum(0))
        S = 2 * beta * (x * (a @ V - 1) + 1).mean() + ((p * a * s) ** 2).sum()
        evidence[k] = -S / (2 * noise**2) - (np.linalg.slogdet(H)[1] - np.log(p).sum()) / 2
    return x_hat, variance, evidence


if __name__ == "__main__":
    import xyzpy

    store, R, M = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]) if len(sys.argv) > 3 else 100
    start = time.perf_counter()
    runner = xyzpy.Runner(
        solve,
        var_names=["x_hat", "variance", "log_evidence"],
        constants={"M": M},
        var_dims={"x_hat": ["beta", "t"], "variance": ["beta", "t"], "log_evidence": ["beta"]},
        var_coords={"beta": BETA, "t": (np.arange(M) + 0.5) / M},
    )
    runner.run_combos({"noise": NOISE, "replicate": range(R)}, num_workers=2, verbosity=0).to_zarr(
        store, mode="w-"
    )
    seconds, cells = time.perf_counter() - start, len(NOISE) * len(BETA) * R
    print(f"{cells} cells in {seconds:.2f} s, {seconds / cells * 1e6:.0f} us a cell")
