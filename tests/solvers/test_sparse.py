"""The solvers for the lasso, the elastic net and Σ|w|^q."""

import itertools

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import ElasticNet, lars_path

import basisfit as bf
from basisfit.solvers.sparse import (
    active_set,
    elastic_net_path,
    largest_lam,
    lasso_bends,
    local_minimum,
    lq_path,
    newton,
    sweep,
)

KINDS = ["plain", "correlated", "duplicates", "indicators", "wide", "bumps", "powers", "units"]
POWERS = [0.05, 0.5, 0.99, 1, 1.01, 1.5, 2, 3, 10, 50]
seeds = st.integers(0, 10_000)


def reduced(columns, y):
    """The triangular factor of the centred data, as a design and a target."""
    both = np.column_stack([columns, y])
    factor = np.linalg.qr(both - both.mean(axis=0), mode="r")
    return factor[:, :-1], factor[:, -1]


def generated(kind, seed, width=8):
    random = np.random.default_rng(seed)
    rows = width // 2 if kind == "wide" else 4 * width
    columns, x = random.normal(size=(rows, width)), np.linspace(0, 1, rows)[:, None]
    if kind == "ties":
        return random.integers(-1, 2, (width - 1, width)) * 1.0, np.ones(width - 1)
    if kind == "correlated":
        columns = 0.3 * columns + random.normal(size=(rows, 2)) @ random.normal(size=(2, width))
    if kind == "duplicates":
        columns[:, 1], columns[:, 2], columns[:, -1] = columns[:, 0], 0, -2 * columns[:, 3]
    if kind == "indicators":
        columns = np.eye(width)[np.arange(rows) % width]
    y = columns @ random.normal(size=width) + random.normal(size=rows)
    if kind == "units":
        columns *= 10 ** random.uniform(-20, 20, width)
    if kind in ("bumps", "powers"):
        y = np.sin(6 * x[:, 0]) + 0.1 * random.normal(size=rows)
        bumps = np.exp(-((x - np.linspace(0, 1, width)) ** 2) / (2 * 0.4**2))
        columns = bumps if kind == "bumps" else (1 + x) ** np.arange(1, width + 1)
    return reduced(columns, y)


problems = st.builds(generated, st.sampled_from([*KINDS, "ties"]), seeds, st.integers(5, 12))


def objective(design, target, weights, lam, q):
    return np.sum((target - design @ weights) ** 2) / 2 + lam / 2 * np.sum(np.abs(weights) ** q)


def pulls(design, target, weights):
    """Aᵀr, and how much of it rounding may account for."""
    norms = np.linalg.norm(design, axis=0)
    slack = 1e-13 * norms * (np.linalg.norm(target) + norms @ np.abs(weights))
    return design.T @ (target - design @ weights), slack


@pytest.fixture(scope="module")
def diabetes(public_data):
    table = np.loadtxt(public_data / "diabetes.csv", delimiter=",", skiprows=1)
    table -= table.mean(axis=0)
    return reduced(table[:, :-1] / np.linalg.norm(table[:, :-1], axis=0), table[:, -1])


def test_diabetes_lasso(diabetes):
    path = elastic_net_path(*diabetes, [200.0], 1.0)
    expected = [0, -54.5896, 509.8091, 222.5164, 0, 0, -154.6229, 0, 447.6816, 0]
    assert_allclose(path.weights[0], expected, atol=5e-5)
    assert np.count_nonzero(path.weights) == path.edf[0] == 5
    assert objective(*diabetes, path.weights[0], 200, 1) == pytest.approx(805850.372, abs=5e-4)


def test_diabetes_elastic_net(diabetes):
    expected = [0, -10.3504, 283.0162, 167.2391, 0, 0, -113.0290, 85.4576, 244.6182, 82.9115]
    assert_allclose(elastic_net_path(*diabetes, [201.0], 200 / 201).weights[0], expected, atol=5e-5)


