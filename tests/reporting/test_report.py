import os
import re
import shutil

import numpy as np
import pytest
import zarr
from support.commands import REPOSITORY, command, need
from support.trees import group, tree

import entrosweep
from entrosweep.core.status import Status

SCRIPT = "<script>document.title='run'</script>"


@pytest.fixture(scope="module")
def half_finished(tmp_path_factory):
    store = tmp_path_factory.mktemp("half") / "half.zarr"
    axes = {"M": [10, 20, 40], "noise": [1e-8, 1e-7, 1e-6], "beta": [1e-16, 1e-13, 1e-10], "replicate": 2}
    entrosweep.run({"model": "moments", "axes": axes}, store)
    zarr.open_array(store / "M=40" / "status", mode="r+")[:] = Status.PENDING
    return store


def test_the_papers_two_figures_are_redrawn(here):
    figures = entrosweep.figures(entrosweep.run(REPOSITORY / "sweeps" / "paper_example.toml", "paper.zarr"))
    logarithm, normalised, _ = figures["posterior_beta"].axes
    assert np.ptp(logarithm.lines[0].get_ydata()) == pytest.approx(21.8, abs=0.05)
    beta, density = normalised.lines[0].get_data()
    assert density.argmax() == 0
    assert np.trapezoid(density * beta, np.log(beta)) == pytest.approx(1)
    first = {line.get_label(): line.get_ydata()[0] for line in figures["estimate"].axes[0].lines}
    assert first["estimate"] == pytest.approx(2.53, abs=0.01)
    assert first["± 1 posterior sd"] - first["estimate"] == pytest.approx(7.31, abs=0.01)


def test_a_half_finished_store_says_so_in_a_browser(half_finished):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    need(browser, "chromium")
    playwright = pytest.importorskip("playwright.sync_api")
    path = half_finished.with_suffix(".html")
    assert command("report", half_finished).stdout == f"{path}\n"
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(
            executable_path=browser, args=offline, chromium_sandbox=os.getuid() != 0
        )
        page = chromium.new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert (
            "not finished. 18 of 54 cells have no result: 18 pending"
            in page.get_by_role("alert").inner_text()
        )
        drawn = page.evaluate(
            "[...document.images].filter(i => i.naturalWidth > 500).map(i => i.closest('section').id)"
        )
        assert drawn == ["status", "estimate", "posterior_beta", "convergence", "error_map"]
        assert "Finish the sweep" in page.locator("#sensitivity").inner_text()
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        chromium.close()


def test_users_text_stays_text_and_figures_are_saved(tmp_path):
    data = group({"word": [SCRIPT, r"$\frac{$", "日本"]}, y=lambda c: c.word.str.len())
    data.y.attrs["units"] = "$^$"
    results = tree(data, model=SCRIPT, fixed={SCRIPT: SCRIPT})
    page = entrosweep.report(results, tmp_path / "r.html", figure_folder=tmp_path / "f", figure_format="pdf")
    text = page.read_text("utf-8")
    assert "<script" not in text
    assert text.count("&lt;script&gt;") == 4
    assert "not finished" not in text
    assert {path.name: path.read_bytes()[:4] for path in (tmp_path / "f").iterdir()} == {
        "status.pdf": b"%PDF",
        "responses.pdf": b"%PDF",
    }


def test_a_store_with_no_results_yet_gets_its_status_alone(tmp_path):
    results = tree(group({"noise": [1, 2]}, status=Status.PENDING, error_truth=lambda c: 1), model="moments")
    text = entrosweep.report(results, tmp_path / "r.html").read_text("utf-8")
    assert re.findall('<section id="(.*)"', text) == ["sweep", "status", "provenance"]
    assert "not finished" in text


def test_one_failure_among_many_cells_shows_on_the_map():
    data = group({"a": np.arange(5000)})
    data["status"][1234] = Status.ERROR
    (mesh,) = entrosweep.figures(tree(data))["status"].axes[0].collections
    assert np.unique(mesh.get_array(), return_counts=True)[1].tolist() == [384, 1]


@pytest.mark.parametrize(
    ("sweep", "expected"),
    [
        (
            {
                "model": "network",
                "fixed": {"network": "lattice:2x3", "sensors": 0.5},
                "axes": {"outage": "all", "noise": [0.01, 0.1], "replicate": 2},
            },
            "status flows outages convergence calibration sensitivity",
        ),
        (
            REPOSITORY / "sweeps" / "network_sensitivity.toml",
            "status flows sensitivity sensitivity_along responses",
        ),
        (
            REPOSITORY / "sweeps" / "moment_sensitivity.toml",
            "status estimate sensitivity sensitivity_along responses",
        ),
        (REPOSITORY / "sweeps" / "relaxation.toml", "status estimate posterior_beta responses"),
    ],
    ids=["outages", "network sample", "moment sample", "rules"],
)
def test_the_figures_suit_the_store_and_no_panel_is_empty(here, sweep, expected):
    figures = entrosweep.figures(entrosweep.run(sweep, "store.zarr"))
    assert list(figures) == expected.split()
    assert all(axes.has_data() for figure in figures.values() for axes in figure.axes)


def test_a_report_is_never_written_over_another_kind_of_file(half_finished, tmp_path):
    with pytest.raises(entrosweep.InputError, match="must end in"):
        entrosweep.report(half_finished, tmp_path / "sweep.toml")
