"""However the rows are split, ordered and merged, the fit is the same."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import basisfit as bf

pytestmark = pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning")

FORMULA = "y ~ spline(x, size=10, domain=(0, 1)) + poly(t, 3) + g"


def table(length=400):
    rng = np.random.default_rng(0)
    x, t = rng.uniform(size=length), 1e6 + np.sort(rng.uniform(0, 50, length))
    g = np.sort(rng.choice(list("abc"), length))[::-1]
    y = np.sin(6 * x) + ((t - 1e6) / 30) ** 3 + (g == "a") + rng.normal(0, 0.1, length)
    return {"x": x, "t": t, "g": g, "y": y}


def split(rows, cuts):
    pieces = np.split(np.arange(len(rows["y"])), sorted(cuts))
    return [{name: column[piece] for name, column in rows.items()} for piece in pieces]


CUTS = st.lists(st.integers(0, 400), max_size=6)
PENALTIES = st.sampled_from([None, "auto", bf.Smooth("gcv"), bf.Smooth(2)])


@given(CUTS, PENALTIES, st.randoms(use_true_random=False))
def test_any_merge_tree_gives_the_whole_fit(cuts, penalty, random):
    rows = table()
    fits = [bf.fit(FORMULA, part, penalty=penalty) for part in split(rows, cuts) if len(part["y"])]
    while len(fits) > 1:
        random.shuffle(fits)
        fits.append(bf.merge(fits.pop(), fits.pop()))
    whole = bf.fit(FORMULA, rows, penalty=penalty)
    assert fits[0].names == whole.names
    assert_allclose(fits[0].predict(rows), whole.predict(rows), atol=1e-9, rtol=0)


@given(CUTS, PENALTIES | st.sampled_from([bf.Smooth("cv"), bf.Lasso(standardize=True)]))
def test_any_chunking_gives_the_whole_fit(cuts, penalty):
    rows = table()
    formula = FORMULA.replace("poly(t, 3)", "t")
    chunked, whole = (bf.fit(formula, data, penalty=penalty) for data in (split(rows, cuts), rows))
    assert_allclose(chunked.predict(rows), whole.predict(rows), atol=1e-9, rtol=0)


@pytest.mark.parametrize("penalty", ["auto", bf.Smooth("cv")])
def test_a_long_stream_widens_its_polynomial_and_levels(monkeypatch, either_path, penalty):
    monkeypatch.setattr("basisfit.rows.dataset.COPIED_CELLS", 100)
    rows = table()
    streamed = bf.fit(FORMULA, iter(split(rows, range(20, 400, 37))), penalty=penalty)
    whole = bf.fit(FORMULA, rows, penalty=penalty)
    assert (streamed.n, streamed.notes) == (400, ())
    assert_allclose(streamed.predict(rows), whole.predict(rows), atol=1e-9, rtol=0)
    outgrown = bf.fit("y ~ spline(t)", iter(split(rows, [20])))
    assert [note.code for note in outgrown.notes] == ["outside-domain"]


def test_self_sized_bases_do_not_depend_on_chunking():
    rows = table(50_000)
    chunked, whole = (
        bf.fit("y ~ spline(t, knots='quantile') + g", d)
        for d in (split(rows, [5, 777, 31_001]), rows)
    )
    assert_array_equal(chunked.design(rows)[::99], whole.design(rows)[::99])


def test_rows_outside_a_frozen_domain_are_noted():
    early, late = split(table(), [200])
    with pytest.warns(bf.BasisfitWarning, match=r"outside-domain.*domain="):
        bf.fit("y ~ spline(t)", early).update(late)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (
            "y ~ spline(t, size=6)",
            "y ~ spline(t, size=6)",
            r"spline\(t\) terms differ in domain.*domain=",
        ),
        ("y ~ spline(x, size=6)", "y ~ spline(x, size=7)", r"size \(6 and 7\)"),
        ("y ~ x", "y ~ 0 + x", "different terms"),
        ("y ~ x", "t ~ x", "different targets"),
    ],
)
def test_different_bases_are_refused(first, second, message):
    early, late = split(table(), [200])
    with pytest.raises(bf.BasisfitError, match=message):
        bf.merge(bf.fit(first, early), bf.fit(second, late))


@pytest.mark.parametrize("rule", ["loo", "cv", "cv1se"])
def test_rules_that_need_the_rows_refuse_more(rule):
    fit = bf.fit(FORMULA, table(), penalty=bf.Smooth(rule))
    for attempt in (lambda: fit.update(table()), lambda: bf.merge(fit, fit)):
        with pytest.raises(bf.BasisfitError, match="no longer held"):
            attempt()


@pytest.mark.parametrize("penalty", [bf.Ridge("loo"), bf.Lasso(contiguous=True)])
def test_a_second_pass_is_refused_before_a_one_shot_source_is_read(penalty):
    batches = iter(split(table(), [100, 200, 300]))
    with pytest.raises(bf.BasisfitError, match="second pass"):
        bf.fit("y ~ x", batches, penalty=penalty)
    assert len(list(batches)) == 3


def test_a_list_of_formulas_reads_a_stream_once():
    rows, formulas = table(), ["y ~ spline(x)", "t ~ g"]
    rows["x"][7] = np.nan
    fits = bf.fit(formulas, iter(split(rows, [100, 250])))
    assert [fit.n for fit in fits] == [399, 400]
    for fit, formula in zip(fits, formulas, strict=True):
        assert_allclose(fit.coef, bf.fit(formula, rows).coef, atol=1e-9)


def test_rows_are_read_once_when_the_basis_is_fully_given():
    rows, passes = table(), []

    class Batches:
        def __iter__(self):
            for number, batch in enumerate(split(rows, [100, 250])):
                passes.append(number)
                yield batch

    formula = "y ~ spline(x, size=8, domain=(0, 1))"
    assert_allclose(bf.fit(formula, Batches()).coef, bf.fit(formula, rows).coef, atol=1e-9)
    assert passes.count(2) == 1
