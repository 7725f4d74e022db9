"""Arrays, frames and batches in memory."""

import datetime as dt
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from reading import read

from basisfit._errors import BasisfitError
from basisfit.io.batch import Kind
from basisfit.rows.memory import table
from basisfit.rows.opening import open_source

BIG = 2**62 + np.arange(3)
NOON = dt.datetime(1970, 1, 11, 12)


def column(values, kind=None):
    return read(open_source({"a": values}, {"a": kind}))["a"]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.ma.array([1, 2, 3], mask=[0, 1, 0]), [1, None, 3]),
        (np.array([0.5, 2], dtype=np.float32), [0.5, 2]),
        (np.arange(3.0).astype(">f8")[::-1], [2, 1, 0]),
        ([True, None, False], [1, None, 0]),
        (pd.array([True, None], dtype="boolean"), [1, None]),
        ([Decimal("1.5"), pd.NA], [1.5, None]),
        (["1.5", " 2 ", "NA", 4], [1.5, 2, None, 4]),
        (["1,5", "2,25"], [1.5, 2.25]),
        (["a", float("nan"), "NA"], ["a", None, "NA"]),
        (pd.Categorical([10, 20, None]), ["10", "20", None]),
        ([dt.timedelta(hours=36), None], [1.5, None]),
        (pd.to_timedelta([36, None], "h"), [1.5, None]),
        (pl.Series([dt.timedelta(hours=36), None]), [1.5, None]),
        (pl.Series([NOON]).dt.replace_time_zone("Etc/GMT-6"), [10.25]),
        (pd.period_range("1970-02", periods=1, freq="M"), [31]),
        (np.ma.array(np.array([1, 2], "M8[D]"), mask=[1, 0]), [None, 2]),
        (np.array([0, 2**62]), [0, 2.0**62]),
        (range(2), [0, 1]),
    ],
)
def test_containers_give_their_values(values, expected):
    assert column(values) == expected


@pytest.mark.parametrize(
    "value",
    [
        "1970-01-11T12:00",
        "1970-01-11T14:00:00+02:00",
        NOON,
        pd.Timestamp(NOON),
        10.5,
        *(np.datetime64(NOON, unit) for unit in ("h", "s", "ms", "ns")),
    ],
)
def test_a_date_is_the_same_in_every_form(value):
    assert column([value], Kind.DATE) == [10.5]
    assert read(open_source(value, {"t": Kind.DATE}, unnamed=[["t"]])) == {"t": [10.5]}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, 2, "approx 3"], "'a', row 3: 'approx 3' is not a number"),
        (pd.Series(["1", "oops", "3"]), "'a', row 2: 'oops'"),
        (pl.Series([*map(str, range(30_000)), "oops"]), "'a', row 30001: 'oops'"),
        (["2024-01-01", "soon", "2024-01-03"], "row 2: 'soon' is not a date"),
        (["03/04/2024", "05/06/2024"], "could mean 2024-03-04 or 2024-04-03"),
        (np.array([1j]), "complex"),
        ([None, 1j], "row 2: a complex number"),
        (pd.Series([[1], [2]]), "row 1: a list"),
        (np.ones((2, 2)), "must be 1-D"),
        (BIG, "cannot keep apart"),
        (pl.Series(BIG), "cannot keep apart"),
        ([*BIG.tolist(), None], "cannot keep apart"),
    ],
)
def test_unusable_columns_are_named(values, message):
    with pytest.raises(BasisfitError, match=message):
        column(values)


def test_large_integers_are_exact_as_labels_and_checked_in_arrays():
    assert column(BIG, Kind.TEXT) == [str(each) for each in BIG]
    with pytest.raises(BasisfitError, match="cannot keep apart"):
        read(open_source(BIG, {}))


def test_float64_is_never_copied(monkeypatch):
    monkeypatch.setattr(table, "CELLS_PER_BATCH", 4)
    x, y = np.ones((20, 6))[:, ::2], np.ones(20)
    x.flags.writeable = False
    source = open_source(x, {}, others=True, extra={"y": y})
    (batch,) = source.batches(source.names)
    assert np.shares_memory(batch.sheet, x)
    assert np.shares_memory(batch["y"], y)
    for frame in (pd.DataFrame({"y": y}), pl.DataFrame({"y": y})):
        (batch,) = open_source(frame, {"y": None}).batches(["y"])
        assert np.shares_memory(batch["y"], frame["y"].to_numpy())


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint8])
def test_other_arrays_are_converted_a_batch_at_a_time(monkeypatch, dtype):
    monkeypatch.setattr(table, "CELLS_PER_BATCH", 8)
    x = np.arange(30).reshape(10, 3).astype(dtype)
    batches = list(open_source(x, {}).batches(["x2", "x1"]))
    assert [batch.sheet.shape for batch in batches] == [(4, 2), (4, 2), (2, 2)]
    assert np.array_equal(np.vstack([b.matrix(["x2", "x1"]) for b in batches]), x[:, [2, 1]])


