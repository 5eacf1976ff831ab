import json
import shutil
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr
from support import in_process
from support.commands import assert_same_results, command, counts, snapshot

import entrosweep
from entrosweep.store import leases
from entrosweep.store.backend import Fenced, connect
from entrosweep.store.leases import Held, Share

SWEEP = {"model": "moments", "axes": {"M": [10, 12], "noise": [1e-3], "beta": [1e-4, 1], "replicate": 5}}


@pytest.fixture
def store(here, monkeypatch):
    in_process.limit_blocks(monkeypatch, 4)
    entrosweep.run(SWEEP, "store")
    return here / "store"


def test_plain_xarray_and_zarr_read_it_without_a_warning(store):
    with warnings.catch_warnings(action="error"):
        tree = xr.open_datatree(store, engine="zarr").load()
        group = xr.open_zarr(store, group="M=12").load()
        assert (zarr.open_array(store / "M=12/x_hat")[:] == group.x_hat.values).all()
    assert set(tree.children) == {"M=10", "M=12"}
    assert (group.x_hat.dims, group.attrs["M"]) == (("noise", "beta", "replicate", "t"), 12)
    assert group.status.dtype == np.uint8
    assert group.status.attrs["flag_meanings"].split()[:3] == ["pending", "ok", "not_converged"]
    assert all(variable.attrs["long_name"] for variable in group.variables.values())
    alone = entrosweep.solve("moments", M=12, noise=1e-3, beta=1e-4, replicate=4)
    np.testing.assert_allclose(group.x_hat.sel(noise=1e-3, beta=1e-4, replicate=4), alone.x_hat, rtol=1e-8)
    assert "numpy" in json.loads(tree.attrs["runs"])[0]["versions"]
    tree.to_netcdf(store.parent / "all.nc", engine="h5netcdf")


def test_lazy_variables_of_different_groups_are_not_mixed_up(store):
    lazy, eager = entrosweep.open(store), entrosweep.open(store, chunks=None)
    assert lazy["M=10"].misfit.chunks == ((1,), (2,), (2, 2, 1))
    differences = [(tree["M=10"].misfit - tree["M=12"].misfit).values for tree in (lazy, eager)]
    assert (differences[0] == differences[1]).all()
    assert differences[0].all()


def flip_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 4
    path.write_bytes(content)


def test_verify_finds_damage_and_reset_lets_the_next_run_mend_it(store):
    shutil.copytree(store, "whole")
    assert "no damage" in command("verify", store).stdout
    flip_bit(store / "M=10/x_hat/c.0.0.0.0")
    flip_bit(store / "M=10/status/c.0.0.2")
    (store / "M=12/misfit/c.0.0.1").unlink()
    with pytest.raises(ValueError, match="checksum"):
        entrosweep.open(store)["M=10"].x_hat.load()
    before = snapshot(store)
    found = command("verify", store, code=1).stdout
    assert "M=10/x_hat/c.0.0.0.0 fails its checksum" in found
    assert "M=12/misfit/c.0.0.1 is missing" in found
    assert snapshot(store) == before
    with pytest.raises(entrosweep.RunError, match="verify --reset"):
        entrosweep.run(SWEEP, store)
    assert len(entrosweep.verify(store, reset=True)) == 3
    assert counts(store) == {"ok": 10, "pending": 10}
    assert entrosweep.open(store)["M=10"].x_hat.isnull().sum() == 6 * 10
    assert entrosweep.execute(SWEEP, store).solved == 10
    assert_same_results(store, "whole")


def test_data_reach_the_disk_before_their_status(here, monkeypatch):
    events = []
    monkeypatch.setattr("entrosweep.store.folder._flush", lambda path: events.append(("flush", path)))
    rename = Path.replace
    monkeypatch.setattr(Path, "replace", lambda a, b: events.append(("rename", a, b)) or rename(a, b))
    entrosweep.run({"model": "moments", "fixed": {"beta": 1}}, "store")
    renames = {
        event[2].relative_to(here / "store").as_posix(): i for i, event in enumerate(events) if event[2:]
    }
    data, status = renames["x_hat/c.0"], renames["status/c"]
    assert ("flush", events[data][1]) in events[renames["zarr.json"] : data]
    assert ("flush", here / "store/x_hat") in events[data:status]


def test_a_newer_format_is_refused(store):
    path = store / "zarr.json"
    path.write_text(path.read_text().replace('"entrosweep_format": 1', '"entrosweep_format": 99'))
    with pytest.raises(entrosweep.InputError, match="store format 99"):
        entrosweep.open(store)


def test_format_1_opens_whole_and_can_grow(here):
    zipfile.ZipFile(Path(__file__).parents[1] / "fixtures/format-1.zip").extractall()
    assert entrosweep.verify("store.zarr") == []
    assert counts("store.zarr") == {"ok": 10, "error": 2, "excluded": 4}
    assert "ZeroDivisionError" in entrosweep.failures("store.zarr")[0]["message"]
    line = entrosweep.open("store.zarr")["n=3"]["line"]
    assert line.sel(a=0.5, word="bb").values.tolist() == [0, 4, 8]
    sweep = here / "sweep.toml"
    sweep.write_text(sweep.read_text().replace("0.5", "0.25"))
    assert in_process.run(sweep, "store.zarr").solved == 4


def test_a_second_claim_or_a_removed_lease_cuts_off_a_writer(here):
    backend, lease = connect("store"), Share().new_lease()
    with leases.held(backend, Share(), lease):
        with backend.writer(lease, "block") as first, backend.writer(lease, "block") as second:
            second({"key": b"new"})
            with pytest.raises(Fenced):
                first({"key": b"old"})
        with backend.writer(lease, "block") as third:
            backend.remove(lease)
            with pytest.raises(Fenced):
                third({"key": b"old"})
    assert backend.get("key") == b"new"


def test_only_shards_of_one_design_share_a_store(here):
    backend, share = connect("store"), Share(0, 2, "x")
    with leases.held(backend, share, share.new_lease()):
        assert leases.dead_rivals(backend, Share(1, 2, "x")) == []
        for rival in (Share(), share, Share(1, 3, "x"), Share(1, 2, "y")):
            with pytest.raises(Held):
                leases.dead_rivals(backend, rival)


def test_a_holder_on_another_machine_is_judged_by_its_heartbeat(here, monkeypatch):
    monkeypatch.setattr(leases, "BEAT_SECONDS", 0.05)
    backend, lease = connect("store"), Share().new_lease()
    with leases.held(backend, Share(), lease):
        monkeypatch.setattr(leases, "_machine", lambda: "elsewhere")
        with pytest.raises(Held):
            leases.dead_rivals(backend, Share())
        last = backend.get(f"{lease}/holder.json")
    backend.create(f"{lease}/holder.json", last)
    monkeypatch.setattr(leases, "SILENT_SECONDS", 0.2)
    assert leases.dead_rivals(backend, Share()) == [lease]


def test_a_deleted_group_is_made_again_after_a_reset(store):
    shutil.rmtree(store / "M=10")
    assert entrosweep.verify(store, reset=True) == [
        {"what": "the group M=10 is missing", "cells": 10, "reset": True}
    ]
    assert entrosweep.execute(SWEEP, store).solved == 10


@pytest.mark.parametrize("name", ["o d::d[1]#?.zarr", "~/h.zarr"])
def test_any_folder_name_will_do(here, monkeypatch, name):
    monkeypatch.setenv("HOME", str(here))
    entrosweep.run({"model": "moments", "fixed": {"beta": 1}}, name)
    assert entrosweep.open(name).status == 1