def test_diabetes_bends(diabetes):
    expected = [1898.8705, 1778.6276, 905.7914, 632.1468, 260.2591, 177.5686, 137.9296, 39.9623]
    expected += [10.9551, 10.1765, 4.3645, 2.6209]
    assert_allclose(lasso_bends(*diabetes), expected, atol=5e-5)


@pytest.mark.parametrize(
    ("lam", "size", "best"), [(500, 6, 664470.391), (2000, 5, 736682.192), (8000, 2, 906964.341)]
)
def test_diabetes_square_root_penalty_reaches_the_best_support(diabetes, lam, size, best):
    for lams in ([lam], lam * 1.2 ** np.arange(20, -21, -1)):
        weights = lq_path(*diabetes, lams, 0.5).weights[len(lams) // 2]
        assert objective(*diabetes, weights, lam, 0.5) <= best + 5e-4
        assert np.count_nonzero(weights) == size


def test_the_meaning_of_lambda():
    corners = np.array([[1.0, 1], [1, -1], [-1, 1], [-1, -1]])
    problem = reduced(corners, 100 + corners @ [4, 3])
    assert_allclose(lq_path(*problem, [1.0], 1).weights, [[3.875, 2.875]])
    assert_allclose(lq_path(*problem, [1.0], 2).weights, [[3.2, 2.4]])


def test_lasso_on_correlated_powers():
    x = np.linspace(1, 2, 21)
    weights = lq_path(*reduced(np.column_stack([x, x**2, x**3]), x**2), [2e-4], 1).weights[0]
    assert weights[0] == 0
    assert_allclose(weights[1:], [0.999542553307, 0.000194501492], atol=1e-12, rtol=0)


@pytest.mark.parametrize("mix", [1, 0.999, 0.5, 0.01])
@settings(max_examples=10)
@given(problem=problems)
def test_elastic_net_meets_its_optimality_conditions(problem, mix):
    lams = largest_lam(*problem, 1, mix) * np.array([1, 0.5, 0.1, 1e-2, 1e-5, 1e-10, 1e-30])
    path = elastic_net_path(*problem, lams, mix)
    assert path.converged.all()
    assert not path.weights[0].any()
    for lam, weights in zip(lams, path.weights, strict=True):
        pull, slack = pulls(*problem, weights)
        pull -= lam * (1 - mix) * weights
        assert np.all(np.abs(pull) <= lam * mix / 2 + slack)
        assert np.all((np.abs(pull - lam * mix / 2 * np.sign(weights)) <= slack)[weights != 0])


@pytest.mark.parametrize("q", [1.01, 1.5, 3, 10, 50])
@settings(max_examples=10)
@given(problem=problems)
def test_convex_powers_meet_their_optimality_conditions(problem, q):
    lams = largest_lam(*problem, q) * np.array([1, 1e-1, 1e-3, 1e-5]) ** min(q, 30)
    lams = lams[lams > 1e-280]
    path = lq_path(*problem, lams, q)
    assert path.converged.all()
    for lam, weights in zip(lams, path.weights, strict=True):
        pull, slack = pulls(*problem, weights)
        with np.errstate(divide="ignore"):
            slope = np.exp(np.log(lam * q / 2) + (q - 1) * np.log(np.abs(weights)))
        underflow = np.where(weights == 0, lam * q / 2 * 1e-279 ** (q - 1), 0)
        assert np.all(np.abs(pull - np.sign(weights) * slope) <= slack + 1e-8 * slope + underflow)


@pytest.mark.parametrize(
    ("kind", "q"), list(zip([*KINDS, "ties"], [0.05, 0.5, 0.99] * 3, strict=True))
)
def test_concave_powers_stop_at_a_local_minimum(kind, q):
    design, target = generated(kind, 0)
    lams = largest_lam(design, target, q) * np.geomspace(1, 1e-5, 17)
    path = lq_path(design, target, lams, q)
    assert path.converged.all()
    assert not path.weights[0].any()
    for lam, weights in zip(lams, path.weights, strict=True):
        used = weights != 0
        pull, slack = pulls(design[:, used], target, weights[used])
        slope = lam * q / 2 * np.abs(weights[used]) ** q / weights[used]
        assert np.all(np.abs(pull - slope) <= slack + 1e-8 * np.abs(slope))
        norms = np.linalg.norm(design[:, used], axis=0)
        hessian = design[:, used].T @ design[:, used] + np.diag((q - 1) * slope / weights[used])
        assert np.all(np.linalg.eigvalsh(hessian / np.outer(norms, norms)) > -1e-12)


def brute_force(design, target, lam, q):
    """The least objective over every support, each solved by reweighted ridge regression."""
    width = design.shape[1]
    scales = 1e3 * np.array(list(itertools.product([0, 1], repeat=width)))
    for _ in range(200):
        systems = scales[:, :, None] * (design.T @ design) * scales[:, None] + np.eye(width)
        weights = scales * np.linalg.solve(systems, (scales * (target @ design))[..., None])[..., 0]
        scales = np.sqrt(2 * np.abs(weights) ** (2 - q) / (lam * q))
    return min(objective(design, target, row, lam, q) for row in weights)


@pytest.mark.parametrize("q", [0.05, 0.7])
@pytest.mark.parametrize("kind", ["correlated", "duplicates", "bumps"])
def test_search_finds_what_brute_force_does(kind, q):
    problem = generated(kind, 1, width=6)
    for lam in largest_lam(*problem, q) * np.array([1, 3e-2, 1e-3]):
        found = objective(*problem, lq_path(*problem, [lam], q).weights[0], lam, q)
        assert found <= brute_force(*problem, lam, q) * (1 + 1e-9)


def test_search_finds_columns_that_only_help_together():
    columns = np.random.default_rng(0).normal(size=(60, 12))
    difference = columns[:, 1].copy()
    columns[:, 1] = columns[:, 0] + 0.01 * difference
    weights = lq_path(*reduced(columns, difference), [3.0], 0.05).weights[0]
    assert_array_equal(np.flatnonzero(weights), [0, 1])


@pytest.mark.parametrize(("q", "lam"), [(1, 1e-9), (1.01, 1e-9), (1.5, 1e-11), (3, 1e-19)])
@pytest.mark.parametrize("kind", ["bumps", "powers"])
def test_nearly_collinear_columns_match_sixty_digit_arithmetic(kind, q, lam):
    design, target = generated(kind, 2, width=12)
    found = lq_path(design, target, [lam], q).weights[0]
    used = np.flatnonzero(np.abs(found) > 1e-12 * np.abs(found).max())
    with mpmath.workdps(60):
        columns, values = mpmath.matrix(design[:, used]), mpmath.matrix(target)
        exact, power = mpmath.matrix(found[used]), mpmath.mpf(q)
        for _ in range(5):
            slopes = exact.apply(lambda w: lam * power / 2 * abs(w) ** power / w)
            bends = mpmath.diag([(power - 1) * s / w for s, w in zip(slopes, exact, strict=True)])
            gradient = columns.T * (values - columns * exact) - slopes
            exact += mpmath.lu_solve(columns.T * columns + bends, gradient)
        pull = mpmath.matrix(design).T * (values - columns * exact)
    assert_allclose(found[used], np.array(exact, dtype=float).ravel(), rtol=1e-4)
    assert np.all(np.abs(np.delete(np.array(pull, dtype=float), used)) <= lam / 2)


@pytest.mark.parametrize("q", [1, 1.01, 1.5, 3])
def test_a_faint_penalty_still_chooses_among_exact_fits(q):
    design, target = np.array([[1.0, 2.0, 3.0]]), np.array([6.0])
    # The least Σ|w|^q with a·w = b has w proportional to a^(1/(q − 1)).
    shape = (design[0] / 3) ** (1 / (q - 1)) if q > 1 else np.array([0, 0, 1])
    weights = lq_path(design, target, [1e-16], q).weights[0]
    assert_allclose(weights, 6 * shape / (design[0] @ shape), atol=1e-9)


@pytest.mark.parametrize("q", POWERS)
def test_a_faint_penalty_does_not_fit_the_rounding_between_dependent_columns(q):
    design, target = generated("indicators", 3)
    path = lq_path(design, target, [1e-25], q)
    least_squares = np.linalg.lstsq(design, target, rcond=1e-10)[0]
    assert_allclose(design @ path.weights[0], design @ least_squares, atol=1e-9)
    assert np.abs(path.weights).max() < 10 * np.abs(least_squares).max()


def test_elastic_net_agrees_with_scikit_learn():
    design, target = generated("correlated", 4, width=30)
    lam, mix = 5.0, 0.7
    lasso_part, ridge_part = lam * mix / 2 / len(target), lam * (1 - mix) / len(target)
    alpha = lasso_part + ridge_part
    peer = ElasticNet(
        alpha, l1_ratio=lasso_part / alpha, fit_intercept=False, tol=1e-14, max_iter=100_000
    )
    weights = elastic_net_path(design, target, [lam], mix).weights[0]
    assert_allclose(weights, peer.fit(design, target).coef_, atol=1e-8)


@pytest.mark.parametrize("kind", ["plain", "correlated"])
def test_bends_and_lasso_agree_with_least_angle_regression(kind):
    design, target = generated(kind, 5, width=120)
    alphas, _, weights = lars_path(design, target, method="lasso")
    lams = 2 * len(target) * alphas[:-1]
    assert_allclose(lasso_bends(design, target), lams, rtol=1e-7)
    assert_allclose(lq_path(design, target, lams[::9], 1).weights, weights.T[:-1:9], atol=1e-8)


@settings(max_examples=10)
@given(problem=problems)
def test_lasso_fit_is_straight_between_bends(problem):
    bends = lasso_bends(*problem)
    assert np.all(np.diff(bends) < 0)
    for upper, lower in itertools.pairwise([*bends, *bends[-1:] / 100]):
        if lower < 1e-9 * bends[0]:
            break  # Further down, rounding moves the fit of nearly collinear columns.
        fits = lq_path(*problem, np.linspace(upper, lower, 3), 1).weights @ problem[0].T
        assert_allclose(fits[1], (fits[0] + fits[2]) / 2, atol=1e-7)


def test_tied_columns_share_one_bend():
    assert_allclose(lasso_bends(np.eye(4), np.array([2.0, -2.0, 1.0, 0.0])), [4, 2])


@pytest.mark.parametrize(("q", "mix"), [(1, 0.5), (1.5, 1), (2, 1), (3, 1)])
@pytest.mark.parametrize("kind", ["correlated", "duplicates"])
def test_edf_is_the_divergence_of_the_fitted_values(kind, q, mix):
    design, target = generated(kind, 6)

    def solve(values):
        if q == 1:
            return elastic_net_path(design, values, [8.0], mix)
        return lq_path(design, values, [8.0], q)

    divergence = sum(
        nudge @ design @ (solve(target + nudge).weights[0] - solve(target - nudge).weights[0])
        for nudge in 1e-4 * np.eye(len(target))
    )
    assert solve(target).edf[0] == pytest.approx(divergence / 2e-8, rel=1e-6)


@pytest.mark.parametrize("q", [0.5, 1, 1.01, 1.5, 3, 10])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-20, 1e-6), (1e20, 1e6)])
def test_units_change_nothing_else(q, x_unit, y_unit):
    design, target = generated("correlated", 7)
    lam, scaled = largest_lam(design, target, q), (design * x_unit, target * y_unit)
    scaled_lam = largest_lam(*scaled, q)
    assert scaled_lam == pytest.approx(lam * x_unit**q * y_unit ** (2 - q), rel=1e-11, abs=0)
    expected = lq_path(design, target, [lam / 100], q).weights
    assert_allclose(lq_path(*scaled, [scaled_lam / 100], q).weights * x_unit / y_unit, expected)


