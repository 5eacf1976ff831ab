import csv
import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from entrosweep.api.answers import export
from entrosweep.core.errors import InputError
from entrosweep.reporting.tables import to_text

IDS = ["=1+1", "+a", "-1", "@b", "007", 'a,"b"']
VALUES = [-0.1 - 0.2, 1e-300, np.nan, np.inf, 1, 2]
ANSWER = xr.Dataset(
    {"=y": ("edge", VALUES)}, {"edge": np.array(IDS, dtype=np.dtypes.StringDType()), "noise": -1.5}
)


def test_text_stays_text_in_a_csv_and_numbers_keep_every_digit(tmp_path):
    export(ANSWER, tmp_path / "new" / "a.csv")
    header, *rows = csv.reader((tmp_path / "new" / "a.csv").read_text().splitlines())
    assert header == ["noise", "edge", "'=y"]
    assert [row[1] for row in rows] == ["'=1+1", "'+a", "'-1", "'@b", "007", 'a,"b"']
    np.testing.assert_array_equal([float(row[2] or "nan") for row in rows], VALUES)
    assert rows[0][0] == "-1.5"


def test_other_formats_hold_the_values_unchanged(tmp_path):
    for ending in ("json", "parquet", "nc"):
        export(ANSWER, tmp_path / f"a.{ending}")
    records = json.loads((tmp_path / "a.json").read_text(), parse_constant=pytest.fail)
    assert [row["=y"] for row in records] == [-0.1 - 0.2, 1e-300, None, "Infinity", 1, 2]
    assert [row["edge"] for row in records] == IDS
    for table in (pd.read_parquet(tmp_path / "a.parquet"), xr.load_dataset(tmp_path / "a.nc")):
        assert list(table["edge"].values) == IDS
        np.testing.assert_array_equal(table["=y"], VALUES)


def test_a_file_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "taken.csv").mkdir()
    with pytest.raises(InputError, match="cannot be written"):
        export(ANSWER, tmp_path / "taken.csv")
    with pytest.raises(InputError, match="must end in"):
        export(ANSWER, tmp_path / "a.xlsx")
    assert [path.name for path in tmp_path.iterdir()] == ["taken.csv"]


def test_a_printed_table_is_aligned_and_cut():
    assert to_text(ANSWER, 2).splitlines() == [
        "noise  edge      =y",
        " -1.5  =1+1    -0.3",
        " -1.5  +a    1e-300",
    ]
