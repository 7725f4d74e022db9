"""The estimate from a bordered summary, in time linear in the size of the wide terms."""

from __future__ import annotations

from dataclasses import replace
from itertools import compress

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array, hstack

from basisfit._numerics.bands import Band
from basisfit._numerics.local_rows import LocalRows, SparseMatrix, stored
from basisfit._numerics.qr import squared_norms, triangular_factor
from basisfit._types import Floats, Mask
from basisfit.bases.design import Design, distinct
from basisfit.bases.wide import WideTerms
from basisfit.rows.survey import Ranges
from basisfit.solvers import notes
from basisfit.solvers.bordered.covariance import BorderedCovariance
from basisfit.solvers.bordered.equations import BorderedEquations, BorderedPosterior, LocalPrior
from basisfit.solvers.bordered.identifiability import DEPENDENT, Gauge, HeldColumns
from basisfit.solvers.directions import term_directions
from basisfit.solvers.estimate import Estimate
from basisfit.solvers.evidence import STIFF, Likelihood, lam_range, maximise_evidence
from basisfit.solvers.lam_uncertainty import uncertain_groups, widening
from basisfit.solvers.least_squares import output_scales, with_constant
from basisfit.solvers.penalties import Penalty
from basisfit.solvers.prior import graded_qr
from basisfit.summary.bordered import BorderedSummary

# QR loses ε√λ, so this far above the λ that would make one function stiff, five digits are left.
_MOST_STIFFENING = 1e14
# Degrees of freedom below which the evidence is flat to rounding, and a variance is called zero.
_NO_FREEDOM = 1e-5
# A sparse product does about a twentieth of BLAS's sums in a second, so it gains below this share.
_SPARSE = 0.05


