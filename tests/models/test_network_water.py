"""Water networks against the EPANET toolkit, driven here on its own from edited files."""

import re
from pathlib import Path

import numpy as np
import pytest
from support.commands import REPOSITORY
from support.networks import assert_close, public, solve, word, write_table

import entrosweep

epanet = pytest.importorskip("epanet_plus")
EN = epanet.EpanetConstants
VILLAGE = (REPOSITORY / "sweeps/inputs/village.inp").read_text()
BYPASS = ("slip  ", "bypass dairy meadow 900 80 100 0 Open\nslip  ")


def roughness(value):
    return lambda text: re.sub(r"(?m)\d+(?= +\d +(Open|CV)$)", value, text)


VARIANTS = {
    "plain": [],
    "darcy": [("H-W", "D-W"), roughness("0.3")],
    "darcy, slow": [("H-W", "D-W\nViscosity 12"), roughness("0.3")],
    "manning": [("H-W", "C-M"), roughness("0.012")],
    "minor losses": [(" 0          Open", " 30 Open")],
    "three-point pump": [
        ("duty  30    55", "duty 0 75\nduty 30 55\nduty 45 20"),
        ("duty\n", "duty SPEED 1.1\n"),
    ],
    "custom pump": [
        ("duty  30    55", "duty 0 75\nduty 15 68\nduty 40 50\nduty 50 20"),
        ("duty\n", "duty SPEED 0.95\n"),
    ],
    "constant power": [("HEAD duty", "POWER 15")],
    "open reducer": [("PRV   25       0", "PRV 90 40")],
    "shut reducer": [BYPASS, ("PRV   25", "PRV 5")],
    "sustaining": [BYPASS, ("PRV   25", "PSV 46.3")],
    "flow control": [BYPASS, ("PRV   25", "FCV 1")],
    "throttle": [BYPASS, ("PRV   25", "TCV 200")],
    "breaker": [BYPASS, ("PRV   25", "PBV 0.3")],
    "general": [BYPASS, ("PRV   25", "GPV loss"), ("duty  30", "loss 0 0\nloss 1 0.2\nloss 9 6\nduty  30")],
    "positional": [BYPASS, ("PRV   25       0", "PCV 20 5")],
    "stagnant loop": [
        ("meadow    8", "x 8 0\ny 8 0\nmeadow 8"),
        ("slip  ", "gx green x 9 90 99\nxy x y 9 90 99\nyg y green 9 90 99\nslip "),
    ],
}


def village(folder, *edits):
    text = VILLAGE
    for edit in edits:
        edited = edit(text) if callable(edit) else text.replace(*edit)
        assert edited != text
        text = edited
    (folder / "village.inp").write_text(text)
    return str(folder / "village.inp")


class Toolkit:
    """The file as EPANET solves it, in m3/s and m."""

    def __init__(self, path):
        self.api = api = epanet.EpanetAPI(use_project=True, ignore_error_codes=[1, 2, 3, 4, 5, 6])
        api.createproject()
        api.open(path, "/dev/null", "")
        api.setflowunits(EN.EN_CMS)
        api.setoption(EN.EN_ACCURACY, 1e-8)
        api.setoption(EN.EN_TRIALS, 60)

    def solve(self, hour=0):
        api = self.api
        api.openH()
        api.initH(EN.EN_INITFLOW)
        while api.runH() < hour * 3600:
            api.nextH()
        found = np.array(api.getlinkvalues(EN.EN_FLOW)), np.array(api.getnodevalues(EN.EN_HEAD))
        api.closeH()
        return found

    def variances(self):
        """For a prior_sd of 0.1, by central differences with steps of 1%."""
        api, squares = self.api, [0, 0]
        for node in range(1, api.getcount(EN.EN_NODECOUNT) - api.getcount(EN.EN_TANKCOUNT) + 1):
            if base := api.getbasedemand(node, 1):
                ends = []
                for factor in (1.01, 0.99):
                    api.setbasedemand(node, 1, base * factor)
                    ends.append(self.solve())
                api.setbasedemand(node, 1, base)
                squares = [
                    total + (5 * (up - down)) ** 2 for total, up, down in zip(squares, *ends, strict=True)
                ]
        return squares

    def remove(self, link):
        self.api.deletelink(self.api.getlinkindex(link), EN.EN_UNCONDITIONAL)
        return self


def assert_solution(result, expected, tolerance=1e-4):
    assert word(result.status) == "ok"
    assert_close(result.flow, expected[0], tolerance)
    assert_close(result.potential, expected[1], tolerance)


def assert_linearised(path, tolerance):
    result, toolkit = solve(path), Toolkit(path)
    assert_solution(result, toolkit.solve())
    for name, expected in zip(("flow_variance", "potential_variance"), toolkit.variances(), strict=True):
        assert_close(result[name], expected, tolerance)


