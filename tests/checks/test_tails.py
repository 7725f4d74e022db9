import pytest
from scipy import stats

from basisfit.analysis.checks.tails import log_f_tail, log_normal_tails


@pytest.mark.parametrize("ratio", [0.01, 0.9, 1.3, 4, 30])
@pytest.mark.parametrize("freedom", [(1, 6), (1, 20.5), (2.7, 13), (40, 60), (3, 2000)])
def test_the_f_tail_is_scipys(ratio, freedom):
    expected = stats.f.logsf(ratio, *freedom)
    assert log_f_tail(ratio, *freedom) == pytest.approx(expected, rel=1e-4, abs=1e-6)


def test_the_normal_tails_are_scipys():
    assert log_normal_tails(9) == pytest.approx(stats.chi2.logsf(9, 1))
