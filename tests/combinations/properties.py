"""What must hold of any fit of a `Case`. Each takes the case, its fit and a folder."""

from inspect import signature

import numpy as np
from combinations.features import NOISE, NOISES, REARRANGING, joined, taken
from numpy.testing import assert_allclose

import basisfit as bf


def answer(ask, *arguments, **options):
    """The answer, or None for a refusal."""
    try:
        return ask(*arguments, **options)
    except bf.BasisfitError:
        return None


def bands(fit, rows):
    spread = fit.predictive(rows)
    return np.array([spread.mean, *(answer(spread.interval) or ())])


def finds_the_curve(case, fit, folder):
    error = fit.predict(case.inputs).T - case.curve
    assert np.sqrt(np.mean(error**2)) < NOISE * (4 if "mixture" in case else 1.5)
    if len(limits := bands(fit, case.inputs)[1:]):
        rows = case.rows()
        seen = np.column_stack([rows[name] for name in case.targets]).squeeze()
        seen = np.log(seen) if "log target" in case else seen
        assert np.mean((limits[0] < seen) & (seen < limits[1])) > 0.85


def keeps_its_constraints(case, fit, folder):
    if "through" in case:
        assert_allclose(fit.predict(taken(case.inputs, [0])), case.curve[0] - 0.01, atol=1e-7)
    if "bounds" in case:
        assert np.max(fit.coef[fit.names.index(case.slope)]) < 0.49 + 1e-9
    if "shape" in case:
        along = taken(case.inputs, [0] * 99) | {f"x{len(case.terms) - 1}": np.linspace(-1, 2, 99)}
        assert np.diff(fit.predict(along), axis=0).min() > -1e-8


def survives_saving(case, fit, folder):
    fit.save(folder / "model.json")
    copy = bf.load(folder / "model.json")
    assert_allclose(bands(copy, case.inputs), bands(fit, case.inputs), rtol=1e-9, atol=1e-12)
    assert repr(copy) == repr(fit)


def has_one_curve(case, fit, folder):
    """Its rss, its contributions and its export are of the curve that `predict` gives."""
    if "mixture" in case:
        return
    rows, curve = case.rows(), fit.predict(case.inputs)
    assert_allclose(sum(part.mean for part in fit.contributions(rows).values()), curve, atol=1e-8)
    exec(fit.export("python"), code := {})
    few = taken(case.inputs, slice(9))
    few = {n: v.astype(float) / 864e5 if v.dtype.kind == "M" else v for n, v in few.items()}
    columns = [few[name].tolist() for name in signature(code["predict"]).parameters]
    assert_allclose(list(map(code["predict"], *columns)), curve[:9], atol=1e-8)
    if case.among(NOISES) in ([], ["sigma"]):
        seen = np.array([rows[name] for name in case.targets])
        errors = (np.log(seen) if "log target" in case else seen) - curve.T
        weights = rows["w"] ** ("weights" in case) * rows["n"] ** ("counts" in case)
        squares = (errors**2 @ weights).squeeze()
        assert_allclose(fit.chi2 * NOISE**2 if "sigma" in case else fit.rss, squares, rtol=1e-6)


def equals_the_plain_call(case, fit, folder):
    """That is on a dict of just the rows that count, with any repeats written out."""
    if not case.among(REARRANGING):
        return
    rows = case.rows()
    options = {key: v for key, v in case.options.items() if key not in ("by", "where")}
    tolerance = 1e-6
    # Folds and correlation go by a row's position.
    by_position = "ar1" in str(case) or case.among(["smooth by cv", "smooth by loo"])
    if "counts" in case and not by_position:
        rows, tolerance = taken(rows, np.repeat(np.arange(len(rows["n"])), rows["n"])), NOISE / 10
        del options["counts"]
    plain = bf.fit(case.formula, rows, **options)
    assert_allclose(bands(fit, case.inputs), bands(plain, case.inputs), atol=tolerance)


def takes_more_rows_or_refuses(case, fit, folder):
    if (updated := answer(fit.update, case.rows(4))) is None:
        assert answer(bf.merge, fit, fit) is None
        return
    options = {key: v for key, v in case.options.items() if key not in ("by", "where")}
    whole = bands(bf.fit(case.formula, joined([case.rows(), case.rows(4)]), **options), case.inputs)
    # Twice the rows move the centres and corners that are placed by their ranks.
    tolerance = NOISE / (20 if case.among(["process", "curve", "pair", "auto"]) else 100)
    assert_allclose(bands(updated, case.inputs), whole, atol=tolerance)
    if (merged := answer(bf.merge, fit, bf.fit(case.formula, case.rows(4), **options))) is not None:
        assert_allclose(bands(merged, case.inputs), whole, atol=tolerance)


PROPERTIES = [finds_the_curve, keeps_its_constraints, survives_saving, has_one_curve]
# These fit again, so they are asked of the cases that cost less than this many plain fits.
COMPARISONS, MOST_COST = [equals_the_plain_call, takes_more_rows_or_refuses], 8
