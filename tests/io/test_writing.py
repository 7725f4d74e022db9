import csv
import io

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from basisfit.io.labels import label_texts
from basisfit.io.writing import write_csv


def written(columns, dates=(), header=True):
    stream = io.BytesIO()
    write_csv(stream, columns, dates, header)
    return list(csv.reader(io.StringIO(stream.getvalue().decode(), newline="")))


@given(st.lists(st.floats(allow_nan=False), min_size=1))
def test_numbers_survive_exactly(values):
    assert [float(cell) for (cell,) in written({"v": np.array(values)}, header=False)] == values


def test_gaps_dates_labels_and_flags():
    columns = {
        "t": np.array([1.0, np.nan]),
        "a,b": label_texts(['say "x"\n', None]),
        "v": np.array([np.nan, 2]),
        "far": np.array([True, False]),
    }
    assert written(columns, ["t"]) == [
        ["t", "a,b", "v", "far"],
        ["1970-01-02", 'say "x"\n', "", "true"],
        ["", "", "2.0", "false"],
    ]


def test_a_lone_gap_keeps_its_row():
    assert written({"v": np.array([np.nan])}) == [["v"], [""]]


def test_text_cannot_run_as_a_formula():
    texts = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", " =1"]
    cells = [cell for (cell,) in written({"=name": label_texts([*texts, "-1.5"])})]
    assert cells == ["'" + text for text in ["=name", *texts]] + ["-1.5"]
