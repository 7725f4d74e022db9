"""Random effects against closed forms, the marginal model, and lme4."""

import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import basisfit as bf
from basisfit.sklearn import BasisRegressor


def panel(levels=12, each=6, seed=0):
    rng = np.random.default_rng(seed)
    g, x = np.repeat(np.arange(levels), each), rng.uniform(0, 4, levels * each)
    intercepts, slopes = rng.normal(size=(2, levels))
    y = 5 + x + 2 * intercepts[g] + slopes[g] * x + rng.normal(0, 0.5, len(g))
    return {"g": g, "x": x, "y": y}


@pytest.mark.parametrize("apart", [0, 1e5])
@pytest.mark.parametrize("levels", [8, 400])
def test_a_balanced_layout_has_the_estimates_of_the_analysis_of_variance(levels, apart):
    rows = panel(levels, 5)
    rows["y"] += apart * np.cos(rows["g"])
    table = rows["y"].reshape(levels, 5)
    within, between = table.var(1, ddof=1).mean(), 5 * table.mean(1).var(ddof=1)
    fit = bf.fit("y ~ random(g)", rows)
    assert_allclose(fit.sigma**2, within, rtol=1e-5)
    assert_allclose(fit.group_sd["random(g)"] ** 2, (between - within) / 5, rtol=1e-5)
    assert_allclose(fit.stderr[0] ** 2, between / table.size, rtol=1e-5)
    shrunk = (1 - within / between) * (table.mean(1) - table.mean())
    assert_allclose(fit.coef, [table.mean(), *shrunk], atol=1e-4)
    parts = fit.contributions({"g": [0, -1]})
    assert_allclose(parts["random(g)"].mean, [shrunk[0], 0], atol=1e-4)
    assert_allclose(parts["random(g)"].sd[1], fit.group_sd["random(g)"])
    assert_allclose(parts["Intercept"].mean, table.mean())


def test_unbalanced_slopes_and_nesting_maximise_the_restricted_likelihood(rng):
    kept = rng.random(96) < 0.8
    rows = {name: column[kept] for name, column in panel(12, 8).items()}
    g, x = rows["g"], rows["x"]
    rows["part"] = np.arange(len(g)) % 2
    y = rows["y"] = rows["y"] + rng.normal(size=24)[2 * g + rows["part"]]
    same, fixed = g[:, None] == g, np.column_stack([np.ones(len(x)), x])
    kernels = [
        np.eye(len(x)),
        same,
        same * np.outer(x, x),
        same * (rows["part"][:, None] == rows["part"]),
    ]

    def generalised_least_squares(log_sd):
        precision = np.linalg.inv(np.tensordot(np.exp(2 * log_sd), kernels, 1))
        information = fixed.T @ precision @ fixed
        coef = np.linalg.solve(information, fixed.T @ precision @ y)
        misfit = (y - fixed @ coef) @ precision @ (y - fixed @ coef)
        deviance = misfit + np.linalg.slogdet(information)[1] - np.linalg.slogdet(precision)[1]
        return deviance, coef, np.sqrt(np.diag(np.linalg.inv(information)))

    best = minimize(lambda at: generalised_least_squares(at)[0], np.zeros(4), jac="3-point").x
    fit = bf.fit("y ~ x + random(g) + random(g, x) + random(part, within=g)", rows)
    assert_allclose([fit.sigma, *fit.group_sd.values()], np.exp(best), rtol=1e-4)
    assert_allclose([fit.coef[:2], fit.stderr[:2]], generalised_least_squares(best)[1:], rtol=1e-4)


LME4 = [
    ("sleepstudy", "intercept", "Reaction ~ Days + random(Subject)"),
    (
        "sleepstudy",
        "intercept_and_slope",
        "Reaction ~ Days + random(Subject) + random(Subject, Days)",
    ),
    ("sitka", "intercept", "size ~ Time + treat + random(tree)"),
    ("penicillin", None, "diameter ~ random(plate) + random(sample)"),
    ("insteval", None, "y ~ service + random(s) + random(d)"),
]


