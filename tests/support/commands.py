"""Running the command as users do, and looking at what it leaves."""

import contextlib
import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pytest
import xarray as xr

import entrosweep

COMMAND = [sys.executable, "-m", "entrosweep"]
REPOSITORY = Path(__file__).parents[2]


def environment():
    """For a shell, with this Python's programs first on the path."""
    return os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def recipe(name, *arguments):
    script = REPOSITORY / "scripts/recipes" / name
    return subprocess.check_output([script, *arguments], env=environment(), text=True, timeout=240)


def command(*arguments, code=0, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=240, **options
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done


@contextlib.contextmanager
def started(*arguments, program=COMMAND, **options):
    """A process that is ended, with its descendants, when the block ends."""
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([*program, *map(str, arguments)], **output | options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                kill([psutil.Process(process.pid), *descendants(process)])


def descendants(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(process.pid).children(recursive=True)
    return []


def kill(processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.03)
    return found


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(textwrap.dedent(text).lstrip())
    return Path(path)


def counts(store):
    """Empty until the store exists."""
    try:
        return entrosweep.status(store)["counts"]
    except entrosweep.InputError:
        return {}


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def assert_same_results(first, second, tolerance=0):
    """As for the solvers' accuracy, a difference is relative to the largest value of the cell's vector."""
    trees = [entrosweep.open(store, chunks=None) for store in (first, second)]
    assert trees[0].groups == trees[1].groups
    for group in trees[0].groups:
        a, b = (tree[group].to_dataset().load() for tree in trees)
        xr.testing.assert_equal(a.coords.to_dataset(), b.coords.to_dataset(), check_dim_order=False)
        assert set(a) == set(b)
        for name, values in a.items():
            same = (values == b[name]) | (values.isnull() & b[name].isnull())
            if tolerance and values.dtype.kind == "f":
                largest = abs(values).max([dim for dim in values.dims if dim not in a.status.dims])
                same |= abs(values - b[name]) <= tolerance * largest
            assert same.all(), f"{group} {name} differs"


def need(available, what):
    """Users' machines may lack a part. In CI, which installs them all, that is a failure."""
    if not available:
        (pytest.fail if os.environ.get("ENTROSWEEP_TEST_ALL") else pytest.skip)(f"needs {what}")


def need_program(name):
    need(shutil.which(name), name)
