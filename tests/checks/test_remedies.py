"""A finding's remedy can be pasted, runs, and removes it; and remedies never lead back."""

import ast
import json
import pickle
import re
import shlex
from functools import partial

import numpy as np
import polars as pl
import pytest
from checks import scenarios
from checks.scenarios import FAULTY, gaussian, spoiled, wave
from scipy.stats import ttest_ind

import basisfit as bf
from basisfit.cli import app

pytestmark = pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning")
MOST_STEPS = 8


def pasted(finding):
    """The arguments that a reader gets by pasting the end of the message into a call."""
    text = re.sub(r"(?<=.) with (?=\w+=)", ", ", finding.message.rpartition("; use ")[2])
    call = ast.parse(f"fit({text})", mode="eval").body
    model = {"model": call.args[0].value} if call.args else {}
    return model | {option.arg: option.value.value for option in call.keywords}


def follow(arguments, every=True):
    """Take the first remedy until nothing is found. With ``every``, try the others at the start."""
    path = [arguments]
    findings = bf.fit(**arguments).check()
    while findings:
        results = []
        for finding in findings if every and len(path) == 1 else findings[:1]:
            assert "no change" not in finding.message
            assert pasted(finding) == finding.remedy
            results.append(bf.fit(**path[-1] | finding.remedy).check())
            assert finding.code not in [one.code for one in results[-1]], finding
        path.append(path[-1] | findings[0].remedy)
        findings = results[0]
        assert len(path) <= MOST_STEPS
    steps = [repr({key: step[key] for key in step.keys() - {"data", "y"}}) for step in path]
    assert len(set(steps)) == len(steps)
    return path[-1]


@pytest.fixture
def call_of(monkeypatch):
    """The arguments with which a scenario calls `fit`."""

    def arguments(scenario, rows=300):
        with monkeypatch.context() as patch:
            names = ("model", "data", "y")
            patch.setattr(bf, "fit", lambda *first, **rest: dict(zip(names, first)) | rest)  # noqa: B905
            return scenario(np.random.default_rng(0), rows)

    return arguments


# A mixture is slow, and test_findings.py fits one. An output of a matrix has no column to name.
@pytest.mark.parametrize(
    "name", [name for name in FAULTY if FAULTY[name][1] != "multimodal" and "outputs" not in name]
)
def test_the_remedy_for_a_planted_fault_removes_it(name, call_of):
    follow(call_of(FAULTY[name][0]), every=False)


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("missed peak", {"model": "y ~ spline(x)"}),
        ("counts", {"model": "sqrt(y) ~ spline(x)"}),
        ("growth", {"model": "log(y) ~ spline(x)"}),
        ("subjects left out", {"model": "y ~ t + treated + random(subject)"}),
        ("slopes left out", {"model": "y ~ t + treated + random(subject) + random(subject, t)"}),
        ("ar1 in subjects", {"noise": "ar1(t, within=subject)"}),
        ("ar1, idle columns", {"noise": "ar1"}),
        ("sigma, wild rows", {"noise": "student", "sigma": None}),
        ("equation, no floor", {"model": "y = a*exp(-x/tau) + c"}),
        ("wrong point", {"through": None}),
        ("wrong shape", {"model": "y ~ spline(x)"}),
        ("by, a curve", {"model": "y ~ spline(x)"}),
    ],
)
def test_the_remedy_is_the_model_that_made_the_rows(name, remedy, rng):
    assert FAULTY[name][0](rng, 300).check()[0].remedy == remedy


@pytest.mark.parametrize(("start", "slope"), [(1, "t"), (148, "t - 150"), (-32, "t + 30")])
def test_random_slopes_are_advised_from_an_origin_near_the_rows(start, slope, rng):
    subject, step = np.divmod(np.arange(300), 5)
    levels, slopes = rng.normal(size=(2, 60))[:, subject]
    y = 2 * levels + slopes * (step - 2) + rng.normal(0, 0.3, 300)
    rows = {"subject": subject, "t": start + step, "y": y}
    remedy = bf.fit("y ~ t + random(subject)", rows).check()[0].remedy["model"]
    assert remedy == f"y ~ t + random(subject) + random(subject, {slope})"
    assert "clustered" not in [finding.code for finding in bf.fit(remedy, rows).check()]


