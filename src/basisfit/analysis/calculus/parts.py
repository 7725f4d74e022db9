"""The part of a model that a question is about, and the distribution of a linear function of it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from basisfit._errors import BasisfitError, listing
from basisfit._numerics.local_rows import Functionals, in_full
from basisfit._types import Floats, Mask
from basisfit.bases.design import Design
from basisfit.formula.variable import Variable
from basisfit.io.batch import Batch
from basisfit.model.prediction import shaped
from basisfit.model.predictive import Predictive
from basisfit.model.state import State
from basisfit.rows.computed import outside_ranges, plus_offsets

# Powers that are this large beside their own variation would cost a sum of terms six digits. Where
# another term can carry the constant, such a polynomial is measured about its rows instead of 0.
_LARGEST_ORIGIN = 1e6


def require_one_curve(state: State, action: str) -> None:
    """Refuse a mixture, whose mean runs between its branches where no row need lie."""
    if not state.noise.has_one_curve:
        raise BasisfitError(
            f"a {state.noise.keyword} has a curve for each branch, so there is no one curve to "
            f"{action}; use predictive, or fit the rows of one branch"
        )


@dataclass(frozen=True, eq=False)
class Part:
    """Some terms of a model: the function ``[1 | φ − shift] · weights[places] + offset``.

    Attributes
    ----------
    constant
        1 where the constant's weight belongs to the part, and else 0.
    borrowed
        A functional of all the working weights that goes with the constant's: for the term that
        carries the level of a model with no intercept, and for the mean of a wide term.
    """

    state: State
    design: Design
    places: np.ndarray
    shift: Floats
    constant: float
    borrowed: Floats | None = None

    @classmethod
    def whole(cls, state: State) -> Part:
        """The curve itself."""
        summary = state.summary
        return cls(state, state.design, np.arange(summary.width), summary.design_shift, 1.0)

    @classmethod
    def term(cls, state: State, position: int) -> Part:
        """One term. Beside an intercept only its departure from its mean is determined.

        A random term is measured from its population's mean, which is zero.
        """
        design, summary = state.design, state.summary
        columns = np.arange(design.size)[design.slices[position]]
        terms, others = [design.terms[position]], np.zeros(len(columns))
        # A parameter's uncertainty belongs to the terms that hold it.
        if share := design.terms[-1].share_of(position):
            terms.append(share[0])
            columns = np.r_[columns, np.arange(design.size)[design.slices[-1]]]
            others = np.r_[others, share[1]]
        own, places = Design(tuple(terms), design.intercept), np.r_[0, columns + 1]
        if design.terms[position].is_random:
            return cls(state, own, places, np.zeros(own.size), 0.0)
        if design.intercept:
            means = summary.design_shift[columns] + summary.offsets[columns] - others
            if own.wide is None:
                return cls(state, own, places, means, 0.0)
            centring = np.zeros(summary.width)  # as a shift, it would fill every row
            centring[places] = np.r_[-1, -means]
            return cls(state, own, places, np.zeros(own.size), 1.0, centring)
        origins, carrier = _origins(design)
        if position != carrier:
            return cls(state, own, places, origins[columns], 0.0)
        # The whole less the others, as its own constants may be vast and cancel.
        borrowed = np.r_[0, origins - summary.design_shift]
        borrowed[places] = 0
        return cls(state, own, places, summary.design_shift[columns], 1.0, borrowed)

    @classmethod
    def named(cls, state: State, term: str | None) -> Part:
        """The term that the user means, or the whole model."""
        return cls.whole(state) if term is None else cls.term(state, _position(state.design, term))

    @property
    def offset(self) -> Floats:
        """What was taken off the targets."""
        share = self.constant + (0 if self.borrowed is None else self.borrowed[0])
        return share * self.state.summary.target_shift

    def evaluate(self, batch: Batch) -> Functionals:
        """What the weights multiply at each row."""
        matrix = self.design.functionals(batch, self.shift)
        matrix[:, [0]] = self.constant
        return matrix

    def known(self, batch: Batch) -> Floats:
        """What ``offset(...)`` terms add at each row, shape (rows, 1)."""
        return plus_offsets(np.zeros((batch.length, 1)), batch, self.design.offsets)

    def moments(self, functionals: Functionals, span: float = 1.0) -> tuple[Floats, Floats, Mask]:
        """Each row times the weights: its value, its leverage, and whether it is undetermined."""
        state, places, borrowed = self.state, self.places, self.borrowed
        estimate, levels = state.estimate, in_full(functionals[:, [0]])
        if borrowed is not None and state.design.wide is None:  # summed first, so nothing cancels
            functionals, own = levels * borrowed, functionals
            functionals[:, places] += own
            places, borrowed = np.arange(len(borrowed)), None

        def times(vectors: Floats) -> Floats:
            product = functionals @ vectors[places]
            return product if borrowed is None else product + levels * (borrowed @ vectors)

        leverage = state.leverage(functionals, places)
        if borrowed is not None and estimate.covariances:
            # (f + b) C (f + b)ᵀ = f C fᵀ + (f + b) C bᵀ + f C bᵀ
            between = np.column_stack([one.times(borrowed) for one in estimate.covariances])
            added = levels * (times(between) + functionals @ between[places])
            leverage = np.maximum(leverage + added, 0)
        undetermined = np.zeros(len(levels), dtype=bool)
        if estimate.null.size:
            undetermined |= (span * np.abs(times(estimate.null)) > estimate.null_tolerance).any(1)
        return times(estimate.weights), leverage, undetermined

    def outside(self, batch: Batch) -> Mask:
        """Whether an input of the part lies beyond the fitted rows."""
        return outside_ranges(batch, self.design.variables, self.state.digest.ranges)


def distribution(
    state: State, means: Floats, leverage: Floats, extrapolated: Mask, label: str
) -> Predictive:
    """Student's t with no noise in it. ``label`` names the quantity, with {} for an output."""
    sd = shaped(state, state.sigma * np.sqrt(leverage))
    covariance = None
    if state.summary.outputs > 1:
        covariance = state.residual_products / np.sqrt(np.outer(state.freedom, state.freedom))
    # These carry no transform: undoing a log makes no sense of a slope or an area.
    names = (Variable(label.replace("{}", target.label, 1)) for target in state.schema.targets)
    return Predictive(
        mean=shaped(state, means),
        sd=sd,
        mean_sd=sd,
        extrapolated=extrapolated,
        _freedom=state.freedom,
        _targets=tuple(names),
        _why_no_intervals=state.why_no_intervals,
        _noise_covariance=covariance,
    )


