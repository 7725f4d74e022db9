"""What a fit can be asked for, feature by feature, and rows that suit any choice of them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.signal import lfilter

import basisfit as bf

LENGTH, NOISE = 192, 0.1
# A term of this many functions is taken as wide, so that a few rows can fill one.
WIDE = 24


def arch(x, **_):
    return 4 * x * (1 - x)


def rise(x, **_):
    return np.tanh(3 * x - 1)


def saddle(x, z, **_):
    return x + 4 * (x - 0.5) * (z - 0.5)


def ramp(x, **_):
    return np.maximum(x, 0.3)


def centred(part):
    """For a term that has no constant of its own."""
    return lambda **columns: part(**columns) - part(**columns).mean()


def wave(x, **_):
    return 0.5 * np.sin(4 * np.pi * x)


# Each term reads columns of its own: numbers X and Z in (0, 1), dates D, and levels G and K.
TERMS = {
    "column": ("X", lambda x, **_: x),
    "poly": ("poly(X, 3)", arch),
    "open poly": ("poly(X, degree='auto')", arch),
    "spline": ("spline(X, size=7)", arch),
    "open spline": ("spline(X)", arch),
    "periodic spline": ("spline(X, size=7, period=0.5)", wave),
    "adaptive spline": ("spline(X, size=12, adaptive=True)", rise),
    "spline by level": ("spline(X, size=5, by=G)", lambda x, g, **_: arch(x) * g / 2),
    "spline by number": ("spline(X, size=5, by=Z)", lambda x, z, **_: arch(x) * z),
    "product": ("spline(X, size=4) * spline(Z, size=4)", saddle),
    "gaussian": ("gaussian(X, size=6)", arch),
    "process": ("gaussian(X, Z, size=14, kernel=True)", centred(saddle)),
    "sigmoid": ("sigmoid(X, size=4)", rise),
    "tanh": ("tanh(X, size=4)", rise),
    "fourier": ("fourier(X, period=0.5, harmonics=2)", wave),
    "trend": ("trend(D, size=10)", lambda d, **_: rise(d / LENGTH)),
    "season": ("season(D, '7d')", lambda d, **_: 0.5 * np.sin(2 * np.pi * d / 7)),
    "pca": ("pca(X, Z, size=2)", lambda x, z, **_: x - z),
    "mds": ("mds(X, Z, size=2)", lambda x, z, **_: x - z),
    "category": ("cat(G)", lambda g, **_: g / 2),
    "wide category": ("cat(K)", lambda k, **_: np.sin(k) / 2),
    "random": ("random(G)", lambda g, **_: (g - 1) / 2),
    "wide random slope": ("random(K, X)", lambda k, x, **_: x * np.sin(k)),
    "offset": ("offset(2*X)", lambda x, **_: 2 * x),
    "arithmetic": ("I(X*Z + 1) + log(X + 1)", lambda x, z, **_: x * z + 1 + np.log(x + 1)),
    "curve": ("curve(X, size=8)", centred(arch)),
    "pair": ("pair(X, Z, size=2)", lambda x, z, **_: saddle(x, z) - x),
    "auto": ("auto(X, G)", centred(lambda x, g, **_: arch(x) + g / 2)),
    "parameter": ("fourier(X, period=cycle, harmonics=1)", wave),
    "equation": ("a*exp(-X/tau)", lambda x, **_: 2 * np.exp(-x / 0.3)),
}
PENALTIES = {
    "no penalty": None,
    "smooth by gcv": bf.Smooth("gcv"),
    "smooth by loo": bf.Smooth("loo"),
    "smooth by cv": bf.Smooth("cv", folds=3),
    "ridge": bf.Ridge(),
    "lasso": bf.Lasso(0.01),
    "elastic net": bf.ElasticNet(0.01, standardize=True),
    "lq": bf.Lq(1.5, 0.01),
}
CONSTRAINTS = ("shape", "through", "bounds")
NOISES = {
    "varying": {"noise": "varying"},
    "student": {"noise": "student"},
    "ar1": {"noise": "ar1()"},
    "ar1 within": {"noise": "ar1(step, within=run)"},
    "varying + ar1": {"noise": "varying + ar1()"},
    "mixture": {"noise": "mixture(2)"},
    "sigma": {"sigma": "u"},
    "uncertain input": {"sigma": {"y": "u", "c": 0.02}},
}
OPTIONS = ("weights", "counts", "no intercept", "two outputs", "log target", "by", "where")
SOURCES = ("pandas", "polars", "lazy polars", "csv", "parquet", "generator", "dask")
# These leave the fit as it would be of a dict of just the rows that count.
REARRANGING = (*SOURCES, "by", "where", "counts")
# The features of each kind, and how many of them one fit may have.
KINDS = [
    (TERMS, 5),
    (PENALTIES, 1),
    (CONSTRAINTS, 3),
    (NOISES, 1),
    (OPTIONS, 4),
    (SOURCES, 1),
]

# About how many times as long a fit takes with each, so that the dear ones meet seldom.
COSTS = dict.fromkeys(NOISES, 5) | {
    "sigma": 1,
    "smooth by gcv": 2.5,
    "varying + ar1": 10,
    "mixture": 12,
}
COSTS |= {"parameter": 18, "equation": 4, "auto": 4, "trend": 3}
COSTS |= {"smooth by cv": 4, "smooth by loo": 2.5, "lasso": 1.5, "shape": 2.5, "by": 1.7, "dask": 4}
COSTS |= {"wide category": 2, "wide random slope": 3, "open poly": 3, "adaptive spline": 2.5}
COSTS |= dict.fromkeys(
    ["column", "poly", "fourier", "pca", "category", "offset", "arithmetic"], 1.05
)


def cost_of_fit(features):
    return math.prod(COSTS.get(name, 1.2 if name in TERMS else 1.05) for name in features)


def cost(features):
    """In plain fits, with the time that the properties take."""
    return 6 + cost_of_fit(features)


@dataclass(frozen=True)
class Case:
    """Some features: the call that has them, and rows of a known curve."""

    features: frozenset

    def __contains__(self, feature):
        return feature in self.features

    def __str__(self):
        return ", ".join(name for names, _ in KINDS for name in self.among(names))

    def among(self, names):
        return [name for name in names if name in self]

    @cached_property
    def terms(self):
        """Each term's text and curve. Constraints and uncertain inputs bring what they act on."""
        terms = [TERMS[name] for name in self.among(TERMS)]
        if "shape" in self:  # level at first, so that it binds
            terms.append(("spline(X, size=6, shape='increasing')", ramp))
        return terms or [TERMS["spline"]]

    @property
    def has_slope(self):
        return "bounds" in self or "uncertain input" in self

    @property
    def slope(self):
        return "b" if "equation" in self else "c"

    @property
    def targets(self):
        return ["y", "v"][: 1 + ("two outputs" in self)]

    @property
    def left(self):
        return " + ".join(f"log({name})" if "log target" in self else name for name in self.targets)

    @property
    def formula(self):
        right = [
            text.translate({ord(name): f"{name.lower()}{place}" for name in "XZDGK"})
            for place, (text, _) in enumerate(self.terms)
        ]
        if "equation" not in self:
            return f"{self.left} ~ {' + '.join(right + ['c'] * self.has_slope)}"
        right += ["b*c"] * self.has_slope + ["level"] * ("no intercept" not in self)
        return f"{self.left} = {' + '.join(right)}"

    @property
    def options(self):
        choices = {
            **{name: {"penalty": penalty} for name, penalty in PENALTIES.items()},
            **NOISES,
            "weights": {"weights": "w"},
            "counts": {"counts": "n"},
            "no intercept": {"intercept": False},
            "by": {"by": "site"},
            "where": {"where": "valid > 0"},
            "parameter": {"start": {"cycle": 0.52}},
            "bounds": {"bounds": {self.slope: (None, 0.49)}},
            "through": {"through": [self.point]},
        }
        return {key: v for name in self.among(choices) for key, v in choices[name].items()}

    @cached_property
    def _drawn(self):
        """The inputs, and the curve at them."""
        rng = np.random.default_rng(0)
        rows = {"c": rng.uniform(-1, 1, LENGTH)}
        curve = 0.5 * rows["c"] * self.has_slope + ("no intercept" not in self)
        for place, (text, part) in enumerate(self.terms):
            x, z = rng.uniform(size=(2, LENGTH))
            d, g, k = (rng.permutation(LENGTH) % count for count in (LENGTH, 3, WIDE + 1))
            curve = curve + part(x=x, z=z, d=d, g=g, k=k)
            own = {"X": x, "Z": z, "D": np.datetime64("2020-01-01", "ms") + d.astype("m8[D]")}
            own |= {"G": np.array(["p", "q", "r"])[g], "K": np.array([f"k{i}" for i in k])}
            rows |= {f"{name.lower()}{place}": own[name] for name in own if name in text}
        if not self.has_slope:
            del rows["c"]
        return rows, curve

    @property
    def inputs(self):
        return self._drawn[0]

    @property
    def curve(self):
        return self._drawn[1]

    def _measured(self, values):
        return np.exp(values) if "log target" in self else values

    @property
    def point(self):
        """The first row, a little off the curve."""
        point = {name: column[0] for name, column in self.inputs.items()}
        return point | dict.fromkeys(self.targets, self._measured(self.curve[0] - 0.01))

    def rows(self, seed=1):
        """One site's valid rows. Every seed has the same inputs."""
        rng, noise = np.random.default_rng(seed), "".join(self.among(NOISES))
        step = np.arange(LENGTH)
        rows = self.inputs | {"w": 1.0 + step % 3, "n": 1 + (step % 5 == 0)}
        rows |= {"step": step % 12, "run": np.array([f"r{i}" for i in step // 12])}
        for name in self.targets:
            errors = rng.standard_t(4 if "student" in noise else 1000, LENGTH)
            errors = lfilter([0.8], [1, -0.6], errors) if "ar1" in noise else errors
            errors = errors + 8 * (-1) ** step * ("mixture" in self)
            errors = errors / np.sqrt(rows["w"]) if "weights" in self else errors
            rows[name] = self._measured(self.curve + NOISE * errors)
        return rows | {"u": NOISE * (rows["y"] if "log target" in self else np.ones(LENGTH))}

    def table(self):
        """Those rows, then any that `by` and `where` are to keep apart from them."""
        parts = [(self.rows(), "a", 1)]
        parts += [(self.rows(2), "b", 1)] * ("by" in self) + [(self.rows(3), "a", 0)] * (
            "where" in self
        )
        return joined(
            rows | {"site": np.full(LENGTH, site), "valid": np.full(LENGTH, valid)}
            for rows, site, valid in parts
        )


def joined(tables):
    first, *others = tables
    return {name: np.concatenate([rows[name] for rows in (first, *others)]) for name in first}


def taken(rows, which):
    return {name: column[which] for name, column in rows.items()}


def as_source(rows, kind, folder):
    if kind == "generator":
        return (taken(rows, slice(start, start + 70)) for start in range(0, len(rows["y"]), 70))
    if kind == "pandas":
        return pd.DataFrame(rows)
    if kind == "dask":
        return pytest.importorskip("dask.dataframe").from_pandas(pd.DataFrame(rows), npartitions=2)
    frame = pl.DataFrame(rows)
    if kind in ("csv", "parquet"):
        getattr(frame, f"write_{kind}")(path := folder / f"rows.{kind}")
        return path
    return {"polars": frame, "lazy polars": frame.lazy()}[kind]
