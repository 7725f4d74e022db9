"""What is drawn, against values computed another way."""

import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.collections import LineCollection, PathCollection, PolyCollection
from matplotlib.figure import Figure
from scipy import stats

import basisfit as bf
from basisfit.report.plots import picture

pytestmark = pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning")

rng = np.random.default_rng(0)
DATA = {name: rng.uniform(1, 2, 120) for name in "xab"}
DATA["g"] = rng.choice(["_low", r"$\bad$"], 120)
DATA["day"] = np.datetime64("2020-01-01") + rng.integers(0, 1500, 120)
DATA["y"] = np.sin(5 * DATA["x"]) + DATA["a"] * DATA["b"] + rng.normal(0, 0.1, 120)
X, Y = DATA["x"], DATA["y"]


@pytest.fixture(autouse=True)
def no_display():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def drawn(ax, kind):
    return [item for item in ax.collections if isinstance(item, kind)]


def points(ax):
    return np.asarray(drawn(ax, PathCollection)[0].get_offsets()).T


def test_curve_and_bands_are_the_textbook_ones():
    ax = bf.fit("y ~ x", DATA).plot()
    line, (x, curve) = np.polyfit(X, Y, 1), ax.lines[0].get_data()
    assert curve == pytest.approx(np.polyval(line, x))
    assert points(ax) == pytest.approx(np.array([X, Y]))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", "y")
    scale = stats.t.ppf(0.975, 118) * np.std(Y - np.polyval(line, X), ddof=2)
    for noise, band in zip((0, 1), drawn(ax, PolyCollection), strict=True):
        x, edge = band.get_paths()[0].vertices.T
        leverage = (1 + (x - X.mean()) ** 2 / X.var()) / 120
        assert abs(edge - np.polyval(line, x)) == pytest.approx(scale * np.sqrt(noise + leverage))


@pytest.mark.parametrize(
    "model",
    [
        "y ~ spline(day) + fourier(day, period='1y')",
        "log(y) ~ poly(log(x), 3)",
        "y ~ gaussian(x, size=5)",
        "y ~ 0 + tanh(x, size=4)",
    ],
)
def test_curve_is_the_prediction_and_is_solid(model):
    fit = bf.fit(model, DATA)
    ax = fit.plot()
    ((x, curve),) = (line.get_data() for line in ax.lines)
    assert curve == pytest.approx(fit.predict({ax.get_xlabel(): x}))
    assert x.dtype.kind == DATA[ax.get_xlabel()].dtype.kind
    assert ax.get_ylabel() == fit.outputs[0]


def test_terms_are_centred_and_carry_partial_residuals():
    fit = bf.fit("y ~ x + a + b", DATA)
    residuals = Y - fit.predict(DATA)
    for ax, name, slope in zip(fit.plot(), "xab", fit.coef[1:], strict=True):
        (x, curve), column = ax.lines[0].get_data(), DATA[name]
        assert curve == pytest.approx(slope * (x - column.mean()))
        assert points(ax)[1] == pytest.approx(slope * (column - column.mean()) + residuals)


def test_a_season_is_folded_into_one_period():
    ax = bf.fit("y ~ fourier(day, period='1y')", DATA).plot(kind="terms")
    assert points(ax)[0] == pytest.approx(DATA["day"].astype(float) % 365.25)
    assert [line.get_linestyle() for line in ax.lines] == ["-"]


def test_contours_follow_the_surface():
    fit = bf.fit("y ~ a*b", DATA)
    filled = fit.plot().collections[0]
    bands = list(zip(filled.layers, filled.get_paths(), strict=True))[2:-2]
    assert len(bands) > 3
    for middle, path in bands:
        heights = fit.predict(dict(zip("ab", path.vertices.T, strict=True)))
        assert (heights.min() + heights.max()) / 2 == pytest.approx(middle, abs=1e-3)


def test_a_surface_is_pale_where_there_are_no_rows():
    ax = bf.fit("y ~ a*b", DATA, where="a + b < 3").plot()
    (pale,) = ax.collections[1].get_paths()
    assert list(pale.contains_points([(1.8, 1.8), (1.3, 1.3)])) == [True, False]


