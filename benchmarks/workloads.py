"""The jobs that are raced. Each builds its data and returns our call, the peer's, and a check."""

import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import basisfit as bf


@dataclass
class Race:
    """``gap`` takes both results, and gives their difference as a share of the target's sd."""

    ours: Callable
    peer: Callable
    gap: Callable
    tolerance: float = 1e-7
    peer_times_itself: bool = False


@dataclass
class Workload:
    job: str
    peer: str
    target: float | None
    rows: int
    build: Callable


WORKLOADS = {}
GRID = np.linspace(0.01, 0.99, 200)


def workload(job, peer, target, rows):
    def register(build):
        WORKLOADS[build.__name__] = Workload(job, peer, target, rows, build)
        return build

    return register


def curve(rows, outputs=None):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=rows)
    if outputs is None:
        return x, np.sin(12 * x) + rng.normal(0, 0.1, rows)
    return x, np.sin(np.outer(x, range(9, 9 + outputs))) + rng.normal(0, 0.1, (rows, outputs))


def regression(rows, columns, active=None):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(rows, columns)), rng.normal(size=columns)
    weights[active or columns :] = 0
    return x, x @ weights + rng.normal(size=rows)


def apart(ours, theirs):
    return float(np.abs(ours - theirs).max() / np.std(theirs))


def on_grid(fit, function):
    return apart(fit.predict(GRID), function(GRID))


def scipy_spline(x, y, size, weights=None, quantile=False):
    from scipy.interpolate import make_lsq_spline

    order = np.argsort(x)
    x = x[order]
    breaks = np.linspace(x[0], x[-1], size - 2)
    if quantile:
        breaks = x[np.linspace(0, len(x) - 1, size - 2).astype(int)]
    roots = None if weights is None else np.sqrt(weights[order])
    knots = np.r_[[x[0]] * 3, breaks, [x[-1]] * 3]
    return make_lsq_spline(x, y[order], knots, w=roots, method="norm-eq")


def waves(x, harmonics):
    angles = np.outer(2 * np.pi * x, np.arange(1, harmonics + 1))
    return np.column_stack([np.ones(len(x)), np.cos(angles), np.sin(angles)])


def normal_equations(design, y):
    return np.linalg.solve(design.T @ design, design.T @ y)


SCIPY = "argsort + scipy `make_lsq_spline`"


@workload("Spline of 64", SCIPY, 20, 2_000_000)
def spline(rows):
    x, y = curve(rows)
    return Race(
        lambda: bf.fit(bf.Spline(size=64), x, y, penalty=None),
        lambda: scipy_spline(x, y, 64),
        on_grid,
    )


@workload("Degree 20", "numpy `Chebyshev.fit`", 80, 2_000_000)
def polynomial(rows):
    x, y = curve(rows)
    return Race(
        lambda: bf.fit(bf.Polynomial(degree=20), x, y),
        lambda: np.polynomial.Chebyshev.fit(x, y, 20),
        on_grid,
    )


@workload("32 harmonics", "numpy normal equations", 55, 1_000_000)
def fourier(rows):
    x, y = curve(rows)
    return Race(
        lambda: bf.fit(bf.Fourier(period=1, harmonics=32), x, y),
        lambda: normal_equations(waves(x, 32), y),
        lambda fit, weights: apart(fit.predict(GRID), waves(GRID, 32) @ weights),
    )


@workload("8 splines of 20, a λ each", "mgcv `bam(discrete=TRUE)`", 15, 1_000_000)
def additive(rows):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(rows, 8))
    y = np.sin(x * np.arange(2, 10)).sum(1) + rng.normal(0, 0.5, rows)

    def mgcv():
        with tempfile.TemporaryDirectory() as folder:
            np.column_stack([x, y]).tofile(path := Path(folder, "rows"))
            command = ["Rscript", Path(__file__).with_name("additive.R"), path, str(rows)]
            seconds, *fitted = map(float, subprocess.check_output(command).split())
        return seconds, np.array(fitted)

    return Race(
        lambda: bf.fit(bf.Spline(size=20), x, y),
        mgcv,
        lambda fit, fitted: apart(fit.predict(x[: len(fitted)]), fitted),
        tolerance=0.02,  # mgcv rounds each input to a thousand values
        peer_times_itself=True,
    )


@workload("256 Gaussians in 8 inputs, ridge", "scikit-learn `rbf_kernel` + `Ridge`", 3.5, 300_000)
def gaussian(rows):
    from sklearn.linear_model import Ridge
    from sklearn.metrics.pairwise import rbf_kernel

    x, y = regression(rows, 8)
    centres, width = x[:256], 2.0

    def features(points):
        return rbf_kernel(points, centres, gamma=0.5 / width**2)

    return Race(
        lambda: bf.fit(bf.Gaussian(centers=centres, width=width), x, y, penalty=bf.Ridge(1)),
        lambda: Ridge(1, solver="cholesky", copy_X=False).fit(features(x), y),
        lambda fit, peer: apart(fit.predict(x[:999]), peer.predict(features(x[:999]))),
    )


@workload("100 columns, with standard errors", 'scikit-learn `Ridge("cholesky")`', 2, 500_000)
def dense(rows):
    from sklearn.linear_model import Ridge

    x, y = regression(rows, 100)

    def ours():
        fit = bf.fit(bf.Linear(), x, y)
        return fit.coef, fit.stderr

    return Race(
        ours,
        lambda: Ridge(1e-9, solver="cholesky").fit(x, y),
        lambda found, peer: apart(found[0][1:], peer.coef_),
    )


