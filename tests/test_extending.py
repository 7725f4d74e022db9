"""A term or a noise that the source knows nothing of works everywhere, once it is registered."""

from dataclasses import dataclass, replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from export import engines
from numpy.testing import assert_allclose, assert_array_equal

import basisfit as bf
from basisfit._plain import storable
from basisfit.bases.basis import Family
from basisfit.bases.formula import FAMILIES
from basisfit.bases.symbolic import SymbolicTerm
from basisfit.bases.term import PenaltyBlock
from basisfit.formula.variable import Variable
from basisfit.noise import NOISE_FAMILIES
from basisfit.noise.family import NoiseFamily, ScoredNoise
from basisfit.report.html import page


@storable("hinges")
@dataclass(frozen=True)
class HingeTerm(SymbolicTerm):
    """φⱼ(x) = max(x − kⱼ, 0), under a ridge."""

    inputs: tuple[Variable, ...]
    knots: tuple[float, ...]
    keyword = "hinges"

    def functions(self, x):
        return [(x - knot).apply("max", 0) for knot in self.knots]

    def penalty_blocks(self):
        return [PenaltyBlock(np.eye(self.size))]


class Hinges(Family):
    keyword = "hinges"
    one_column_at_a_time = True

    def __init__(self, *columns, size=4):
        super().__init__(*columns)
        self.size = size

    def freeze(self, look):
        knots = np.linspace(*look.span(self.variables[0]), self.size, endpoint=False)
        return HingeTerm(self.variables, tuple(knots.tolist()))


@storable("proportional-noise")
@dataclass(frozen=True, eq=False)
class ProportionalNoise(ScoredNoise):
    """The standard deviation is σ times a column."""

    column: str
    keyword = "proportional"

    def law(self, sigma, weighted):
        return f"ε is Gaussian, with standard deviation {sigma} · {self.column}."

    def description(self, sigma):
        return {"column": self.column}

    def at(self, batch):
        return batch[self.column][:, None]

    def standardised(self, sample, z):
        return z / self.at(sample.rows.batch)

    def distribution(self, plain, sigma, at):
        return replace(plain, sd=np.hypot(sigma * at[:, 0], plain.mean_sd))


class Proportional(NoiseFamily):
    keyword = "proportional"

    def __init__(self, option):
        self.column = option

    def estimate(self, plain, refitter):
        weighted = refitter.dataset.map(lambda rows: rows.reweighted(rows.batch[self.column] ** -2))
        state = refitter.refitted(plain, plain.design, weighted, refitter.look.survey)
        noise = ProportionalNoise(self.column, parameters=0.0)
        return noise.attached(state, plain, refitter.dataset)


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(FAMILIES, "hinges", Hinges)
    monkeypatch.setattr("basisfit.noise.NOISE_FAMILIES", [*NOISE_FAMILIES, Proportional])


X, KNOTS = np.linspace(0, 4, 81), np.arange(4)
ROWS = {"x": X, "g": np.resize(["a", "b"], 81), "y": np.abs(X - 2) + np.sin(1e3 * X**2) / 10}
NEW = {"x": np.array([-1, 0.5, 2.25, 6]), "g": np.array(["a", "b", "b", "a"])}


def hinges(x):
    return np.column_stack([np.ones(len(x)), np.maximum(x[:, None] - KNOTS, 0)])


def test_a_new_term_fits_under_its_own_penalty(either_path):
    fit = bf.fit("y ~ hinges(x)", ROWS)
    design, ridge = hinges(X), fit.lam["hinges(x)"] * np.diag([0, 1, 1, 1, 1])
    weights = np.linalg.solve(design.T @ design + ridge, design.T @ ROWS["y"])
    assert_allclose(fit.coef, weights, atol=1e-9)
    assert_allclose(fit.predict(NEW), hinges(NEW["x"]) @ weights)
    assert_allclose(weights, [2, -1, 0, 2, 0], atol=0.15)


def test_a_new_term_has_calculus():
    fit = bf.fit("y ~ hinges(x)", ROWS)
    areas = (np.maximum(3.3 - KNOTS, 0) ** 2 - np.maximum(0.4 - KNOTS, 0) ** 2) / 2
    assert_allclose(fit.integral(0.4, 3.3).mean, np.r_[2.9, areas] @ fit.coef)
    assert_allclose(fit.derivative(NEW).mean, (NEW["x"][:, None] > KNOTS) @ fit.coef[1:])
    assert_allclose([found.x for found in fit.invert(0.5)], [1.5, 2.5], atol=0.05)


@pytest.mark.parametrize("terms", ["hinges(x)", "hinges(exp(x), size=3) * g"])
def test_a_new_term_saves_loads_and_exports(terms, tmp_path):
    fit = bf.fit(f"y ~ {terms}", ROWS)
    fit.save(tmp_path / "model.json")
    loaded = bf.load(tmp_path / "model.json")
    assert_array_equal(loaded.predict(NEW), fit.predict(NEW))
    arguments = list(zip(*(NEW[name].tolist() for name in "xg"[: 1 + ("*" in terms)]), strict=True))
    for language in ("python", "c"):
        (found,) = getattr(engines, language)([(loaded.export(language), arguments, 1)], tmp_path)
        assert_allclose(np.ravel(found), fit.predict(NEW))


def test_a_new_term_plots():
    fit, ax = bf.fit("y ~ hinges(x)", ROWS), plt.subplots()[1]
    fit.plot(ax=ax)
    x, y = max((line.get_xydata() for line in ax.lines), key=len).T
    assert_allclose(y, hinges(x) @ fit.coef)
    for kind in ("terms", "basis", "residuals", "path"):
        assert fit.plot(kind=kind) is not None
    plt.close("all")


FAN = {"x": X + 1, "y": 2 * X + (X + 1) * np.sin(1e3 * X**2) / 10}


def test_a_new_noise_fits_predicts_saves_and_loads(tmp_path):
    bf.fit("y ~ x", FAN, noise="proportional(x)").save(tmp_path / "model.json")
    fit, x = bf.load(tmp_path / "model.json"), FAN["x"]
    line, covariance = np.polyfit(x, FAN["y"], 1, w=1 / x, cov=True)
    assert_allclose(fit.coef, line[::-1])
    variance = np.sum(((FAN["y"] - np.polyval(line, x)) / x) ** 2) / (len(x) - 2)
    assert_allclose(fit.predictive([3]).sd ** 2, 9 * variance + [3, 1] @ covariance @ [3, 1])
    assert fit.noise == {"kind": "proportional", "column": "x"}
    assert fit.aic < bf.fit("y ~ x", FAN).aic


def test_a_new_noise_is_reported_checked_and_plotted():
    fit = bf.fit("y ~ x", FAN, noise="proportional(x)")
    assert "noise: proportional, column x" in repr(fit)
    assert f"{fit.sigma:.4g} · x." in page(fit._state, [], None)
    assert "uneven-noise" not in [note.code for note in fit.check()]
    band = max(fit.plot().collections[:2], key=lambda area: np.ptp(area.get_paths()[0].vertices))
    top = band.get_paths()[0].vertices[:, 1].max()
    assert_allclose(top, fit.predictive([5]).interval()[1])
    plt.close("all")
