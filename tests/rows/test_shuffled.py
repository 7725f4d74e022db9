"""After a Dask shuffle, two computations of one frame need not give its rows in one order."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import basisfit as bf

pytestmark = pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning")


@pytest.fixture(params=["merge", "shuffle"])
def rows(request, rng):
    """y = 2x in every row."""
    x = rng.normal(size=800)
    frame = pd.DataFrame({"key": np.arange(800), "x": x, "y": 2 * x, "w": 1 + x**2})
    left = dd.from_pandas(frame, npartitions=4)
    if request.param == "shuffle":
        return left.shuffle("key", ignore_index=True).query("key > 5")
    right = dd.from_pandas(frame.sample(frac=1, random_state=0, ignore_index=True), npartitions=4)
    return left[["key", "x"]].merge(right[["key", "y", "w"]], on="key")


def test_columns_given_apart_stay_paired(rows):
    fit = bf.fit("x", rows[["x"]], rows.y + 1, weights=rows.w)
    assert_allclose(fit.coef, [1, 2])


def test_residuals_are_those_of_their_own_rows(rows):
    fit = bf.fit("y ~ x", {"x": [0, 1, 2], "y": [0, 2, 4]})
    for new in (rows, rows[["x"]], rows.x):
        assert (rows.y - fit.predict(new)).abs().max().compute() < 1e-12
    both = rows.assign(fitted=fit.predict(rows))[["y", "fitted"]].compute()
    assert_allclose(both.fitted, both.y, atol=1e-12)


def test_values_that_cannot_be_paired_are_refused_until_the_frame_is_persisted(rows):
    for y in (rows.shuffle("w").y.values, rows.y.compute().to_numpy()):
        with pytest.raises(bf.BasisfitError, match="no fixed order"):
            bf.fit(bf.Linear(), rows[["x"]].values, y)
    rows = rows.persist()
    assert_allclose(bf.fit(bf.Linear(), rows[["x"]].values, rows.y.values).coef, [0, 2], atol=1e-12)
