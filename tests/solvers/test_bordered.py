"""The bordered route against the dense one, which the other tests hold to outside references."""

from contextlib import contextmanager

import numpy as np
import pytest

import basisfit as bf
from basisfit.summary.bordered import BorderedSummary

pytestmark = pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning")

CURVE = "spline(x, size=9, domain=[0, 1])"
LONG = "spline(x, size=40, domain=[0, 1])"
MODELS = [
    "z + g",
    "0 + z + g",
    "0 + h + g + poly(z, 2)",
    "g + h + " + CURVE,
    "g + by_level",
    "z * g",
    "0 + poly(z, 2) * g",
    "z + z * g + x",
    "g * h",
    CURVE + " * g + z",
    "0 + g * " + CURVE,
    "g + " + CURVE + " * g",
    "g + z + z * g",
    "spline(x, size=6, period=1) * g",
    "gaussian(x, size=4, domain=[0, 1]) * g",
    LONG + " + h",
    LONG + " + x",
    "0 + " + LONG,
    "spline(x, size=40, degree=1, domain=[0, 1]) + random(h)",
    "z + by_level + random(g)",
    "0 + poly(z, 2) + random(g)",
    "random(g) + z + random(g, z) + " + CURVE,
    "random(h, within=g) + random(g)",
    "g + random(h) + random(h, z)",
]
# Those whose band is block diagonal can come from a Gram matrix too.
BLOCKS = [model for model in MODELS if "spline" not in model or "random(g)" in model]


@pytest.fixture
def banded(monkeypatch):
    """Inside this context, terms of a dozen functions count as wide."""

    @contextmanager
    def context(by_gram=False):
        with monkeypatch.context() as patch:
            patch.setattr("basisfit.bases.term.WIDE_FROM", 11)
            patch.setattr("basisfit.bases.families.bspline.LONGEST_DENSE", 30)
            patch.setattr("basisfit.summary.bordered_building._CHEAP_QR", 0 if by_gram else np.inf)
            yield

    return context


@pytest.fixture
def like_for_like(monkeypatch, model):
    """A curve in the band takes its λ as known, so the dense fit of such a model must too."""
    if "size=40" in model or ("(x, size" in model and "*" in model):
        monkeypatch.setattr("basisfit.solvers.lam_uncertainty._SURE_FREEDOM", -np.inf)


def grouped_rows(count=700, seed=0):
    rng = np.random.default_rng(seed)
    g, h, x, z = rng.integers(14, size=count), rng.integers(4, size=count), *rng.random((2, count))
    effects = rng.normal(size=(3, 14))
    y = np.sin(6 * x) + effects[0, g] + effects[1, g] * z + effects[2, h] * (1 + z)
    return {
        "g": np.char.add("g", g.astype(str)),
        "h": np.char.add("h", h.astype(str)),
        "x": x,
        "z": z + 3,
        "by_level": 50 + np.sqrt(g),
        "w": rng.uniform(0.5, 2, count),
        "y": 100 + y + rng.normal(0, 0.3, count),
        "other": np.cos(9 * x) + effects[1, g] + rng.normal(0, 1, count),
    }


def some(rows, kept):
    return {name: column[kept] for name, column in rows.items()}


def assert_same_fit(fit, dense, rows, rtol=1e-4):
    assert fit.names == dense.names
    assert [note.code for note in fit.notes] == [note.code for note in dense.notes]
    assert list(fit.lam) == list(dense.lam)
    for name in ("rss", "edf", "r2", "stderr"):
        np.testing.assert_allclose(getattr(fit, name), getattr(dense, name), rtol, 2 * rtol)
    known = ~np.isnan(dense.stderr)
    np.testing.assert_allclose(fit.coef[known], dense.coef[known], rtol, rtol)
    ours, theirs = fit.predictive(rows), dense.predictive(rows)
    np.testing.assert_allclose(ours.mean, theirs.mean, rtol / 100, rtol)
    np.testing.assert_allclose(ours.mean_sd, theirs.mean_sd, rtol)
    assert not ours.extrapolated.any()