@pytest.mark.parametrize("name", VARIANTS)
def test_each_law_is_linearised(name, tmp_path):
    assert_linearised(village(tmp_path, *VARIANTS[name]), 2e-3)


@pytest.mark.parametrize("name", ["Net1", "Net3", "CTOWN"])
def test_public_towns_are_linearised(name):
    assert_linearised(public(f"epanet/{name}.inp"), 1e-2)


@pytest.mark.parametrize(
    ("variant", "held"), [("plain", "gate"), ("sustaining", "bridge"), ("flow control", None)]
)
def test_a_regulator_holds_its_setting(variant, held, tmp_path):
    result = solve(village(tmp_path, *VARIANTS[variant]))
    assert (
        result.potential_variance.sel(node=held) if held else result.flow_variance.sel(edge="reducer")
    ) == 0


@pytest.mark.parametrize("units", ["CFS", "GPM", "MGD", "IMGD", "AFD", "LPM", "MLD", "CMH", "CMD", "CMS"])
def test_the_files_units_do_not_matter(units, tmp_path):
    path = village(tmp_path, *VARIANTS["darcy"])
    expected, toolkit = solve(path), Toolkit(path)
    toolkit.api.setflowunits(getattr(EN, f"EN_{units}"))
    toolkit.api.saveinpfile(path)
    result = solve(path)
    for name in ("flow", "potential", "flow_variance", "potential_variance", "elevation"):
        assert_close(result[name], expected[name], 2e-3)


def assert_outages_match(path, outages):
    result, solved = solve(path, outage=outages), 0
    for link in outages:
        if word((cell := result.sel(outage=link)).status) != "islanded":
            assert cell.flow.sel(edge=link) == 0
            assert_solution(cell.drop_sel(edge=link), Toolkit(path).remove(link).solve(), 2e-4)
            solved += 1
    return solved


def test_outages_equal_the_edited_file(tmp_path):
    """They include a pump with a speed pattern and controls, a check valve, and a regulator."""
    control = ("LINK pump OPEN", "LINK cut OPEN IF NODE school ABOVE 1\nLINK pump OPEN")
    pattern = [("duty\n", "duty PATTERN speed\n"), ("day  0.5", "speed 1.05\nday  0.5")]
    path = village(
        tmp_path, BYPASS, control, *pattern, ("125       90         0          Open", "125 90 0 CV")
    )
    links = ["pump", "reducer", "cut", "back_lane", "towpath", "tower_main", "bypass", "school_lane"]
    assert assert_outages_match(path, links) == len(links)


@pytest.mark.parametrize("name", ["Net1", "Net3", "CTOWN"])
def test_sampled_outages_of_public_towns(name):
    path = public(f"epanet/{name}.inp")
    network = solve(path, outputs=["flow"])
    ends = np.r_[network.edge_from, network.edge_to].tolist()
    inner = [min(ends.count(a), ends.count(b)) > 1 for a, b in np.reshape(ends, (2, -1)).T]
    assert (
        assert_outages_match(path, np.random.default_rng(0).permutation(network.edge[inner])[:20].tolist())
        > 8
    )


@pytest.mark.parametrize(
    ("edits", "outage", "cut"),
    [
        ([], "reducer", ["gate", "meadow", "wharf", "boatyard"]),
        ([], "slip", ["boatyard"]),
        ([("slip  ", "back boatyard dairy 900 80 100 0 CV\nslip  ")], "slip", ["boatyard"]),
    ],
)
def test_demand_that_is_cut_off_is_dropped(edits, outage, cut, tmp_path):
    path = village(tmp_path, *edits)
    result, toolkit = solve(path, outage=outage), Toolkit(path)
    assert word(result.status) == "islanded"
    assert result.lost_inflow == pytest.approx(solve(path).inflow.sel(node=cut).sum())
    assert list(result.node[result.potential.isnull()]) == cut
    for node in cut:
        toolkit.api.deletenode(toolkit.api.getnodeindex(node), EN.EN_UNCONDITIONAL)
    assert_close(result.potential.drop_sel(node=cut), toolkit.solve()[1], 1e-4)


def test_a_pressure_control_acts_again_after_its_links_outage(tmp_path):
    path = village(tmp_path, ("LINK pump OPEN", "LINK cut CLOSED IF NODE school BELOW 36\nLINK pump OPEN"))
    flow = solve(path, outage=["cut", "none"], inflow_scale=[1, 4]).flow.sel(edge="cut", outage="none")
    assert flow.sel(inflow_scale=1) != 0 and flow.sel(inflow_scale=4) == 0


@pytest.mark.parametrize("hour", [4, 7, 13, 22])
def test_the_hour_follows_the_simulation(hour, tmp_path):
    rule = "[RULES]\nRULE 1\nIF SYSTEM TIME >= 12\nTHEN VALVE reducer SETTING IS 20\n[TIMES]"
    timer = "LINK cut CLOSED AT TIME 6\nLINK pump OPEN"
    path = village(tmp_path, ("[TIMES]", rule), ("LINK pump OPEN", timer), ("river  10", "river 10 day"))
    assert_solution(solve(path, hour=hour), Toolkit(path).solve(hour))


