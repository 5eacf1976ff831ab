"""A small study whose cells a test can slow down, hold, or make fail, through files in its folder."""

from pathlib import Path

import numpy as np
from support.commands import write

import entrosweep

SOURCE = """
import ctypes, os, re, time
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent


def cell(a, replicate, pause):
    orders = HERE / f"orders-{a}-{replicate}"
    if orders.exists():
        order = orders.read_text()
        (HERE / f"reached-{os.getpid()}").touch()
        while order == "wait" and orders.exists():
            time.sleep(0.02)
        if order == "raise":
            raise ValueError("told to")
        if order == "crash":
            ctypes.string_at(0)
        if order == "hang":
            re.match("(a+)+$", "a" * 60 + "b")  # never lets go of the GIL
    time.sleep(pause)
    return {"total": a + replicate / 1000, "line": a * np.arange(4.0) + replicate}
"""


def make(folder=".", a=8, replicate=25, pause=0.0, top="", tables=""):
    write(Path(folder, "study.py"), SOURCE)
    text = (
        f'model = "study:cell"\n{top}\n[fixed]\npause = {pause}\n[axes]\na = {a}\nreplicate = {replicate}\n'
    )
    return write(Path(folder, "sweep.toml"), text + tables)


def order(what, a, replicate):
    """To hold a cell after the store is made, give the study a pause, or the pilot may take that cell too."""
    return write(f"orders-{a}-{replicate}", what)


def reached():
    """The processes that have met an order."""
    return [int(path.name.split("-")[1]) for path in Path().glob("reached-*")]


def check(store, complete=True):
    """Every `ok` cell holds its own right values."""
    cells = entrosweep.open(store, chunks=None).to_dataset().load()
    ok = cells.status == 1
    assert ((cells.total == cells.a + cells.replicate / 1000) | ~ok).all()
    assert ((cells.line == cells.a * cells.line_dim_0 + cells.replicate) | ~ok).all()
    assert np.all(ok) or not complete
    assert entrosweep.verify(store) == []
