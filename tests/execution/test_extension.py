import itertools
import tempfile

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from support import in_process
from support.commands import assert_same_results, counts
from support.designs import designs, expected_cells, fingerprint

import entrosweep
from entrosweep.core.status import Status
from entrosweep.core.streams import Stream
from entrosweep.execution.changes import Policy
from entrosweep.spec.loading import load
from entrosweep.store.folder import FolderBackend


def stored_cells(store, names):
    """{parameter values: (status, value)}, read by xarray."""
    found = {}
    for node in entrosweep.open(store, chunks=None).subtree:
        if "status" in node:
            cells = node.to_dataset().load()
            value = cells["value"] if "value" in cells else xr.full_like(cells.status, np.nan, float)
            columns = [cells[name] if name in cells else xr.DataArray(cells.attrs[name]) for name in names]
            flat = [
                c.broadcast_like(cells.status).transpose(*cells.status.dims).values.ravel().tolist()
                for c in (cells.status, value, *columns)
            ]
            found |= {tuple(row[2:]): row[:2] for row in zip(*flat, strict=True)}
    return found


@settings(max_examples=40)
@given(st.data(), st.integers(1, 60))
def test_extending_equals_running_afresh(data, block_cells):
    first = data.draw(designs())
    second = data.draw(designs(like=first))
    with tempfile.TemporaryDirectory() as store, pytest.MonkeyPatch.context() as patch:
        in_process.limit_blocks(patch, block_cells)
        patch.setattr("entrosweep.store.folder._flush", lambda path: None)
        expected = {}
        for design in (first, second):
            sweep = load(design)
            names, before = sorted(sweep.swept), dict(expected)
            for cell in expected_cells(design, sweep.sample):
                key = tuple(cell[name] for name in names)
                if design.get("exclude") and cell["a"] > 2:
                    expected.setdefault(key, None)
                else:
                    expected[key] = fingerprint(**cell, rng=Stream(0, "rng").at(cell.get("replicate", 0)))[
                        "value"
                    ]
            summary = in_process.run(design, store)
            assert not summary.unanswered
            found = stored_cells(store, names)
            solved = {key: value for key, value in expected.items() if value is not None}
            assert {key: value for key, (status, value) in found.items() if status == Status.OK} == solved
            assert all(np.isnan(value) for status, value in found.values() if status != Status.OK)
            if not first.get("exclude") and not second.get("exclude"):
                assert summary.solved == len(expected) - len(before)
        assert entrosweep.verify(store) == []


def moments(**axes):
    return {"model": "moments", "outputs": ["x_hat", "variance", "log_evidence"], "axes": axes}


def test_new_labels_replicates_and_groups_solve_only_the_new_cells(here):
    small = moments(M=[20], noise=[1e-4], beta=[1e-2, 1e-8], replicate=3)
    large = moments(beta=[1, 1e-2, 1e-5, 1e-8], replicate=5, noise=[1e-6, 1e-4], M=[10, 20])
    entrosweep.run(small, "grown")
    assert entrosweep.plan(large, "grown")["new"] == 80 - 6
    assert entrosweep.execute(large, "grown").solved == 80 - 6
    assert entrosweep.execute(small, "grown").solved == 0
    entrosweep.run(large, "fresh")
    assert_same_results("grown", "fresh", tolerance=1e-7)
    grown = entrosweep.open("grown")["M=20"]
    assert grown.beta.sel(beta=slice(1e-6, 0.1)).values.tolist() == [1e-5, 1e-2]


class Killed(BaseException):
    pass


@pytest.mark.parametrize("policy", [Policy.STOP, Policy.RECOMPUTE])
def test_a_kill_after_any_file_leaves_a_store_that_opens_and_completes(here, monkeypatch, policy):
    small = {"model": fingerprint, "axes": {"a": [1, 3], "replicate": 1}, "outputs": ["value"]}
    large = small | {"axes": {"a": [1, 2.5, 3], "replicate": 2}}
    in_process.limit_blocks(monkeypatch, 2)
    in_process.run(large, "fresh")
    truth, real = stored_cells("fresh", ["a", "replicate"]), FolderBackend._write
    for allowed in itertools.count():
        store, left = f"killed-{allowed}", iter(range(allowed))
        in_process.run(small, store)

        def mortal(self, staging, contents, left=left):
            for key, content in contents.items():
                if "holder" not in key and next(left, None) is None:
                    raise Killed
                real(self, staging, {key: content})

        with monkeypatch.context() as patch:
            patch.setattr(FolderBackend, "_write", mortal)
            try:
                in_process.run(large, store, policy)
                break
            except Killed:
                pass
        for key, cell in stored_cells(store, ["a", "replicate"]).items():
            assert cell[0] == Status.PENDING or cell == truth[key]
        in_process.run(large, store)
        assert stored_cells(store, ["a", "replicate"]) == truth
    assert allowed > 10


def test_shards_have_disjoint_shares_that_make_the_whole(here, monkeypatch):
    design = {"model": fingerprint, "structural": ["n"], "axes": {"n": [1, 2], "a": 7, "replicate": 3}}
    in_process.limit_blocks(monkeypatch, 3)
    solved = []
    for index in (2, 0, 1):
        summary = in_process.run(design, "sharded", shard=(index, 3))
        solved.append(summary.solved)
        assert not summary.unanswered
        assert counts("sharded")["ok"] == sum(solved)
    assert sorted(solved) == [12, 15, 15]
    in_process.run(design, "whole")
    assert_same_results("sharded", "whole")


def test_shards_leave_each_others_marks_in_a_group_with_no_outputs(here, monkeypatch):
    design = {"model": fingerprint, "structural": ["n"], "axes": {"n": [1, 2], "a": 4}, "exclude": ["n == 2"]}
    in_process.limit_blocks(monkeypatch, 1)
    for index in (1, 0):
        in_process.run(design, "store", shard=(index, 2))
    assert counts("store") == {"ok": 4, "excluded": 4}
