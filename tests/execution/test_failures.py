"""Real processes and real signals."""

import json
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support import studies
from support.commands import REPOSITORY, alive, command, counts, descendants, kill, started, until, write

import entrosweep

RUN = ("run", "sweep.toml", "--store", "store", "--workers", 2)


def under_way():
    return until(lambda: counts("store").get("ok", 0) > 30)


@pytest.mark.parametrize(
    ("ending", "code"), [(signal.SIGKILL, -9), (signal.SIGTERM, 143), (signal.SIGINT, 130)]
)
def test_an_ended_driver_leaves_no_process_and_the_same_command_carries_on(here, ending, code):
    studies.make(pause=0.004)
    hold = studies.order("wait", 7, 23)
    with started(*RUN) as driver:
        under_way()
        family = descendants(driver)
        driver.send_signal(ending)
        assert driver.wait() == code
        assert "Traceback" not in driver.stdout.read()
    until(lambda: not any(map(alive, family)), 10)
    studies.check("store", complete=False)
    left = counts("store")["pending"]
    hold.unlink()
    assert f"{left} of them done now" in command(*RUN).stdout
    studies.check("store")


def test_killed_workers_are_replaced_and_no_cell_is_blamed(here):
    studies.make(pause=0.004)
    hold = studies.order("wait", 7, 23)
    with started(*RUN) as driver:
        [worker] = until(studies.reached)
        os.kill(worker, signal.SIGKILL)
        until(lambda: len(studies.reached()) == 2)
        kill(descendants(driver))  # the supervisor too
        until(lambda: len(studies.reached()) >= 3)
        hold.unlink()
        assert driver.wait() == 0
    studies.check("store")


def test_a_second_driver_is_refused_and_watch_and_stop_follow_the_first(here):
    studies.make(pause=0.004)
    studies.order("wait", 7, 23)
    with started(*RUN) as driver:
        until(lambda: studies.reached() and counts("store"))
        assert f"in use by process {driver.pid}" in command(*RUN, code=2).stderr
        assert "in use" in command("verify", "store", "--reset", code=2).stderr
        with started("status", "store", "--watch") as watcher:
            assert "of 200 cells" in watcher.stdout.readline()
            assert f"Stopped process {driver.pid}" in command("stop", "store").stdout
            assert (watcher.wait(), driver.wait()) == (0, 1)
            assert "pending" in watcher.stdout.read()


def test_cells_that_raise_crash_or_hang_are_marked_listed_and_retried(here):
    studies.make()
    orders = [studies.order("raise", 1, 7), studies.order("crash", 5, 3)]
    assert "crashed" in command(*RUN, code=1).stdout
    studies.make(a=9, top="timeout = 1.5")
    orders.append(studies.order("hang", 8, 11))
    command(*RUN, code=1)
    assert counts("store") == {"ok": 222, "error": 1, "crashed": 1, "timed_out": 1}
    studies.check("store", complete=False)
    failed = json.loads(command("status", "store", "--failed", "--json").stdout)["failed"]
    assert {cell["status"]: tuple(cell["parameters"].values()) for cell in failed} == {
        "error": (1, 7),
        "crashed": (5, 3),
        "timed_out": (8, 11),
    }
    for cell, words in zip(failed, ("ValueError: told to", "Segmentation fault", "after 1.5 s"), strict=True):
        assert words in cell["message"]
        assert "study.py" in cell["message"]
    assert "0 of them done now" in command(*RUN, code=1).stdout
    for order in orders[1:]:
        order.unlink()
    assert "3 of them done now" in command(*RUN, "--retry", code=1).stdout
    assert counts("store") == {"ok": 224, "error": 1}


def test_cells_slower_than_the_pilot_are_saved_as_they_end(here):
    studies.make(a=1, replicate=4000)
    command(*RUN)
    studies.make(a=2, replicate=4000, pause=0.5)
    with started(*RUN, "--accept-changes"):
        until(lambda: counts("store")["ok"] > 4000, 30)


def test_a_frozen_worker_from_before_an_extension_cannot_damage_the_store(here):
    studies.make(a=3, replicate=21)
    command(*RUN)
    studies.make(a=4, replicate=21)
    hold = studies.order("wait", 3, 20)
    with started(*RUN) as driver:
        [pid] = until(studies.reached)
        worker = psutil.Process(pid)
        others = [process for process in descendants(driver) if process != worker]
        try:
            worker.suspend()
            kill(others[:1])  # the supervisor, or it would kill the worker when the driver goes
            kill([psutil.Process(driver.pid), *others, *(p for p in descendants(driver) if p != worker)])
            driver.wait()
            hold.unlink()
            studies.make(a=6, replicate=30)
            command(*RUN)
            worker.resume()
            until(lambda: not alive(worker))
        finally:
            kill([worker])
    assert counts("store") == {"ok": 180}
    studies.check("store")


def test_a_write_that_fails_ends_the_run_clearly_and_loses_nothing(here):
    sweep = 'model = "moments"\n[fixed]\nnoise = 1e-5\nbeta = 1e-3\n[axes]\nreplicate = 3000\n'
    Path("sweep.toml").write_text(sweep)
    entrosweep.solve("moments", noise=1e-5, beta=1e-3)
    failed = command(
        *RUN, code=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))
    )
    assert "the same command carries on" in failed.stderr
    assert "Traceback" not in failed.stderr
    command(*RUN)
    assert (counts("store"), entrosweep.verify("store")) == ({"ok": 3000}, [])


def test_a_disk_that_fills_up(here):
    disk = here / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=8m", "none", disk], capture_output=True
    ).returncode:
        pytest.skip("needs the right to mount a small file system")
    run = ("run", "sweep.toml", "--store", "disk/store")
    try:
        studies.make(pause=0.004)
        hold = studies.order("wait", 7, 23)
        with started(*run) as driver:
            until(lambda: studies.reached() and counts("disk/store"))
            with pytest.raises(OSError, match="No space"):
                (disk / "filler").write_bytes(bytes(9 << 20))
            hold.unlink()
            while driver.poll() is None:  # take each page that the run frees
                with open(disk / "filler", "ab", buffering=0) as filler, pytest.raises(OSError):  # noqa: PTH123
                    while True:
                        filler.write(bytes(4096))
            assert driver.returncode == 1
            assert "Free some space" in driver.stdout.read()
        (disk / "filler").unlink()
        command(*run)
        studies.check("disk/store")
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_short_soak(here):
    subprocess.run([sys.executable, REPOSITORY / "scripts/soak.py", "--kills", "6"], check=True)


def test_many_groups_of_slow_cells_are_saved_while_they_are_probed(here):
    write("slow.py", "import time\n\ndef f(n):\n    time.sleep(0.3)\n    return n\n")
    write("sweep.toml", 'model = "slow:f"\nstructural = ["n"]\n[axes]\nn = 45\n')
    with started(*RUN):
        kept = until(lambda: counts("store").get("ok"))
    assert kept < 45
    assert "45 of them done now" not in command(*RUN).stdout
    assert counts("store") == {"ok": 45}


def test_a_crash_is_found_though_the_cell_has_forked(here):
    source = """
    import os, time

    def f(x):
        if x == 2 and os.fork():
            os.abort()
        time.sleep(999 * (x == 2))
        return x
    """
    write("forks.py", source)
    write("sweep.toml", 'model = "forks:f"\n[axes]\nx = 4\n')
    command(*RUN, code=1)
    assert counts("store") == {"ok": 3, "crashed": 1}
