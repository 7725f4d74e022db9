"""How often the checks are right, on simulated data. docs/checks.md has the rates in full."""

import numpy as np
import pytest
from checks.scenarios import CLEAN, CLEAN_IN_GROUPS, CLEAN_IN_THE_LABORATORY, FAULTY

pytestmark = pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning")


@pytest.fixture(autouse=True)
def _without_remedies(monkeypatch):
    """Seeking them takes most of the time, and test_remedies.py does that."""
    monkeypatch.setattr("basisfit.analysis.checks.Trials.remedy", lambda self, code: ({}, True))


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


@pytest.mark.parametrize("designs", [CLEAN_IN_GROUPS, CLEAN_IN_THE_LABORATORY], ids=len)
def test_a_right_model_of_groups_or_of_an_instrument_seldom_raises_an_alarm(designs):
    alarms = [codes for design in designs.values() for codes in findings(design, 120, range(3))]
    assert sum(map(bool, alarms)) <= 2, alarms


@pytest.mark.parametrize(
    "code",
    ["multimodal", "uneven-noise", "autocorrelated", "outliers", "basis-too-small", "clustered"],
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
