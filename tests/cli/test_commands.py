import json
import os
import pty
import subprocess
import sys

import pytest
from support import studies
from support.commands import COMMAND, command, write

import entrosweep


def test_help_and_import_load_nothing_heavy():
    code = "import sys, entrosweep.cli; print({'numpy', 'pydantic', 'rich', 'dask'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
    assert all(name in command("--help").stdout for name in ("run", "plan", "query", "examples"))


def test_every_public_name_is_exported():
    from entrosweep.api import answers, catalogue, stores, sweeps

    for module in (answers, catalogue, stores, sweeps):
        assert all(getattr(entrosweep, name) is getattr(module, name) for name in module.__all__)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "absent.toml"], "absent.toml cannot be read"),
        (["run", "sweep.toml", "--shard", "2/2"], "Shards count from 0"),
        (["run", "sweep.toml", "--detach"], "Give --scheduler"),
        (["run", "sweep.toml", "--recompute", "--accept-changes"], "Give one"),
        (["status", "absent"], "no store at absent"),
        (["examples", "best_bet"], "Did you mean 'best_beta'"),
    ],
)
def test_bad_input_is_exit_code_2_and_one_message(here, arguments, message):
    write("sweep.toml", 'model = "moments"')
    done = command(*arguments, code=2)
    assert message in done.stderr
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)


def test_answers_that_are_not_ok_are_no_failure(here):
    write(
        "s.toml",
        'model = "moments"\nexclude = ["beta > 1"]\n[fixed]\ndata = [1, 0.5, 0.2]\n[axes]\nbeta = [0, 1, 2]',
    )
    plan = json.loads(command("plan", "s.toml", "--json").stdout)
    assert (plan["cells"], plan["new"], plan["excluded"], plan["done"]) == (3, 2, 1, 0)
    assert not (here / "results").exists()
    assert command("run", "s.toml").stdout.split()[-6:] == ["ok", "1", "infeasible", "1", "excluded", "1"]
    assert entrosweep.plan("s.toml")["done"] == 2


def test_plan_answers_for_a_billion_cells(here):
    axes = {
        "noise": {"log": [1e-8, 0.1], "n": 100},
        "beta": {"log": [1e-16, 1], "n": 100},
        "replicate": 100_000,
    }
    plan = entrosweep.plan(
        {"model": "moments", "outputs": ["x_hat"], "axes": axes, "exclude": ["noise == 0.1"]}
    )
    assert (plan["new"], plan["excluded"], plan["disk_bytes"]) == (99 * 10**7, 10**7, 99 * 10**7 * 801)


def test_a_terminal_gets_a_bar_with_rate_and_time_left(here):
    studies.make(pause=0.01)
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(
        [*COMMAND, "run", "sweep.toml"], stderr=theirs, stdout=subprocess.PIPE, env=environment
    ) as run:
        os.close(theirs)
        shown = b""
        with pytest.raises((OSError, EOFError)):
            while chunk := os.read(ours, 4096):
                shown += chunk
            raise EOFError
        assert b"\x1b" not in run.stdout.read()
    os.close(ours)
    assert all(words in shown for words in (b"\x1b[", b"cells/s", b"left"))


def test_models_lists_parameters_and_outputs():
    listed = command("models", "moments").stdout
    assert "M = 100" in listed
    assert "x_hat[t]" in listed


def test_examples_never_overwrite_an_edited_file(here):
    [path] = entrosweep.write_example("best_beta")
    path.write_text("mine")
    with pytest.raises(entrosweep.InputError, match="differs"):
        entrosweep.write_example("best_beta")
    assert path.read_text() == "mine"