def _origins(design: Design) -> tuple[Floats, int | None]:
    """The constant in each working function that the user's lack, and who carries the level."""
    origins, spans_constant = np.zeros(design.size), design.layout.spans_constant
    claims: dict[int, tuple[bool, float]] = {}
    for place, (term, columns) in enumerate(zip(design.terms, design.slices, strict=True)):
        own = origins[columns]
        for row, column, value in term.conversion() or ():
            if column and not row:
                own[column - 1] = float(value)
        largest = np.abs(own).max(initial=0)
        if spans_constant and largest > _LARGEST_ORIGIN:
            own[:] = 0
        if any(factor.sums_to_one for factor in term.factorised()):
            claims[place] = (True, -term.precedence)
        elif largest:
            claims[place] = (False, largest)
    return origins, max(claims, key=claims.__getitem__, default=None)


def _position(design: Design, term: object) -> int:
    if term in design.labels:
        return design.labels.index(str(term))
    wanted = str(term).replace(" ", "")
    found = [place for place, label in enumerate(design.labels) if _abbreviates(wanted, label)]
    if len(found) == 1:
        return found[0]
    if found:
        choices = listing(design.labels[place] for place in found)
        raise BasisfitError(f"term={term!r} could mean {choices}; name one of them in full")
    raise BasisfitError(f"the model has no term {term!r}; its terms are {listing(design.labels)}")


def _abbreviates(short: str, label: str) -> bool:
    """Whether each factor is the label's own, less some or all of its last arguments."""
    parts, factors = short.split("*"), label.split(" #")[0].replace(" ", "").split("*")
    return len(parts) == len(factors) and all(
        factor == part or factor.startswith((f"{part}(", f"{part.removesuffix(')')},"))
        for part, factor in zip(parts, factors, strict=True)
    )
