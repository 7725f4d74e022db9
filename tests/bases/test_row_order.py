import numpy as np
import pytest
from numpy.testing import assert_allclose

import basisfit as bf


@pytest.mark.parametrize("decimals", [2, 12], ids=["repeats", "distinct"])
@pytest.mark.parametrize("term", ["gaussian(a, b, size=20)", "gaussian(a, b) + g", "mds(a, b)"])
def test_scattered_centres_do_not_follow_the_order_or_units_of_many_rows(rng, term, decimals):
    a, b = rng.random((2, 40_000)).round(decimals)
    y = np.sin(4 * a) * b + rng.normal(0, 0.1, len(a))
    order = np.argsort(a)
    rows = {"a": a, "b": b, "y": y, "g": np.where(a > b, "p", "q")}
    other = {name: column[order] for name, column in rows.items()}
    if decimals > 2:  # on a grid, rounding settles which of two equally near centres is nearer
        other |= {name: 1.8 * other[name] + 32 for name in "ab"}
    first, second = (bf.fit(f"y ~ {term}", each).predict(each) for each in (rows, other))
    assert_allclose(first[order], second, atol=1e-6)
