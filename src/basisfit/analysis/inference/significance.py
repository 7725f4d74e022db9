"""F tests that some terms of a model are zero."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._numerics.qr import triangular_factor
from basisfit._types import Floats
from basisfit.analysis.inference.components import VarianceComponents
from basisfit.bases.product import ProductTerm
from basisfit.bases.term import Term
from basisfit.model.state import State
from basisfit.solvers.estimate import Estimate, of_output
from basisfit.solvers.solve import solve
from basisfit.summary.digest import Digest

# Wald's test decomposes a square matrix of the term's size, in a tenth of a second at this one,
_LARGEST_WALD = 600
# and holds a few matrices of that size times the model's, each of 40 MB at most.
_MOST_WALD_CELLS = 5e6
# A λ this many times below a level's information, or above it, leaves seven digits of the limit.
_FAR = 1e7
# Less than this many degrees of freedom is rounding, or what such a λ leaves over many levels.
_NO_FREEDOM = 0.01


class FTest(NamedTuple):
    """F on ``df`` degrees of freedom and its p; or NaN, and the reason."""

    statistic: float = np.nan
    df: float = np.nan
    p: float = np.nan
    reason: str = ""


def f_tail(statistic: Floats | float, df: float, freedom: Floats | float) -> Floats:
    """P(F > statistic). With infinite ``freedom``, as where σ is known, df · F is χ²."""
    from scipy.special import chdtrc, fdtrc

    statistic = np.maximum(statistic, 0)
    return np.where(np.isinf(freedom), chdtrc(df, df * statistic), fdtrc(df, freedom, statistic))


def why_no_tests(state: State) -> str | None:
    """The reason that no p is valid for any weight or term, if there is one."""
    if not state.noise.has_one_curve:
        return f"a {state.noise.keyword} has several curves, and these weights are of none of them"
    if state.penalty is not None and state.penalty.on_weights and state.estimate.lam:
        return f"{state.penalty!r} shrinks the weights toward zero; fit with penalty=None for tests"
    if np.isnan(state.freedom).any():
        return "the fit leaves no residual degrees of freedom to estimate the noise from"
    return None


def has_chosen_degree(state: State, term: Term) -> bool:
    """Whether the rows chose the term's degree, which makes any p of it too small."""
    chosen = [degrees.term for degrees in state.degrees]
    return bool(chosen) and len(term.nested()) > 1 and f"{term.keyword}({term.arguments})" in chosen


class Refit(NamedTuple):
    """The same rows under some model, and its solution."""

    digest: Digest
    estimate: Estimate

    def objective(self, output: int) -> float:
        """RSS + wᵀSw. At the minimum Sw = Φᵀe, so the penalty is the fitted values times e."""
        summary, estimate = self.digest.summary, self.estimate
        if not estimate.lam:
            return float(estimate.rss[output])
        weights = estimate.weights.copy()
        weights[0] += summary.target_shift * (not self.digest.design.layout.spans_constant)
        fitted = summary.image(weights[:, [output]])[:, 0]
        residuals = summary.residual_factor(estimate.weights)[: len(fitted), output]
        return float(estimate.rss[output] + fitted @ residuals)


def refit(state: State, digest: Digest, lam: Mapping[str, float]) -> Refit:
    """A digest solved under the state's penalty, at those of these λ that it has terms for."""
    labels = digest.design.labels
    own = {key: value for key, value in lam.items() if {key, key.partition(": ")[0]} & {*labels}}
    penalty = replace(state.penalty, lam=own) if own and state.penalty else None
    rows, variance = (digest.design, digest.summary, digest.ranges), state.noise.known_variance
    return Refit(digest, solve(*rows, penalty, variance=variance, constrained=False))


def lam_of(state: State, output: int) -> dict[str, float]:
    """Each λ of one output."""
    return {key: of_output(values, output) for key, values in state.estimate.lam.items()}


