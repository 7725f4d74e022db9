"""The questions that can be put to a fit of a `Case`."""

import numpy as np
from combinations.features import taken

import basisfit as bf
from basisfit.report.html import page


def along(case):
    """The first input of numbers or dates, and a value for each other input."""
    column = next((name for name, v in case.inputs.items() if v.dtype.kind != "U"), None)
    others = {name: values[0] for name, values in case.inputs.items() if name != column}
    return column, others or None


def derivative(case, fit):
    column, rows = along(case)[0], taken(case.inputs, slice(5))
    slope = fit.derivative(rows, column).mean
    if rows[column].dtype.kind == "f":
        above, below = (fit.predict(rows | {column: rows[column] + h}) for h in (1e-6, -1e-6))
        np.testing.assert_allclose(slope, (above - below) / 2e-6, atol=1e-5)


def integral(case, fit):
    column, others = along(case)
    ends = np.sort(case.inputs[column][:2]) if column else (0, 1)
    area = fit.integral(*ends, column, at=others).mean[0]
    if ends.dtype.kind == "f":
        rows = taken(case.inputs, [0] * 999) | {column: np.linspace(*ends, 1999)[1::2]}
        np.testing.assert_allclose(area, fit.predict(rows).mean(0) * np.ptp(ends), atol=1e-4)


def calibrate(case, fit):
    column, others = along(case)
    reading = np.ravel(fit.predict(taken(case.inputs, [0])))[:1]
    found = fit.calibrate(reading, at=others, column=column)
    if found["solutions"][0] == 1 and case.inputs[column].dtype.kind == "f":
        np.testing.assert_allclose(found["x"], case.inputs[column][:1], atol=1e-6)


def residuals(case, fit):
    fitted = fit.residuals(case.rows())["fitted"]
    np.testing.assert_allclose(np.sort(fitted), np.sort(fit.predict(case.inputs), None), atol=1e-9)


def backtest(case, fit):
    options = {key: v for key, v in case.options.items() if key not in ("by", "where", "intercept")}
    rows = case.rows() | {"time": np.arange(len(case.curve))}
    return bf.backtest(case.formula, rows, horizon=9, cutoffs=1, time="time", **options)


def compare(case, fit):
    options = {key: v for key, v in case.options.items() if key in ("weights", "counts")}
    return bf.compare(bf.fit(f"{case.left} ~ 1", case.rows(), **options), fit)


ANALYSES = [
    residuals,
    derivative,
    integral,
    calibrate,
    backtest,
    compare,
    lambda case, fit: fit.predictive(case.inputs).table(),
    lambda case, fit: fit.coefficients(),
    lambda case, fit: fit.terms(),
    lambda case, fit: fit.check(),
    lambda case, fit: fit.extrema(along(case)[0], at=along(case)[1]),
    lambda case, fit: fit.harmonics(),
    lambda case, fit: fit.difference(case.inputs, taken(case.inputs, [0])).table(),
    lambda case, fit: fit.lack_of_fit(),
    lambda case, fit: fit.geometry(case.rows()),
    lambda case, fit: fit.export("c"),
    lambda case, fit: fit.export("excel", original="log target" in case),
    lambda case, fit: page(fit._state, (), fit._sample),
]
# Those that the report does not draw.
PLOTS = ("basis", "difference", "projection")