@pytest.mark.parametrize(("factor", "scales"), [(2, 1), (1000, 2)])
def test_devices_share_a_scale_unless_one_would_be_flat(factor, scales):
    rows = {**DATA, "y": Y * np.where(DATA["g"] == "_low", factor, 1)}
    axes = bf.fit("y ~ x", rows, by="g").plot()
    assert len({ax.get_ylim() for ax in axes}) == scales
    assert ("own scale" in axes[0].get_title(loc="right")) == (scales > 1)


def test_levels_show_their_means_and_names_stay_text():
    ax = bf.fit("y ~ g", DATA).plot()
    names = [text.get_text() for text in ax.get_xticklabels()]
    assert ax.lines[0].get_ydata() == pytest.approx([Y[DATA["g"] == n].mean() for n in names])
    grouped = bf.fit("y ~ x + g", DATA).plot()
    assert [text.get_text() for text in grouped.get_legend().get_texts()] == [
        *names,
        "95% for the fit",
        "95% of new rows",
    ]
    ax.figure.canvas.draw()
    grouped.figure.canvas.draw()


def test_residuals_are_standardised_with_their_weights():
    fit = bf.fit("y ~ x", DATA, weights="a")
    scatter, quantiles = fit.plot(kind="residuals")
    expected = (Y - fit.predict(DATA)) * np.sqrt(DATA["a"]) / fit.sigma
    assert points(scatter)[1] == pytest.approx(expected)
    normal = stats.norm.ppf((np.arange(120) + 0.5) / 120)
    assert points(quantiles) == pytest.approx(np.array([normal, np.sort(expected)]))


def test_the_path_of_a_smooth_shows_the_fits_at_three_lambdas():
    curves, score = bf.fit("y ~ spline(x, size=20)", DATA).plot(kind="path")
    lams = [line.get_xdata()[0] for line in score.lines[:3]]
    assert lams[0] * 100 <= lams[2] <= lams[1] / 100
    for line, lam in zip(curves.lines, lams, strict=True):
        there = bf.fit("y ~ spline(x, size=20)", DATA, penalty=bf.Smooth(lam))
        assert line.get_ydata() == pytest.approx(there.predict(line.get_xdata()), abs=1e-6)


def test_a_week_is_ticked_with_its_days():
    day = np.arange("2024-01-01", "2024-06-01", dtype="datetime64[D]")
    y = 5 * np.is_busday(day, "Sun") + np.random.default_rng(0).normal(0, 0.1, len(day))
    ax = bf.fit("y ~ season(day)", {"day": day, "y": y}).plot(kind="terms")
    x, height = points(ax)
    assert ax.get_xticklabels()[round(x[height.argmax()])].get_text() == "Sun"


def test_two_levels_that_clearly_differ_are_drawn_apart():
    rows = {"g": DATA["g"], "y": Y + 9 * (DATA["g"] == "_low")}
    (bars,) = drawn(bf.fit("y ~ random(g)", rows).plot(kind="terms"), LineCollection)
    low, high = (segment[:, 1] for segment in bars.get_segments())
    assert low.max() < -4 < 4 < high.min()


def test_path_is_ridge_at_each_lambda():
    weights, score = bf.fit("y ~ x", DATA, penalty=bf.Ridge(2)).plot(kind="path")
    (lam, slope), centred = weights.lines[0].get_data(), X - X.mean()
    assert slope == pytest.approx(centred @ Y / (centred @ centred + lam))
    assert score.lines[-1].get_xdata()[0] == 2


def test_basis_is_the_users():
    lines = bf.fit("y ~ poly(x, 3)", DATA).plot(kind="basis").lines
    x = lines[0].get_xdata()
    assert np.array([line.get_ydata() for line in lines]) == pytest.approx(x ** np.c_[1:4])


