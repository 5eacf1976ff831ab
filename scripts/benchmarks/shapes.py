"""The commands on sweeps of many shapes, start-up included. Usage: python scripts/benchmarks/shapes.py [WORD]

WORD picks the rows whose names hold it.
"""

import sys
import tempfile
from pathlib import Path

from processes import ENTROSWEEP, measure

import entrosweep

FEW = 'outputs = ["x_hat", "variance", "log_evidence"]\n'
NOISE = "noise = { log = [1e-8, 1e-1], per_decade = 1 }\n"
PATH = NOISE + "beta = { log = [1e-16, 1], n = 49 }\n"
FACTORS = "factors = { noise.loguniform = [1e-8, 1e-2], beta.loguniform = [1e-12, 1] }"
STUDY = f"{FEW}[axes]\n{PATH}replicate = "

SHAPES = {  # each is a list of sweeps, run in turn into one store; the last is timed
    "one cell": ["[fixed]\nbeta = 1e-6"],
    "standard study, 1 replicate": [f"{STUDY}1"],
    "standard study, 256 replicates": [f"{STUDY}256"],
    "standard study, 2,560 replicates": [f"{STUDY}2560"],
    "all outputs, 256 replicates": [f"[axes]\n{PATH}replicate = 256"],
    "one scalar output, 2,560 replicates": [f'outputs = ["error_maxent"]\n[axes]\n{PATH}replicate = 2560'],
    "evidence rule, all outputs": [f"[axes]\n{NOISE}replicate = 1024"],
    "sobol sample, no beta path": [f'{FEW}[sample]\nmethod = "sobol"\nn = 16384\n{FACTORS}'],
    "a third excluded": [f'exclude = ["beta < noise ** 2 / 30"]\n{STUDY}256'],
    "30 small groups": [f"{FEW}[axes]\nM = {list(range(10, 40))}\n{PATH}"],
    "300 small groups": [f"{FEW}[axes]\nM = {list(range(10, 310))}\n{PATH}"],
    "extension from 256 to 512 replicates": [f"{STUDY}256", f"{STUDY}512"],
    "extension by one beta": [
        f"{FEW}[axes]\n{NOISE}beta = {betas}\nreplicate = 2560" for betas in ([1e-8, 1], [1e-8, 1e-4, 1])
    ],
    "extension from 2 cells": [f"{FEW}[axes]\nnoise = [1e-3]\nbeta = [1]\nreplicate = 2", f"{STUDY}256"],
    "nothing left to do": [f"{STUDY}2560"] * 2,
}


def main(word: str = "") -> None:
    print("| Sweep | New cells | Seconds | Microseconds a cell | Then `verify`, seconds |\n|" + " --- |" * 5)
    for name, sweeps in SHAPES.items():
        if word in name:
            with tempfile.TemporaryDirectory() as folder:
                file, store = Path(folder, "sweep.toml"), Path(folder, "store")
                for sweep in sweeps:
                    file.write_text(f'model = "moments"\n{sweep}')
                    cells = entrosweep.plan(file, store)["new"]
                    seconds = measure(
                        [*ENTROSWEEP, "run", file, "--store", store], folder, memory=False
                    ).seconds
                verify = measure([*ENTROSWEEP, "verify", store], folder, memory=False).seconds
            each = f"{seconds / cells * 1e6:,.0f}" if cells > 1000 else ""
            print(f"| {name} | {cells:,} | {seconds:.1f} | {each} | {verify:.1f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
