import datetime as dt

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from basisfit._errors import BasisfitError
from basisfit.io.cells.spelling import read_date
from basisfit.io.dates import duration_in_days, iso_dates, to_days


@given(st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2100, 1, 1)))
def test_a_moment_is_one_float_by_every_route(moment):
    days = to_days(moment)
    assert to_days(moment.isoformat()) == to_days(np.datetime64(moment, "ns")) == days
    assert read_date(moment.isoformat()).values["ymd"] == days
    assert to_days(iso_dates(np.array([days]))[0]) == days


def test_times_are_written_only_if_some_row_has_one():
    assert iso_dates(np.array([-1.0, np.nan])) == ["1969-12-31", ""]
    assert iso_dates(np.array([0, 0.5])) == ["1970-01-01T00:00:00", "1970-01-01T12:00:00"]


@pytest.mark.parametrize(
    ("text", "days"),
    [("1y", 365.25), ("2w", 14), ("24h", 1), ("90min", 1 / 16), (dt.timedelta(hours=6), 0.25)],
)
def test_durations(text, days):
    assert duration_in_days(text) == days


@pytest.mark.parametrize(
    ("convert", "text"), [(duration_in_days, "1m"), (duration_in_days, "7"), (to_days, "3/4/24")]
)
def test_ambiguous_text_is_refused(convert, text):
    with pytest.raises(BasisfitError, match=text):
        convert(text)
