"""Runs the engine's tasks in the test's own process, for tests of logic that need many runs."""

import contextlib

from entrosweep.execution import session
from entrosweep.execution.changes import Policy
from entrosweep.execution.pools import InlinePool
from entrosweep.execution.problems import release
from entrosweep.spec.loading import load


def run(sweep, store, policy=Policy.STOP, retry=False, shard=(0, 1)):
    loaded = load(sweep, store)
    try:
        return session.run(
            loaded,
            route=lambda job: contextlib.closing(InlinePool(job)),
            workers=None,
            shard=shard,
            policy=policy,
            retry=retry,
            progress=lambda done, total: None,
        )
    finally:
        release(loaded)


def limit_blocks(monkeypatch, cells):
    monkeypatch.setattr("entrosweep.execution.study.cells_per_block", lambda *_: cells)
