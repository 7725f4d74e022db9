"""Bands allow for the uncertainty of λ, and whatever needs λ as known is left as it was."""

import numpy as np
import pytest
from scipy.interpolate import BSpline

import basisfit as bf

pytestmark = pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning")

X = np.linspace(0, 1, 60)
ROWS = {"x": X, "y": np.exp(2 * X) + np.random.default_rng(1).normal(0, 0.6, 60)}
FORMULA = "y ~ spline(x, size=8)"


def with_lam_given(formula, rows, fit, **options):
    return bf.fit(formula, rows, penalty=bf.Smooth(fit.lam), **options)


def test_the_band_is_that_of_integrating_over_lam():
    fit, y = bf.fit(FORMULA, ROWS), ROWS["y"]
    design = BSpline.design_matrix(X, np.arange(-3, 9) / 5, 3).toarray()
    bends, gram = np.diff(np.eye(8), 2, axis=0), design.T @ design
    chances, squares = [], []
    for lam in np.exp(np.arange(-15, 18, 0.1)):
        penalty = lam * bends.T @ bends
        inverse = np.linalg.inv(gram + penalty)
        weights = inverse @ design.T @ y
        rss = np.sum((y - design @ weights) ** 2) + lam * np.sum((bends @ weights) ** 2)
        deviance = 58 * np.log(rss) - np.linalg.slogdet(inverse)[1] - 6 * np.log(lam)
        edf_slope = np.trace(inverse @ penalty @ inverse @ gram)
        chances.append(np.exp(-deviance / 2) * edf_slope)
        moves = design @ weights - fit.predict(ROWS)
        squares.append(fit.sigma**2 * np.diag(design @ inverse @ design.T) + moves**2)
    exact = np.sqrt(np.average(squares, axis=0, weights=chances))
    known = with_lam_given(FORMULA, ROWS, fit).predictive(ROWS).mean_sd
    assert (exact / known).max() > 1.05
    assert fit.predictive(ROWS).mean_sd == pytest.approx(exact, rel=0.02)


def test_a_curve_that_passes_for_a_line_is_still_covered(rng):
    truth, inside = 0.9 * X**2, []
    for _ in range(60):
        fit = bf.fit(FORMULA, {"x": X, "y": truth + rng.normal(0, 0.3, 60)})
        lower, upper = fit.predictive(ROWS).mean_interval(0.95)
        inside.append((lower < truth) & (truth < upper))
    assert 0.92 < np.mean(inside) < 0.99


@pytest.mark.parametrize("levels", [3, 300])
def test_leverages_sum_to_the_edf_and_bands_are_wider(rng, levels, tmp_path):
    x, g = rng.uniform(size=900), np.arange(900) % levels
    rows = {"x": x, "g": g, "y": x**2 + rng.normal(size=levels)[g] + rng.normal(size=900)}
    formula = "y ~ spline(x, size=8) + cat(g)"
    fit = bf.fit(formula, rows)
    fit.save(tmp_path / "fit.json")
    known = with_lam_given(formula, rows, fit).predictive(rows).mean_sd
    for one in (fit, bf.load(tmp_path / "fit.json")):
        assert np.sum(one.residuals(rows)["leverage"]) == pytest.approx(fit.edf)
        assert (one.predictive(rows).mean_sd > known * (1 + 1e-9)).all()


def test_a_constraint_moves_the_curve_as_if_lam_were_known():
    through = [{"x": 0, "y": 1}]
    fit = bf.fit(FORMULA, ROWS, through=through)
    known = with_lam_given(FORMULA, ROWS, fit, through=through)
    assert fit.predict(ROWS) == pytest.approx(known.predict(ROWS))
    assert fit.edf == pytest.approx(known.edf)
    ours, theirs = (one.predictive(ROWS).mean_sd for one in (fit, known))
    assert ours[0] == pytest.approx(0, abs=1e-9)
    assert (ours[1:] > theirs[1:]).all()