@pytest.mark.parametrize(("name", "model", "formula"), LME4)
def test_lme4_agrees(public_data, name, model, formula):
    answers = json.loads((public_data / "groups" / "answers.json").read_text())[name]
    answer = answers[model] if model else answers
    fit, fixed = bf.fit(formula, public_data / "groups" / f"{name}.csv"), len(answer["coef"])
    for ours, theirs in ((fit.coef[:fixed], "coef"), (fit.stderr[:fixed], "se")):
        assert_allclose(ours, list(answer[theirs].values()), rtol=1e-4)
    assert_allclose(list(fit.group_sd.values()), list(answer["sd"].values()), rtol=1e-4)
    assert_allclose(fit.sigma, answer["sigma"], rtol=1e-4)
    new = pd.DataFrame(answer["predictions"])
    assert_allclose(fit.predict(new), new["group"], rtol=1e-4)
    assert_allclose(fit.predict(new.drop(columns=list(answer["levels"]))), new["population"], 1e-4)


@pytest.mark.parametrize("levels", [12, 300])
def test_a_new_level_or_no_column_is_the_population_with_a_wider_band(levels, tmp_path):
    bf.fit("y ~ x + random(g) + random(g, x)", panel(levels)).save(tmp_path / "model.json")
    fit, x = bf.load(tmp_path / "model.json"), np.array([0.5, 3.0])
    line, (intercepts, slopes) = np.column_stack([[1, 1], x]), fit.group_sd.values()
    spread = np.einsum("ij,jk,ik->i", line, fit.covariance[:2, :2], line)
    variance = fit.sigma**2 + spread + intercepts**2 + (slopes * x) ** 2
    frame = pl.DataFrame({"x": x})
    frame.write_csv(tmp_path / "new.csv")
    frame.write_parquet(tmp_path / "new.parquet")
    files = [tmp_path / "new.csv", tmp_path / "new.parquet"]
    for new in [{"x": x, "g": [-1, -2]}, {"x": x}, frame.lazy(), iter([frame]), *files]:
        found = fit.predictive(new)
        assert_allclose([found.mean, found.sd**2], [line @ fit.coef[:2], variance])
    assert "g" not in fit.predictive(frame).table()
    assert (fit.predictive({"x": x, "g": [1, 1]}).sd < np.sqrt(variance)).all()
    assert_allclose(fit.derivative({"x": x}).mean, fit.coef[1])
    assert_allclose(fit.derivative({"x": x, "g": [0, 0]}).mean, fit.coef[1] + fit.coef[2 + levels])
    assert_allclose(fit.integral(0, 2).mean, 2 * fit.coef[0] + 2 * fit.coef[1])


@pytest.mark.parametrize("levels", [10, 300])
def test_a_variance_of_zero_is_a_note(levels):
    rows = panel(levels)
    rows["y"] -= (np.bincount(rows["g"], rows["y"]) / 6)[rows["g"]]
    fit = bf.fit("y ~ random(g)", rows)
    assert [note.code for note in fit.notes] == ["zero-variance"]
    assert fit.group_sd == {"random(g)": 0}
    assert_allclose(fit.stderr[0], rows["y"].std(ddof=1) / np.sqrt(6 * levels), rtol=1e-6)


@pytest.mark.parametrize(
    ("terms", "options", "message"),
    [
        ("random(one)", {}, "column 'one' holds only 'a'"),
        ("random(each)", {}, "column 'each' has a different level in every row"),
        ("random(part, within=g)", {}, "'part' within 'g' has a different level in every row"),
        ("random(g, one)", {}, r"write random\(one, within=g\)"),
        ("random(g) * x", {}, r"write random\(g, x\)"),
        ("random()", {}, "name a group"),
        ("random(log(x))", {}, "a group is a column as it is"),
        ("g + random(g)", {}, "both as a number and"),
        ("random(g)", {"penalty": None}, "leave the penalty out"),
        ("random(g)", {"penalty": bf.Lasso()}, "leave the penalty out"),
    ],
)
def test_what_cannot_be_a_random_term_is_refused(terms, options, message):
    rows = panel() | {"one": ["a"] * 72, "each": np.arange(72), "part": np.arange(72) % 6}
    with pytest.raises(bf.BasisfitError, match=message):
        bf.fit(f"y ~ {terms}", rows, **options)


def test_an_online_learner_refuses_a_random_term():
    with pytest.raises(bf.BasisfitError, match="cannot estimate a variance"):
        bf.Online("y ~ x + random(g)").update(panel())