def test_junk_in_other_columns_does_not_matter():
    assert read(open_source({"a": [1], "b": [1j, {}]}, {"a": None}), ["a"]) == {"a": [1]}


def test_small_data_imports_no_frame_library(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n1,2024-01-01\n")
    code = (
        "import sys; from basisfit.rows.opening import open_source\n"
        "for data in {'a': [1, None], 'b': ['u', 'v'], 'c': '2024-01-01'}, [[1, 2]], 'a.csv':\n"
        "    source = open_source(data, {}); list(source.batches(source.names))\n"
        "print({'polars', 'pandas', 'narwhals'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).strip() == b"set()"


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (3, {"a": [3]}),
        ([1, 2, 3], {"a": [1, 2, 3]}),
        ([1, 2], {"a": [1, 2]}),
        ([[1, 2]], {"junk": [1], "a": [2]}),
        (pd.Series([1], name="other"), {"a": [1]}),
        (pd.DataFrame({"b": [1]}, index=pd.Index([7], name="a")), {"b": [1], "a": [7]}),
        ({"a": [1, 2], "b": 5}, {"a": [1, 2], "b": [5, 5]}),
    ],
)
def test_data_for_a_model_of_one_column(data, expected):
    assert read(open_source(data, {"a": Kind.NUMBER}, unnamed=[["a"], ["junk", "a"]])) == expected


@pytest.mark.parametrize("row", [[1, "u"], (1, "u"), pd.Series({"b": "u", "a": 1})])
def test_one_row_for_a_model_of_two_columns(row):
    source = open_source(row, {"a": Kind.NUMBER, "b": Kind.TEXT}, unnamed=[["a", "b"]])
    assert read(source) == {"a": [1], "b": ["u"]}


def test_the_wrong_number_of_columns_says_how_many():
    with pytest.raises(BasisfitError, match="3 unnamed columns, and the model needs 2"):
        open_source(np.ones((4, 3)), {}, unnamed=[["a", "b"]])


@pytest.mark.parametrize(
    ("y", "names"),
    [
        ([1, 2], ("y_2",)),
        (pd.Series([1, 2], name="price"), ("price",)),
        (pl.Series("a", [1, 2]), ("y_2",)),
        ([[1, 3], [2, 4]], ("y0", "y1")),
        (pd.DataFrame({"a": [1, 2], "b": [3, 4]}), ("a_2", "b")),
    ],
)
def test_extra_columns_get_names_that_do_not_clash(y, names):
    source = open_source({"a": [8, 9], "y": [8, 9]}, {}, extra={"y": y})
    assert source.extras == {"y": names}
    assert read(source, ["a", "y", names[0]]) == {"a": [8, 9], "y": [8, 9], names[0]: [1, 2]}


SERIES = pd.Series([1.0, 2.0])


@pytest.mark.parametrize(
    ("data", "extra", "message"),
    [
        ([1, 2], {"y": [1]}, "y has 1 rows and the data has 2"),
        ([1, 2], {"weights": np.ones((2, 2))}, "weights has 2 columns"),
        (SERIES.to_frame("a"), {"y": SERIES[::-1]}, "different order"),
        ({"a": SERIES, "b": SERIES[::-1]}, {}, "different order"),
        ({"a": [1], "b": [1, 2]}, {}, "one length"),
        ("a.csv", {"y": [1]}, "put it in a column"),
        (iter([[1]]), {"y": [1]}, "put it in a column"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, "two columns named 'a'"),
        ([[1], [1, 2]], {}, "differ in length"),
        (np.ones((2, 2, 2)), {}, "reshape"),
        (None, {}, "cannot read rows"),
        (object(), {}, "cannot read rows"),
        (iter([]), {}, "no rows"),
    ],
)
def test_malformed_data_is_refused(data, extra, message):
    with pytest.raises(BasisfitError, match=message):
        open_source(data, {}, others=True, extra=extra)


@pytest.mark.parametrize("container", [list, iter])
def test_pairs_report_their_target_and_progress(container):
    x = np.arange(6.0).reshape(3, 2)
    source = open_source(container([(x[:0], []), (x[:2], [7, 8]), (x[2:], [9])]), {})
    counts = []
    source.progress = counts.append
    assert source.extras == {"y": ("y",)}
    assert read(source) == {"x0": [0, 2, 4], "x1": [1, 3, 5], "y": [7, 8, 9]}
    assert counts == [2, 3]


def test_a_later_batch_cannot_change_a_kind():
    with pytest.raises(BasisfitError, match="row 3: 'u' is not a number"):
        read(open_source([{"a": [1, 2]}, {"a": ["u"]}], {"a": None}))
