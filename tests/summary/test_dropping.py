"""A term is dropped from a summary, with no second look at the rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import basisfit as bf
from basisfit.solvers.solve import solve


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "terms", [["g", "poly(a, 3)", "spline(b, size=6)"], ["a", "b", "a * b"], ["poly(a, 2)"]]
)
def test_dropping_a_term_equals_least_squares_without_it(terms, intercept):
    rng = np.random.default_rng(0)
    rows = dict(zip("aby", rng.uniform(1, 2, (3, 80)), strict=True), g=rng.choice(["u", "v"], 80))
    options = {"penalty": None, "intercept": intercept}
    whole = bf.fit(f"y ~ {' + '.join(terms)}", rows, **options)._state.digest
    columns = [bf.fit(f"y ~ {term}", rows, **options).design(rows) for term in terms]
    for place in range(len(terms)):
        reduced = whole.without(place)
        design = np.hstack(
            [np.full((80, 1), float(intercept)), *columns[:place], *columns[place + 1 :]]
        )
        residuals = rows["y"] - design @ np.linalg.lstsq(design, rows["y"], rcond=1e-11)[0]
        found = solve(reduced.design, reduced.summary, reduced.ranges, None)
        assert_allclose(found.rss, residuals @ residuals)
