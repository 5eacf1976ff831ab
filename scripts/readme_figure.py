"""Draw the README's figure, docs/images/convergence.png, from sweeps/convergence_orders.toml."""

import tempfile
from pathlib import Path

import entrosweep

ROOT = Path(__file__).resolve().parents[1]

with tempfile.TemporaryDirectory() as folder:
    store = f"{folder}/orders.zarr"
    entrosweep.execute(ROOT / "sweeps" / "convergence_orders.toml", store)
    entrosweep.figures(store)["convergence"].savefig(ROOT / "docs" / "images" / "convergence.png", dpi=130)
