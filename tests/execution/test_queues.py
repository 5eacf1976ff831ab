import shlex

import pytest
from support import servers, studies
from support.commands import command, counts, recipe, started, until
from support.servers import output

from entrosweep.execution.queues import cluster_options
from entrosweep.spec.loading import load

TABLE = '[cluster]\nkind = "slurm"\njobs = 2\nmemory = "1GB"\nwalltime = "00:10:00"\nqueue = "main"\n'


@pytest.fixture(scope="module")
def slurm():
    with pytest.MonkeyPatch.context() as patch, servers.slurm(patch):
        yield


def jobs():
    return output("squeue", "--noheader", "--array", "--format=%i").split()


def test_worker_jobs_are_replaced_when_cancelled_and_leave_no_keys(here, slurm):
    studies.make(pause=0.004, tables=TABLE + 'setup = ["touch was-set-up"]\n')
    hold = studies.order("wait", 7, 23)
    with started("run", "sweep.toml", "--store", "store") as driver:
        until(studies.reached)
        assert list(here.glob("store.jobs/keys-*/*"))
        output("scancel", *jobs())
        until(lambda: len(studies.reached()) > 1)
        hold.unlink()
        assert driver.wait() == 0, driver.stdout.read()
    studies.check("store")
    assert (here / "was-set-up").exists()
    assert not list(here.glob("store.jobs/keys-*"))
    until(lambda: not jobs(), 30)


def test_jobs_that_cannot_start_end_the_run(here, slurm):
    studies.make(tables=TABLE + 'setup = "exit 1"\n')
    assert "end before their workers connect" in command("run", "sweep.toml", "--jobs", 1, code=1).stderr
    assert "refused a job" in command("run", "sweep.toml", "--queue", "absent", code=1).stderr


def test_an_array_starts_on_no_store_and_only_the_killed_shard_is_resubmitted(here, slurm):
    studies.make(pause=0.004, tables=TABLE)
    hold, store = studies.order("wait", 7, 23), "it's $HOME 100% `x`"
    submit = ("submit", "sweep.toml", "--store", store, "--jobs", 3)
    assert "--array=0-2" in command(*submit).stdout
    [left] = until(lambda: studies.reached() and len(jobs()) == 1 and jobs())
    output("scancel", "--signal=KILL", "--full", left)
    until(lambda: not jobs())
    hold.unlink()
    assert f"--array={left.partition('_')[2]}\n" in command(*submit).stdout
    until(lambda: not jobs())
    assert counts(store) == {"ok": 200}
    studies.check(store)
    assert len(list((here / f"{store}.jobs").glob("*.log"))) == 4
    assert "Nothing is left" in command(*submit).stdout


@pytest.mark.parametrize("name", ["batch-queue", "job-array"])
def test_the_recipes(here, slurm, name):
    recipe(name, studies.make(), "store")
    studies.check("store")


def test_a_machine_with_no_queue_runs_the_same_file_itself(here):
    studies.make(tables=TABLE)
    assert "runs here" in command("run", "sweep.toml", "--store", "store", env={"PATH": str(here)}).stderr
    studies.check("store")


def test_values_stay_text_in_the_array_script(here):
    studies.make(tables=TABLE)
    script = command("submit", "sweep.toml", "--dry-run", "--account", "a b; c", "--store", "$(d)").stdout
    assert "#SBATCH --account='a b; c'\n" in script
    assert str(here / "$(d)") in shlex.split(script.splitlines()[-1])


@pytest.mark.parametrize("kind", ["SLURM", "PBS", "SGE", "LSF"])
def test_each_kind_of_queue_gets_a_script_whose_workers_retire_in_time(here, kind):
    jobqueue = pytest.importorskip("dask_jobqueue")
    queue = load(studies.make(tables=TABLE.replace("slurm", kind.lower()) + 'account = "lab"')).queue
    options = cluster_options(queue, here, str(here))
    options["scheduler_options"]["host"] = "127.0.0.1"
    with getattr(jobqueue, f"{kind}Cluster")(
        **options, **({"use_stdin": True} if kind == "LSF" else {})
    ) as cluster:
        script = cluster.job_script()
    for words in (
        "tls://127.0.0.1",
        "--lifetime 400s",
        "--dashboard-address 127.0.0.1:0",
        "00:10",
        "main",
        "lab",
    ):
        assert words in script
