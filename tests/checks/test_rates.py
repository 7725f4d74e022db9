"""How often the checks are right, on simulated data. docs/checks.md has the rates in full."""

import numpy as np
import pytest
from checks.scenarios import CLEAN, FAULTY

pytestmark = pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning")


def findings(scenario, rows, seeds):
    fits = (scenario(np.random.default_rng(seed), rows) for seed in seeds)
    return [{note.code for note in fit.check()} for fit in fits]


def test_clean_data_raises_an_alarm_in_at_most_one_run_in_twenty():
    alarms = [
        bool(codes)
        for place, scenario in enumerate(CLEAN.values())
        for rows in (30, 100)
        for codes in findings(scenario, rows, range(5 * place, 5 * place + 3))
    ]
    assert np.mean(alarms) <= 0.05


@pytest.mark.parametrize(
    "code", ["multimodal", "uneven-noise", "autocorrelated", "outliers", "basis-too-small"]
)
def test_a_planted_fault_is_found_and_no_symptom_is_named(code):
    found, exact = [], []
    for scenario, *planted in FAULTY.values():
        if code == planted[-1]:
            results = findings(scenario, 300, range(4))
            found += [codes >= set(planted) for codes in results]
            exact += [codes == set(planted) for codes in results]
    assert np.mean(found) >= 0.9
    assert np.mean(exact) >= 0.8
