import io
from pathlib import Path

import numpy as np
import pytest

from entrosweep.core.errors import InputError
from entrosweep.inputs.table import Column, read_matrix, read_table

DATA = [Column("value"), Column("s", required=False), Column("sd", required=False)]
LAYOUTS = [["value"], ["s", "value"], ["s", "value", "sd"]]
NODES = [
    Column("id", text=True),
    Column("inflow", required=False, blank=True),
    Column("inflow_sd", required=False, blank=True),
]
CLEAN = "s,value,sd\n0.5,1250.25,0.01\n1,-3e-2,2\n"
NMR = Path(__file__).parents[3] / "shared" / "data" / "nmr"


def data(text, **options):
    content = text if isinstance(text, bytes) else text.encode()
    return read_table(content, "data.csv", DATA, headerless=LAYOUTS, **options)


def nodes(text):
    return read_table(text if isinstance(text, bytes) else text.encode(), "nodes.csv", NODES)


def saved(**options):
    buffer = io.BytesIO()
    np.savetxt(buffer, [[0.5, 1250.25, 0.01], [1, -3e-2, 2]], **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        ("Echoes in \xb5s\n" + CLEAN).encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", "   ").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("-3e-", "\N{MINUS SIGN}3D-"),
        CLEAN.replace("s,value,sd", " S ,Value,  SD"),
        "The value of a decay\nEchoes,2\n\n# s is in ms\n" + CLEAN + ",,\n\n# end\n",
        'note,sd,value,s\n"a, b\nc",0.01,1250.25,0.5\n,2,-3e-2,1\n',
        '"s","value","sd"\n"0,5","1250,25","0,01"\n"1","-3e-2","2"\n',
        "2024 field campaign\n0.5,1250.25,0.01\n1,-3e-2,2",
        "0,5 1250,25 0,01\n1 -3e-2 2",
        saved(),
        saved(header="s value sd"),
        saved(header="each value of my decay"),
        saved(header="a decay\ns value sd", delimiter=","),
        saved(header="s, value, sd", footer="done"),
    ],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(text):
    table = data(text)
    assert {name: column.tolist() for name, column in table.columns.items()} == {
        "s": [0.5, 1],
        "value": [1250.25, -0.03],
        "sd": [0.01, 2],
    }


def test_a_comment_header_sets_the_order():
    table = data("# value sd\n1.5 0.1\n")
    assert (table["value"], table["sd"], "s" in table) == (1.5, 0.1, False)


def test_no_header_goes_by_the_number_of_columns():
    assert list(data("1\n0.5\n").columns) == ["value"]
    table = data("0.1 1\n0.2 0.5\n")
    assert table["s"].tolist() == [0.1, 0.2]
    assert np.isnan(table.get("sd")).all()


def test_one_named_column_may_have_decimal_commas():
    assert data("value\n1\n0,25\n")["value"].tolist() == [1, 0.25]


def test_other_names_can_be_mapped():
    table = data("Time (ms);Signal;s\n1;0,5;7\n", rename={"value": "signal", "s": "Time (ms)"})
    assert (table["s"], table["value"]) == (1, 0.5)
    assert "s" not in data("s,x\n1,2.5\n", rename={"value": "s"})


def test_ids_stay_text_and_rows_know_their_lines():
    table = nodes('Nodes\nID,Inflow,inflow sd\n007,1.5,\n\n# off\n7,NA,2\nNA\n"#1",,\n')
    assert table["id"].tolist() == ["007", "7", "NA", "#1"]
    np.testing.assert_equal(table["inflow"], [1.5, np.nan, np.nan, np.nan])
    np.testing.assert_equal(table["inflow_sd"], [np.nan, 2, np.nan, np.nan])
    assert table.lines.tolist() == [3, 6, 7, 8]
    assert str(table.error(1, "no.")) == "nodes.csv, line 6: no."