def test_the_advised_slopes_leave_the_effect_of_ozone_as_a_t_test_finds_it(public_data):
    rows = pl.read_csv(public_data / "groups" / "sitka.csv")
    first = bf.fit("size ~ spline(Time, by=treat) + random(tree)", rows)
    fit = bf.fit(first.check()[0].remedy["model"], rows)
    gap = fit.difference({"treat": "ozone", "Time": 258}, {"treat": "control", "Time": 258})
    ozone, control = (rows.filter(Time=258, treat=name)["size"] for name in ("ozone", "control"))
    expected = ttest_ind(ozone, control).confidence_interval(0.95)
    assert np.ravel(gap.interval(0.95)) == pytest.approx(tuple(expected), abs=0.03)


def test_one_transform_answers_a_curve_and_its_uneven_noise(rng):
    findings = scenarios.growth(rng, 300, "x").check()
    assert len(findings) > 1
    assert {finding.remedy["model"] for finding in findings} == {"log(y) ~ x"}


def test_a_model_too_large_to_try_is_advised_without_a_refit(rng, monkeypatch):
    x = np.linspace(0, 1, 3000)
    rows = {"x": x, "y": wave(x) + scenarios.ar1(rng, x)}
    fit = bf.fit("y ~ spline(x, size=700)", rows)
    monkeypatch.setattr("basisfit.analysis.checks.trials.fit_request", None)
    assert [finding.remedy for finding in fit.check()] == [{"noise": "ar1"}]


def test_a_part_joins_the_noise_and_takes_no_others_place(call_of):
    assert set(follow(call_of(FAULTY["fan and wild rows"][0]))["noise"].split(" + ")) == {
        "student",
        "varying",
    }


def test_an_input_that_repeats_is_not_advised_as_a_time(rng):
    x = np.sort(rng.integers(100, size=400))
    rows = {"x": x, "y": x / 50 + scenarios.ar1(rng, x)}
    assert follow({"model": "y ~ x", "data": rows})["noise"] == "ar1()"


def test_one_of_several_outputs_gets_its_noise_alone(rng):
    x = rng.random(300)
    rows = {"x": x, "a": x + gaussian(rng, x), "b": x + spoiled(rng, x)}
    last = follow({"model": "a + b ~ .", "data": rows})
    assert (last["model"], last["noise"]) == ("b ~ x", "student")


@pytest.fixture
def sites(rng):
    x, site = rng.random(300), rng.integers(12, size=300)
    return {"x": x, "site id": site, "y": x + rng.normal(size=12)[site] + gaussian(rng, x)}


def test_a_group_is_found_in_any_data_that_has_it(sites, tmp_path):
    expected = [{"model": "y ~ x + random(`site id`)"}]
    pl.DataFrame(sites).write_csv(path := tmp_path / "rows.csv")
    for data in (sites, path, pl.DataFrame(sites), pl.DataFrame(sites).to_pandas()):
        for where in (None, "x > 0.2"):
            assert [f.remedy for f in bf.fit("y ~ x", data, where=where).check()] == expected
    bf.fit("y ~ x", path).save(tmp_path / "model.json")
    assert [f.remedy for f in bf.load(tmp_path / "model.json").check(path)] == expected


def test_data_that_has_changed_or_gone_is_not_searched_for_groups(sites, tmp_path):
    pl.DataFrame(sites).write_csv(path := tmp_path / "rows.csv")
    from_file, from_memory = bf.fit("y ~ x", path), bf.fit("y ~ x", sites)
    assert pickle.loads(pickle.dumps(from_memory)).check() == ()
    sites["y"] += 1
    assert from_memory.check() == ()
    path.unlink()
    assert {finding.code for finding in from_file.check()} <= {"clustered"}


def test_counts_are_no_group_even_if_given_apart_from_their_column(call_of):
    call = call_of(scenarios.tabulated, 100)
    assert bf.fit(**call | {"data": call["data"] | {"n": call["counts"]}}).check() == ()


