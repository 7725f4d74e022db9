import numpy as np
import pytest

import basisfit as bf

X = np.linspace(0, 1, 200)


@pytest.fixture
def rows():
    y = np.exp(1 + X + np.random.default_rng(0).normal(0, 0.01, 200))
    y[[0, 1, 70]], y[[49, 149]] = np.nan, 1.5 * y[[49, 149]]
    return {"x": X, "y": y, "g": np.arange(200) % 2}


@pytest.mark.parametrize("options", [{}, {"where": "x > 0.1"}, {"by": "g"}])
def test_outliers_are_named_by_their_rows_in_the_data(rows, options):
    (finding,) = bf.fit("log(y) ~ x", rows, **options).check()
    assert ": rows 50, 150;" in finding.message


def test_rows_keep_their_numbers_across_batches(rows):
    batches = [{name: v[start : start + 64] for name, v in rows.items()} for start in (0, 64, 128)]
    assert ": rows 50, 150;" in bf.fit("log(y) ~ x", batches).check()[0].message


def test_the_largest_residual_is_in_the_units_of_y(rows):
    known = ~np.isnan(rows["y"])
    line = np.polyfit(X[known], np.log(rows["y"][known]), 1)
    largest = rows["y"][149] - np.exp(np.polyval(line, X[149]))
    assert f"largest residual {largest:.4g} in y, at row 150\n" in repr(bf.fit("log(y) ~ x", rows))


def test_a_file_keeps_the_largest_residual_until_more_rows_come(tmp_path):
    rows = {"x": [0, 1, 2, 3, 4], "y": [0, 0, 5, 0, 0]}
    bf.fit("y ~ x", rows).save(tmp_path / "fit.json")
    loaded = bf.load(tmp_path / "fit.json")
    assert "largest residual 4 in y, at row 3" in repr(loaded)
    assert "largest residual" not in repr(loaded.update(rows)) + repr(bf.merge(loaded, loaded))