def test_projection_has_the_angle_of_the_correlation():
    drop = bf.fit("y ~ x", DATA).plot(kind="projection").lines[0]
    r = abs(np.corrcoef(X, Y)[0, 1])
    assert drop.get_xydata() == pytest.approx(np.array([[r, 0], [r, np.sqrt(1 - r**2)]]))


def test_a_mixture_shows_its_branches_and_not_their_mean():
    y = X + np.resize([-1, 1], 120) + np.random.default_rng(1).normal(0, 0.03, 120)
    ax = bf.fit("y ~ x", {"x": X, "y": y}, noise="mixture").plot()
    branches = [np.concatenate(lines.get_segments()) for lines in drawn(ax, LineCollection)]
    assert sorted(np.mean(b[:, 1] - b[:, 0]) for b in branches) == pytest.approx([-1, 1], abs=0.05)


@pytest.mark.parametrize("noise", ["varying", "student", "ar1"])
def test_bands_follow_the_noise_model(noise):
    fit = bf.fit("y ~ poly(x, 3)", {"x": np.sort(X), "y": Y[np.argsort(X)]}, noise=noise)
    x, edge = drawn(fit.plot(), PolyCollection)[1].get_paths()[0].vertices.T
    assert np.abs(fit.predictive(x).interval(0.95) - edge).min(0).max() < 1e-9
    assert np.nanstd(points(fit.plot(kind="residuals")[0])[1]) == pytest.approx(1, abs=0.15)


def test_many_terms_show_the_largest_and_a_lasso_no_band():
    x = np.random.default_rng(2).normal(size=(80, 30))
    axes = bf.fit(bf.Linear(), x, 5 * x[:, 29], penalty=bf.Lasso(1)).plot()
    assert (len(axes), axes[-1].get_xlabel()) == (12, "x29")
    assert "12 largest of 30" in axes[0].get_title(loc="right")
    assert drawn(axes[-1], PolyCollection) == []


def test_many_rows_are_an_announced_sample():
    x = np.linspace(0, 1, 40_000)
    ax = bf.fit(bf.Linear(), x, np.sin(x)).plot()
    assert f"sample of {len(points(ax)[0]):,} rows" in ax.get_title(loc="right")


def test_a_loaded_fit_draws_its_curve_and_asks_for_rows(tmp_path):
    bf.fit("y ~ x", DATA).save(tmp_path / "model.json")
    loaded = bf.load(tmp_path / "model.json")
    assert len(drawn(loaded.plot(), PolyCollection)) == 2
    for kind in ("residuals", "projection"):
        with pytest.raises(bf.BasisfitError, match="needs rows"):
            loaded.plot(kind=kind)
    solid, dashed = loaded.plot([1.5, 4], [0, 0]).lines
    assert solid.get_xdata()[np.isfinite(solid.get_ydata())].max() <= X.max()
    assert (dashed.get_linestyle(), dashed.get_xdata()[-1]) == ("--", 4)


def test_one_empty_subplot_is_divided_and_a_used_one_refused():
    fit, figure = bf.fit("y + a ~ x", DATA), Figure()
    empty, used = figure.subplots(2)
    assert [ax.get_ylabel() for ax in fit.plot(ax=empty)] == ["y", "a"]
    used.plot([0, 1])
    for wrong in (used, [used], figure):
        with pytest.raises(bf.BasisfitError, match="Axes"):
            fit.plot(ax=wrong)
    with pytest.raises(bf.BasisfitError, match="'residuals'"):
        fit.plot(kind="resid")


def test_pictures_need_no_pyplot_and_notebooks_no_matplotlib():
    code = (
        "import sys, basisfit as bf; from basisfit.report.plots import picture;"
        "fit = bf.fit(bf.Linear(), [0, 1, 2], [1, 2, 4]); fit._repr_html_();"
        "print('matplotlib' in sys.modules, picture(fit._state, fit._sample, '.PDF')[:4],"
        "'matplotlib.pyplot' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"False b'%PDF' False"
    with pytest.raises(bf.BasisfitError, match=r"\.png"):
        picture(bf.fit("y ~ x", DATA)._state, None, ".docx")
