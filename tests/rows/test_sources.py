"""One contract for every form in which rows can arrive."""

import gzip
import io
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from reading import read

from basisfit._errors import BasisfitError
from basisfit.io.batch import Kind
from basisfit.rows.opening import open_source

DATES = np.array(["2024-03-01", "2024-03-02", "NaT", "2024-03-14", "2024-04-01"], "M8[s]")
COLUMNS = {
    "size": [0.1, None, 1e-17, -3.0, 1234.5],
    "when": DATES,
    "site": ["north", "süd, low", "north", None, "west"],
    "count": [1, 2, 3, 4, 5],
}
EXPECTED = COLUMNS | {"when": [19783.0, 19784.0, None, 19796.0, 19814.0]}
FRAME = pd.DataFrame(COLUMNS)
PIECES = [FRAME[:0], FRAME[:2], FRAME[2:2], FRAME[2:]]


def saved(path, frame=FRAME):
    writers = {".parquet": frame.to_parquet, ".xlsx": frame.to_excel}
    writers.get(path.suffix, frame.to_csv)(path, index=False)
    return path


def split(folder, suffix):
    saved(folder / f"b{suffix}", FRAME[2:][list(reversed(COLUMNS))])
    saved(folder / f"a{suffix}", FRAME[:2])
    return str(folder / f"*{suffix}")


def piped(content):
    sys.stdin = io.TextIOWrapper(io.BytesIO(content))
    return "-"


FORMS = {
    "dict": lambda _: COLUMNS,
    "records": lambda _: FRAME.to_dict("records"),
    "structured": lambda _: FRAME.to_records(index=False),
    "pandas": lambda _: FRAME,
    "nullable": lambda _: FRAME.convert_dtypes(),
    "arrow-backed": lambda _: FRAME.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda _: FRAME.astype(object),
    "categorical": lambda _: FRAME.astype({"site": "category"}),
    "zoned": lambda _: FRAME.assign(when=FRAME.when.dt.tz_localize("UTC").dt.tz_convert("+05:00")),
    "polars": lambda _: pl.from_pandas(FRAME),
    "polars-categorical": lambda _: pl.from_pandas(FRAME).cast({"site": pl.Categorical}),
    "lazy": lambda _: pl.from_pandas(FRAME).lazy(),
    "arrow": lambda _: pa.table(FRAME),
    "arrow-batches": lambda _: pa.table(FRAME).to_batches(2),
    "arrow-reader": lambda _: pa.table(FRAME).to_reader(2),
    "list-of-frames": lambda _: PIECES,
    "generator": lambda _: iter(PIECES),
    "generator-of-records": lambda _: iter(FRAME.to_dict("records")),
    "csv": lambda folder: saved(folder / "a.csv"),
    "literal-brackets": lambda folder: str(saved(folder / "a[1].csv")),
    "gzip": lambda folder: saved(folder / "a.csv.gz"),
    "parquet": lambda folder: saved(folder / "a[1].parquet"),
    "xlsx": lambda folder: saved(folder / "a.xlsx"),
    "csv-glob": lambda folder: split(folder, ".csv"),
    "parquet-glob": lambda folder: split(folder, ".parquet"),
    "paths": lambda folder: [
        saved(folder / "z.csv", FRAME[:2]),
        saved(folder / "y.csv", FRAME[:0]),
        saved(folder / "x.xlsx", FRAME[2:]),
    ],
    "stdin": lambda _: piped(FRAME.to_csv(index=False).encode()),
    "stdin-gzip": lambda _: piped(gzip.compress(FRAME.to_csv(index=False).encode())),
}
ONE_SHOT = {"arrow-reader", "generator", "generator-of-records", "stdin", "stdin-gzip"}


@pytest.fixture(params=FORMS)
def form(request):
    return request.param


@pytest.fixture
def data(form, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", sys.stdin)
    return FORMS[form](tmp_path)


def test_names_kinds_and_values_are_the_same(data):
    source = open_source(data, {}, others=True)
    assert source.names == tuple(COLUMNS)
    assert source.named
    assert [*map(source.kind, COLUMNS)] == [Kind.NUMBER, Kind.DATE, Kind.TEXT, Kind.NUMBER]
    assert read(source) == EXPECTED
    assert source.notes == ()


def test_a_column_that_was_not_wanted_can_be_read(data):
    assert read(open_source(data, {"size": None}), ["when"]) == {"when": EXPECTED["when"]}


def test_rows_are_counted_with_no_columns(data):
    assert sum(batch.length for batch in open_source(data, {}).batches([])) == 5


def test_numbers_can_be_asked_for_as_text(data):
    source = open_source(data, {"count": Kind.TEXT, "size": Kind.TEXT})
    assert read(source, ["count", "size"]) == {
        "count": ["1", "2", "3", "4", "5"],
        "size": ["0.1", None, "1e-17", "-3", "1234.5"],
    }


def test_a_second_pass_repeats_or_is_refused(data, form):
    source = open_source(data, {}, others=True)
    first = read(source)
    assert source.repeatable == (form not in ONE_SHOT)
    if source.repeatable:
        assert read(source) == first
    else:
        with pytest.raises(BasisfitError, match="only once"):
            read(source)


def test_an_absent_column_is_named_with_its_neighbour(data):
    with pytest.raises(BasisfitError, match=r"no column 'sixe'.*'when'.*did you mean 'size'"):
        open_source(data, {"sixe": None})


@pytest.mark.parametrize(
    ("name", "kind"), [("site", Kind.NUMBER), ("site", Kind.DATE), ("when", Kind.NUMBER)]
)
def test_the_wrong_kind_names_the_column(data, name, kind):
    with pytest.raises(BasisfitError, match=f"column '{name}'"):
        read(open_source(data, {name: kind}), [name])


@pytest.mark.parametrize("container", [list, iter])
def test_a_column_that_starts_empty_takes_its_kind_from_later_batches(container):
    batches = [{"g": [None], "when": [None]}, {"g": ["a"], "when": [None]}]
    batches.append({"g": ["b"], "when": ["1970-01-02"]})
    source = open_source(container(batches), {"g": None, "when": None})
    assert read(source) == {"g": [None, "a", "b"], "when": [None, None, 1]}
