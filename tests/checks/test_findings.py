"""What a finding says, and the data that must not give one."""

import re
from functools import partial

import numpy as np
import pytest
from checks import scenarios
from checks.scenarios import FAULTY, ar1, fan, gaussian, spoiled, two_branches, wave

import basisfit as bf

pytestmark = pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def codes(fit, *data):
    return [note.code for note in fit.check(*data)]


@pytest.mark.parametrize(
    ("scenario", "remedy"),
    [
        ("two branches", "noise='mixture'"),
        ("inverse problem", "noise='mixture'"),
        ("noisy category", "as wide where g is 'r' as"),
        ("one of twelve outputs", "noise='varying'"),
        ("ar1, shuffled", "in the order of x"),
        ("ar1, several inputs", "in the order of the rows"),
        ("5% wild", "noise='student'"),
        ("line through a parabola", "use 'y ~ spline(x)'"),
        ("small spline", "use 'y ~ spline(x)'"),
        ("step", "use 'y ~ spline(x"),
        ("curve in one of several", "use 'y ~ spline(a) + spline(b) + c + g'"),
        ("interaction", "b * c"),
        ("few harmonics", "harmonics=3)"),
        ("no season", "y ~ t + fourier(t, period=12"),
    ],
)
def test_a_finding_says_where_the_fault_is_or_what_to_do(scenario, remedy, rng):
    make, code = FAULTY[scenario]
    (note,) = make(rng, 400).check()
    assert note.code == code
    assert remedy in note.message


def test_the_evidence_is_the_simulations(rng):
    (note,) = scenarios.line(rng, 2000, noise=ar1).check()
    assert float(re.search(r"about ([\d.]+),", note.message)[1]) == pytest.approx(0.7, abs=0.05)
    (note,) = scenarios.line(rng, 2000, noise=two_branches).check()
    assert float(re.search(r"about ([\d.]+) ", note.message)[1]) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("noise", [gaussian, two_branches, fan, ar1, spoiled])
def test_units_and_offsets_change_nothing(noise, rng):
    x = np.linspace(0, 1, 200)
    y = x + 0.2 * noise(rng, x)
    expected = codes(bf.fit(bf.Linear(), x, y))
    assert bool(expected) == (noise is not gaussian)
    assert codes(bf.fit(bf.Linear(), 1e-40 * x, 1e90 * y)) == expected
    assert codes(bf.fit(bf.Linear(), 1.8e9 + 60 * x, 1e-90 * (y + 1e6))) == expected


@pytest.mark.parametrize("rows", [3, 20, 300])
@pytest.mark.parametrize("curve", [np.zeros_like, np.ones_like, lambda x: 1e9 + x, np.square])
@pytest.mark.parametrize("term", ["poly(x, 2)", "spline(x)"])
def test_an_exact_fit_raises_no_alarm(term, curve, rows):
    x = np.linspace(0, 1, rows)
    assert bf.fit(f"y ~ {term}", {"x": x, "y": curve(x)}).check() == ()


def test_without_noise_only_the_cause_is_named(rng):
    x = rng.random(200)
    assert codes(bf.fit(bf.Polynomial(degree=3), x, wave(x))) == ["basis-too-small"]
    assert codes(bf.fit(bf.Linear(), x, x + 50 * (np.arange(200) == 17))) == ["outliers"]


def test_rows_sorted_by_the_target_are_not_correlated(rng):
    x = rng.integers(0, 10, 400)
    y = x + 3 * gaussian(rng, x)
    for order in (np.argsort(y), np.lexsort([y, x])):
        assert codes(bf.fit(bf.Linear(), x[order], y[order])) == []


def test_branches_listed_one_after_the_other_are_still_branches(rng):
    x = np.tile(np.linspace(0, 1, 100), 2)
    y = wave(x) + np.repeat([-0.5, 0.5], 100) + 0.05 * gaussian(rng, x)
    assert codes(bf.fit(bf.Spline(), x, y)) == ["multimodal"]


def test_many_rows_raise_no_alarm_about_trifles_and_still_show_faults(rng):
    x = np.linspace(0, 1, 300_000)
    shocks = rng.standard_t(15, len(x))
    trifling = (shocks + 0.05 * np.roll(shocks, 1)) * (1 + 0.15 * x) + 0.15 * wave(x)
    assert codes(bf.fit(bf.Linear(), x, trifling)) == []
    assert codes(bf.fit(bf.Linear(), x, shocks + np.roll(shocks, 1))) == ["autocorrelated"]
    assert codes(bf.fit(bf.Linear(), x, shocks + 2 * wave(x))) == ["basis-too-small"]
    assert codes(bf.fit(bf.Linear(), x, two_branches(rng, x))) == ["multimodal"]


def test_a_fault_is_found_among_many_inputs(rng):
    data = {f"x{j}": rng.normal(size=500) for j in range(40)}
    data["y"] = data["x0"] + data["x31"] ** 2 + rng.normal(size=500)
    (note,) = bf.fit("y ~ .", data).check()
    assert "use 'y ~ . + spline(x31)'" in note.message


def test_a_loaded_fit_finds_the_same_in_the_data(rng, tmp_path):
    x = rng.random(200)
    data = {"x": x, "y": x + fan(rng, x)}
    fit = bf.fit("y ~ x", data)
    fit.save(tmp_path / "model.json")
    assert codes(fit) == ["uneven-noise"]
    assert bf.load(tmp_path / "model.json").check(data) == fit.check()


@pytest.mark.parametrize(
    ("noise", "remedy"),
    [(fan, "varying"), (spoiled, "student"), (ar1, "ar1"), (two_branches, "mixture")],
)
def test_the_remedy_clears_the_finding(noise, remedy):
    fitted = partial(scenarios.one_input, n=300, layout="even", noise=noise)
    (note,) = fitted(np.random.default_rng(1)).check()
    assert f"noise='{remedy}'" in note.message
    assert fitted(np.random.default_rng(1), remedy=remedy).check() == ()


def test_a_remedy_does_not_hide_another_fault(rng):
    assert codes(scenarios.line(rng, 400, noise=ar1, remedy="varying")) == ["autocorrelated"]


def test_the_motorcycle_data_have_uneven_noise_and_no_outliers(public_data):
    assert codes(bf.fit("accel ~ spline(times)", public_data / "mcycle.csv")) == ["uneven-noise"]


@pytest.mark.parametrize("trend", ["poly(date, 2)", "spline(date, size=100)"])
def test_the_noise_of_carbon_dioxide_is_correlated(trend, public_data):
    formula = f"co2 ~ {trend} + fourier(date, period='1y', harmonics=3)"
    found = codes(bf.fit(formula, public_data / "co2.csv"))
    assert "autocorrelated" in found
    assert "basis-too-small" not in found
