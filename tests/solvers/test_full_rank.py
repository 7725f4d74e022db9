"""Back-substitution stands in for the general solver only where they agree."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import basisfit as bf
from basisfit.solvers import solve

pytestmark = pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning", "error::RuntimeWarning")


def test_a_plain_fit_needs_no_objective_and_equals_statsmodels(rng, monkeypatch):
    monkeypatch.delattr(solve, "Objective")
    x, weights = rng.normal(3, 1, (40, 3)), rng.uniform(0.5, 2, 40)
    y = x @ [1, -2, 3] + rng.normal(size=40)
    fit, peer = bf.fit(bf.Linear(), x, y, weights=weights), sm.WLS(y, sm.add_constant(x), weights)
    assert_allclose(fit.coef, peer.fit().params, rtol=1e-11)
    assert_allclose(fit.stderr, peer.fit().bse, rtol=1e-11)


@pytest.mark.parametrize("unit", [1e-100, 1, 1e100])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_the_rank_is_the_general_solvers_however_near_two_columns_come(
    unit, offset, rng, monkeypatch
):
    a, apart, y = rng.normal(size=(3, 30))

    def fits():
        for gap in [*10.0 ** -np.arange(18), 0]:
            rows = {"a": (a + offset) * unit, "b": (a + offset + gap * apart) * unit, "y": y}
            yield bf.fit("y ~ a + b", rows)

    either = list(fits())
    monkeypatch.setattr(solve, "full_rank_estimate", lambda *_: None)
    assert {fit.edf for fit in either} == {2, 3}
    for fit, general in zip(either, fits(), strict=True):
        assert (fit.edf, fit.notes) == (general.edf, general.notes)
        assert_allclose(fit.stderr, general.stderr, rtol=0.01)


def test_squares_that_underflow_raise_no_floating_point_error():
    x = np.arange(1.0, 41)
    plain = bf.fit("y ~ poly(x, 12)", {"x": x, "y": np.sin(x)}).stderr
    with np.errstate(all="raise"):
        scaled = bf.fit("y ~ poly(x, 12)", {"x": x * 1e13, "y": np.sin(x)}).stderr
    assert_allclose(scaled[:9], plain[:9] / 1e13 ** np.arange(9), rtol=1e-8)
