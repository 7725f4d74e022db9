"""Parquet and Arrow tables as pandas and pyarrow really write them."""

from datetime import timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import basisfit as bf
from basisfit.rows.files import parquet

pytestmark = pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning")

X = np.arange(24.0)


@pytest.fixture(params=["held", "streamed"], autouse=True)
def either_size(request, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    if request.param == "streamed":
        monkeypatch.setattr(parquet, "CELLS_PER_BATCH", 0)


def test_a_stored_index_is_a_predictor_only_by_name_or_alone():
    frame = pd.DataFrame({"t": X**2, "x": X, "y": 1 + 2 * X**2})
    frame[X % 5 > 1].to_parquet("kept.parquet")
    frame.set_index("t").to_parquet("named.parquet")
    frame.set_index("t")[["y"]].to_parquet("series.parquet")
    assert bf.fit("y ~ .", "kept.parquet").names == ("Intercept", "t", "x")
    assert bf.fit("y ~ .", "named.parquet").names == ("Intercept", "x")
    assert_allclose(bf.fit("y ~ t", "named.parquet").coef, [1, 2])
    assert_allclose(bf.fit("y ~ .", "series.parquet").coef, [1, 2])


@pytest.mark.parametrize("frequency", "Y Y-JUN Q Q-NOV M 2M W W-WED W-SAT D h min s".split())  # noqa: SIM905
def test_a_period_is_the_date_on_which_it_begins(frequency):
    periods = pd.period_range("1968-03-04", periods=8, freq=frequency).insert(2, pd.NaT)
    days = (periods.to_timestamp() - pd.Timestamp(0)) / pd.Timedelta(days=1)
    pd.DataFrame({"when": periods}).to_parquet("a.parquet")
    identity = bf.fit("y ~ when", {"when": ["1970-01-01", "1970-01-02"], "y": [0, 1]})
    for new in ("a.parquet", pq.read_table("a.parquet")):
        assert_allclose(identity.predict(new), days, rtol=1e-12)


def test_a_folder_is_a_table_whose_subfolders_are_columns(tmp_path):
    frame = pd.DataFrame({"x": X, "site": ["a/b", "c"] * 12, "year": np.repeat([9, 10], 12)})
    frame["y"] = X**2 % 7
    (outer := tmp_path / "run=1").mkdir()
    frame.to_parquet(outer / "table", partition_cols=["year", "site"])
    (outer / "table" / "_temporary").mkdir()
    frame.to_parquet(outer / "table" / "_temporary" / "unfinished.parquet")
    fit = bf.fit("y ~ .", outer / "table")
    design = np.column_stack([X**0, X, frame.year, frame.site == "c"])
    assert_allclose(fit.coef, np.linalg.lstsq(design, frame.y)[0])
    in_order = frame.sort_values(["year", "site", "x"])
    assert_allclose(fit.predict("run=1/table"), fit.predict(in_order))


def test_types_beyond_polars_are_read_or_left_alone():
    seen = pd.date_range("1970-01-01 05:30", periods=24, tz=timezone(timedelta(hours=5.5)))
    wide = pa.array(map(Decimal, range(24)), pa.decimal256(50, 2))
    table = pa.table({"x": X, "seen": seen, "wide": wide, "y": 1 + 2 * X})
    pq.write_table(table, "a.parquet")
    for name in ("x", "seen", "wide"):
        for rows in (table, table.to_pandas(types_mapper=pd.ArrowDtype), "a.parquet"):
            if name == "wide" and isinstance(rows, str):
                with pytest.raises(bf.BasisfitError, match="precision"):
                    bf.fit("y ~ wide", rows)
            else:
                assert_allclose(bf.fit(f"y ~ {name}", rows).coef, [1, 2])


@pytest.mark.parametrize("share", [0, 0.9])
def test_a_file_that_lacks_its_last_rows_is_refused_and_not_fitted_in_part(tmp_path, share):
    x, path = np.arange(50_000.0), tmp_path / "rows.parquet"
    pq.write_table(pa.table({"x": x, "y": x**2}), path, row_group_size=5000)
    whole = path.read_bytes()
    footer = int.from_bytes(whole[-8:-4], "little") + 8
    path.write_bytes(whole[: 4 + int(share * len(whole))] + whole[-footer:])
    with pytest.raises(bf.BasisfitError, match="cannot read"):
        bf.fit("y ~ x", path)