class TermTests:
    """The tests of one output of a fit."""

    def __init__(self, state: State, output: int) -> None:
        self.state, self.output = state, output
        self.components = VarianceComponents(state, output)
        self._whole = Refit(state.digest, state.estimate)

    def of(self, places: Sequence[int]) -> FTest:
        """That the terms at these positions are all zero."""
        if reason := why_no_tests(self.state) or self._why_untestable(places):
            return FTest(reason=reason)
        try:
            with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit has σ = 0
                if self.state.design.terms[places[0]].is_random:
                    return self._of_variance(places[0])
                if pooled := _with_one_lam_for_all_levels(self.state, places):
                    return TermTests(pooled, self.output).of(places)
                return self._dropping(places) if self.needs_refit(places) else self._wald(places)
        except BasisfitError as error:
            return FTest(reason=f"the model cannot be fitted without it: {error}")

    def needs_refit(self, places: Sequence[int]) -> bool:
        """Whether the terms' own weights cannot tell what dropping them would lose."""
        design, estimate = self.state.design, self.state.estimate
        own = [design.terms[place] for place in places]
        size, used = sum(term.size for term in own), {v for term in own for v in term.variables}
        if size > _LARGEST_WALD or size * design.size > _MOST_WALD_CELLS:
            return True
        others = (term for place, term in enumerate(design.terms) if place not in places)
        if any(term.factorised()[1:] and used.intersection(term.variables) for term in others):
            return True
        is_smoothed = any(design.labels[place] in estimate.term_edf for place in places)
        if design.layout.carrier and design.layout.carrier[0] in places and not is_smoothed:
            return True
        undetermined = np.array(estimate.undetermined, dtype=int) - design.intercept
        columns = design.layout.reported[undetermined[undetermined >= 0]] + 1
        is_open = len(columns) and np.isin(columns, design.select(places)[1]).any()
        return bool(is_open) or any(term.is_random for term in own)

    def _why_untestable(self, places: Sequence[int]) -> str | None:
        state, design = self.state, self.state.design
        others = [term for place, term in enumerate(design.terms) if place not in places]
        if any(state.estimate.binding.values()):
            return "a constraint binds, so F does not have its distribution; test without it"
        for place in places:
            term = design.terms[place]
            if term.is_random and places[1:]:
                return "a random term is tested alone, so add it in a step of its own"
            if term.searched or any(other.share_of(place) for other in others):
                return "its parameters were searched for, and mean nothing if it is zero"
            if has_chosen_degree(state, term):
                return "its degree was chosen from these rows; give the degree to test it"
            if product := next((other for other in others if _holds(other, term)), None):
                return f"{product.label} holds the same functions, so dropping it changes nothing"
        return None

    def _wald(self, places: Sequence[int]) -> FTest:
        """Wood's (2013) test on the terms' values at the rows. Unpenalised, it is the exact F.

        Only their r least certain components count, as the penalty has shrunk the others away.
        """
        state, output = self.state, self.output
        design, summary, estimate = state.design, state.summary, state.estimate.given_lam
        columns = design.select(places)[1][1:]
        axes = np.zeros((summary.width, len(columns)))
        axes[columns, np.arange(len(columns))] = 1
        responses = estimate.covariance(output).times(axes)
        rank: float = len(columns) - sum(map(design.layout.overlaps, places))
        if rank < 1:
            return FTest(reason="it adds no function to those of the other terms")
        is_centred = design.layout.spans_constant
        axes[0] = (-summary.offsets if is_centred else summary.shift)[columns - 1]
        functions, allowance = summary.image(axes), 0.0
        if any(design.labels[place] in estimate.term_edf for place in places):
            influence = summary.image(responses).T @ functions / state.noise.inflation
            rank, allowance = _smoothed_rank(np.linalg.eigvals(influence).real.astype(float))
            allowance *= not (state.penalty and state.penalty.rule.is_given)
        root = triangular_factor(functions)
        variances, vectors = np.linalg.eigh(root @ responses[columns] @ root.T)
        whole, fraction = divmod(round(rank, 6), 1)
        kept = slice(None, -int(np.ceil(whole + fraction)) - 1, -1)
        contrasts = root.T @ vectors[:, kept] / np.sqrt(variances[kept])
        z = estimate.weights[columns, output] @ contrasts
        shares = np.minimum(rank - np.arange(len(z)), 1)
        total = shares @ z**2
        # This cross term gives the sum the variance of χ²ᵣ. It may have either sign.
        cross = np.sqrt(2 * fraction * (1 - fraction)) * z[-2] * z[-1] if fraction else 0.0
        step = responses @ (contrasts @ (shares * z))[:, None]
        (freedom,) = self.components.freedom(
            self.components.parts(design, step), np.array([total * state.noise.inflation])
        )
        sums, df = (
            (total + np.array([0, cross, -cross])) / state.sigma[output] ** 2,
            rank + allowance,
        )
        return FTest(sums[0] / rank, rank, float(f_tail(sums[1:] / df, df, freedom).mean()))

    def _dropping(self, places: Collection[int]) -> FTest:
        state = self.state
        kept = [place for place in range(len(state.design.terms)) if place not in places]
        return self.against(refit(state, state.digest.select(kept), lam_of(state, self.output)))

    def _of_variance(self, place: int) -> FTest:
        """Wald's test of a variance: the F for the levels, were they fixed. One alone is exact."""
        state, label = self.state, self.state.design.labels[place]
        lam = lam_of(state, self.output)
        if label not in lam:
            return FTest(reason="it adds no function to those of the other terms")
        information = state.summary.sums_of_squares(centred=False)[state.design.slices[place]]
        absent, fixed = (
            refit(state, state.digest, lam | {label: value})
            for value in (information.max() * _FAR, min(information.mean(), lam[label]) / _FAR)
        )
        return self.against(absent, fixed, label)

    def against(self, smaller: Refit, larger: Refit | None = None, tested: str = "") -> FTest:
        """The rise in the objective from the fit, or a ``larger`` one, to a model inside it."""
        state, output, larger = self.state, self.output, larger or self._whole
        df = self._spent(larger, smaller, tested) - self._spent(smaller, larger, tested)
        if df < _NO_FREEDOM and len(larger.estimate.lam) == len(smaller.estimate.lam):
            return FTest(reason="the other terms hold the same functions, so it adds nothing")
        # A λ that was chosen from the rows has had one chance to fit them, however large it is.
        df = max(round(df, 0 if tested else 4), 1)
        freedom, variance = state.freedom[output], state.sigma[output] ** 2
        if tested and state.noise.known_variance is None:
            freedom = state.summary.count - of_output(larger.estimate.edf, output)
            variance = larger.estimate.rss[output] / freedom
            if freedom < 1 - _NO_FREEDOM:
                return FTest(reason="its levels leave no residual degrees of freedom")
        rise = max(smaller.objective(output) - larger.objective(output), 0)
        before, after = (
            self.components.parts(one.digest.design, one.estimate.weights[:, [output]])
            for one in (smaller, larger)
        )
        steps = {key: after[key] - before[key] for key in before.keys() - {tested}}
        if steps and rise:
            freedom = min(freedom, self.components.freedom(steps, np.array([rise]))[0])
        statistic = rise / df / np.float64(variance * state.noise.inflation)
        return FTest(statistic, df, float(f_tail(statistic, df, freedom)))

    def _spent(self, fit: Refit, other: Refit, tested: str) -> float:
        """The edf, less what penalised terms that are the same in the other model spend.

        At one λ such a term is part of the noise, and adds nothing to the rise that is expected.
        """
        own, theirs = _lam_by_term(fit, self.output), _lam_by_term(other, self.output)
        return of_output(fit.estimate.edf, self.output) - sum(
            of_output(edf, self.output)
            for label, edf in fit.estimate.term_edf.items()
            if label != tested and own[label] == theirs.get(label)
        )