def test_scikit_learn_predicts_held_out_groups_as_the_population():
    frame = pd.DataFrame(panel())
    early, late = frame[frame.g < 9], frame[frame.g >= 9]
    model = BasisRegressor("x + random(g)").fit(early[["g", "x"]], early.y)
    assert_allclose(
        model.predict(late[["g", "x"]]), model.fit_.coef[0] + model.fit_.coef[1] * late.x
    )


def test_the_command_line_reports_the_spread_and_compiles_nothing(tmp_path):
    pd.DataFrame(panel(400, 3)).to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "new.csv").write_text("x\n1.5\n")
    script = """if True:
        import contextlib, sys
        from basisfit.cli import main
        for sys.argv[1:] in (
            ["fit", "rows.csv", "y ~ spline(x) + random(g)", "-o", "model.json"],
            ["predict", "model.json", "new.csv"],
        ):
            with contextlib.suppress(SystemExit):
                main()
        assert "numba" not in sys.modules
    """
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    fit = bf.load(tmp_path / "model.json")
    assert f"{fit.group_sd['random(g)']:.4g}" in done.stdout
    assert len(done.stdout.splitlines()) < 60
    assert float(done.stdout.splitlines()[-1].split(",")[1]) == pytest.approx(
        fit.predict({"x": [1.5]})[0]
    )
    assert "the data has no 'g'" in done.stderr


@pytest.mark.parametrize("terms", ["x + random(g)", "x * cat(g)"])
def test_nothing_is_as_large_as_the_levels_squared(terms, tmp_path):
    rows = panel(6000, 4)  # a square of its levels would take 288 MB
    fit = bf.fit(f"y ~ {terms}", rows)
    fit.save(tmp_path / "model.json")
    assert (tmp_path / "model.json").stat().st_size < 300 * len(fit.coef)
    tracemalloc.start()
    try:
        parts = fit.contributions(rows)
        assert_allclose(sum(part.mean for part in parts.values()), fit.predictive(rows).mean)
        assert len(str(fit).splitlines()) < 100
        fit.check(), fit.derivative(rows, "x")
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


def pupils(count):
    """Each has a name of their own, and three rows."""
    rows = panel(count, 3)
    return pd.DataFrame(rows | {"school": rows["g"] % 10, "turn": np.arange(3 * count) % 3})


@pytest.mark.parametrize("count", [40, 400])
def test_a_nested_group_has_only_the_pairs_that_occur(count, tmp_path):
    rows = pupils(count)
    plain = bf.fit("y ~ x + random(school) + random(g)", rows)
    formula, late = "y ~ x + random(school) + random(g, within=school)", rows.g % 4 == 1
    bf.fit(formula, rows[~late]).save(tmp_path / "model.json")
    early = bf.load(tmp_path / "model.json")
    fits = [bf.fit(formula, rows), early.update(rows[late]), early.update(iter([rows[late]]))]
    for fit in [*fits, bf.merge(early, bf.fit(formula, rows[late]))]:
        assert len(fit.coef) == len(plain.coef)
        assert_allclose(fit.predictive(rows).sd, plain.predictive(rows).sd, rtol=1e-4)
        assert_allclose(fit.predict(rows), plain.predict(rows), atol=1e-4)
    moved, new = (fits[0].predictive({"x": [1], "school": [2], "g": [g]}) for g in (1, -1))
    assert_allclose([moved.mean, moved.sd], [new.mean, new.sd])


def test_an_update_brings_a_new_pair_of_known_levels():
    rows, formula = pupils(40), "y ~ x + random(turn, within=school)"
    late = (rows.school == 3) & (rows.turn == 1)
    updated = bf.fit(formula, rows[~late]).update(rows[late])
    assert updated.names == bf.fit(formula, rows).names


def test_pooling_the_levels_of_one_size_changes_nothing(rng):
    # Weights that are all but 1 give each level a size of its own, so that none can be pooled.
    rows = pd.DataFrame(panel(2000, 4)).sample(frac=0.8, random_state=0)
    weights = 1 + 1e-9 * rng.uniform(size=len(rows))
    pooled, apart = (
        bf.fit(
            "y ~ spline(x, size=8) + random(g)",
            rows.assign(y=rows.y + np.sin(3 * rows.x)),
            weights=w,
        )
        for w in (None, weights)
    )
    assert_allclose(list(pooled.lam.values()), list(apart.lam.values()), rtol=1e-5)
    assert_allclose(pooled.coef, apart.coef, atol=1e-5)
