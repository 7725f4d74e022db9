import ctypes
import re
import shutil
import subprocess

import numpy as np
import pytest
from calculus.models import CASES, fitted, rows

import basisfit as bf

X = np.linspace(0, 1, 101)


def compiled(sources, folder):
    """As one unit, in which any arithmetic in double is an error."""
    if not shutil.which("gcc"):
        pytest.skip("gcc is not installed")
    (folder / "all.c").write_text("".join(sources))
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wdouble-promotion", "-Werror"]
    strict += ["-Wfloat-conversion", "-shared", "-fPIC"]
    subprocess.run(["gcc", *strict, "-o", "all.so", "all.c", "-lm"], cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "all.so"))


def called(function, *columns):
    function.restype = ctypes.c_float
    cells = ([v.encode() if isinstance(v, str) else ctypes.c_float(v) for v in c] for c in columns)
    return np.array(list(map(function, *cells)))


def stated_error(source):
    return float(re.search(r"Worst error: (\S+)", source)[1])


def test_single_precision_is_as_wrong_as_its_header_says(tmp_path):
    fits = [(fitted(terms, offset), offset) for terms, offset in CASES[::4]]
    sources = [fit.export("c", name=f"f{k}", precision="single") for k, (fit, _) in enumerate(fits)]
    library = compiled(sources, tmp_path)
    for k, (fit, offset) in enumerate(fits):
        new = rows(400, offset, seed=1)
        inside = ~fit.predictive(new).extrapolated
        columns = re.findall(r"column '(\w)'", sources[k])
        errors = np.abs(called(library[f"f{k}"], *map(new.get, columns)) - fit.predict(new))[inside]
        assert stated_error(sources[k]) / 10 < errors.max() < 1.5 * stated_error(sources[k]), k


def test_a_thermocouple_table_becomes_a_function_within_its_tolerance(public_data, tmp_path):
    volts, celsius = np.loadtxt(public_data / "lab" / "type-k.csv", delimiter=",", skiprows=1).T[
        ::-1
    ]
    volts, celsius = volts[celsius <= 500], celsius[celsius <= 500]
    fit = bf.fit("t ~ poly(v, degree='auto', tolerance=0.05)", {"v": volts, "t": celsius})
    peers = (np.polynomial.Chebyshev.fit(volts, celsius, degree) for degree in range(16))
    lowest = next(peer for peer in peers if np.abs(peer(volts) - celsius).max() <= 0.05)
    assert len(fit.coef) == len(lowest.coef)
    library = compiled([fit.export("c", name="type_k", precision="single")], tmp_path)
    assert np.abs(called(library.type_k, volts) - celsius).max() < 0.05


@pytest.mark.parametrize("tolerance", [1, 1e-2, 1e-6])
def test_the_degree_is_the_lowest_within_the_tolerance(tolerance):
    errors = [
        np.abs(np.polyval(np.polyfit(X, np.exp(X), d), X) - np.exp(X)).max() for d in range(9)
    ]
    degree = np.argmax(np.array(errors) <= tolerance)
    fit = bf.fit(bf.Polynomial(tolerance=tolerance), X, np.exp(X))
    assert len(fit.coef) == degree + 1
    assert re.search(rf"\n{degree} \(chosen\) .* {errors[degree]:.4g}\n", repr(fit))


def test_the_name_and_the_order_of_arguments():
    fit = bf.fit("y ~ a + b", {"a": X, "b": X**2, "y": X - 3 * X**2})
    namespace = {}
    exec(fit.export("python", name="level", arguments=["b", "a"]), namespace)
    assert namespace["level"](1, 10) == pytest.approx(7)
    assert "module.exports = { level }" in fit.export("js", name="level")
    assert "double level(double b, double a)" in fit.export("c", name="level", arguments=["b", "a"])
    assert fit.export("excel", arguments=["b", "a"]) != fit.export("excel")


@pytest.mark.parametrize(
    ("language", "options", "message"),
    [
        *(("c", {"name": name}, "function's name") for name in ("2nd", "f(); g", "sinf", "y0", "")),
        ("excel", {"name": "f"}, "has no name"),
        ("python", {"precision": "single"}, "no single precision"),
        ("c", {"precision": "half"}, "'double' or 'single'"),
        ("c", {"arguments": ["x", "x"]}, "each of 'x' once"),
        ("c", {"precision": "single"}, "too large or too small"),
    ],
)
def test_bad_options_are_refused(language, options, message):
    with pytest.raises(bf.BasisfitError, match=message):
        bf.fit("y ~ x", {"x": X, "y": 1e60 * X}).export(language, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("tolerance=0.01", "nearest is"),
        ("3, tolerance=1", "degree='auto'"),
        ("tolerance=0", "above 0"),
    ],
)
def test_a_tolerance_that_cannot_be_met_is_refused(options, message):
    with pytest.raises(bf.BasisfitError, match=message):
        bf.fit(f"y ~ poly(x, {options})", {"x": X, "y": np.sign(X - 0.555)})
