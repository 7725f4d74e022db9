"""A large text file is parsed once, however many passes a fit makes over it."""

import os
import tempfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit

import basisfit as bf
from basisfit.rows import spool
from basisfit.rows.files.text import FileSource

FORMULA = "y ~ poly(x, 3) + g"


@pytest.fixture
def rows(tmp_path, monkeypatch):
    monkeypatch.setattr("basisfit.rows.files.text.HELD_BYTES", 0)
    monkeypatch.setattr("basisfit.rows.files.text.ROWS_PER_BATCH", 16)
    monkeypatch.setattr("basisfit.io.storage.BLOCK_BYTES", 1000)
    monkeypatch.setattr("basisfit.io.reader.BULK_BYTES", 1)
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.uniform(size=300), "g": rng.choice(["a", "b"], 300)})
    frame["y"] = np.sin(3 * frame.x) + (frame.g == "b") + rng.normal(0, 0.1, 300)
    frame.to_csv("rows.csv", index=False)
    return frame


@pytest.fixture
def parsings(monkeypatch):
    calls, cells = [], FileSource.cells
    monkeypatch.setattr(FileSource, "cells", lambda *given: calls.append(1) or cells(*given))
    return calls


def assert_least_squares(fit, rows):
    design = np.c_[np.vander(rows.x, 4, increasing=True), rows.g == "b"]
    assert_allclose(fit.coef, np.linalg.lstsq(design, rows.y)[0], rtol=1e-9)


def test_a_file_is_parsed_once_and_its_copy_is_then_given_up(rows, parsings):
    assert_least_squares(bf.fit(FORMULA, "rows.csv"), rows)
    assert_least_squares(bf.fit(FORMULA, "rows.csv", where="x > 0.2"), rows[rows.x > 0.2])
    bf.fit(FORMULA, "rows.csv", noise="student")
    assert len(parsings) == 3
    assert not spool._cached_bytes


def test_a_fit_of_one_pass_writes_nothing(rows, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", None)
    assert bf.fit("y ~ spline(x, size=8, domain=(0, 1))", "rows.csv").n == 300


@pytest.fixture(params=["full", "unwritable"])
def no_room(request, rows, monkeypatch):
    monkeypatch.setattr(spool, "_MOST_BYTES_IN_MEMORY", 100)
    if request.param == "unwritable":
        monkeypatch.setattr(tempfile, "tempdir", "rows.csv")
    elif os.path.exists("/dev/full"):
        monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: open("/dev/full", "w+b"))  # noqa: SIM115
    else:
        pytest.skip("needs a device that is always full")


def test_past_the_limit_the_file_is_parsed_again(rows, parsings, monkeypatch):
    monkeypatch.setattr(spool, "MOST_CACHED_BYTES", 3000)
    assert_least_squares(bf.fit(FORMULA, "rows.csv"), rows)
    assert len(parsings) == 2
    assert not spool._cached_bytes


def test_without_room_the_file_is_parsed_again(rows, no_room):
    assert_least_squares(bf.fit(FORMULA, "rows.csv"), rows)
    assert_least_squares(bf.fit([FORMULA, "y ~ x"], "rows.csv")[0], rows)
    expected = curve_fit(lambda x, a, k: a * np.exp(k * x), rows.x, rows.y, ftol=1e-14)[0]
    assert_allclose(bf.fit("y = a * exp(k*x)", "rows.csv").coef, expected, atol=1e-5)
    assert not spool._cached_bytes


def test_without_room_for_rows_that_must_be_kept_the_error_names_the_folder(rows, no_room):
    with pytest.raises(bf.BasisfitError, match=r"temporary folder.*TMPDIR"):
        bf.fit("y = a * exp(k*x)", iter([rows[:150], rows[150:]]))
    with pytest.raises(bf.BasisfitError, match=r"^cannot keep.*TMPDIR"):
        bf.fit("y ~ spline(x)", "rows.csv", by="g")


def test_an_interrupt_leaves_no_copy(rows, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(spool.Tape, "read", interrupt)
    with pytest.raises(KeyboardInterrupt):
        bf.fit(FORMULA, "rows.csv")
    assert not spool._cached_bytes


def test_a_refused_file_leaves_no_copy(rows):
    rows.loc[250, "y"] = np.inf
    rows.to_csv("rows.csv", index=False)
    with pytest.raises(bf.BasisfitError, match=r"line 252\b"):
        bf.fit(FORMULA, "rows.csv")
    assert not spool._cached_bytes


def test_auto_for_each_level_is_refused_as_it_is_in_memory(rows):
    with pytest.raises(bf.BasisfitError, match="other terms for each level"):
        bf.fit("y ~ auto(x)", "rows.csv", by="g")