def test_a_header_alone_is_an_empty_table():
    assert len(nodes("id,inflow\n")) == 0


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (data, "", "empty"),
        (data, b"PK\x03\x04\x14\0\0\0", "not a text table"),
        (data, "1\n0,25\n0,1\n", "decimal commas or two columns"),
        (data, "s,value\n0,5,1,25\n", "line 2: .*decimal comma"),
        (data, "s,value\n1,999.5\n2,1,000.5\n", "line 3: .*thousands"),
        (data, 's,value\n1,"1,000.5"\n', "line 2: .*thousands"),
        (data, "s\tvalue\n1\t1,250\n2\t980\n", "decimal mark or a thousands"),
        (data, "s;value\n1;1.250\n2;980\n", "decimal mark or a thousands"),
        (data, "s;value\n0,5;1.250\n", "one decimal mark"),
        (data, "s;value\n0,5;1 250,5\n", "thousands"),
        (data, "value\n1\nnan\n", "line 3: value 'nan' is not a finite number"),
        (data, "s,value\n#DIV/0!,2\n1,3\n", "line 2: s '#DIV/0!' is not"),
        (data, "#N/A\n0.5\n", "line 1"),
        (data, "0.1,\n0.2,\n", "line 1: value is blank"),
        (data, "0.1,,1\n0.2,,1\n", "line 1: value is blank"),
        (data, "s,value\n1,\n", "line 2: value is blank"),
        (data, "Time,Signal\n1,2.5\n", "line 1: .*map them with `columns`"),
        (data, "O.5\n0.25\n", "line 1: .*neither a row"),
        (data, "s,value,value\n1,2,3\n", "twice"),
        (data, "s,value,sd (%)\n1,2,3\n", "may be meant as 'sd'"),
        (data, "s,signal\n1,2\n", "no column 'value'"),
        (data, "1.0,2,3,4\n", "4 columns and no header"),
        (data, "1.0,2\n3\n", "line 2: the row has 1 cells"),
        (data, 'value,note\n1,"a\n2,b\n', "line 2: a quote"),
        (nodes, "a,1\n", "no header"),
        (nodes, "id inflow inflow_sd\na 1\n", "line 2: the row has 2 cells"),
        (nodes, "id,inflow,inflow_sd\na,1,\nb,1,5,\n", "line 3: .*decimal comma"),
        (nodes, "id,inflow,inflow_std\na,1,2\n", "may be meant as 'inflow_sd'"),
        (nodes, "id,inflow\n#1,2\n", "ID begins with #"),
        (nodes, "id,inflow\n,2\n", "id is blank"),
        (nodes, "id,inflow\na,inf\n", "not a finite number"),
        (nodes, "id\nZ\xfcrich\n".encode("cp1252"), "UTF-8"),
    ],
)
def test_an_ambiguous_or_broken_table_is_refused_with_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_wrong_mapping_is_refused():
    with pytest.raises(InputError, match="Our name goes on the left"):
        data(CLEAN, rename={"Signal": "value"})
    with pytest.raises(InputError, match="no column 'Error'"):
        data(CLEAN, rename={"sd": "Error"})


@pytest.mark.parametrize(
    "text", ["2,1\n1,3\n", "Covariance\n2;1,0\n1;3\n", "# c\n2 1\n1\t3", "a,b\n2,1\n1,3"]
)
def test_a_matrix_is_read(text):
    assert read_matrix(text.encode(), "c.txt").tolist() == [[2, 1], [1, 3]]


def test_a_matrix_with_a_gap_is_refused():
    with pytest.raises(InputError, match="line 2: column 2 is blank"):
        read_matrix(b"2.0,1\n1,\n", "c.txt")


@pytest.mark.skipif(not NMR.exists(), reason="the public NMR files are not beside the repository")
@pytest.mark.parametrize(("name", "skip"), [("bunter_t2.csv", 1), ("CPMG_graphene.csv", 0)])
def test_public_decays_load_as_they_are(name, skip):
    table = data((NMR / name).read_bytes())
    expected = np.loadtxt(NMR / name, delimiter=",", skiprows=skip)
    np.testing.assert_array_equal(np.c_[table["s"], table["value"]], expected[:, :2])
