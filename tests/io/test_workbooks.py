from datetime import date, time, timedelta

import numpy as np
import openpyxl
import pytest
from numpy.testing import assert_allclose
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900

import basisfit as bf

pytestmark = pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning")

HOURS = np.array([0, 6.5, 23, 24, 30.25, 1000])


def saved(path, cells, y, calendar=CALENDAR_WINDOWS_1900, shown_as=None):
    book = openpyxl.Workbook()
    book.epoch = calendar
    book.active.append(["x", "y", "unused"])
    for row, (cell, value) in enumerate(zip(cells, y, strict=True), 2):
        book.active.append([cell, value, "#SPILL!"])
        book.active.cell(row, 3).data_type = "e"
        if shown_as:
            book.active.cell(row, 1).number_format = shown_as
    book.save(path)
    return path


@pytest.mark.parametrize("calendar", [CALENDAR_WINDOWS_1900, CALENDAR_MAC_1904])
@pytest.mark.parametrize(
    ("cells", "days", "shown_as"),
    [
        ([time(0), time(6, 30), time(23)], HOURS[:3] / 24, None),
        ([timedelta(hours=h) for h in 24 * HOURS + 24], HOURS + 1, None),
        ([timedelta(hours=h) for h in HOURS - 25], (HOURS - 25) / 24, None),
        (HOURS / 24, HOURS / 24, "h:mm:ss"),
        ((HOURS - 25) / 24, (HOURS - 25) / 24, "h:mm"),
        ([date(1904, 3, 1), date(1970, 1, 2), date(1971, 1, 1)], [-24047, 1, 365], None),
    ],
    ids=["times", "durations", "negative", "past-midnight", "negative-times", "dates"],
)
def test_times_durations_and_dates_are_days(tmp_path, calendar, cells, days, shown_as):
    path = saved(tmp_path / "a.xlsx", cells, 5 + 2 * np.array(days), calendar, shown_as)
    fit = bf.fit("y ~ x", path)
    assert_allclose(fit.predict(path), 5 + 2 * np.array(days))
    assert_allclose(fit.coef, [5, 2])


def test_dates_early_in_1900_stay_dates(tmp_path):
    path = saved(tmp_path / "a.xlsx", [date(1900, month, 1) for month in (1, 2, 3)], [0, 31, 59])
    assert_allclose(bf.fit("y ~ x", path).predict({"x": ["1901-01-01"]}), [365])