def test_an_automatic_model_of_rows_with_gaps_is_checked(rng):
    a, b = rng.random((2, 300))
    y = wave(a) + b + 0.2 * spoiled(rng, a)
    b[::15] = np.nan
    assert follow({"model": "y ~ auto()", "data": {"a": a, "b": b, "y": y}})["noise"] == "student"


def test_a_count_that_was_left_out_is_advised_as_a_line(rng):
    rows = {"x": rng.random(300), "age": rng.integers(20, 60, 300)}
    rows["y"] = rows["x"] + rows["age"] / 10 + rng.normal(size=300)
    assert follow({"model": "y ~ x", "data": rows})["model"] == "y ~ x + age"


def test_a_model_with_no_formula_still_gets_advice(rng):
    x = rng.random(200)
    basis = bf.Function(lambda x: x[:, None] if x.ndim == 1 else x, "x")
    follow({"model": basis, "data": {"x": x, "y": wave(x) + 0.1 * gaussian(rng, x)}, "y": "y"})


@pytest.mark.parametrize(
    "scenario",
    [
        partial(scenarios.panel, terms=scenarios.RANDOM, rho=0.6, length=15),
        scenarios.growth,
        partial(scenarios.devices, curve=scenarios.parabola),
    ],
)
def test_the_command_line_advises_in_its_own_words(scenario, call_of, tmp_path, capsys):
    def run(model, *flags):
        with pytest.raises(SystemExit) as stop:
            app(["fit", str(path), model, *by, "--strict", *flags])
        return stop.value.code or 0, capsys.readouterr().out

    call = call_of(scenario)
    pl.DataFrame(call["data"]).write_csv(path := tmp_path / "rows.csv")
    by = ["--by", call["by"]] if "by" in call else []
    status, report = run(call["model"])
    advice = re.search(r"^  use (.*)$", report, re.MULTILINE)[1]
    finding = json.loads(run(call["model"], "--json")[1])["check"][0]
    assert status == 3
    assert finding["message"].endswith(f"; use {advice}")
    assert finding["remedy"] == bf.fit(**call).check()[0].remedy
    words = shlex.split(advice)
    assert run(*[call["model"]] * words[0].startswith("--"), *words)[0] == 0


TABLES = ("ames", "bike", "concrete", "insurance", "kin8nm", "power_plant", "yacht")
SERIES = ("air_passengers", "bike_sharing", "co2", "uk_driver_deaths", "wp_log_peyton_manning")
PUBLIC = {
    **{f"tables/{name}": "{} ~ ." for name in TABLES},
    **{f"series/{name}": "y ~ ds" for name in (*SERIES, "yosemite_temps")},
    "diamonds": "price ~ .",
    "groups/sleepstudy": "Reaction ~ Days",
    "groups/sitka": "size ~ spline(Time) + treat",
    "groups/penicillin": "diameter ~ sample",
}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_remedies_work_on_public_data(name, public_data):
    rows = pl.read_csv(public_data / f"{name}.csv", infer_schema_length=None)
    if name.startswith("series"):
        rows = rows.head(240)
    else:  # few enough rows and columns for every remedy to be quick
        rows = rows.gather_every(len(rows) // 320 + 1)
        rows = rows.select(*rows.columns[:-1][:12], rows.columns[-1])
    follow({"model": PUBLIC[name].format(rows.columns[-1]), "data": rows})


@pytest.mark.parametrize(
    ("name", "formula", "remedy"),
    [
        ("series/air_passengers", "y ~ trend(ds) + season(ds)", "log(y) ~ trend(ds) + season(ds)"),
        ("groups/penicillin", "diameter ~ sample", "diameter ~ sample + random(plate)"),
        (
            "groups/sleepstudy",
            "Reaction ~ Days",
            "Reaction ~ Days + random(Subject)",
        ),
    ],
)
def test_public_data_gets_its_textbook_model(name, formula, remedy, public_data):
    assert bf.fit(formula, public_data / f"{name}.csv").check()[0].remedy == {"model": remedy}
