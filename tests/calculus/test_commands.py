import json

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

import basisfit as bf
from basisfit.cli.export import export
from basisfit.cli.invert import invert

X = np.arange(9.0)
DAYS = np.datetime64("2024-03-01") + np.arange(9)


@pytest.fixture
def run(tmp_path):
    def run(command, formula, data, *arguments, **options):
        bf.fit(formula, data, **options).save(tmp_path / "model.json")
        app = typer.Typer()
        app.command()(command)
        words = [str(tmp_path / "model.json"), *map(str, arguments)]
        return CliRunner().invoke(app, words, catch_exceptions=False)

    return run


def test_invert_prints_a_line_for_each_solution(run):
    lines = run(invert, "y ~ poly(x, 2)", {"x": X, "y": (X - 4) ** 2}, 4, "--level", 0.9).stdout
    assert lines.splitlines() == ["x = 2  (90% interval 2 to 2)", "x = 6  (90% interval 6 to 6)"]


def test_no_solution_is_told_with_the_curves_range(run):
    model = invert, "log(y) ~ poly(x, 2)", {"x": X, "y": 2 ** ((X - 4.5) ** 2 - 1)}
    assert run(*model, 0.1, "--original").stdout == (
        f"no solution for y = 0.1: with x from 0 to 8, the curve runs from 0.5 to {2**19.25:.10g}\n"
    )
    done = run(*model, "--json", "--", -5)
    answer = json.loads(done.stdout)
    assert (answer["solutions"], answer["scale"]) == ([], "log(y)")
    assert answer["range"] == pytest.approx(np.log(2) * np.array([-1, 19.25]))
    assert "--original" in done.stderr


def test_dates_go_in_and_come_out_as_iso(run):
    data = {"t": DAYS, "a=b": X % 2, "g": list("pqrpqrpqr"), "y": 2 * X + X % 2}
    model = invert, "y ~ t + `a=b` + g", data
    done = run(*model, 6, "--at", "a=b=1", "--at", "g=q", "--json")
    (found,) = json.loads(done.stdout)["solutions"]
    assert found["x"] == found["lower"] == found["upper"] == "2024-03-03T12:00:00"
    assert run(*model, 4.5, "--at", "t=2024-03-03", "--at", "g=q").stdout.startswith("a=b = 0.5 ")
    for mistake, message in [("nope=1", "NAME=VALUE"), ("a=b=one", "give a number")]:
        with pytest.raises(bf.BasisfitError, match=message):
            run(*model, 6, "--at", mistake)


def test_after_a_lasso_the_bounds_are_null(run):
    done = run(invert, "y ~ x", {"x": X, "y": X}, 4, "--json", penalty=bf.Lasso(1))
    (found,) = json.loads(done.stdout)["solutions"]
    assert (found["x"], found["lower"], found["upper"]) == (pytest.approx(4), None, None)
    assert "no interval is valid" in done.stderr


def test_export_takes_the_language_from_the_suffix(run, tmp_path):
    run(export, "y ~ x", {"x": X, "y": 1 + 2 * X}, "-o", tmp_path / "line.py")
    namespace = {}
    exec((tmp_path / "line.py").read_text(), namespace)
    assert namespace["predict"](10) == pytest.approx(21)
    with pytest.raises(bf.BasisfitError, match="name a language"):
        run(export, "y ~ x", {"x": X, "y": X})


def test_a_formula_is_explained_on_standard_error(run):
    done = run(export, "log(y) ~ t", {"t": DAYS, "y": 1 + X}, "excel")
    assert done.stdout.startswith("=")
    assert "A2 is to hold 't', as its date less DATE(1970,1,1)" in done.stderr
    assert "scale of log(y)" in done.stderr
