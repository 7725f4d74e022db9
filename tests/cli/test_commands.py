import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit

import basisfit as bf


@pytest.fixture
def run(run, rng):
    """In a folder that holds rows.csv."""
    x = np.linspace(1, 2, 50)
    rows = {"day": pd.date_range("2024-03-01", periods=50), "x": x, "g": ["=p", "q"] * 25}
    pd.DataFrame(rows | {"y": 1 + 2 * x + rng.normal(0, 0.1, 50)}).to_csv("rows.csv", index=False)
    return run


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_several_readings_are_inverted_and_a_mistyped_option_is_named(run):
    assert "found nothing against" in run("fit", "rows.csv", "y ~ x", "-o", "m.json")[1]
    rows = pd.read_csv("rows.csv")
    slope, intercept = np.polyfit(rows.x, rows.y, 1)
    table = pd.read_csv(io.StringIO(run("invert", "m.json", "3.5", "4")[1]))
    assert_allclose(table.x, (np.array([3.5, 4]) - intercept) / slope)
    status, _, error = run("invert", "m.json", "4", "--orignal")
    assert (status, "'--orignal' is neither" in error) == (2, True)


def test_fit_prints_full_precision_json_and_show_repeats_it(run):
    status, out, _ = run("fit", "rows.csv", "y ~ x", "--json", "-o", "m.json")
    rows, fitted = pd.read_csv("rows.csv"), strict_json(out)
    assert (status, fitted["names"], fitted["n"]) == (0, ["Intercept", "x"], 50)
    assert_allclose(fitted["coef"], np.polyfit(rows.x, rows.y, 1)[::-1], rtol=1e-13)
    assert strict_json(run("show", "m.json", "--json")[1]) == fitted | {"check": None}
    assert run("show", "m.json")[1] == f"{bf.load('m.json')}\n"


def test_an_equation_takes_starts_and_bounds(run):
    options = "--start", "k=1,a=2", "--bounds", "k=0:", "--bounds", "a=1,5", "--json"
    status, out, _ = run("fit", "rows.csv", "y = a*x^k", *options)
    rows = pd.read_csv("rows.csv")
    a, k = curve_fit(lambda x, a, k: a * x**k, rows.x, rows.y)[0]
    assert (status, strict_json(out)["parameters"]) == (0, pytest.approx({"a": a, "k": k}))
    status, _, err = run("fit", "rows.csv", "y = a*x^k", "--start", "2")
    assert (status, "as in tau=5" in err) == (1, True)


def test_predict_writes_inputs_then_results(run, tmp_path):
    run("fit", "rows.csv", "y ~ day + g", "-o", "m.json")
    (tmp_path / "new.csv").write_text("g,day\n=p,2024-03-05\nq,\nq,2025-01-01\n")
    status, out, err = run("predict", "m.json", "new.csv", "--level", "0.8")
    table, expected = pd.read_csv(io.StringIO(out)), bf.load("m.json").predictive("new.csv")
    assert list(table) == ["day", "g", "mean", "sd", "lower", "upper", "extrapolated"]
    assert (status, table.day[0], table.g[0]) == (0, "2024-03-05", "'=p")
    assert_allclose(table[["lower", "upper"]].T, expected.interval(0.8))
    assert table.extrapolated.tolist() == [False, False, True]
    assert "1 row(s) lack an input" in err


def test_cells_without_a_valid_interval_are_empty(run):
    run("fit", "rows.csv", "y ~ x", "--penalty", "lasso", "--lam", "0.1", "-o", "m.json")
    assert strict_json(run("show", "m.json", "--json")[1])["stderr"] == [None, None]
    table = pd.read_csv(io.StringIO(run("predict", "m.json", "rows.csv")[1]))
    assert table["mean"].notna().all()
    assert table[["sd", "lower", "upper"]].isna().all(axis=None)


