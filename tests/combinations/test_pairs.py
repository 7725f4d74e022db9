"""Every pair of features works and is right, or is refused with its reason."""

import inspect

import matplotlib.pyplot as plt
import numpy as np
import pytest
from combinations.analyses import ANALYSES, PLOTS
from combinations.covering import covering
from combinations.features import (
    KINDS,
    NOISES,
    PENALTIES,
    SOURCES,
    TERMS,
    WIDE,
    Case,
    as_source,
    cost,
    cost_of_fit,
)
from combinations.properties import COMPARISONS, MOST_COST, PROPERTIES, answer
from combinations.refusals import REFUSED, is_allowed

import basisfit as bf
from basisfit.bases.formula import FAMILIES
from basisfit.noise import NOISE_FAMILIES

pytestmark = pytest.mark.filterwarnings("error", "ignore::basisfit.BasisfitWarning")

FEATURES = [name for names, _ in KINDS for name in names]
CASES = [Case(features) for features in covering(KINDS, is_allowed, cost)]


@pytest.fixture
def fitted(monkeypatch, tmp_path):
    def fit(case):
        if "wide" in str(case):
            monkeypatch.setattr("basisfit.bases.term.WIDE_FROM", WIDE)
        rows = case.table()
        for kind in case.among(SOURCES):
            rows = as_source(rows, kind, tmp_path)
        found = bf.fit(case.formula, rows, **case.options)
        if "by" not in case:
            return found
        found.save(tmp_path / "levels.json")
        assert repr(bf.load(tmp_path / "levels.json")) == repr(found)
        assert list(found) == ["a", "b"]
        return found["a"]

    return fit


def test_no_term_noise_penalty_or_option_is_forgotten():
    assert set(FAMILIES) <= {text.split("(")[0] for text, _ in TERMS.values()}
    noises = {options.get("noise", "constant").split("(")[0] for options in NOISES.values()}
    assert {family.keyword for family in NOISE_FAMILIES} <= noises
    public = (getattr(bf, name) for name in bf.__all__)
    penalties = {one for one in public if isinstance(one, type) and issubclass(one, bf.Penalty)}
    assert penalties - {bf.Penalty} <= set(map(type, PENALTIES.values()))
    used = {"model", "data", "y", "missing"}.union(*(case.options for case in CASES))
    assert set(inspect.signature(bf.fit).parameters) == used


def test_every_pair_is_fitted_or_refused():
    alone = [set(names) for names, most in KINDS if most == 1]
    for pair in ({one, other} for one in FEATURES for other in FEATURES):
        is_fitted = any(pair <= case.features for case in CASES)
        assert is_fitted or not is_allowed(pair) or any(pair <= kind for kind in alone), pair


@pytest.mark.parametrize("case", CASES, ids=str)
def test_features_work_together(case, fitted, tmp_path):
    fit = fitted(case)
    assert "collinear" not in [note.code for note in fit.notes]
    for holds in PROPERTIES + COMPARISONS * (cost_of_fit(case.features) < MOST_COST):
        holds(case, fit, tmp_path)


@pytest.mark.parametrize(
    "features",
    [
        ("spline", "trend", "no intercept"),
        ("spline by level", "trend", "no intercept"),
        ("spline", "by", "generator"),
    ],
    ids=", ".join,
)
def test_three_features_work_together(features, fitted, tmp_path):
    test_features_work_together(Case(frozenset(features)), fitted, tmp_path)


@pytest.mark.parametrize("case", list(map(Case, REFUSED)), ids=str)
def test_a_pair_is_refused_with_its_reason(case, fitted):
    with pytest.raises(bf.BasisfitError, match=REFUSED[case.features]):
        fitted(case)


@pytest.mark.parametrize("feature", [name for name in FEATURES if name not in SOURCES])
def test_each_analysis_answers_or_refuses(feature, fitted, monkeypatch):
    # The report draws the usual plots, and takes most of its time to turn them into pixels.
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    fit = fitted(case := Case(frozenset([feature])))
    for ask in ANALYSES:
        repr(answer(ask, case, fit))
    answer(fit.plot, kind=PLOTS[FEATURES.index(feature) % len(PLOTS)])
    plt.close("all")


def test_a_period_is_found_beside_a_polynomial_with_no_intercept(rng):
    x, t = rng.uniform(size=(2, 100))
    rows = {"x": x, "t": t, "y": 9 * x * (1 - x) + np.sin(4 * np.pi * t) / 3}
    fit = bf.fit("y ~ 0 + poly(x, 2) + fourier(t, period='auto', harmonics=1)", rows)
    assert fit.parameters["period"] == pytest.approx(0.5)


def test_an_equation_takes_its_known_part_from_the_targets_once(rng):
    x, t = rng.uniform(size=(2, 100))
    rows = {"x": x, "t": t, "y": 9 * x + 2 * np.exp(-t / 0.3) + rng.normal(0, 0.001, 100)}
    fit = bf.fit("y = 9*x + a*exp(-t/tau)", rows, noise="ar1()")
    assert fit.parameters == pytest.approx({"a": 2, "tau": 0.3}, rel=0.01)