def assert_same_parts(fit, dense, rows):
    column = "x" if "x" in fit.formula else "z" if "z" in fit.formula else None
    found = []
    for one in (fit, dense):
        parts = list(one.contributions(rows).values())
        if column:
            parts += [one.derivative(rows, column), one.integral(-0.2, 0.7, column, at=rows)]
        found.append([np.broadcast_to([part.mean, part.sd], (2, 9)) for part in parts])
    np.testing.assert_allclose(*found, 1e-4, 1e-4)


@pytest.mark.parametrize(
    ("model", "by_gram"), [(m, False) for m in MODELS] + [(m, True) for m in BLOCKS]
)
@pytest.mark.usefixtures("like_for_like")
def test_a_bordered_fit_is_the_dense_fit(banded, model, by_gram, tmp_path):
    rows = grouped_rows()
    dense = bf.fit("y ~ " + model, rows, weights="w")
    with banded(by_gram):
        fit = bf.fit("y ~ " + model, rows, weights="w")
        assert isinstance(fit._state.summary, BorderedSummary)
        assert_same_fit(fit, dense, rows)
        np.testing.assert_allclose(fit.coef, dense.coef, 1e-4, 1e-4)
        np.testing.assert_allclose(fit.covariance, dense.covariance, 1e-4, 1e-5)
        assert fit.term_edf == pytest.approx(dense.term_edf, abs=1e-4)
        if not by_gram:
            assert_same_parts(fit, dense, some(rows, slice(9)))
        fit.save(tmp_path / "model.json")
        assert_same_fit(bf.load(tmp_path / "model.json"), fit, rows, 1e-12)


@pytest.mark.parametrize(
    "model",
    ["z + g", "poly(z, 2) * g", CURVE + " * g", "z + random(g)", "g + spline(x, size=9, by=g)"],
)
def test_at_a_given_penalty_nine_digits_agree(banded, model):
    rows, penalty = grouped_rows(), bf.Smooth(0.3)
    dense = bf.fit("y ~ " + model, rows, penalty=penalty)
    for by_gram in (False, True):
        with banded(by_gram):
            assert_same_fit(bf.fit("y ~ " + model, rows, penalty=penalty), dense, rows, 1e-9)


@pytest.mark.parametrize("model", ["z + g", "0 + g + " + CURVE, "h + random(g, z)"])
def test_many_rows_for_each_level_take_the_sums_of_moments(banded, monkeypatch, model):
    rows = grouped_rows()
    dense = bf.fit("y ~ " + model, rows, weights="w")
    for rows_per_entry in (0, np.inf):
        monkeypatch.setattr("basisfit.summary.bordered_building._ROWS_PER_ENTRY", rows_per_entry)
        with banded(by_gram=True):
            assert_same_fit(bf.fit("y ~ " + model, rows, weights="w"), dense, rows)


@pytest.mark.parametrize("shared", [False, True])
def test_several_outputs(banded, shared):
    rows, model = grouped_rows(), bf.Spline("x", size=8) + bf.Random("g")
    dense = bf.fit(model, rows, ["y", "other"], penalty=bf.Smooth(shared=shared))
    with banded():
        fit = bf.fit(model, rows, ["y", "other"], penalty=bf.Smooth(shared=shared))
        assert_same_fit(fit, dense, rows)


