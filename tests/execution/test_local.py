import ipaddress
import subprocess
import sys

import psutil
import pytest
from support import in_process, studies
from support.commands import assert_same_results, descendants, started, until, write

import entrosweep
from entrosweep.execution.processes import cpus


def test_a_default_run_listens_on_loopback_only_and_asks_for_a_certificate(here):
    from distributed import Client

    studies.make()
    studies.order("wait", 7, 23)
    with started("run", "sweep.toml") as driver:
        until(studies.reached)
        sockets = [c for p in [psutil.Process(driver.pid), *descendants(driver)] for c in p.net_connections()]
        assert sum(connection.status == "LISTEN" for connection in sockets) >= 2
        for connection in sockets:
            assert all(
                ipaddress.ip_address(end.ip).is_loopback
                for end in (connection.laddr, connection.raddr)
                if end
            )
        own = psutil.Process(driver.pid).net_connections()
        scheduler = next(
            c.laddr.port for c in own if c.status == "LISTEN" and any(d.raddr == c.laddr for d in own)
        )
        with pytest.raises(OSError):
            Client(f"tcp://127.0.0.1:{scheduler}", timeout=1, set_as_default=False)


SCRIPT = """
import dataclasses, entrosweep
print("began", flush=True)

@dataclasses.dataclass
class Settings:
    scale: float

SETTINGS, WORDS = Settings(2.0), {"x", "y", "z"}

def f(a):
    return a * SETTINGS.scale + len(WORDS)

sweep = {"model": f, "axes": {"a": 50}}
print(entrosweep.execute(sweep, "store").solved, entrosweep.open("store")["value"].sum().values)
"""


def test_a_script_with_no_main_guard_runs_once_and_resumes_in_a_new_process(here):
    for solved, lines in ((50, ""), (0, "# a comment\n\n")):
        write("script.py", lines + SCRIPT)
        done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
        assert (done.stdout, done.stderr) == (f"began\n{solved} 2600.0\n", "")


def test_run_works_inside_an_event_loop_as_in_a_notebook(here):
    import asyncio

    async def cell():
        return entrosweep.run({"model": lambda a: 2 * a, "axes": {"a": 30}}, "store", workers=1)

    assert asyncio.run(cell())["value"].sum() == 870


@pytest.mark.parametrize(
    "sweep",
    [
        {
            "model": "moments",
            "outputs": ["x_hat", "variance", "log_evidence", "error_maxent"],
            "axes": {"noise": [1e-6, 1e-2], "beta": [1e-12, 1e-6, 1e-3, 1], "replicate": 9},
        },
        {
            "model": "network",
            "outputs": ["flow", "flow_variance", "potential"],
            "fixed": {"network": "lattice:4x4", "sensors": 0.3, "resistance_jitter": 0.1},
            "axes": {"noise": [0.01, 0.1], "scenario": 4, "replicate": 3},
        },
    ],
    ids=lambda sweep: sweep["model"],
)
def test_workers_block_size_and_the_order_of_labels_change_nothing(here, monkeypatch, sweep):
    entrosweep.run(sweep, "whole")
    in_process.limit_blocks(monkeypatch, 3)
    entrosweep.run(sweep, "workers", workers=2)
    in_process.limit_blocks(monkeypatch, 1)
    axes = {name: x[::-1] if isinstance(x, list) else x for name, x in reversed(sweep["axes"].items())}
    entrosweep.run(sweep | {"axes": axes}, "alone")
    for store in ("workers", "alone"):
        assert_same_results("whole", store, tolerance=1e-7)


def test_the_worker_count_follows_the_job(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert cpus() == 1


def test_workers_do_not_share_numpys_global_random_numbers(here):
    write(
        "drawn.py",
        "import time, numpy\n\ndef f(x):\n    time.sleep(0.004)\n    return numpy.random.random()\n",
    )
    values = entrosweep.run({"model": "drawn:f", "axes": {"x": 300}}, "store", workers=2)["value"].values
    assert len(set(values)) == 300