def test_elastic_net_resolves_columns_far_smaller_than_its_ridge():
    design, target = generated("plain", 8)
    design, target = 1e-20 * design, 1e20 * target
    lam, pull = largest_lam(design, target, 1, 0.5) / 10, target @ design
    # AᵀA is negligible beside the ridge, so each weight is a soft threshold.
    expected = np.sign(pull) * np.maximum(np.abs(pull) - lam / 4, 0) / (lam / 2)
    assert_allclose(elastic_net_path(design, target, [2 * lam, lam], 0.5).weights[1], expected)


@pytest.mark.parametrize("q", [1.01, 1.5, 3, 50])
def test_little_is_left_at_the_largest_lambda(q):
    design, target = generated("correlated", 9)
    weights = lq_path(design, target, [largest_lam(design, target, q)], q).weights[0]
    assert 1e-5 < np.linalg.norm(design @ weights) / np.linalg.norm(target) < 1e-2


@pytest.mark.parametrize("q", [0.5, 1, 3])
@pytest.mark.parametrize(
    ("design", "target"),
    [
        (np.zeros((0, 0)), np.zeros(0)),
        (np.zeros((2, 0)), np.ones(2)),
        (np.zeros((0, 2)), np.zeros(0)),
        (np.zeros((2, 2)), np.ones(2)),
        (np.eye(2), np.zeros(2)),
    ],
)
def test_nothing_to_fit_gives_zero_weights(design, target, q):
    lams = [largest_lam(design, target, q), 1e-3]
    for path in (lq_path(design, target, lams, q), elastic_net_path(design, target, lams, 0.5)):
        assert_array_equal(path.weights, np.zeros((2, design.shape[1])))
        assert path.converged.all()
    assert not len(lasso_bends(design, target))


