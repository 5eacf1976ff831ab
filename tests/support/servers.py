"""Real servers on loopback, for the length of a test module: Dask, S3 and a one-node Slurm."""

import contextlib
import importlib.util
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from support.commands import need, need_program, started, until

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
QUIET = {"stdout": subprocess.DEVNULL}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def dask(*arguments, prefix=(), **options):
    return started(*arguments, *LOOPBACK, program=[*prefix, sys.executable, "-m", "dask"], **QUIET | options)


@contextlib.contextmanager
def dask_scheduler(folder):
    """Yields its scheduler file."""
    file = Path(folder, "scheduler.json")
    with dask("scheduler", "--port", 0, "--scheduler-file", file, cwd=folder):
        until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        yield file


def dask_workers(file, count, **options):
    return dask(
        "worker", "--scheduler-file", file, "--nworkers", count, "--nthreads", 1, cwd=file.parent, **options
    )


@contextlib.contextmanager
def s3(monkeypatch):
    """Yields the server's process. It has the bucket `results`."""
    need(importlib.util.find_spec("moto") and importlib.util.find_spec("s3fs"), "moto and s3fs")
    import botocore.session

    port = free_port()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test-key-id")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test-secret-value")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    with started(
        "-H", "127.0.0.1", "-p", port, program=[sys.executable, "-m", "moto.server"], **QUIET
    ) as server:
        until(lambda: answers(port))
        botocore.session.get_session().create_client("s3").create_bucket(Bucket="results")
        yield server


def output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


@contextlib.contextmanager
def slurm(monkeypatch):
    for program in ("munged", "slurmctld", "slurmd", "sbatch"):
        need_program(program)
    need(os.getuid() == 0, "root, to start Slurm")
    host = socket.gethostname()
    address = socket.gethostbyname(host)  # Slurm binds to this one
    need(address.startswith("127."), "a host name that resolves to loopback")
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as daemons:
        folder, node = Path(name), host.partition(".")[0]
        folder.chmod(0o755)
        (folder / "key").touch(0o600)
        (folder / "key").write_bytes(os.urandom(128))
        settings = {
            "ClusterName": "test",
            "SlurmUser": "root",
            "SlurmctldHost": f"{node}({address})",
            "CommunicationParameters": "NoInAddrAny,NoCtldInAddrAny",
            "AuthInfo": f"socket={folder}/socket",
            "StateSaveLocation": folder,
            "SlurmdSpoolDir": folder,
            **{f"{daemon}Port": free_port() for daemon in ("Slurmctld", "Slurmd")},
            **{f"{daemon}PidFile": folder / f"{daemon}.pid" for daemon in ("Slurmctld", "Slurmd")},
            "ProctrackType": "proctrack/linuxproc",
            "SelectType": "select/cons_tres",
            "SelectTypeParameters": "CR_CPU",
            "SlurmdParameters": "config_overrides",
            "SchedulerParameters": "sched_interval=1,batch_sched_delay=0",
            "KillWait": 2,
            "NodeName": f"{node} NodeAddr={address} CPUs=4 RealMemory=16000",
            "PartitionName": "main Nodes=ALL Default=YES",
        }
        (folder / "slurm.conf").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        files = {"socket": "socket", "key-file": "key", "pid-file": "munged.pid", "seed-file": "seed"}
        munge = [f"--{option}={folder / file}" for option, file in files.items()]
        daemons.enter_context(started("--foreground", *munge, program=["munged"], **QUIET))
        until((folder / "socket").exists)
        for daemon in ("slurmctld", "slurmd"):
            daemons.enter_context(started("-D", program=[daemon], cwd=folder, **QUIET))
        until(lambda: output("sinfo", "--noheader", "--format=%t") == "idle")
        try:
            yield
        finally:
            output("scancel", "--partition=main")
            until(lambda: not output("squeue", "--noheader"))
