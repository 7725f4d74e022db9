"""One model of every kind, on made-up rows, for the tests of calculus and of export."""

import functools
import warnings

import numpy as np

import basisfit as bf

ONE_INPUT = [
    "x",
    "0 + x",
    "poly(x, 1)",
    "poly(x, 3)",
    "poly(x, 14)",
    "spline(x, size=12)",
    "0 + spline(x, size=7)",
    "spline(x, size=9, knots='quantile')",
    "spline(x, size=6, degree=0)",
    "spline(x, size=6, degree=1)",
    "spline(x, size=9, degree=5)",
    "spline(x, size=8, period=3.7)",
    "spline(x, size=5, period=4, degree=0, domain=(1, 5))",
    "gaussian(x, size=9)",
    "gaussian(x, size=3, width=0.05)",
    "sigmoid(x, size=8)",
    "tanh(x, size=8)",
    "fourier(x, period=6.283185307179586, harmonics=5)",
    "x + fourier(x, period=0.7, harmonics=2)",
    "poly(x, 2)*fourier(x, period=3, harmonics=2)",
]
SEVERAL_INPUTS = [
    "x + z + g",
    "poly(x, z, degree=3)",
    "gaussian(x, z, size=10)",
    "pca(x, z, size=2)",
    "mds(x, z, size=2)",
    "mds(x, z, size=3, metric='manhattan')",
    "mds(x, z, size=3, metric='chebyshev')",
    "spline(x, size=6)*g",
    "0 + g*poly(x, 4)",
    "x*z*g + cat(k)",
    "spline(x, size=5)*spline(z, size=4)",
    "gaussian(x, size=4)*tanh(z, size=4)",
    "cat(k)*fourier(x, period=5, harmonics=4)",
]
# These are ill-conditioned or overflow at a large offset.
NEAR_THE_ORIGIN = [
    "poly(log(x), 4)",
    "x + log10(x) + sqrt(x)",
    "spline(log2(x), size=8) + log1p(z)",
    "exp(z) + gaussian(sqrt(x), size=5)",
    "fourier(log(x), period=0.5, harmonics=2)*z",
    "spline(x, degree=2, knots=[4, 6, 6, 9])",
    "mds(x, z, size=2, metric='cosine')",
]
CASES = [
    *((terms, offset) for terms in ONE_INPUT + SEVERAL_INPUTS for offset in (0.0, 1e6)),
    *((terms, 0.0) for terms in NEAR_THE_ORIGIN),
]


def rows(count=120, offset=0.0, seed=0):
    """x runs from 1 to 11, past the offset."""
    rng = np.random.default_rng(seed)
    u, z = np.r_[1, 11, rng.uniform(1, 11, count - 2)], rng.uniform(0.5, 3, count)
    g, k = rng.choice(["a", "A", "b*"], count), rng.choice([4, 6, 10.5], count)
    y = np.sin(u) + 0.3 * u + z**2 / 4 + (g == "a") + k / 9 + rng.normal(0, 0.1, count)
    return {"x": offset + u, "z": z, "g": g, "k": k, "y": y, "w": np.cos(u) + rng.random(count)}


@functools.cache
def fitted(terms, offset=0.0, targets="y"):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bf.BasisfitWarning)
        return bf.fit(f"{targets} ~ {terms}", rows(offset=offset))


def along(x, z=1.7, g="a", k=6):
    """Rows in which only x varies."""
    x = np.atleast_1d(x)
    return {"x": x, "z": np.full(len(x), z), "g": [g] * len(x), "k": np.full(len(x), k)}
