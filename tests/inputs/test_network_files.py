"""The readers of network tables and MATPOWER cases."""

import numpy as np
import pytest
from scipy.io import savemat
from support.networks import assert_close, public, solve, word

from entrosweep import InputError

TABLES = {
    "nodes.csv": "id,inflow,inflow_sd,potential\n007,,,5\n7,-2,0.5,\nNA,-1,,\n",
    "edges.csv": "id,from,to,resistance,flow,flow_sd\n1,007,7,1,,\n01,7,NA,2,,\n",
    "observations.csv": "kind,at,to,value,sd,count\nflow,01,,1,0.1,\n",
}
CASE = """function mpc = four
%FOUR  It's a case of our own; mpc.bus(:, 3) = 0 here is only a comment.
mpc.version = '2';
mpc.baseMVA = 100;
mpc.bus = [
    10 3  0 0 0 0 1 1 30 230 1 1.1 0.9;
    20 1 50 0 4 0 1 1  0 230 1 1.1 0.9;  % a shunt
    35 2 30 0 0 0 1 1  0 230 1 1.1 0.9;
    40 4  9 0 0 0 1 1  0 230 1 1.1 0.9;
];
mpc.gen = [10 70 0 0 0 1 100 1 0 0; 35, 20, 0, 0, 0, 1, 100, 1, 0, 0
    35 99 0 0 0 1 100 0 Inf -Inf];
%{
mpc.baseMVA = 1;
%}
mpc.branch = [
    10 20 0 0.1 0 80 0 0 0 0 1;
    20 35 0 0.2 0 0  0 0 ... the tap and the shift
        0.5 -3 1;
    10 35 0 0.1 0 60 0 0 0 0 0;
    35 40 0 0.1 0 60 0 0 0 0 1;
];
mpc.gencost = [2 0 0 3 0.1 20 0];
mpc.bus_name = {'A; 50% of it'; 'B}'; 'C'; 'D'};
"""


def from_tables(folder, name="nodes.csv", old="", new=""):
    for file, text in TABLES.items():
        assert file != name or old in text
        (folder / file).write_text(text.replace(old, new, 1) if file == name else text)
    return solve(folder, observations=str(folder / "observations.csv"))


def from_case(folder, text):
    (folder / "case.m").write_bytes(text.encode())
    return solve(folder / "case.m")


def test_ids_are_text(tmp_path):
    result = from_tables(tmp_path)
    assert list(result.node) == ["007", "7", "NA"] and list(result.edge_to) == ["7", "NA"]
    assert_close(result.potential, [5, 2, 0], 1e-12)
    assert_close(result.flow_variance, [0.255, 0.005], 1e-12)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("nodes.csv", "NA,", "7,", "nodes.csv, line 4: the ID '7' is repeated from line 3"),
        ("nodes.csv", "0.5", "-0.5", "nodes.csv, line 3: inflow_sd = -0.5 is negative"),
        ("nodes.csv", "-2,", ",", "nodes.csv, line 3: inflow_sd is given but inflow is blank"),
        ("edges.csv", "01,", "1,", "edges.csv, line 3: the ID '1' is repeated"),
        ("edges.csv", "1,007", "1,07", "edges.csv, line 2: from = '07' is no ID"),
        ("edges.csv", "7,NA", "7,7", "edges.csv, line 3: the edge joins '7' to itself"),
        ("edges.csv", "NA,2", "NA,", "edges.csv, line 3: resistance is blank"),
        ("edges.csv", "resistance", "length", "edges.csv, line 1: .* no column 'resistance'"),
        ("observations.csv", "01", "001", "observations.csv, line 2: .* no edge '001'"),
        ("observations.csv", "0.1", "-0.1", "observations.csv, line 2: sd = -0.1 is negative"),
        ("observations.csv", "0.1,", "0.1,0", "observations.csv, line 2: count = 0"),
        ("observations.csv", "flow,01", "pressure,7", "line 2: kind = 'pressure' cannot be observed"),
        ("observations.csv", "flow,01", "difference,7", "line 2: .* Name a second node"),
        ("observations.csv", "01,", "01,7", "line 2: only a difference"),
    ],
)
def test_a_fault_in_a_table_is_named_with_its_line(name, old, new, message, tmp_path):
    with pytest.raises(InputError, match=message):
        from_tables(tmp_path, name, old, new)


