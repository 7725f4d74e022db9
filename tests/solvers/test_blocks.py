"""Penalty blocks of any shape, against the textbook's dense formulas."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

import basisfit as bf
from basisfit.solvers.objective import Objective
from basisfit.solvers.solve import solve

SIZE = 12
CURVE = f"y ~ 0 + gaussian(x, size={SIZE})"
STEPS, BENDS = (np.diff(np.eye(SIZE), order, axis=0) for order in (1, 2))
LAYOUTS = {
    "overlapping": [BENDS[:7], BENDS[4:], STEPS[2:9] * np.arange(1, 8)[:, None]],
    "nested": [BENDS, STEPS, np.eye(SIZE)[:5]],
    "two": [BENDS, 1e6 * STEPS[:6]],
    "one for each bend": list(BENDS[:, None]),
}


@dataclass(frozen=True, repr=False)
class Blocks(bf.Penalty):
    layout: str = ""

    def blocks(self, term):
        return [bf.PenaltyBlock(root, str(j)) for j, root in enumerate(LAYOUTS[self.layout])]


class Levels(bf.Penalty):
    """Each level's squared distance from the mean of all, which makes it a random effect."""

    def blocks(self, term):
        count = term.size + 1
        return [bf.PenaltyBlock((np.eye(count) - 1 / count)[:, 1:])] if term.categories else []


@pytest.fixture
def rows(rng):
    x = rng.uniform(size=80)
    return {"x": x, "y": np.sin(9 * x**2) + rng.normal(0, 0.2, 80)}


def dense(design, y, layout, lams, variance=None):
    """The weights, their covariance, the edf, and each rule's score."""
    roots = LAYOUTS[layout]
    stacked = np.vstack([np.sqrt(lam) * root for lam, root in zip(lams, roots, strict=True)])
    rank, count = np.linalg.matrix_rank(np.vstack(roots)), len(y)
    inverse = np.linalg.pinv(np.vstack([design, stacked]))
    covariance, coef = inverse @ inverse.T, inverse[:, :count] @ y
    residuals, leverages = y - design @ coef, np.diagonal(design @ inverse[:, :count])
    rss, edf = residuals @ residuals, leverages.sum()
    penalised = rss + np.sum((stacked @ coef) ** 2)
    misfit = penalised / variance if variance else (count - SIZE + rank) * np.log(penalised)
    of_h, of_s = (np.linalg.svd(m, compute_uv=False) for m in (inverse, stacked))
    scores = {
        "evidence": misfit - 2 * np.log(of_h).sum() - 2 * np.log(of_s[:rank]).sum(),
        "gcv": count * np.log(rss + 2 * variance * edf if variance else rss / (count - edf) ** 2),
        "loo": count * np.log(np.sum((residuals / (1 - leverages)) ** 2)),
    }
    return coef, covariance, edf, scores


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("decades", [1, 7])
def test_given_lambdas_give_the_dense_solution(rows, layout, decades):
    lams = np.logspace(-decades, decades, len(LAYOUTS[layout]))
    penalty = Blocks({f"gaussian(x): {j}": lam for j, lam in enumerate(lams)}, layout)
    fit = bf.fit(CURVE, rows, penalty=penalty)
    coef, covariance, edf, _ = dense(fit.design(rows), rows["y"], layout, lams)
    assert_allclose(fit.coef, coef, atol=1e-6)
    assert_allclose(fit.covariance / fit.sigma**2, covariance, atol=1e-6 * covariance.max())
    assert_allclose(fit.edf, edf, rtol=1e-6)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("rule", "variance"),
    [("evidence", None), ("evidence", 0.09), ("gcv", None), ("gcv", 0.09), ("loo", None)],
)
def test_no_nearby_lambdas_score_better(rows, layout, rule, variance):
    fit = bf.fit(CURVE, rows, penalty=Blocks(rule, layout))
    lams, state = np.array(list(fit.lam.values())), fit._state
    if variance:
        known = solve(
            state.design, state.summary, state.digest.ranges, state.penalty, variance=variance
        )
        lams = np.concatenate(list(known.lam.values()))

    def score(logs):
        return dense(fit.design(rows), rows["y"], layout, lams * np.exp(logs), variance)[3][rule]

    nudges = 0.05 * np.vstack([np.eye(len(lams)), -np.eye(len(lams))])
    assert min(map(score, nudges)) > score(0) - (1e-7 if rule == "evidence" else 1e-4)


def test_deviances_of_other_rows_differ_as_the_restricted_likelihoods_do(rows, rng):
    found, expected = [], []
    for weights in (np.ones(80), rng.uniform(0.5, 2, 80)):
        fit = bf.fit(CURVE, rows, weights=weights, penalty=Blocks(layout="overlapping"))
        state, roots = fit._state, np.sqrt(weights)
        found.append(
            Objective(state.design, state.summary, state.digest.ranges, state.penalty).deviance()
        )
        design, lams = fit.design(rows) * roots[:, None], list(fit.lam.values())
        expected.append(dense(design, rows["y"] * roots, "overlapping", lams)[3]["evidence"])
    assert_allclose(np.diff(found), np.diff(expected), atol=1e-6)