class BorderedProblem:
    """The `BorderedEquations` of a summary, and the way from their unknowns to working weights.

    Attributes
    ----------
    rank
        The number of unknowns that the penalty does not charge.
    """

    def __init__(
        self,
        design: Design,
        summary: BorderedSummary,
        ranges: Ranges,
        penalty: Penalty,
        variance: float | None = None,
    ) -> None:
        assert design.wide is not None
        wide = self.wide = design.wide
        self.design, self.summary, self.penalty = design, summary, penalty
        self.directions = term_directions(design, summary, ranges, penalty.blocks, wide.others)
        local = _local_prior(design, wide, smoothed=penalty.lam != 0)
        own_range = local_range(summary.band, local)
        typical = local.rows.scaled(np.exp(own_range[1][local.owners] / 2))
        self._held = held = HeldColumns.of(summary.band, typical)
        band, cross, corner = summary.band, summary.cross, summary.factor
        if held.mask.any():
            band, cross, left = held.reduce(band, band.rows, cross)
            corner = triangular_factor(np.vstack([corner, left]))
            local, typical = replace(local, rows=held.without(local.rows)), held.without(typical)

        free, penalised, self._start = with_constant(
            design, summary, self.directions, summary.columns
        )
        if self.directions.free_constant:  # centring would only fill in the zeros of C
            free, penalised[0] = free[:, wide.unit is not None :], 0
        free, null = self._independent(band, typical, cross, corner, free)
        border, self._border_root = np.hstack([free, penalised]), free
        both = block_diag(border, np.eye(summary.outputs))
        both[: len(border), border.shape[1] :] = -self._start
        is_sparse = np.count_nonzero(cross) < _SPARSE * cross.size and band.bandwidth == band.length
        cross = csr_array(cross) @ csr_array(both) if is_sparse else cross @ both
        corner = corner @ both
        squares = (cross * cross).sum(0) + squared_norms(corner)
        information = squares[free.shape[1] : border.shape[1]] + DEPENDENT**2 * summary.total_weight
        border_range = lam_range(information, self.directions.prior.diagonals)

        self.rank = int((~held.mask).sum()) - len(local.rows) + free.shape[1]
        self.equations = BorderedEquations(
            band,
            cross,
            corner,
            free.shape[1],
            local,
            self.directions.prior,
            Likelihood(summary.count - self.rank, variance),
            output_scales(design, summary)[0],
            *map(np.concatenate, zip(own_range, border_range, strict=True)),
        )
        self._lift = hstack([wide.lift * ~held.mask, self._embedded(border)], format="csr")
        self._gauge = Gauge.of(design, summary, null, wide.lift @ held.null)

    def _embedded(self, directions: Floats) -> csr_array:
        """Changes to the border's weights, as changes to all the working weights."""
        rows, columns = np.nonzero(directions)
        entries = directions[rows, columns], (self.summary.columns[rows], columns)
        return csr_array(entries, (self.summary.width, directions.shape[1]))

    def _independent(
        self, band: Band, prior: LocalRows, cross: Floats, corner: Floats, free: Floats
    ) -> tuple[Floats, Floats]:
        """The free directions that the rows determine, and as working weights those they do not.

        Rank is decided on unit columns, against what rounding could have put in each.
        """
        summary, wide = self.summary, self.wide
        cross, corner = (part[:, : len(free)] @ free for part in (cross, corner))
        norms = np.sqrt(squared_norms(cross) + squared_norms(corner)) + 1e-300
        noise = self.directions.noise[summary.columns[1:] - 1] @ np.abs(free[1:]) / norms
        band, cross, left = band.with_prior(prior, cross / norms)
        _, values, axes = np.linalg.svd(triangular_factor(np.vstack([corner / norms, left])))
        real = values > np.sqrt(axes**2 @ (noise + DEPENDENT) ** 2)
        free, null = free / norms, axes[~real].T * np.sqrt(summary.total_weight)
        null = self._embedded(free @ null).toarray() - wide.lift @ band.solve(cross @ null)
        if wide.unit is not None:
            constant = wide.lift @ wide.unit - np.eye(1, summary.width)[0]
            null = np.column_stack([null, constant]) if constant.any() else null
        return free @ (axes[real].T / values[real]), null

    @property
    def labels(self) -> tuple[str, ...]:
        """The name of each λ."""
        return self.equations.local.labels + self.equations.prior.labels

    def _solutions(self) -> tuple[list[BorderedPosterior], bool]:
        """For all the outputs at once, or for each; and whether every search settled."""
        equations, penalty = self.equations, self.penalty
        if not self.labels or penalty.rule.is_given:
            return [equations.solution(np.log(penalty.given(self.labels)))], True
        each = [equations] if penalty.shared else map(equations.output, range(len(equations.floor)))
        posteriors, converged = zip(*map(_most_evident, each), strict=True)
        return list(posteriors), all(converged)

    def estimate(self) -> Estimate:
        """The solution at the given λ, or at those with the most evidence."""
        posteriors, converged = self._solutions()
        estimate, likelihood = self.estimate_of(posteriors, converged), self.equations.likelihood
        groups = list(uncertain_groups(self.design, self.penalty, self.directions))
        return estimate.widened(
            [widening(groups, *p.whitened, p.penalised_rss, likelihood) for p in posteriors]
        )

    def deviance(self) -> float:
        """As `Objective.deviance`."""
        equations, ((posterior,), _) = self.equations, self._solutions()
        # The free directions were scaled by these rows, and that takes a volume out of ln|H|.
        has_constant = self.directions.free_constant and self.wide.unit is None
        volumes = np.diagonal(graded_qr(self._border_root[not has_constant :])[1])
        return equations.deviance(posterior) - 2 * float(np.log(np.abs(volumes)).sum())

    def estimate_of(self, posteriors: list[BorderedPosterior], converged: bool = True) -> Estimate:
        """From one solution of the equations for all the outputs, or one for each."""
        design, summary, directions = self.design, self.summary, self.directions
        equations, gauge, chosen = self.equations, self._gauge, not self.penalty.rule.is_given
        weights = self._lift @ np.hstack([np.vstack([p.local, p.border]) for p in posteriors])
        weights[summary.columns] += self._start
        weights = gauge.settled(weights)
        converted = design.layout.convert(weights, summary.design_shift, summary.target_shift)

        owners = np.r_[equations.local.terms[equations.local.owners], directions.penalised_owners]
        freedom = np.array([np.r_[p.row_freedom, p.border_freedom] for p in posteriors])
        edf = self.rank + np.maximum(freedom.sum(1), 0)
        term_edf = {
            design.labels[place]: np.maximum(freedom[:, owners == place].sum(1), 0)
            + self._free(place)
            for place in np.unique(owners)
        }
        log_lams = np.array([posterior.log_lam for posterior in posteriors])
        places = [directions.penalised_owners[own.argmax()] for own in directions.prior.diagonals]
        order = np.argsort(np.r_[equations.local.terms, places], kind="stable")
        infinite_lam = tuple(compress(self.labels, (log_lams.min(0) >= equations.highest) & chosen))
        least_lam = tuple(compress(self.labels, (log_lams.min(0) <= equations.lowest) & chosen))

        null, null_tolerance, undetermined = self._undetermined()
        lift = SparseMatrix.of(self._lift)
        return Estimate(
            weights=weights,
            coef=design.layout.named(converted),
            covariances=tuple(
                BorderedCovariance(
                    p.band, stored(p.cross), p.root, lift, gauge.moves, gauge.conditions
                )
                for p in posteriors
            ),
            rss=np.concatenate([posterior.rss for posterior in posteriors]),
            edf=edf,
            null=null,
            null_tolerance=null_tolerance,
            undetermined=tuple(np.flatnonzero(undetermined).tolist()),
            lam={self.labels[j]: np.exp(log_lams[:, j]) for j in order},
            infinite_lam=infinite_lam,
            term_edf=term_edf,
            notes=(
                *notes.about_columns(
                    design, directions, gauge.undetermined, summary.count, bool(self.labels)
                ),
                *notes.about_search(converged, bool(least_lam), design.size, summary.count),
                *notes.about_variances(design, infinite_lam, least_lam),
                *(() if self.labels else self.penalty.notes(design, summary, directions, False)),
                *notes.about_freedom(
                    summary.count, float(edf.max()), equations.likelihood.variance
                ),
            ),
        )

    def _undetermined(self) -> tuple[Floats, Floats, Mask]:
        """The ``null``, ``null_tolerance`` and ``undetermined`` of `ReducedProblem`."""
        design, summary, directions, gauge = self.design, self.summary, self.directions, self._gauge
        undetermined = gauge.undetermined.copy()
        undetermined[design.intercept :] |= directions.dropped[design.layout.reported]
        idle = self._embedded(np.pad(directions.idle, ((1, 0), (0, 0)))).toarray()
        idle[0] = -summary.offsets[: design.size] @ idle[1:]
        # A hundred times what rounding can give one row, as in a dense problem.
        loose = np.full(gauge.null.shape[1], DEPENDENT * np.sqrt(summary.total_weight))
        rounding = np.r_[loose, directions.noise @ np.abs(idle[1:])]
        tolerance = 100 * rounding / np.sqrt(summary.total_weight / summary.count)
        return np.hstack([gauge.null, idle]), tolerance, undetermined

    def _free(self, place: int) -> int:
        """How many of a term's directions the penalty does not charge."""
        if place not in self.wide.places:
            return int((self.directions.free_owners == place).sum())
        local, layout = self.equations.local, self.design.layout
        charged = (local.terms[local.owners] == place).sum()
        held = self._held.mask[self.wide.owners == place].sum()
        return int(self.design.terms[place].size - layout.overlaps(place) - held - charged)


