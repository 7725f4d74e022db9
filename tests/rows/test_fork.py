import multiprocessing
import os

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import basisfit as bf


def weights(path):
    return bf.fit("y ~ x", path).coef


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore")
def test_a_forked_child_fits_or_says_why_not_and_never_hangs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame({"x": range(100_000), "y": range(1, 200_000, 2)})
    frame.to_parquet("a.parquet")
    frame.to_csv("large.csv")
    frame[:9].to_csv("small.csv")
    frame[:9].to_excel("a.xlsx")
    assert_allclose(weights("large.csv"), [1, 2])
    with multiprocessing.get_context("fork").Pool(1) as pool:
        for rows in ("small.csv", "a.xlsx", frame):
            assert_allclose(pool.apply_async(weights, [rows]).get(30), [1, 2])
        for path in ("large.csv", "a.parquet"):
            with pytest.raises(bf.BasisfitError, match="spawn"):
                pool.apply_async(weights, [path]).get(30)