def test_the_covariance_answers_as_its_matrix_does(rows, rng):
    fit = bf.fit("y ~ x", rows, weights=rows["x"])
    design = fit._state.design.evaluate(fit._sample.rows.batch, fit._state.summary.design_shift)
    matrix, (covariance,) = (
        np.linalg.inv(design.T * rows["x"] @ design),
        fit._state.estimate.covariances,
    )
    functionals = rng.normal(size=(3, 2))
    assert_allclose(covariance.between(functionals), functionals @ matrix @ functionals.T)
    assert_allclose(
        covariance.variances(functionals[:, 1:], [1]), functionals[:, 1] ** 2 * matrix[1, 1]
    )
    assert_allclose(covariance.scaled(3).diagonal(), 3 * np.diagonal(matrix))
    assert_allclose(covariance.block([1, 0]), matrix[::-1, ::-1], atol=1e-14)
    assert_allclose(covariance.times(functionals.T), matrix @ functionals.T)


def test_dozens_of_variances_are_those_of_a_balanced_analysis_of_variance(rng):
    """In an orthogonal array each factor has its own mean square, and a negative estimate is 0."""
    levels, factors = 5, 30
    points = np.indices([levels] * 4).reshape(4, -1).T
    lines = points[points[:, 0] == 1][:factors]
    codes = points @ lines.T % levels
    effects = rng.normal(size=(factors, levels)) * np.resize([0, 0.1, 1], factors)[:, None]
    y = effects[np.arange(factors), codes].sum(1) + rng.normal(size=len(codes))
    rows = {f"g{j}": np.array(list("abcde"))[codes[:, j]] for j in range(factors)} | {"y": y}
    fit = bf.fit("y ~ .", rows, penalty=Levels())

    each = len(y) / levels
    sums = np.array([np.sum(np.bincount(own, y - y.mean()) ** 2) / each for own in codes.T])
    squares, variance = sums / (levels - 1), 0.0
    for _ in range(factors):  # factors that explain less than noise would are pooled with it
        real = squares > variance
        variance = (len(y) * y.var() - sums[real].sum()) / (len(y) - 1 - (levels - 1) * real.sum())
    found = fit.sigma**2 / np.array(list(fit.lam.values()))
    assert 0 < real.sum() < factors
    assert_allclose(found, np.maximum(squares - variance, 0) / each, rtol=1e-4, atol=1e-9)
    assert fit._state.estimate.infinite_lam == tuple(np.array(list(fit.lam))[~real])


@pytest.mark.parametrize("seed", [48, 108])
def test_the_search_comes_back_from_interpolating_fewer_rows_than_functions(seed):
    """With one λ for all three, the evidence is highest for a curve through every row."""
    rng = np.random.default_rng(seed)
    rng.choice(3)
    rows = {name: rng.uniform(size=30) for name in "abc"}
    rows["y"] = sum(np.sin(rng.choice([0, 1, 4, 12]) * rows[name]) for name in "abc")
    rows["y"] += rng.normal(0, rng.choice([0, 0.01, 0.3, 1]), 30)
    assert bf.fit("y ~ spline(a, b, c, size=12)", rows).edf < 29


def test_crossed_variances_match_lme4(public_data):
    reference = json.loads((public_data / "groups/answers.json").read_text())["penicillin"]
    fit = bf.fit(
        "diameter ~ plate + sample", public_data / "groups/penicillin.csv", penalty=Levels()
    )
    assert_allclose(fit.sigma, reference["sigma"], rtol=1e-5)
    for term, lam in fit.lam.items():
        assert_allclose(fit.sigma / np.sqrt(lam), reference["sd"][f"(Intercept)|{term}"], rtol=1e-5)


def test_a_penalty_of_ones_own_updates_and_has_a_path_but_is_not_saved(rows, tmp_path):
    penalty, halves = (
        Blocks(layout="overlapping"),
        [{k: v[s::2] for k, v in rows.items()} for s in (0, 1)],
    )
    formula = f"y ~ 0 + gaussian(x, size={SIZE}, domain=(0, 1))"
    whole = bf.fit(formula, rows, penalty=penalty)
    path = whole.path()
    assert_allclose(
        bf.fit(formula, halves[0], penalty=penalty).update(halves[1]).coef, whole.coef, atol=1e-6
    )
    assert_allclose(path.coef[path.score.argmin()], whole.coef, atol=1e-6)
    with pytest.raises(bf.BasisfitError, match=r"Blocks.* cannot be saved"):
        whole.save(tmp_path / "model.json")