@pytest.mark.parametrize(
    ("q", "module", "limit", "steps"),
    [
        (1, active_set, "STEPS_PER_COLUMN", 0),
        (1.5, newton, "MOST_STEPS", 1),
        (0.5, local_minimum, "MOST_STEPS", 1),
    ],
)
def test_running_out_of_steps_is_reported(monkeypatch, q, module, limit, steps):
    monkeypatch.setattr(module, limit, steps)
    assert not lq_path(*generated("correlated", 10), [10.0], q).converged[0]


@pytest.mark.parametrize("kind", ["plain", "correlated"])
@pytest.mark.parametrize("seed", range(5))
def test_the_compiled_path_passes_through_the_bends_of_lars(kind, seed):
    design, target = generated(kind, seed, width=25)
    alphas, _, expected = lars_path(design, target, method="lasso")
    thresholds = len(target) * (alphas[1:] + alphas[:-1]) / 2
    found = sweep.proposed_path(design, target, thresholds)
    assert_allclose(found, (expected[:, 1:] + expected[:, :-1]).T / 2, atol=1e-7)


@pytest.mark.parametrize("kind", [*KINDS, "ties"])
@given(seed=seeds)
@settings(max_examples=10)
def test_a_compiled_path_that_fails_is_replaced(kind, seed):
    design, target = generated(kind, seed)
    lams = (largest_lam(design, target, 1, 1) or 1) * np.logspace(0, -8, 20)
    quick, careful = (elastic_net_path(design, target, lams, 1, way) for way in (True, False))
    assert quick.converged.all()
    assert_allclose(quick.weights @ design.T, careful.weights @ design.T, atol=1e-7)


def test_wide_folds_on_threads_give_the_same_fit(rng, monkeypatch):
    x = rng.normal(size=(400, 130))
    y, fits = x[:, :5].sum(1) + rng.normal(size=400), []
    for threads in "13":
        monkeypatch.setenv("BASISFIT_THREADS", threads)
        fits.append(bf.fit(bf.Linear(), x, y, penalty=bf.Lasso("cv", folds=3)))
    np.testing.assert_array_equal(fits[0].coef, fits[1].coef)
    np.testing.assert_allclose(fits[1].coef[1:6], 1, atol=0.3)
