"""Against `dask scheduler` and `dask worker` processes, which run in a folder of their own."""

import os
import shutil
import signal
import subprocess

import pytest
from distributed import Client
from support import servers, studies
from support.commands import REPOSITORY, assert_same_results, command, counts, recipe, started, until, write

import entrosweep


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    with servers.dask_scheduler(tmp_path_factory.mktemp("cluster")) as file, servers.dask_workers(file, 2):
        yield file


@pytest.fixture
def client(scheduler):
    with Client(scheduler_file=scheduler, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=90)
        yield client


def test_a_client_gives_the_local_store_and_the_inputs_travel(here, client):
    write("data.csv", "value\n1\n0.4\n0.2\n")
    sweep = {
        "model": "moments",
        "outputs": ["x_hat"],
        "fixed": {"data": "data.csv"},
        "axes": {"beta": [1e-6, 1]},
    }
    entrosweep.run(sweep, "local")
    entrosweep.run(sweep, "remote", client=client)
    assert_same_results("local", "remote", tolerance=1e-7)
    plugins = client.run(lambda dask_worker: [name for name in dask_worker.plugins if "entrosweep" in name])
    assert not any(plugins.values())


def test_sweeps_with_modules_of_one_name_share_a_cluster_and_a_crash_spares_its_workers(here, client):
    workers = set(client.nthreads())
    studies.make(pause=0.004)
    hold, _ = studies.order("wait", 7, 23), studies.order("crash", 5, 3)
    write("other/study.py", "def cell(a):\n    return -a\n")
    other = write("other/sweep.toml", 'model = "study:cell"\n[axes]\na = 100\n')
    with started("run", "sweep.toml", "--store", "first", "--scheduler", client.scheduler.address) as first:
        until(lambda: counts("first"))
        hold.unlink()
        assert entrosweep.run(other, "second", client=client)["value"].sum() == -4950
        assert first.wait() == 1
    assert counts("first") == {"ok": 199, "crashed": 1}
    assert set(client.nthreads()) == workers


def test_a_detached_sweep_goes_on_can_be_stopped_and_outlives_its_drivers_worker(here, scheduler, client):
    studies.make(pause=0.004)
    hold = studies.order("wait", 7, 23)
    detach = ("run", "sweep.toml", "--store", "store", "--scheduler", scheduler, "--detach")
    assert "Handed over" in command(*detach).stdout
    until(studies.reached)
    assert "Stopped process" in command("stop", "store").stdout
    assert counts("store")["pending"]
    studies.make(a=40, pause=0.004)
    command(*detach)
    [holder] = entrosweep.status("store")["running"]
    os.kill(int(holder.split()[1]), signal.SIGKILL)
    hold.unlink()
    until(lambda: entrosweep.status("store")["running"] not in ([], [holder]))
    assert "pending" not in command("status", "store", "--watch").stdout
    studies.check("store")


def test_the_recipe(here):
    assert "pending" not in recipe("standing-cluster", studies.make(), "store")
    studies.check("store")


def test_a_worker_with_another_entrosweep_is_refused_before_any_work(here):
    shutil.copytree(REPOSITORY / "src/entrosweep", "other/entrosweep")
    write("other/entrosweep/extra.py", "NEWER = True")
    with (
        servers.dask_scheduler(here) as file,
        servers.dask_workers(file, 1, env=os.environ | {"PYTHONPATH": str(here / "other")}),
        Client(scheduler_file=file, set_as_default=False) as client,
    ):
        client.wait_for_workers(1, timeout=90)
        with pytest.raises(entrosweep.InputError, match="another version of entrosweep"):
            entrosweep.run(studies.make(), "store", client=client)
    assert not (here / "store").exists()


def test_a_worker_with_a_private_disk_is_an_error(here):
    (here / "disk").mkdir()
    private = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none disk && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"], capture_output=True).returncode:
        pytest.skip("needs the right to give a process a private mount")
    with (
        servers.dask_scheduler(here) as file,
        servers.dask_workers(file, 1, prefix=private),
        Client(scheduler_file=file, set_as_default=False) as client,
    ):
        client.wait_for_workers(1, timeout=90)
        with pytest.raises(entrosweep.InputError, match="does not see the store"):
            entrosweep.run(studies.make(), "disk/store", client=client)
    assert counts("disk/store") == {}