def test_a_transformed_target_says_its_scale(run):
    run("fit", "rows.csv", "log(y) ~ x", "-o", "m.json")
    _, logs, err = run("predict", "m.json", "rows.csv")
    original = run("predict", "m.json", "rows.csv", "--original")[1]
    assert "scale of log(y)" in err
    assert_allclose(
        pd.read_csv(io.StringIO(original))["median"], np.exp(pd.read_csv(io.StringIO(logs))["mean"])
    )


@pytest.mark.parametrize(
    ("flags", "penalty"),
    [
        ("--penalty none", None),
        ("--lam 3", bf.Smooth(3)),
        ("--penalty ridge --lam loo --standardize", bf.Ridge("loo", standardize=True)),
        ("--penalty elasticnet --lam 1 --mix 0.3", bf.ElasticNet(1, 0.3)),
        ("--penalty lq --q 1.5 --lam 2", bf.Lq(1.5, 2)),
        ("--penalty lasso --folds 5 --contiguous", bf.Lasso(folds=5, contiguous=True)),
    ],
)
def test_flags_are_the_librarys_penalties(run, flags, penalty):
    out = run("fit", "rows.csv", "y ~ spline(x, size=6)", "--json", *flags.split())[1]
    expected = bf.fit("y ~ spline(x, size=6)", "rows.csv", penalty=penalty)
    assert strict_json(out)["coef"] == expected.coef.tolist()


def test_update_and_merge_equal_one_fit(run):
    rows = pd.read_csv("rows.csv")
    for name, part in (("a", rows[:20]), ("b", rows[20:])):
        part.to_parquet(f"{name}.parquet")
        run("fit", f"{name}.parquet", "y ~ poly(x, 2)", "-o", f"{name}.json")
    run("merge", "a.json", "b.json", "-o", "both.json")
    run("update", "a.json", "b.parquet")
    for name in ("both.json", "a.json"):
        assert_allclose(bf.load(name).coef, np.polyfit(rows.x, rows.y, 2)[::-1])


def test_strict_fails_on_a_finding_but_still_writes(run, tmp_path):
    x = np.linspace(0, 1, 300)
    pd.DataFrame({"x": x, "y": np.sin(9 * x) + 0.1 * np.sin(np.arange(300) ** 2)}).to_csv(
        "wave.csv"
    )
    outputs = ["-o", "m.json", "--plot", "m.png", "--report", "m.html"]
    status, out, _ = run("fit", "wave.csv", "y ~ x", "--strict", *outputs)
    assert status == 3
    assert "check basis-too-small" in out
    assert "basis-too-small" in (tmp_path / "m.html").read_text(encoding="utf-8")
    assert (tmp_path / "m.png").read_bytes().startswith(b"\x89PNG")
    assert run("fit", "rows.csv", "y ~ x", "--strict")[0] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "absent.csv", "y ~ x"], "absent.csv"),
        (["fit", "rows.csv", "y ~ z"], "'z'"),
        (["fit", "rows.csv", "y ~ spline(x"], "needs )"),
        (["fit", "rows.csv"], "give a formula"),
        (["fit", "rows.csv", "y ~ x", "--penalty", "lq"], "--q"),
        (["fit", "rows.csv", "y ~ x", "--q", "1"], "does not apply"),
        (["fit", "rows.csv", "y ~ x", "--lam", "big"], "'big'"),
        (["fit", "rows.csv", "y ~ x", "--noise", "loud"], "'loud'"),
        (["fit", "rows.csv", "y ~ x", "-o", "rows.csv"], "overwrite"),
        (["fit", "rows.csv", "y ~ x", "-o", "no/m.json"], "folder"),
        (["predict", "rows.csv", "rows.csv"], "not a basisfit model"),
        (["show", "absent.json"], "absent.json"),
    ],
)
def test_a_mistake_is_one_line(run, arguments, message):
    status, out, err = run(*arguments)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err


