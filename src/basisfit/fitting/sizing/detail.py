"""Detail that the ladder of sizes cannot follow: narrow peaks, jumps and quick cycles.

Quick tests on the ladder's fit decide whether to search at all, so a smooth curve costs no more.
"""

from functools import cached_property

import numpy as np

from basisfit._types import Floats
from basisfit.bases.basis import Family
from basisfit.fitting.sizing.replicates import Replicates
from basisfit.rows.survey import Look
from basisfit.solvers.adaptive import Smoothing

# In −2 ln evidence: odds of 150 to 1, which Kass and Raftery call very strong.
_CLEAR = 10.0
# A finer basis must gain this much, as it costs three times the time and the space.
_WORTH_REFINING = 2.0
# Fewer values than this cannot show detail that the ladder would not have followed.
FEWEST_VALUES = 64
# Lengths of the runs of errors that are summed. A run of another length loses a fifth at most.
_RUNS = np.array([5, 14, 40, 110])
# Standard errors that chance reaches about once in a thousand fits.
_UNLIKELY = 3.1
# Bends are pooled until they spend this many degrees of freedom, about a cycle of a smooth curve.
_POOLED_FREEDOM = 4.0
# Judgements: a cycle has this share of what neighbours have in common; and anything else that
# is followed must leave only this share of the variance, or it may be noise that wanders.
_CYCLE_SHARE, _LITTLE_LEFT = 0.25, 0.2
# Of the targets' variance: ten times what the loosest λ can leave of a curve with no noise.
_NO_NOISE = 1e-9
# A judgement: a curve that spends this share of the rows' freedom is a table of them.
_MOST_SPENT = 0.8
# Of AR(1) noise. Any other is near enough to one of these to lose under 3% of its variance.
_CORRELATIONS = (0.2, 0.45, 0.7, 0.88, 0.99)
# In −2 ln evidence, as in AIC. A λ for each bend is chosen to suit the rows, which flatters it.
_PER_FREEDOM = 2.0
# A spectrum is padded to this many times its length, to place a peak between its frequencies.
_PADDING = 8


class _Candidate:
    """A family's curve through the replicates, with one λ or with one for each bend."""

    def __init__(self, family: Family, look: Look, replicates: Replicates) -> None:
        self.family, self._means, term = family, replicates.means, family.freeze(look)
        functions = term.local_rows(self._means.batch)
        self._matrix = functions.matrix(term.size)
        self._replicates, self._parts = replicates, (functions, term.bends())
        self.problem = replicates.problem(*self._parts)

    def smoothing(self, adaptive: bool) -> Smoothing:
        """Its best solution."""
        return self.problem.adaptive if adaptive else self.problem.uniform

    def gain(self, adaptive: bool) -> float:
        """In evidence, over a straight line."""
        return self.problem.gain(self.smoothing(adaptive))

    @cached_property
    def _serial(self) -> tuple[float, float]:
        """The gain and edf with one λ, where the noise is AR(1) if that has more evidence."""
        found = [(self.gain(False), self.problem.uniform.edf)]
        for rho in _CORRELATIONS if self._matrix.shape[1] >= 2 * self._parts[0].bandwidth else ():
            problem, added = self._replicates.serial_problem(*self._parts, rho)
            found.append((self.problem.gain(problem.uniform) - added, problem.uniform.edf))
            if found[-1] < found[-2]:
                break
        return max(found)

    def explains_away(self, detailed: "_Candidate", adaptive: bool) -> bool:
        """Whether correlated noise about this curve accounts for the rows as well as that detail.

        Such noise wiggles everywhere, and a fine curve gains by following it, a little at a time.
        """
        gain, edf = self._serial
        flattery = adaptive * _PER_FREEDOM * max(detailed.smoothing(adaptive).edf - edf, 0)
        return gain > max(self.gain(False) + _CLEAR, detailed.gain(adaptive) - flattery)

    def interpolates(self, adaptive: bool) -> bool:
        """Whether it has a function for every row, and finds no noise in them."""
        smoothing = self.smoothing(adaptive)
        targets = self._means.whitened(self._means.targets)[:, 0]
        noise = min(smoothing.variance[0], np.median(np.diff(targets, 2) ** 2))
        is_full = self._matrix.shape[1] >= smoothing.residual_df
        is_table = smoothing.edf > _MOST_SPENT * smoothing.residual_df
        return bool(is_full and (is_table or noise < _NO_NOISE * np.mean(targets**2)))

    def errors(self, smoothing: Smoothing) -> Floats:
        """At each value, √w · (mean − curve)."""
        return self._means.whitened(self._means.targets - self._matrix @ smoothing.weights)[:, 0]

    def left_out(self, smoothing: Smoothing) -> float:
        """The mean absolute error, at each value, of the curve through all the others."""
        leverages = smoothing.posterior.band.variances(self._matrix) * self._means.root_weights**2
        return float(np.mean(np.abs(self.errors(smoothing)) / np.maximum(1 - leverages, 1e-12)))