def _local_prior(design: Design, wide: WideTerms, smoothed: bool) -> LocalPrior:
    penalties = wide.penalties if smoothed else []
    none = LocalRows(np.zeros(0, dtype=np.intp), np.zeros((0, wide.bandwidth)))
    names = (": ".join(filter(None, [design.labels[p.place], p.margin])) for p in penalties)
    return LocalPrior(
        LocalRows.stacked([none, *(penalty.rows for penalty in penalties)]),
        np.repeat(np.arange(len(penalties)), [len(penalty.rows) for penalty in penalties] or 0),
        distinct(names),
        np.array([penalty.place for penalty in penalties], dtype=np.intp),
    )


def local_range(band: Band, prior: LocalPrior) -> tuple[Floats, Floats, Floats]:
    """As `lam_range`, from each term's mean information, since many functions may have none."""
    ranges = np.zeros((3, len(prior.labels)))
    for term in np.unique(prior.terms):
        diagonal = prior.rows.matrix(band.size).power(2).T @ (prior.terms[prior.owners] == term)
        information = band.squared_norms[diagonal > 0].mean() or band.squared_norms.mean() or 1.0
        own = lam_range(np.full(band.size, information), diagonal[None])
        ranges[:, prior.terms == term] = own
    # The smoothest bend of a run costs the fourth power of its length less than a kink.
    ranges[2] += np.log(min(float(band.length) ** 4, _MOST_STIFFENING))
    # With no null space, a band keeps its digits under a far weaker prior than normal equations do.
    ranges[0] -= np.log(STIFF) * (len(prior.rows) == band.size)
    return ranges[0], ranges[1], ranges[2]


def _most_evident(equations: BorderedEquations) -> tuple[BorderedPosterior, bool]:
    pooled = equations.pooled()
    log_lam, converged = maximise_evidence(pooled)
    # The search may stop short of infinity, or stay at its start if the rows say nothing of a term.
    blind = pooled.at(log_lam).freedom < _NO_FREEDOM
    return equations.solution(np.where(blind, equations.highest, log_lam)), converged