def in_new_process(*arguments, stdin=""):
    """What the command printed to each stream, and the packages that it imported."""
    code = (
        "import atexit, sys; from basisfit.cli import main;"
        "atexit.register(lambda: print(*sys.modules)); main()"
    )
    command = [sys.executable, "-c", code, *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=True)
    out, _, modules = done.stdout.rstrip().rpartition("\n")
    return out, done.stderr, set(modules.split())


def test_two_columns_on_standard_input_need_no_formula_and_compile_nothing():
    rows = "dose (mg),response\n" + "".join(f"{k},{np.sin(k / 5)}\n" for k in range(30))
    out, err, modules = in_new_process("fit", "-", stdin=rows)
    assert "fitting response ~ spline(`dose (mg)`)" in err
    assert "30 rows" in out
    assert not modules & {"numba", "scipy.stats", "sklearn", "matplotlib", "pandas"}
    assert not modules & {"polars", "scipy.optimize", "scipy.interpolate", "scipy.spatial"}


def test_help_imports_no_numerical_library():
    out, _, modules = in_new_process("--help")
    assert all(name in out for name in ("fit", "predict", "invert", "export", "stream"))
    assert "numpy" not in modules


def test_where_chooses_the_rows_to_fit_to_add_and_to_predict(run):
    rows = pd.read_csv("rows.csv")
    run("fit", "rows.csv", "1/y ~ x^2", "--where", "g == 'q'", "-o", "m.json")
    assert run("update", "m.json", "rows.csv", "--where", "g != 'q' and x < 1.5")[0] == 0
    used = rows[(rows.g == "q") | (rows.x < 1.5)]
    line = np.polyfit(used.x**2, 1 / used.y, 1)
    out = run("predict", "m.json", "rows.csv", "--where", "day > '2024-04-16'", "--original")[1]
    table, expected = pd.read_csv(io.StringIO(out)), 1 / np.polyval(line, rows.x[-3:] ** 2)
    assert_allclose(table["median"], expected)
    assert ((table.lower < table["median"]) & (table["median"] < table.upper)).all()
    out = run("residuals", "m.json", "rows.csv", "--where", "x > 1.9 and g == 'q'")[1]
    assert pd.read_csv(io.StringIO(out)).row.tolist() == [46, 48, 50]
    namespace = {}
    exec(run("export", "m.json", "python", "--original")[1], namespace)
    assert_allclose(namespace["predict"](2.0), expected[-1])


def test_tables_on_the_command_line_are_those_of_python(run):
    found = strict_json(run("fit", "rows.csv", "y ~ x + g", "--json", "-o", "large.json")[1])
    fit = bf.fit("y ~ x + g", "rows.csv")
    assert found["coefficients"] == fit.coefficients().to_records()
    assert found["terms"] == fit.terms().to_records()

    run("fit", "rows.csv", "y ~ x", "-o", "small.json")
    compared = strict_json(run("compare", "small.json", "large.json", "--json")[1])["compare"]
    assert [row["p"] for row in compared] == [None, pytest.approx(found["terms"][1]["p"])]
    assert run("compare", "rows.csv", "y ~ x", "y ~ x + g") == run(
        "compare", "small.json", "large.json"
    )
    assert "give the file" in run("compare", "y ~ x", "y ~ g")[2]

    written = pd.read_csv(io.StringIO(run("residuals", "large.json", "rows.csv")[1]))
    pd.testing.assert_frame_equal(written, fit.residuals("rows.csv").to_pandas())
    difference = strict_json(run("difference", "large.json", "x=2,g=q", "x=1,g=q", "--json")[1])
    assert difference["difference"][0]["mean"] == pytest.approx(fit.coef[1])


def test_the_predictive_table_is_what_predict_writes(run, tmp_path):
    run("fit", "rows.csv", "log(y) ~ day + g", "-o", "m.json")
    bf.load("m.json").predictive("rows.csv").table(0.8, original=True).to_csv("table.csv")
    written = run("predict", "m.json", "rows.csv", "--level", "0.8", "--original")[1]
    assert (tmp_path / "table.csv").read_text() == written