def test_an_observations_file_may_have_no_rows(tmp_path):
    result = from_tables(tmp_path, "observations.csv", "flow,01,,1,0.1,\n", "")
    assert_close(result.flow_variance, [0.26, 0.01], 1e-12)


def test_a_valve_without_a_loop_law_holds_a_potential(tmp_path):
    (tmp_path / "nodes.csv").write_text("id,inflow,potential\nsource,,50\nheld,0,20\nuser,-3,\n")
    (tmp_path / "edges.csv").write_text("id,from,to,resistance\nvalve,source,held,\npipe,held,user,2\n")
    result = solve(tmp_path)
    assert_close(result.potential, [50, 20, 14], 1e-12)
    assert_close(result.flow_variance, [0.09, 0.09], 1e-12)


def assert_is_the_case(result):
    assert word(result.status) == "ok" and list(result.node) == ["10", "20", "35", "40"]
    assert_close(result.flow, [64, 10, 0, 0], 1e-12)
    assert_close(result.rating, [80, 0, 60, 60], 0)
    slack = np.radians(30)
    assert_close(result.potential, [slack, slack - 0.064, slack - 0.074 + np.radians(3), np.nan], 1e-12)


@pytest.mark.parametrize(
    "text",
    [
        CASE,
        "\ufeff" + CASE.replace("\n", "\r\n"),
        CASE.replace("mpc.", ""),
        CASE + "define_constants;\nmpc.gencost(:, COST) = 0;\nnote = max(1, 2);\nend\n",
    ],
)
def test_a_matpower_case(text, tmp_path):
    assert_is_the_case(from_case(tmp_path, text))


def test_the_same_case_as_a_mat_file(tmp_path):
    from entrosweep.inputs.matlab import read_m

    fields = {field: matrix.values for field, matrix in read_m(CASE.encode(), "case.m").items()}
    for variables in ({"mpc": fields | {"version": "2"}}, fields):
        savemat(tmp_path / "case.mat", variables)
        assert_is_the_case(solve(tmp_path / "case.mat"))
    (tmp_path / "case.mat").write_text(CASE)
    with pytest.raises(InputError, match="cannot be read as a MATLAB file"):
        solve(tmp_path / "case.mat")


@pytest.mark.parametrize(
    "text",
    [
        CASE + "mpc.bus(:, [PD, QD]) = mpc.bus(:, [PD, QD]) / 1e3;\n",
        CASE + "x = 1, mpc.branch(1, 4) = 2;\n",
        CASE + "mpc = scale_load(2, mpc);\n",
        CASE + "[mpc, info] = scale_load(2, mpc);\n",
        CASE + "[mpc.bus, mpc.gen] = scale_load(2, mpc.bus, mpc.gen);\n",
        CASE + "convert_units\n",
        CASE + "return;\nmpc.baseMVA = 10;\n",
        CASE.replace("];\nmpc.gen =", "] / 1e3;\nmpc.gen ="),
        CASE.replace("20 1 50", "20 1 100/2"),
        CASE.replace("= 100;", "= 10 * 10;"),
    ],
)
def test_code_that_could_change_the_numbers_is_refused(text, tmp_path):
    with pytest.raises(InputError, match=r"case.m, line \d+: .*MATLAB.*\.mat"):
        from_case(tmp_path, text)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("35 40 0", "35 41 0", "line 21: T_BUS = 41 is not a bus"),
        ("40 4 ", "35 4 ", "line 9: the bus number 35 is repeated"),
        ("20 1 50 0", "20 1 50", "line 7: the row has 12 numbers"),
        ("20 1 50", "20 1 NaN", "line 7: PD is not a finite number"),
        ("10 3 ", "10 1 ", "no slack bus"),
        ("mpc.branch", "mpc.lines", "no mpc.branch"),
    ],
)
def test_a_fault_in_a_case_is_named(old, new, message, tmp_path):
    with pytest.raises(InputError, match=message):
        from_case(tmp_path, CASE.replace(old, new, 1))


@pytest.mark.parametrize("case", ["case14", "case300", "case9241pegase"])
def test_public_cases_give_the_dc_power_flow(case):
    expected = np.genfromtxt(public(f"matpower/{case}.dcflow.csv"), delimiter=",", names=True)["flow_mw"]
    assert_close(solve(public(f"matpower/{case}.m"), outputs=["flow"]).flow, expected, 1e-9)
