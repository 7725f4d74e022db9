"""Exports of the terms that take a table as it comes: with gaps, outliers and new levels."""

import numpy as np
import pytest
from export import engines

import basisfit as bf

SMALL = "y ~ curve(x, size=2) + random(g, missing=True)"
LARGE = (
    "y ~ curve(x) + curve(log(z), size=3) + random(g, missing=True) + pair(x, g, size=3) + "
    "gaussian(x, z, g, size=20, kernel=True)"
)


@pytest.mark.parametrize("language", ["python", "javascript", "c", "excel"])
def test_exports_agree_with_predict(language, rng, tmp_path):
    x, z = rng.integers(0, 9, 200).astype(float), rng.uniform(1, 3, 200)
    g = rng.choice(["a", "b", ""], 200)
    y = np.sin(x) * z + (g == "") + rng.normal(0, 0.1, 200)
    x[:20], x[20] = np.nan, 1000
    fit = bf.fit(SMALL if language == "excel" else LARGE, {"x": x, "z": z, "g": g, "y": y})
    gap = None if language == "javascript" else np.nan
    new = {
        "x": [1.5, gap, 9.0, 500.0, -1e9, 3.0],
        "z": [2.0, 2.0, gap, 1.0, 9.0, gap],
        "g": ["a", "b", "new", "a", "", "" if language == "c" else gap],
    }
    columns = (new[name] for name in ("xg" if language == "excel" else "xzg"))
    rows = list(map(list, zip(*columns, strict=True)))
    (result,) = getattr(engines, language)([(fit.export(language), rows, 1)], tmp_path)
    expected = fit.predict(new | {"g": ["a", "b", "new", "a", None, None]})
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(np.ravel(result).astype(float), expected, atol=1e-8)
