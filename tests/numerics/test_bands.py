import mpmath
import numpy as np
import pytest
from scipy.sparse import csr_array, eye_array

from basisfit._numerics.bands import Band
from basisfit._numerics.local_rows import LocalRows

# Runs, their length, and the bandwidth.
SHAPES = [(40, 1, 1), (15, 3, 3), (1, 75, 4), (7, 11, 4), (1, 64, 2), (2, 40, 1)]


def random_rows(rng, count, runs, length, bandwidth):
    starts = rng.integers(runs, size=count) * length
    starts += rng.integers(length - bandwidth + 1, size=count)
    return LocalRows(starts, rng.normal(size=(count, bandwidth)))


def whole(band, cross, rest):
    return np.block([[band.matrix.toarray(), cross], [np.zeros((len(rest), band.size)), rest]])


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("count", [0, 9, 150, 1500])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_reduced_rows_keep_the_gram_matrix_whatever_their_rank(rng, shape, count):
    rows, border = random_rows(rng, count, *shape), rng.normal(size=(count, 3))
    size = shape[0] * shape[1]
    dense = np.hstack([rows.matrix(size).toarray(), border])
    band, cross, rest = Band.reduce(rows, border, size, shape[1])
    factor = whole(band, cross, rest)
    assert not np.tril(band.matrix.toarray(), -1).any()
    np.testing.assert_allclose(factor.T @ factor, dense.T @ dense, atol=1e-11)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_prior_solves_and_variances_agree_with_dense_algebra(rng, shape, either_path):
    size = shape[0] * shape[1]
    data, prior = random_rows(rng, 50, *shape), random_rows(rng, 30 * size, *shape)
    border = rng.normal(size=(50, 2))
    dense = np.block(
        [
            [data.matrix(size).toarray(), border],
            [prior.matrix(size).toarray(), np.zeros((len(prior), 2))],
        ]
    )
    band, cross, rest = Band.reduce(data, border, size, shape[1])
    band, cross, moved = band.with_prior(prior, cross)
    factor, gram = whole(band, cross, np.vstack([rest, moved])), dense.T @ dense
    np.testing.assert_allclose(factor.T @ factor, gram, atol=1e-10)

    inverse, right = np.linalg.inv(gram[:size, :size]), rng.normal(size=(size, 2))
    np.testing.assert_allclose(band.solve(band.solve(right, transposed=True)), inverse @ right)
    local = random_rows(rng, 60, *shape).matrix(size).toarray()
    functionals = np.vstack([local, local - local[::-1], right.T, np.zeros(size)])
    expected = np.einsum("ij,jk,ik->i", functionals, inverse, functionals)
    np.testing.assert_allclose(band.variances(csr_array(functionals)), expected, rtol=1e-11)


def test_leverages_survive_a_penalty_that_normal_equations_could_not_hold(either_path):
    size, lam = 40, 1e18
    data = LocalRows(np.arange(size), np.ones((size, 1))).windowed(3, size)
    prior = LocalRows(np.arange(size - 2), np.tile([1.0, -2, 1], (size - 2, 1))).scaled(lam**0.5)
    band = Band.reduce(LocalRows.stacked([data, prior]), np.zeros((2 * size - 2, 1)), size, size)[0]
    with mpmath.workdps(50):  # QR loses ε√λ, where a Cholesky factor would lose ελ
        differences = mpmath.matrix(np.diff(np.eye(size), 2, axis=0).tolist())
        inverse = (mpmath.eye(size) + lam * differences.T * differences) ** -1
        expected = [float(inverse[i, i]) for i in range(size)]
    np.testing.assert_allclose(band.variances(eye_array(size, format="csr")), expected, rtol=1e-6)