def with_detail(family: Family, look: Look, replicates: Replicates, most: int) -> Family:
    """The family, or a finer or adaptive one of at most so many functions if that is better."""
    coarse = uniform = varying = _Candidate(family, look, replicates)
    may_vary = family.adaptive is not False

    def candidate(rung: Family) -> _Candidate:
        found = _Candidate(rung, look, replicates)
        if found.interpolates(may_vary):  # which would leave no rows to show its error
            return _Candidate(rung.with_options(size=2 * len(replicates.x) // 3), look, replicates)
        return found

    errors = coarse.errors(coarse.smoothing(False))
    is_cyclic = has_cycle(replicates.x, errors)
    for rung in family.cycling(look, _period(replicates.x, errors), most) if is_cyclic else ():
        trial = _Candidate(rung, look, replicates)
        if trial.gain(False) < uniform.gain(False) + _CLEAR or coarse.explains_away(trial, False):
            break
        uniform = trial
        if not shows_detail(replicates, trial.errors(trial.smoothing(False))):
            return rung
    for rung in family.finer(look, most):
        trial = candidate(rung)
        if trial.gain(False) > uniform.gain(False) + _CLEAR:
            uniform = trial
        if trial.gain(may_vary) > varying.gain(may_vary) + _WORTH_REFINING:
            varying = trial
        left = varying.errors(varying.smoothing(may_vary))
        if trial not in (uniform, varying) and not shows_detail(replicates, left):
            break
    if family.adaptive or (may_vary and _varies_clearly(varying, uniform, len(replicates.x))):
        for rival in varying.family.cornered():
            trial = candidate(rival)
            varying = trial if trial.gain(True) > varying.gain(True) + 2 * _CLEAR else varying
        if family.adaptive or not coarse.explains_away(varying, True):
            return varying.family.with_options(adaptive=True)
    before, after = coarse.problem.uniform, uniform.problem.uniform
    is_signal = (after.variance < _LITTLE_LEFT * before.variance).any()
    is_followed = (is_cyclic or is_signal) and not coarse.explains_away(uniform, False)
    return uniform.family if is_followed else family


def _varies_clearly(varying: _Candidate, uniform: _Candidate, values: int) -> bool:
    """The evidence alone would bend to every outlier, which predicts its neighbours worse."""
    if varying.gain(True) < uniform.gain(False) + _CLEAR:
        return False
    own, rival = (
        varying.left_out(varying.problem.adaptive),
        uniform.left_out(uniform.problem.uniform),
    )
    return bool(own < rival * np.exp(-_CLEAR / 2 / values))


def bends_unevenly(freedom: Floats, roughness: Floats) -> bool:
    """Bartlett's test that one λ suits all the bends, given each one's part in the fit."""
    pools = int(freedom.sum() / _POOLED_FREEDOM)
    if pools < 2:
        return False
    members = ((np.cumsum(freedom) - freedom / 2) * pools / freedom.sum()).astype(np.intp)
    spent, rough = (np.bincount(members, part) + 1e-300 for part in (freedom, roughness))
    statistic = spent @ np.log(spent / rough) + spent.sum() * np.log(rough.sum() / spent.sum())
    return bool(statistic > pools + _UNLIKELY * np.sqrt(2 * pools))


def shows_detail(replicates: Replicates, errors: Floats) -> bool:
    """Whether the errors at neighbouring values agree: throughout, in a cycle, or in one place.

    A run of errors is judged against its own steps too, so outliers and wide noise do not count.
    """
    count, variance = len(errors), errors @ errors / len(errors)
    if count < FEWEST_VALUES or not variance > 0:
        return False
    if _correlation(errors) > _UNLIKELY / np.sqrt(count) or has_cycle(replicates.x, errors):
        return True
    sums, steps = np.r_[0, np.cumsum(errors)], np.r_[0, np.cumsum(np.diff(errors) ** 2 / 2)]
    for length in _RUNS[count / 4 > _RUNS]:
        own = (steps[length - 1 :] - steps[: 1 - length]) / (length - 1)
        squares = (sums[length:] - sums[:-length]) ** 2 / np.maximum(own, variance)
        if squares.max() > length * (2 * np.log(count) + _UNLIKELY**2):
            return True
    return False


def _correlation(errors: Floats) -> float:
    return float(errors[1:] @ errors[:-1] / (errors @ errors + 1e-300))


def has_cycle(x: Floats, errors: Floats, least: float = 0.0) -> bool:
    """Fisher's test of the periodogram's peak, which must also explain why neighbours agree.

    The peak must hold at least the share ``least`` of the errors' variance.
    """
    binned = _binned(x, errors)
    share = 2 * np.abs(np.fft.rfft(binned)).max() ** 2 / (len(x) * (errors @ errors) + 1e-300)
    by_chance = (2 * np.log(len(binned)) + _UNLIKELY**2) / len(x)
    return bool(share > max(by_chance, _CYCLE_SHARE * _correlation(errors), least))


def _period(x: Floats, errors: Floats) -> float:
    """That of the periodogram's peak, by a parabola through its top."""
    binned = _binned(x, errors)
    heights = np.abs(np.fft.rfft(binned, _PADDING * len(binned)))
    top = int(heights[1:-1].argmax()) + 1
    before, at, after = heights[top - 1 : top + 2]
    place = top + np.clip((after - before) / (2 * (2 * at - before - after) + 1e-300), -0.5, 0.5)
    return float((x[-1] - x[0]) / (len(binned) - 1) * _PADDING * len(binned) / place)


def _binned(x: Floats, errors: Floats) -> Floats:
    """The errors summed in even cells, of which there are no fewer than values."""
    cells = 1 << (len(x) - 1).bit_length()
    places = ((x - x[0]) / (x[-1] - x[0]) * (cells - 1)).round().astype(int)
    return np.bincount(places, errors).astype(float)