def test_resistance_and_inflow_factors_equal_the_edited_file(tmp_path):
    result = solve(village(tmp_path), inflow_scale=1.5, **{"resistance:rising_main": 3, "inflow:dairy": 2})
    edits = [("600     250       120        2", "1800 250 120 6"), ("20         6", "20 12")]
    assert_solution(result, Toolkit(village(tmp_path, *edits, ("H-W", "H-W\nDemand Multiplier 1.5"))).solve())


def test_demands_patterns_and_short_pipe_lines(tmp_path):
    demands = "[DEMANDS]\ngreen 1\ngreen 2 flat\n[CONTROLS]"
    edits = [
        ("[CONTROLS]", demands),
        ("day  0.5", "flat 1\nday  0.5"),
        ("90         0          Open", "90 Closed"),
    ]
    result = solve(village(tmp_path, *edits, ("90 Closed\nslip", "90 Open\nslip")))
    assert_close(result.inflow.sel(node=["green", "school"]), [-2.5e-3, -1.5e-3], 1e-9)
    assert result.flow.sel(edge="cut") == 0 and result.flow.sel(edge="towpath") > 0


def test_the_mean_obeys_the_true_laws_far_from_the_prior(tmp_path):
    path = village(tmp_path)
    rows = [
        {"kind": "flow", "at": "reducer", "value": 0.006, "sd": 1e-5},
        {"kind": "pressure", "at": "dairy", "value": 39, "sd": 0.01},
    ]
    write_table(tmp_path / "observations.csv", rows, ())
    result, toolkit = (
        solve(path, observations=str(tmp_path / "observations.csv"), prior_sd=0.5),
        Toolkit(path),
    )
    assert result.potential.sel(node="dairy") == pytest.approx(59, abs=0.02)
    for node, inflow in enumerate(result.inflow.values[:-2], 1):
        toolkit.api.setbasedemand(node, 1, -inflow / 0.5)
    assert_solution(result, toolkit.solve())


@pytest.mark.parametrize("name", ["village", "Net1", "Net3", "CTOWN"])
def test_intervals_cover(name, tmp_path):
    path = village(tmp_path) if name == "village" else public(f"epanet/{name}.inp")
    count = 80 if name in ("Net3", "CTOWN") else 400
    spec = {
        "model": "network",
        "outputs": ["coverage"],
        "fixed": {"network": path, "prior_sd": 0.05, "sensors": 0.1, "noise": 1e-4},
        "cases": {"scenario": list(range(count)), "replicate": list(range(count))},
    }
    assert 0.93 < entrosweep.run(spec, store=tmp_path / "store.zarr").coverage.values.mean() < 0.97


def test_a_cell_does_not_depend_on_the_cells_before_it(tmp_path):
    parameters = {"network": village(tmp_path), "sensors": 0.5, "resistance_jitter": 0.2, "noise": 1e-4}
    together = solve(**parameters, outage=["slip", "pump", "none"], scenario=[0, 1], hour=[0, 7])
    for outage in ("slip", "none"):
        alone, cell = (
            solve(**parameters, outage=outage, scenario=1, hour=7),
            together.sel(outage=outage, scenario=1, hour=7),
        )
        assert_close(alone.flow, cell.flow, 1e-8)
        assert_close(alone.potential_variance, cell.potential_variance, 1e-8)


def test_laws_that_cannot_be_met_give_no_numbers(tmp_path):
    result = solve(village(tmp_path, ("PRV   25", "FCV 1")))  # the zone behind it needs more
    assert word(result.status) == "infeasible" and result.potential.isnull().all()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("[TIMES]", "[EMITTERS]\ndairy 0.1\n[TIMES]"), "emitter at 'dairy'"),
        (("[TIMES]", "[LEAKAGE]\ncut 1 0\n[TIMES]"), "leakage on 'cut'"),
        (("H-W", "H-W\nDemand Model PDA"), "PDA"),
        (("school   bridge", "school   brige"), "undefined node brige"),
        (("meadow    8", "lonely 3\nmeadow 8"), "lonely"),
        (lambda _: "not a network", "refused by EPANET"),
    ],
)
def test_what_cannot_be_used_is_refused_by_name(edit, message, tmp_path):
    with pytest.raises(entrosweep.InputError, match=message):
        solve(village(tmp_path, edit))


def test_the_example_runs_and_leaves_no_files(here):
    status = entrosweep.run(REPOSITORY / "sweeps/water_outages.toml", store="store.zarr").status
    assert {word(code) for code in np.unique(status)} == {"ok", "islanded"}
    assert [path.name for path in Path().iterdir()] == ["store.zarr"]
