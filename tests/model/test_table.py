"""`Table`, in each of the forms that it takes."""

import numpy as np
import pytest

import basisfit as bf

TABLE = bf.Table(
    {
        "name": ["=1+1", "<b>$x$</b>"],
        "day": np.array(["2024-02-29", "NaT"], dtype="datetime64[D]"),
        "value": [0.1 + 0.2, np.nan],
        "flag": [True, False],
    },
    ["a <remark>"],
)


def test_it_prints_aligned_with_empty_cells():
    assert str(TABLE).splitlines() == [
        "name               day  value   flag",
        "=1+1        2024-02-29    0.3   True",
        "<b>$x$</b>                     False",
        "a <remark>",
    ]
    assert str(bf.Table({"x": np.arange(1000)})).endswith("59\nand 940 more rows")


def test_text_stays_text(tmp_path):
    html = TABLE._repr_html_()
    assert "<b>" not in html
    assert "&lt;remark&gt;" in html
    TABLE.to_csv(tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_text().splitlines() == [
        "name,day,value,flag",
        "'=1+1,2024-02-29,0.30000000000000004,true",
        "<b>$x$</b>,,,false",
    ]


def test_frames_have_the_same_cells():
    assert TABLE.to_pandas().isna().sum().tolist() == [0, 1, 1, 0]
    assert TABLE.to_polars().row(1) == ("<b>$x$</b>", None, None, False)
    assert bf.Table(TABLE) == TABLE


def test_mistakes_are_named(tmp_path):
    with pytest.raises(bf.BasisfitError, match="one length"):
        bf.Table({"a": [1], "b": [1, 2]})
    with pytest.raises(KeyError, match="the table has 'name'"):
        TABLE["nmae"]
    with pytest.raises(bf.BasisfitError, match="cannot write"):
        TABLE.to_csv(tmp_path / "absent" / "table.csv")
