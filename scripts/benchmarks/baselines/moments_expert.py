"""What an expert writes by hand: batched NumPy Newton, Dask workers writing their own chunks.

It has no resume, no status and no checksums, and its variances cancel at small beta.
Usage: python moments_expert.py STORE REPLICATES [M]      (STORE "-" times the solver alone)
"""

import sys
import time

import numpy as np
from study import BETA, NOISE, N, basis, data

BLOCK = 128


def newton(V, P, target, p, a, u):
    """Damped Newton on every row of a and u, in place; returns the Hessians."""
    M = V.shape[1]
    H = np.empty((len(a), N, N))
    rows = np.arange(len(a))
    for _ in range(200):
        ur, ar = u[rows], a[rows]
        wx = np.exp(np.maximum(ur, -600)) / M
        g = target[rows] - wx @ V.T - p * ar
        H[rows] = Hr = (wx @ P).reshape(-1, N, N) * (1 + 4e-15 * np.eye(N)) + np.diag(p)
        step = np.linalg.solve(Hr, g[..., None])[..., 0]
        du = step @ V
        rise = np.minimum(du, ur + du + 4).max(1)  # a far-off point may rise freely up to e^-4
        far = np.flatnonzero(rise > 1)
        if far.size:
            room = 1 + np.maximum(-4 - ur[far], 0)
            scale = 1 / np.maximum((du[far] / room).max(1), 1)[:, None]
            step[far] *= scale
            du[far] *= scale
        a[rows], u[rows] = ar + step, ur + du
        rows = rows[(np.einsum("bj,bj,bj->b", wx, du, du) > 1e-10) | (rise > 0.1)]
        if not rows.size:
            break
    return H


def solve(noise, replicates, M):
    U, s, V = basis(M)
    P = (V[:, None] * V).reshape(N * N, M).T.copy()
    d = np.array([data(noise, r) for r in replicates])
    target = d @ U / s
    a, u = np.zeros((len(d), N)), np.zeros((len(d), M))
    x_hat, variance = np.empty((2, len(d), len(BETA), M))
    evidence = np.empty((len(d), len(BETA)))
    for k, beta in enumerate(BETA):
        p = beta / s**2
        H = newton(V, P, target, p, a, u)
        inverse = np.linalg.inv(H)
        x_hat[:, k] = x = np.exp(np.maximum(u, -600))
        variance[:, k] = noise**2 / beta * x * (M - x * (inverse.reshape(len(d), -1) @ P.T))
        S = 2 * beta * (x * (u - 1) + 1).mean(1) + ((p * a * s) ** 2).sum(1)
        evidence[:, k] = -S / (2 * noise**2) - (np.linalg.slogdet(H)[1] - np.log(p).sum()) / 2
        if k + 1 < len(BETA):
            da = (beta / BETA[k + 1] - 1) * np.einsum("bij,bj->bi", inverse, p * a)
            du = da @ V
            safe = ((u + du).max(1) < u.max(1) + 2)[:, None]
            a += da * safe
            u += du * safe
    return {"x_hat": x_hat, "variance": variance, "log_evidence": evidence}


def write_block(store, i, start, stop, M):
    import zarr

    for name, values in solve(NOISE[i], range(start, stop), M).items():
        zarr.open_array(store, path=name)[i, start:stop] = values


def sweep(store, R, M):
    import zarr
    from distributed import Client, LocalCluster

    root = zarr.open_group(store, mode="w-")
    codec = zarr.codecs.BloscCodec(cname="lz4", shuffle="shuffle")
    for name, tail in {"x_hat": (M,), "variance": (M,), "log_evidence": ()}.items():
        root.create_array(
            name,
            shape=(len(NOISE), R, len(BETA), *tail),
            chunks=(1, BLOCK, len(BETA), *tail),
            dtype="f8",
            compressors=codec,
            dimension_names=("noise", "replicate", "beta", "t")[: 3 + len(tail)],
        )
    jobs = [(store, i, r, min(r + BLOCK, R), M) for i in range(len(NOISE)) for r in range(0, R, BLOCK)]
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        client.gather(client.map(write_block, *zip(*jobs, strict=True)))


if __name__ == "__main__":
    store, R, M = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]) if len(sys.argv) > 3 else 100
    start = time.perf_counter()
    if store == "-":
        for noise in NOISE:
            for r in range(0, R, BLOCK):
                solve(noise, range(r, min(r + BLOCK, R)), M)
    else:
        sweep(store, R, M)
    seconds, cells = time.perf_counter() - start, len(NOISE) * len(BETA) * R
    print(f"{cells} cells in {seconds:.2f} s, {seconds / cells * 1e6:.2f} us a cell")
