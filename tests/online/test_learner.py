import pickle
import re

import numpy as np
import pandas as pd
import pytest

import basisfit as bf

RULES = [bf.RLS(), bf.LMS(0.05), bf.NLMS()]
X = np.random.default_rng(0).uniform(size=(50, 3))
Y = X @ [[1.0, 0], [2, 1], [3, -1]]


@pytest.mark.parametrize(
    ("rule", "step"),
    [
        (bf.LMS(0.1), lambda n, phi: 0.1),
        (bf.LMS(0.1, decay=0.5), lambda n, phi: 0.1 / (1 + 0.5 * (n - 1))),
        (bf.LMS(lambda n: 0.3 / n), lambda n, phi: 0.3 / n),
        (bf.NLMS(0.7, eps=0.1), lambda n, phi: 0.7 / (0.1 + phi @ phi)),
    ],
)
def test_the_textbook_rule_on_raw_powers(rule, step):
    weights, expected = np.array([1.0, -1, 0.5]), []
    learner = bf.Online(bf.Polynomial(2), rule, coef=weights)
    for n, (x, t) in enumerate(zip(X[:, 0], Y[:, 0], strict=True), 1):
        phi = np.array([1, x, x**2])
        expected.append(weights @ phi)
        weights += step(n, phi) * (t - expected[-1]) * phi
    np.testing.assert_allclose(learner.update(X[:, 0], Y[:, 0]), expected, rtol=1e-12)
    np.testing.assert_allclose(learner.coef, weights, rtol=1e-12)


def test_unscaled_input_with_the_default_step_and_a_diverging_one():
    x = np.tile([100.0, 200, 300, 400, 500], 40)
    learner = bf.Online(bf.Linear(), bf.LMS())
    learner.update(x, 1 + 0.02 * x)
    assert learner.predict(300) == pytest.approx(7, rel=0.1)

    learner = bf.Online(bf.Linear(), bf.LMS(0.01))
    learner.update(1, 1)
    with pytest.raises(bf.BasisfitError, match="diverges") as caught:
        learner.update(x, 1 + 0.02 * x)
    assert (learner.n, list(learner.coef)) == (1, [0.01, 0.01])
    assert float(re.search(r"eta=(\S+)", str(caught.value))[1]) < 2 / (1 + 500**2)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("column", [1, 3])
def test_a_bad_row_is_named_and_changes_nothing(rule, value, column):
    learner, data = bf.Online(bf.Linear(), rule), np.c_[X, Y[:, 0]]
    learner.update(X, Y[:, 0])
    before, data[30, column] = learner.coef, value
    with pytest.raises(bf.BasisfitError, match=r"column '(x1|y)', row 31"):
        learner.update(data[:, :3], data[:, 3])
    with pytest.raises(bf.BasisfitError, match=r"column '(x1|y)', row 1"):
        learner.update(data[30, :3], data[30, 3])
    assert (learner.n, list(learner.coef)) == (50, list(before))


@pytest.mark.parametrize("rule", RULES)
def test_every_form_of_rows_gives_the_same_weights(rule):
    frame = pd.DataFrame(np.c_[X, Y[:, 0]], columns=["a", "b", "c", "y"])
    learners = [bf.Online(bf.Linear(), rule) for _ in range(4)]
    learners += [bf.Online("y ~ a + b + c", rule) for _ in range(3)]
    learners[0].update(X, Y[:, 0])
    learners[1].update(frame, "y")
    learners[4].update(frame[i : i + 7] for i in range(0, 50, 7))
    for i in range(50):
        learners[2].update(X[i], Y[i, 0])
        learners[3].update(X[i].tolist(), float(Y[i, 0]))
        learners[5].update(frame.iloc[i])
        learners[6].update(frame.iloc[i].to_dict())
        learners[6] = pickle.loads(pickle.dumps(learners[6]))
    for learner in learners[1:]:
        np.testing.assert_allclose(learner.coef, learners[0].coef, atol=1e-12)


def test_one_row_of_several_outputs():
    learner = bf.Online(bf.Linear())
    assert learner.update(X[:1], Y[0]).shape == (1, 2)
    for x, y in zip(X[1:], Y[1:], strict=True):
        learner.update(x, y)
    np.testing.assert_allclose(learner.coef, [[0, 0], [1, 0], [2, 1], [3, -1]], atol=1e-12)


def test_rows_outside_the_domain_are_noted_once():
    learner = bf.Online(bf.Spline(domain=(0, 1)), bf.NLMS())
    learner.update(0.5, 1)
    with pytest.warns(bf.BasisfitWarning, match="domain=") as caught:
        [learner.update(x, 1) for x in (2, 3)]
    assert (len(caught), [note.code for note in learner.notes]) == (1, ["outside-domain"])


def test_the_learning_curve_is_bounded_and_holds_every_error():
    pytest.importorskip("matplotlib").use("agg")
    learner = bf.Online(bf.Linear(), bf.LMS(lambda n: 0.0))
    for _ in range(3):
        learner.update(np.zeros(1000), np.full(1000, 2.0))
    rows, rmse = learner.plot().lines[0].get_data()
    assert (len(rows) <= 256, rows[-1], set(rmse)) == (True, 3000, {2.0})


def started(rule):
    learner = bf.Online(bf.Linear(), rule)
    learner.update(1, 1)
    return learner


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bf.Online(bf.Spline()).update(1, 1), "domain="),
        (lambda: bf.Online(bf.Gaussian(size=5)).update([1, 2], [1, 2]), "domain="),
        (lambda: bf.Online(bf.Fourier()).update(1, 1), "period="),
        (lambda: bf.Online(bf.Polynomial(degree="auto")).update(1, 1), "degrees"),
        (lambda: bf.Online(bf.Linear(), bf.LMS(), coef=[1]).update(1, 1), "2 weights"),
        (lambda: bf.Online(bf.Linear(), coef=[1, 2]), "leave coef out"),
        (lambda: bf.Online(bf.Linear()).predict(1), "update first"),
        (lambda: bf.Online(bf.Linear(), "rls"), "rule must be"),
        (lambda: bf.RLS(0), "forget"),
        (lambda: bf.NLMS(2), "between 0 and 2"),
        (lambda: started(bf.LMS(lambda n: -1)), r"eta\(1\)"),
        (lambda: started(bf.LMS()).predictive(1), "RLS"),
        (lambda: started(bf.LMS(lambda n: 0.1)).save("never.json"), "decay="),
    ],
)
def test_refusals_name_the_way_out(call, message):
    with pytest.raises(bf.BasisfitError, match=message):
        call()