@pytest.mark.parametrize("model", ["z * g", CURVE + " * g", "g * h"])
def test_a_level_with_one_row_leaves_only_its_own_weights_open(banded, model):
    rows = grouped_rows()
    rows["g"][0] = "g99"
    dense = bf.fit("y ~ " + model, rows)
    with banded():
        fit = bf.fit("y ~ " + model, rows)
    assert fit.rss == pytest.approx(dense.rss, rel=1e-5)
    assert fit.edf == pytest.approx(dense.edf, rel=1e-4)
    assert [note.code for note in fit.notes] == ["collinear"]
    assert all("g99" in name for name in np.array(fit.names)[np.isnan(fit.stderr)])
    assert not fit.predictive(rows).extrapolated.any()
    elsewhere = {
        "g": ["g99", "g1"],
        "x": [0.1] * 2,
        "z": [3.5] * 2,
        "h": [max({*rows["h"]} - {rows["h"][0]})] * 2,
    }
    assert fit.predictive(elsewhere).extrapolated.tolist() == [True, False]


@pytest.mark.parametrize(
    "model",
    [
        "poly(z, 2) * g + h",
        CURVE + " * g",
        "h + z + g",
        "random(g) + random(g, z) + random(h)",
        LONG,
    ],
)
@pytest.mark.usefixtures("like_for_like")
def test_updates_merges_and_streams_give_the_whole_fit(banded, model):
    rows = grouped_rows()
    # The first part is too narrow for a band, and each later one brings a new reference level.
    late, latest = np.isin(rows["g"], ["g1", "g2"]), rows["g"] == "g0"
    early = np.isin(rows["g"], ["g8", "g9"]) & (rows["z"] < 3.8)
    parts = [some(rows, kept) for kept in (early, ~(early | late | latest), late, latest)]
    dense = bf.fit("y ~ " + model, rows)
    with banded():
        updated = bf.fit("y ~ " + model, parts[0])
        for part in parts[1:]:
            updated = updated.update(part)
        both = some(rows, late | latest)
        merged = bf.merge(*(bf.fit("y ~ " + model, part) for part in (both, *parts[:2])))
        for fit in (updated, merged, bf.fit("y ~ " + model, iter(parts))):
            assert isinstance(fit._state.summary, BorderedSummary)
            assert_same_fit(fit, dense, rows)


@pytest.mark.parametrize("place", range(4))
def test_a_term_can_be_dropped_from_a_bordered_summary(banded, place):
    terms, rows = ["random(g)", "z", "random(g, z)", "h"], grouped_rows()
    expected = bf.fit("y ~ " + " + ".join(terms[:place] + terms[place + 1 :]), rows)._state.summary
    with banded():
        found = bf.fit("y ~ " + " + ".join(terms), rows)._state.digest.without(place).summary
    found = found.dense.reshifted(expected.shift).factor
    np.testing.assert_allclose(found.T @ found, expected.factor.T @ expected.factor, atol=1e-8)


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": bf.Ridge("cv")},
        {"penalty": bf.Lasso(1.0)},
        {"penalty": bf.Smooth("gcv")},
        {"penalty": bf.Smooth("loo")},
        {"noise": "student"},
        {"noise": "ar1"},
        {"noise": "varying(x)"},
    ],
    ids=str,
)
def test_other_penalties_and_noise_models_still_apply(banded, options):
    rows, model = grouped_rows(300), "y ~ g + " + CURVE
    dense = bf.fit(model, rows, **options)
    with banded():
        np.testing.assert_allclose(bf.fit(model, rows, **options).coef, dense.coef, 1e-4, 1e-4)


@pytest.mark.parametrize("by_gram", [False, True])
def test_levels_far_apart_beside_the_noise_cost_no_digits(banded, rng, by_gram):
    g, x = np.arange(600) % 20, rng.integers(100, size=600)
    y = 1e9 * g + 0.5 * x + rng.integers(-8, 9, size=600) / 16
    within = [v - (np.bincount(g, v - v[g]) / 30 + v[:20])[g] for v in (x, y - 1e9 * g)]
    slope, (rss,) = np.linalg.lstsq(within[0][:, None], within[1])[:2]
    with banded(by_gram):
        fit = bf.fit("y ~ x + cat(g)", {"x": x, "g": g, "y": y})
    assert fit.coef[1] == pytest.approx(slope[0], rel=1e-8)
    assert fit.rss == pytest.approx(rss, rel=1e-5)