@workload("Lasso, 200 columns, 100 λ, 10 folds", "scikit-learn `LassoCV`", 35, 200_000)
def lasso(rows):
    from sklearn.linear_model import LassoCV

    x, y = regression(rows, 200, active=20)
    return Race(
        lambda: bf.fit(bf.Linear(), x, y, penalty=bf.Lasso("cv")),
        lambda: LassoCV(cv=10, eps=1e-4, n_jobs=-1).fit(x, y),
        lambda fit, peer: apart(fit.predict(x[:999]), peer.predict(x[:999])),
        tolerance=0.01,  # the folds differ
    )


@workload("LMS, 32 columns", "scikit-learn `SGDRegressor.partial_fit`", 4, 1_000_000)
def lms(rows):
    from sklearn.linear_model import SGDRegressor

    x, y = regression(rows, 32)
    options = {"penalty": None, "learning_rate": "constant", "eta0": 1e-3, "shuffle": False}

    def ours():
        learner = bf.Online(bf.Linear(), rule=bf.LMS(1e-3))
        learner.update(x, y)
        return learner.coef

    return Race(
        ours,
        lambda: SGDRegressor(**options).partial_fit(x, y),
        lambda coef, peer: apart(coef[1:], peer.coef_),
    )


@workload("RLS, 32 columns", "padasip", 20, 50_000)
def rls(rows):
    from padasip.filters import FilterRLS

    x, y = regression(rows, 32)

    def ours():
        learner = bf.Online(bf.Linear(), rule=bf.RLS(forget=0.999), intercept=False)
        learner.update(x, y)
        return learner.coef

    def padasip():
        peer = FilterRLS(32, mu=0.999, w="zeros")
        peer.run(y, x)
        return peer.w

    return Race(ours, padasip, apart, tolerance=1e-4)


@workload("Spline prediction", "scipy `BSpline`", 3, 2_000_000)
def prediction(rows):
    x, y = curve(rows)
    fit, peer = bf.fit(bf.Spline(size=64), x, y, penalty=None), scipy_spline(x, y, 64)
    return Race(lambda: fit.predict(x), lambda: peer(x), apart)


@workload("Spline of 64, weights", SCIPY, None, 2_000_000)
def weighted(rows):
    x, y = curve(rows)
    weights = np.random.default_rng(1).uniform(0.5, 2, rows)
    return Race(
        lambda: bf.fit(bf.Spline(size=64), x, y, weights=weights, penalty=None),
        lambda: scipy_spline(x, y, 64, weights),
        on_grid,
    )


@workload("Spline of 64, quantile knots", SCIPY, None, 2_000_000)
def quantile(rows):
    x, y = curve(rows)
    x = x**2
    return Race(
        lambda: bf.fit(bf.Spline(size=64, knots="quantile"), x, y, penalty=None),
        lambda: scipy_spline(x, y, 64, quantile=True),
        on_grid,
        tolerance=0.005,  # our quantiles are a sample's
    )


@workload("Default spline, choosing size and λ", f"{SCIPY}, size 64", None, 2_000_000)
def default(rows):
    x, y = curve(rows)
    return Race(lambda: bf.fit(bf.Spline(), x, y), lambda: scipy_spline(x, y, 64), on_grid, 0.005)


@workload("Spline of 64, 4 outputs", SCIPY, None, 2_000_000)
def outputs(rows):
    x, y = curve(rows, outputs=4)
    return Race(
        lambda: bf.fit(bf.Spline(size=64), x, y, penalty=None),
        lambda: scipy_spline(x, y, 64),
        on_grid,
    )


@workload("Trend + season + category", "numpy normal equations", None, 1_000_000)
def mixed(rows):
    import pandas as pd
    from scipy.interpolate import BSpline

    x, y = curve(rows)
    codes = np.random.default_rng(1).integers(12, size=rows)
    frame = pd.DataFrame(
        {"x": x, "g": pd.Categorical.from_codes(codes, list("abcdefghijkl")), "y": y}
    )
    formula = "y ~ spline(x, size=20, domain=(0, 1)) + fourier(x, period=0.01, harmonics=4) + g"

    def design(used):
        trend = BSpline.design_matrix(x[used], np.arange(-3, 21) / 17, 3).toarray()
        return np.hstack([trend, waves(100 * x[used], 4)[:, 1:], np.eye(12)[codes[used], 1:]])

    return Race(
        lambda: bf.fit(formula, frame, penalty=None),
        lambda: normal_equations(design(slice(None)), y),
        lambda fit, weights: apart(fit.predict(frame[:999]), design(slice(999)) @ weights),
    )


@workload("1,000 outputs on a spline of 20", "numpy `lstsq`, no noise covariance", 1, 10_000)
def many_outputs(rows):
    from scipy.interpolate import BSpline

    x, y = curve(rows, outputs=1000)

    def design(at):
        return BSpline.design_matrix(at, np.arange(-3, 21) / 17, 3).toarray()

    return Race(
        lambda: bf.fit(bf.Spline(size=20, domain=(0, 1)), x, y, penalty=None),
        lambda: np.linalg.lstsq(design(x), y)[0],
        lambda fit, weights: apart(fit.predict(GRID), design(GRID) @ weights),
    )
