import signal
import time

import pytest
from support import servers, studies
from support.commands import assert_same_results, command, counts, descendants, recipe, started, until

import entrosweep
from entrosweep.store import leases
from entrosweep.store.backend import Fenced, connect
from entrosweep.store.leases import Share


@pytest.fixture(scope="module")
def server():
    with pytest.MonkeyPatch.context() as patch, servers.s3(patch) as process:
        yield process


def test_run_resume_extend_verify_and_query_through_a_pause(here, server):
    store = "s3://results/a/study.zarr"
    run = ("run", "sweep.toml", "--store", store)
    studies.make(pause=0.004)
    hold = studies.order("wait", 7, 23)
    with started(*run) as driver:
        until(lambda: studies.reached() and counts(store))
        assert descendants(driver)
    studies.make(pause=0.004, a=9, replicate=27)
    with started(*run) as driver:
        until(lambda: len(studies.reached()) > 1)
        server.send_signal(signal.SIGSTOP)
        hold.unlink()
        time.sleep(3)
        server.send_signal(signal.SIGCONT)
        assert driver.wait() == 0, driver.stdout.read()
    command("run", "sweep.toml", "--store", "local")
    assert_same_results(store, "local")
    assert "8.026" in command("query", store, "total", "--at", "a=8", "--at", "replicate=26").stdout
    backend = connect(store)
    assert b"test-secret" not in backend.get("zarr.json")
    assert backend.children(leases.LEASES) == []
    backend.create("total/c.0.0", b"damaged")
    [damage] = entrosweep.verify(store, reset=True)
    assert f"{damage['cells']} of them done now" in recipe("s3-store", "sweep.toml", store)
    studies.check(store)


def test_a_writer_that_passed_its_check_cannot_overwrite_a_newer_run(server, monkeypatch):
    backend, lease = connect("s3://results/fenced"), Share().new_lease()
    with leases.held(backend, Share(), lease), backend.writer(lease, "block") as stale:
        check = backend._check

        def frozen_after_the_check(expected):
            monkeypatch.undo()
            check(expected)
            backend.remove(lease)
            backend.create("chunk", b"new")

        monkeypatch.setattr(
            backend, "_check", lambda e: frozen_after_the_check(e) if f"{lease}/block" in e else check(e)
        )
        with pytest.raises(Fenced):
            stale({"chunk": b"old"})
    assert backend.get("chunk") == b"new"


@pytest.mark.parametrize(
    ("store", "message"),
    [("s3://absent/x", "NoSuchBucket"), ("s3://key:secret@results/x", "s3://bucket/path")],
)
def test_a_bad_address_is_named_without_its_secret(server, store, message):
    with pytest.raises(entrosweep.InputError, match=message) as caught:
        entrosweep.run({"model": "moments"}, store)
    assert "secret" not in str(caught.value)
