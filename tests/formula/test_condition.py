"""Fitting a subset of the rows, against the same rows chosen by pandas."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import basisfit as bf

_rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "x": np.arange(60.0),
        "y": _rng.normal(size=60),
        "site": ["A", "B", "C c", None] * 15,
        "run no": [1.0, 2, np.nan] * 20,
        "day": pd.date_range("2024-03-01", periods=60),
    }
)
X, SITE, RUN, DAY = (FRAME[name] for name in ("x", "site", "run no", "day"))


def line(rows):
    return np.polyfit(rows.x, rows.y, 1)[::-1]


@pytest.mark.parametrize(
    ("where", "chosen"),
    [
        ("site == 'A'", SITE == "A"),
        ('site != "A"', SITE.isin(["B", "C c"])),
        ("not (site = 'A' or `run no` > 1)", SITE.isin(["B", "C c"]) & (RUN == 1)),
        ("site in ['A', 'C c'] and 10 < x <= 40", SITE.isin(["A", "C c"]) & X.between(11, 40)),
        ("`run no` not in (2, 3) | x < 3 & y > 0", (RUN == 1) | ((X < 3) & (FRAME.y > 0))),
        ("(x - 30)^2 < 100 && !(abs(y) >= 1)", (abs(X - 30) < 10) & (abs(FRAME.y) < 1)),
        ("day >= '2024-04-01' AND `run no` == '2'", (DAY >= "2024-04-01") & (RUN == 2)),
        ("log(x - 20) < 3", X.between(20, 40)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_conditions_choose_as_sql_does(where, chosen):
    fit = bf.fit("y ~ x", FRAME, where=where)
    assert fit.n == chosen.sum()
    assert_allclose(fit.coef, line(FRAME[chosen]))
    assert [note.code for note in fit.notes] == ["where"]


def written(frame, path):
    frame.to_csv(path, index=False) if path.suffix == ".csv" else frame.to_parquet(path)
    return path


def on_dask(frame, folder):
    return pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=4)


SOURCES = {
    "frame": lambda frame, folder: frame,
    "lazy": lambda frame, folder: pl.from_pandas(frame).lazy(),
    "batches": lambda frame, folder: [frame[k : k + 7] for k in range(0, 60, 7)],
    "stream": lambda frame, folder: (frame[k : k + 7] for k in range(0, 60, 7)),
    "csv": lambda frame, folder: written(frame, folder / "rows.csv"),
    "parquet": lambda frame, folder: written(frame, folder / "rows.parquet"),
    "dask": on_dask,
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_is_sifted_and_keeps_its_row_numbers(kind, tmp_path):
    where = "site == 'B' and x > 20"
    fit = bf.fit("y ~ x", SOURCES[kind](FRAME, tmp_path), where=where)
    assert_allclose(fit.coef, line(FRAME.query(where)))
    faulty = FRAME.assign(x=X.where(~X.isin([8, 49]), np.inf))
    with pytest.raises(bf.BasisfitError, match=r"'x', .*(row 50|line 51)\b.*infinite"):
        bf.fit("y ~ x", SOURCES[kind](faulty, tmp_path), where=where)
    with pytest.raises(bf.BasisfitError, match="no row meets"):
        bf.fit("y ~ x", SOURCES[kind](FRAME, tmp_path), where="site == 'b'")


def test_a_category_has_only_the_chosen_levels_and_may_be_compared_as_a_number():
    rows = {"k": [1, 2, 3, 10] * 3, "y": np.arange(12.0)}
    fit = bf.fit("y ~ cat(k)", rows, where="k > 2")
    assert fit.names == ("Intercept", "k[10]")
    assert_allclose(fit.coef, [6, 1])


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("site == A", "no column 'A'.*text needs quotes"),
        ("day > 2024-03-05", "put a date in quotes"),
        ("day > 'spring'", "'spring' is not a date"),
        ("site > 3", "'site' as numbers, but it holds the text 'A'"),
        ("x == 'A'", "compares numbers with the text 'A'"),
        ("'x' > '3'", "names no column"),
        ("x", "needs a comparison"),
        ("x > 1 x < 3", "needs 'and' or 'or'"),
        ("x in []", "empty list"),
        ("__import__('os') > 0", "cannot use __import__"),
        ("not " * 2000 + "x > 1", "limit of 20"),
        (X > 3, "must be text"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_names_its_cause(where, message):
    with pytest.raises(bf.BasisfitError, match=message):
        bf.fit("y ~ x", FRAME, where=where)
