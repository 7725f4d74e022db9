"""Degrees of freedom where some of an estimate's variance is that of a few groups.

A treatment given to 8 subjects has about 6, however many rows each subject has. Satterthwaite's
approximation finds them as 2/var(ln v), for the estimate's variance v.
"""

from functools import cached_property

import numpy as np

from basisfit._numerics.local_rows import Functionals
from basisfit._numerics.qr import squared_norms
from basisfit._types import Floats
from basisfit.bases.design import Design
from basisfit.model.state import State
from basisfit.solvers.estimate import of_output

# On more degrees of freedom than this, a 95% interval is within 0.5% of a normal one.
_FEW_LEVELS = 250
_MOST_CELLS = 1e7  # 80 MB


class VarianceComponents:
    """The random terms of one output whose variances were estimated, and found above zero."""

    def __init__(self, state: State, output: int) -> None:
        design, estimate = state.design, state.estimate
        self._state, self._output = state, output
        is_estimated = state.penalty is not None and not state.penalty.rule.is_given
        self.lam = {
            label: of_output(estimate.lam[label], output)
            for label, term in zip(design.labels, design.terms, strict=True)
            if is_estimated and term.is_random and label in estimate.lam
            if label not in estimate.infinite_lam
        }

    def parts(self, design: Design, weights: np.ndarray) -> dict[str, np.ndarray]:
        """The rows of some working weights that belong to each component."""
        pairs = zip(design.labels, design.slices, strict=True)
        return {label: weights[1:][columns] for label, columns in pairs if label in self.lam}

    def freedom(self, responses: dict[str, Floats], variances: Floats) -> Floats:
        """For contrasts c, given the `parts` of each C·c and each cᵀCc, with C = (ΦᵀΦ + S)⁻¹."""
        state = self._state
        if not self.lam or np.isnan(state.sigma[self._output]):
            return np.full(len(variances), state.freedom[self._output])
        with np.errstate(divide="ignore", invalid="ignore"):
            # ∂ ln v/∂ ln(σ²) is 1, and ∂ ln v/∂ ln(1/λ) is the component's share of v.
            shares = [
                lam * squared_norms(responses[label]) / variances if label in responses else 0.0
                for label, lam in self.lam.items()
            ]
            is_known = state.noise.known_variance is not None
            slopes = np.array(np.broadcast_arrays(1 + 0 * variances, *shares))[int(is_known) :]
            information = self._information[int(is_known) :, int(is_known) :]
            found = 1 / (slopes * (np.linalg.pinv(information, hermitian=True) @ slopes)).sum(0)
        return np.clip(found, 1, state.freedom[self._output])

    def freedom_of_rows(
        self, contrasts: Functionals, unseen: dict[str, Floats], leverage: Floats
    ) -> Floats:
        """`freedom` for many contrasts, to which new levels add ``unseen`` times their variance."""
        inflation, responses = self._state.noise.inflation, {}
        for label, columns in self._few_levels.items():
            new = np.sqrt(unseen[label] * inflation) / self.lam[label]
            responses[label] = np.vstack([(contrasts @ columns).T, new])
        found = self.freedom(responses, leverage * inflation)
        return np.where(leverage > 0, found, self._state.freedom[self._output])

    @cached_property
    def _few_levels(self) -> dict[str, Floats]:
        """The columns of C for each component that has few enough levels to matter."""
        state, found = self._state, {}
        for label, places in self.parts(state.design, np.arange(state.summary.width)).items():
            if len(places) <= min(_FEW_LEVELS, _MOST_CELLS / state.summary.width):
                axes = np.zeros((state.summary.width, len(places)))
                axes[places, np.arange(len(places))] = 1
                found[label] = state.estimate.covariance(self._output).times(axes)
        return found

    @cached_property
    def _information(self) -> Floats:
        """Twice REML's average information, in ln σ² and each ln(1/λ)."""
        state, output = self._state, self._output
        estimate = state.estimate.given_lam
        forces = np.zeros((state.summary.width, len(self.lam)))  # λⱼ · bⱼ, for each component
        for j, (label, lam) in enumerate(self.lam.items()):
            own = self.parts(state.design, estimate.weights[:, output])[label]
            self.parts(state.design, forces)[label][:, j] = lam * own
        covariance = estimate.covariance(output)
        penalties = estimate.weights[:, output] @ forces
        between = np.diag(penalties) - covariance.between(forces.T) / state.noise.inflation
        spent = sum(of_output(estimate.term_edf[label], output) for label in self.lam)
        variance = max(state.sigma[output] ** 2, 1e-300)
        total = np.nan_to_num(state.residual_df[output] + spent) * variance
        return (
            np.block([[np.array([[total]]), penalties[None]], [penalties[:, None], between]])
            / variance
        )
