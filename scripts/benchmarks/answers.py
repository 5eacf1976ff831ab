"""Time query, convergence, sensitivity and report, as whole commands, on small, large and many-group stores.

    python scripts/benchmarks/answers.py [--folder FOLDER] [--build-only] [STORE ...]

Where a few lines of xarray do the same job, they run beside the command. The stores take 3 GB. They are kept
in FOLDER for the next run, if one is given.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COMMAND = str(Path(sys.executable).with_name("entrosweep"))

SWEEPS = {
    "small": (ROOT / "sweeps" / "noise_to_maxent.toml").read_text(),
    "large": """
        model = "moments"
        outputs = ["x_hat", "variance", "noise_variance", "degrees_of_freedom", "log_evidence",
                   "error_maxent", "error_truth"]
        [axes]
        noise = { log = [1e-8, 1e-1], per_decade = 1 }
        beta = { log = [1e-16, 1], n = 49 }
        replicate = 3456
    """,
    "groups": f"""
        model = "moments"
        outputs = ["x_hat", "variance", "degrees_of_freedom", "log_evidence", "error_maxent", "error_truth"]
        [axes]
        M = {list(range(10, 110, 2))}
        n_moments = [3, 4, 5, 6]
        noise = [1e-8, 1e-7, 1e-6, 1e-5]
        beta = [1e-14, 1e-12, 1e-10, 1e-8]
        replicate = 4
    """,
    "sobol": (ROOT / "sweeps" / "moment_sensitivity.toml").read_text().replace("n = 1024", "n = 16384"),
    "outages": """
        model = "network"
        outputs = ["flow", "flow_variance", "flow_variance_maxent", "error_truth", "coverage", "lost_inflow"]
        [fixed]
        network = "lattice:30x30"
        sensors = 0.1
        [axes]
        outage = "all"
        noise = [0.01, 0.1, 1]
    """,
}

ROOT_GROUP = "import xarray; d = xarray.open_zarr('{store}'); "
ALL_GROUPS = "import xarray; t = xarray.open_datatree('{store}', engine='zarr'); "
ONE_CELL = "--at noise=1e-3 --at beta=1e-6 --at replicate=3"
WHOLE = [
    ("convergence {store}", None),
    ("sensitivity {store} error_truth --log", None),
    ("report {store}", None),
]
MEDIANS = (
    "query {store} error_truth --median replicate --output out.csv",
    ALL_GROUPS + "import pandas; pandas.concat([g.error_truth.median('replicate').to_series() "
    "for g in t.leaves]).to_csv('out.csv')",
)
JOBS = {
    "small": [("query {store}", None), ("query {store} x_hat --at M=100 " + ONE_CELL, None), MEDIANS, *WHOLE],
    "large": [
        (
            "query {store} x_hat " + ONE_CELL,
            ROOT_GROUP + "print(d.x_hat.sel(noise=1e-3, beta=1e-6, replicate=3).to_series())",
        ),
        (
            "query {store} x_hat variance noise_variance --mean replicate --output out.nc",
            ROOT_GROUP + "d[['x_hat', 'variance', 'noise_variance']].where(d.status == 1).mean('replicate')"
            ".to_netcdf('out.nc', engine='h5netcdf')",
        ),
        (
            "query {store} x_hat --median replicate --output out.nc",
            ROOT_GROUP + "d.x_hat.median('replicate').to_netcdf('out.nc', engine='h5netcdf')",
        ),
        (
            "query {store} error_truth --output out.csv",
            ROOT_GROUP + "d.error_truth.to_series().to_csv('out.csv')",
        ),
        *WHOLE,
    ],
    "groups": [
        ("query {store} x_hat --at M=100 --at n_moments=5 --at replicate=3", None),
        MEDIANS,
        ("query {store} x_hat --mean replicate --output out.csv", None),
        *WHOLE,
    ],
    "sobol": [("sensitivity {store} error_truth", None), ("sensitivity {store} x_hat", None), WHOLE[2]],
    "outages": [("query {store} flow --max outage --output out.csv", None), WHOLE[0], WHOLE[2]],
}


def measure(command, folder):
    """Wall seconds and peak megabytes."""
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"Failed: {shlex.join(command)}")
    return f"{time.perf_counter() - start:5.2f} s {usage.ru_maxrss / 1024:5.0f} MB"


def benchmark(name, folder, build_only):
    store = folder / f"{name}.zarr"
    if build_only or not store.exists():
        (folder / f"{name}.toml").write_text(SWEEPS[name])
        measure([COMMAND, "run", f"{name}.toml", "--store", store.name], folder)
    size = sum(path.stat().st_size for path in store.rglob("*") if path.is_file())
    print(f"{name}: {size / 1e6:,.0f} MB on disk")
    for job, by_hand in () if build_only else JOBS[name]:
        line = measure([COMMAND, *shlex.split(job.format(store=store.name))], folder)
        baseline = (
            measure([sys.executable, "-c", by_hand.format(store=store.name)], folder) if by_hand else ""
        )
        print(
            f"  {line} | {baseline and 'xarray ' + baseline:23} | {job.replace(' {store}', '')}", flush=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("stores", nargs="*", metavar="STORE", help=f"any of {', '.join(SWEEPS)}")
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--build-only", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name in options.stores or SWEEPS:
            benchmark(name, folder, options.build_only)


if __name__ == "__main__":
    main()
