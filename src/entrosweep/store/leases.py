"""Who may write to a store.

A driver holds a lease: a folder with a file that says who it is, rewritten every few seconds. A lease whose
holder is dead is removed by the next driver, and that cuts off any of its workers that still live.
"""

import contextlib
import getpass
import json
import logging
import os
import random
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import psutil

from entrosweep.core.errors import InputError, RunError
from entrosweep.store.backend import HOLDER, PRIVATE, Backend, Fenced, Write

LEASES = f"{PRIVATE}/leases"
BEAT_SECONDS = 1.0
SILENT_SECONDS = 20.0
"""How long a holder on another machine may stay silent before it counts as dead."""
_STOP = "stop"

log = logging.getLogger("entrosweep")


class Held(InputError):
    """A live driver holds the store, or this share of it."""


@dataclass(frozen=True)
class Share:
    """Shards of one design write different blocks, so their leases can exist together."""

    index: int = 0
    count: int = 1
    design: str = "all"

    @property
    def catalog(self) -> "Share":
        """The right, among those shards, to change the metadata."""
        return replace(self, index=self.count)

    def new_lease(self) -> str:
        return f"{LEASES}/{self.index}-{self.count}-{self.design}-{uuid.uuid4().hex}"

    def clashes(self, name: str) -> bool:
        index, *rest = name.split("-")[:3]
        return index == str(self.index) or rest != [str(self.count), self.design]


@dataclass(frozen=True)
class Holder:
    user: str
    host: str
    machine: str
    """Tells apart containers with one host name, whose process ids mean different things."""
    pid: int
    born: float
    since: str
    beat: float

    @classmethod
    def this_process(cls) -> "Holder":
        user = str(os.getuid())
        with contextlib.suppress(KeyError, OSError):
            user = getpass.getuser()
        since = datetime.now(UTC).isoformat(timespec="seconds")
        return cls(
            user, socket.gethostname(), _machine(), os.getpid(), _born(os.getpid()) or 0, since, time.time()
        )

    def __str__(self) -> str:
        return f"process {self.pid} of {self.user} on {self.host}, since {self.since}"

    @property
    def is_local(self) -> bool:
        return self.machine == _machine()

    def seems_alive(self) -> bool:
        if self.is_local:
            return abs((_born(self.pid) or -1e9) - self.born) < 2
        return time.time() - self.beat < SILENT_SECONDS


def _machine() -> str:
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()} {namespace.readlink() if namespace.exists() else ''}"


def _born(pid: int) -> float | None:
    """When a running process started, which tells it from a later one with the same id."""
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return float(process.create_time())
    return None


def _holder(backend: Backend, lease: str) -> Holder | None:
    with contextlib.suppress(ValueError, TypeError):
        return Holder(**json.loads(backend.get(f"{lease}/{HOLDER}") or b""))
    return None


def _holders(backend: Backend, share: Share) -> dict[str, Holder]:
    leases = [f"{LEASES}/{name}" for name in backend.children(LEASES) if share.clashes(name)]
    return {lease: holder for lease in leases if (holder := _holder(backend, lease))}


def live_holders(backend: Backend, share: Share | None = None) -> dict[str, Holder]:
    return {lease: h for lease, h in _holders(backend, share or Share()).items() if h.seems_alive()}


def ask_to_stop(backend: Backend) -> list[Holder]:
    holders = live_holders(backend)
    for lease in holders:
        with contextlib.suppress(Fenced), backend.writer(lease, "asking") as write:
            write({f"{lease}/{_STOP}": b""})
    return list(holders.values())


def dead_rivals(backend: Backend, share: Share) -> list[str]:
    """Raises `Held` if one lives. Holders elsewhere are watched, since their clocks may differ from ours."""
    rivals = _holders(backend, share)
    live = [holder for holder in rivals.values() if holder.is_local and holder.seems_alive()]
    remote = {lease: holder for lease, holder in rivals.items() if not holder.is_local}
    if remote and not live:
        log.info(f"Checking whether {next(iter(remote.values()))} still runs (up to {SILENT_SECONDS:.0f} s).")
    deadline = time.monotonic() + SILENT_SECONDS
    while remote and not live and time.monotonic() < deadline:
        time.sleep(BEAT_SECONDS / 2)
        now = {lease: holder for lease in remote if (holder := _holder(backend, lease))}
        live = [holder for lease, holder in now.items() if holder != remote[lease]]
        remote = now
    if live:
        raise Held(f"{backend.url} is in use by {live[0]}. Wait for it, or end it with `entrosweep stop`.")
    return list(rivals)


@contextlib.contextmanager
def held(backend: Backend, share: Share, lease: str) -> Iterator[threading.Event]:
    """Hold a lease. The event is set when someone asks the run to stop, or takes the lease."""
    holder, stop, done = Holder.this_process(), threading.Event(), threading.Event()

    def content() -> bytes:
        return json.dumps(asdict(replace(holder, beat=time.time()))).encode()

    def beat() -> None:
        while not done.wait(BEAT_SECONDS):
            try:
                if backend.get(f"{lease}/{_STOP}") is not None:
                    stop.set()
                with backend.writer(lease, "beat") as write:
                    write({f"{lease}/{HOLDER}": content()})
            except Fenced:
                stop.set()
            except (OSError, RunError, InputError):  # the workers meet the same fault, and report it
                continue

    heart = threading.Thread(target=beat, daemon=True)
    try:
        while True:
            for rival in dead_rivals(backend, share):
                backend.remove(rival)
            backend.create(f"{lease}/{HOLDER}", content())
            if set(_holders(backend, share)) == {lease}:
                break
            backend.remove(lease)  # two started at once: each steps back for a different time
            time.sleep(random.SystemRandom().uniform(0, 0.3))
        heart.start()
        yield stop
    finally:
        done.set()
        if heart.is_alive():
            heart.join()
        with contextlib.suppress(OSError, RunError):
            backend.remove(lease)


@contextlib.contextmanager
def sole_writer(backend: Backend) -> Iterator[Write]:
    lease = Share().new_lease()
    with held(backend, Share(), lease), backend.writer(lease, "sole") as write:
        yield write
