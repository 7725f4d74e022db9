import functools
import re
import warnings

import numpy as np
import pytest
from calculus.models import CASES, fitted, rows
from export import engines

import basisfit as bf

NAMES = [
    *["exp", "predict", "double", "lambda", "function", "Math", "math", "NAN", "M_PI", "out"],
    *["a b", "a_b", "A-B", "a_b_2", "2nd", "温度", "é", "bf_table1", "None", "linux", "eval"],
    *["x*/ int broken; /*", "x\n#error broken", "x\\", "x??/", "x\u2028throw 1", 'x"""\r', "x'"],
    "coding: utf-16",
]
LEVELS = ['"', "a\\", "??/", "*/", "two\nlines", "</script>", "é温", "?", "%s{0}", "x" * 300, "1"]
TOO_LONG_FOR_A_CELL = ["chebyshev", "metric='manhattan'", "metric='cosine'"]


def _new_rows(offset):
    """Inside the range, at its ends, on knots and beyond. Eighths survive a workbook's digits."""
    new = rows(12, offset, seed=1)
    new["x"] = offset + np.array([1, 11, 6, 4, 0.25, 0.875, 11.5, 14, 2.375, 5.125, 7.625, 9.75])
    new["z"] = np.round(new["z"] * 8) / 8 * np.r_[3, np.ones(11)]
    return new


def _arguments(columns, new):
    return [list(row) for row in zip(*(np.asarray(new[c]).tolist() for c in columns), strict=True)]


def _case(fit, new, columns=None):
    columns = columns or [c for c in "xzgk" if re.search(rf"\b{c}\b", fit.formula)]
    return fit, _arguments(columns, new) or [[]] * 12, fit.predict(new)


@functools.cache
def cases():
    """By name: a fit, rows of arguments, and what they must give."""
    found = {f"{t} at {o:g}": _case(fitted(t, o), _new_rows(o)) for t, o in CASES}
    strangers = _new_rows(0) | {"g": [*_new_rows(0)["g"][2:], "new", "other"], "k": np.arange(12)}
    grouped = rows(200) | {"y": rows(200)["y"] + rows(200)["k"] * rows(200)["x"]}
    with warnings.catch_warnings(action="ignore"):
        mixed = bf.fit("y ~ z + random(g) + random(k, x) + random(k, within=g)", grouped)
    found["random terms"] = _case(mixed, strangers)
    by = fitted("spline(x, size=5, by=g) + spline(x, size=6, by=z)")
    found["curves by a group and a number"] = _case(by, _new_rows(0))
    found["no input"] = _case(fitted("1"), _new_rows(0))
    several = fitted("spline(x, size=6) + z*g", targets="log(y) + w")
    found["several outputs"] = _case(several, _new_rows(0))
    found["far outside"] = _case(
        fitted("poly(x, 5) + sigmoid(x, size=4) + gaussian(x, size=4) + fourier(x, period=3)"),
        {"x": np.array([-1e4, -7.5, 0, 1e5])},
    )
    many = rows(1000)
    for size, knots in [(90, "uniform"), (40, "quantile")]:
        fit = bf.fit(f"y ~ spline(x, size={size}, knots='{knots}')", many)
        found[f"{size} {knots} splines"] = _case(fit, _new_rows(0))
    few = {name: values[:15] for name, values in many.items()}
    for metric in ("manhattan", "chebyshev", "cosine"):
        fit = bf.fit(bf.MDS("x", "z", metric=metric), few, "y")
        found[f"few {metric[:4]} landmarks"] = _case(fit, _new_rows(0), "xz")

    u = np.linspace(1e6, 1e6 + 10, 50) - 1e6
    cubic = bf.fit("y ~ poly(x, 3)", {"x": 1e6 + u, "y": u**3 - 4 * u + 1})
    found["a cubic at an offset"] = cubic, [[1e6 - 1], [1e6 + 2.5]], np.array([4, 6.625])
    days = {"t": np.datetime64("1970-01-11") + np.arange(5), "y": 10 + 2 * np.arange(5)}
    found["dates"] = bf.fit("y ~ t", days), [[20.0]], np.array([30])
    bad = [[np.nan, 1.0, "a"], [2.0, 1.0, "B*"], [2.0, 1.0, "*"]]
    found["no number"] = fitted("spline(x, size=5, degree=0) + z + g"), bad, np.full(3, np.nan)

    rng = np.random.default_rng(0)
    table = {name: rng.integers(0, 9, 88) / 4 for name in NAMES}
    table["g\n*/"], table["y\n*/"] = LEVELS * 8, rng.random(88)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bf.BasisfitWarning)
        hostile = bf.fit(bf.Linear(), table, "y\n*/")
    new = {name: values[: len(LEVELS)] for name, values in table.items()}
    found["hostile names"] = _case(hostile, new, [*NAMES, "g\n*/"])
    return found


@pytest.mark.parametrize("language", ["python", "javascript", "c", "excel"])
def test_exports_agree_with_predict(language, tmp_path):
    jobs = {}
    for name, (fit, arguments, _) in cases().items():
        if language != "excel" or not any(part in name for part in TOO_LONG_FOR_A_CELL):
            jobs[name] = (fit.export(language), arguments, len(fit.outputs))
    results = getattr(engines, language)(list(jobs.values()), tmp_path)
    for name, result in zip(jobs, results, strict=True):
        expected = cases()[name][2]
        found = np.array(result, dtype=float).reshape(expected.shape)
        np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("language", ["python", "js", "c"])
def test_hostile_text_stays_in_its_comment_or_string(language):
    source = cases()["hostile names"][0].export(language)
    assert source.isascii()
    assert all(
        line.startswith(("#", "//"))
        for line in source.splitlines()
        if "broken" in line and "x_" not in line
    )
    assert not re.search(r"\\$", source, re.MULTILINE)
    assert {"c": "??", "js": "</script", "python": "\r"}[language] not in source


def test_a_formula_is_one_line_within_excels_limits():
    formula = cases()["hostile names"][0].export("spreadsheet")
    assert formula.startswith("=")
    assert len(formula.splitlines()) == 1
    assert max(map(len, re.findall(r'"[^"]*"', formula))) <= 255
    with pytest.raises(bf.BasisfitError, match="longer than 8,192"):
        fitted("mds(x, z, size=3, metric='chebyshev')").export("excel")


@pytest.mark.parametrize("language", ["python", "javascript", "c", "excel"])
def test_an_export_names_its_scale(language):
    assert "'log(y)'" in fitted("x", targets="log(y)").export(language)


def test_arguments_come_in_the_order_of_the_data():
    assert "double predict(double x, double z, const char *g)" in fitted("g + z + x").export("c")


def test_what_cannot_be_exported_is_refused():
    with pytest.raises(bf.BasisfitError, match="is a Python function"):
        bf.fit(bf.Function(np.sin), [1, 2, 3], [1, 2, 2]).export("python")
    with pytest.raises(bf.BasisfitError, match="cannot export to 'cobol'"):
        fitted("x").export("cobol")