def _smoothed_rank(shrinkage: Floats) -> tuple[float, float]:
    """Wood's r = tr(2F − F²) from the eigenvalues of F, and the df to add for the choice of λ.

    On r alone a spline with no effect is rejected at 5% in 8% of samples, since λ lets in the bends
    that chance has made large. The allowance was found by simulation, and gives 5% to 6%. A term
    with no unpenalised part needs none, as r is then rounded up to 1.
    """
    rank, free = float(shrinkage @ (2 - shrinkage)), int((shrinkage > 1 - 1 / _FAR).sum())
    return max(rank, 1), float(np.sqrt(max(rank - free, 0) / 2)) * (free > 0)


def _with_one_lam_for_all_levels(state: State, places: Collection[int]) -> State | None:
    """The fit in which the levels of these terms share a λ; None if none has a λ for each.

    Each λ of many finds a little in its own level's noise, and their sum would pass for an effect.
    """
    design, digest = state.design, state.digest
    pooled = design.with_terms(
        ProductTerm(term.factorised()) if place in places and term.by and term.categories else term
        for place, term in enumerate(design.terms)
    )
    if pooled is design or state.penalty is None or state.penalty.rule.is_given:
        return None
    penalty, variance = replace(state.penalty, lam="evidence"), state.noise.known_variance
    found = solve(
        pooled, digest.summary, digest.ranges, penalty, variance=variance, constrained=False
    )
    covariances = tuple(one.scaled(state.noise.inflation) for one in found.covariances)
    estimate = replace(found, covariances=covariances)
    return replace(state, digest=replace(digest, design=pooled), estimate=estimate)


def _lam_by_term(fit: Refit, output: int) -> dict[str, list[float]]:
    """The λ of each penalised term."""
    found: dict[str, list[float]] = {label: [] for label in fit.estimate.term_edf}
    for key, values in fit.estimate.lam.items():
        found[key if key in found else key.partition(": ")[0]].append(of_output(values, output))
    return found


def _holds(product: Term, term: Term) -> bool:
    """Whether each of the term's factors is one of the product's."""
    if len(product.factorised()) <= len(term.factorised()):
        return False
    definitions = [factor.definition for factor in product.factorised()]
    return all(factor.definition in definitions for factor in term.factorised())
