"""Each remedy is fitted to the sampled rows and checked again, before it is given."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from basisfit._errors import BasisfitError
from basisfit.analysis.checks.diagnosis import Diagnosis, diagnose
from basisfit.analysis.checks.recipe import Recipe
from basisfit.analysis.checks.remedies import candidates, is_certain, is_scale_at_fault
from basisfit.analysis.checks.residuals import all_residuals
from basisfit.analysis.checks.unused import with_columns
from basisfit.bases.formula import parse
from basisfit.fitting.method import Method
from basisfit.fitting.pipeline import fit_request
from basisfit.fitting.request import as_formula, open_requests
from basisfit.io.batch import Batch, Column, Kind, Labels
from basisfit.model.state import State
from basisfit.model.statistics import information_criteria
from basisfit.noise import noise_family
from basisfit.rows.computed import plus_offsets
from basisfit.rows.sample import Sample
from basisfit.rows.source import Source
from basisfit.solvers.penalties import Smooth

_MOST_TRIALS = 16  # fits for one finding, which bounds its time
_AMPLE_CELLS = 1 << 20  # rows times functions; past this only the examined rows are fitted
# Work is reckoned from sizes and not by the clock, so that advice is the same on any machine.
# Its unit is about a second: of a fit and its diagnosis, for each cell and each pair of functions.
_MOST_WORK, _PER_FIT, _PER_CELL, _PER_PAIR = 3.0, 0.03, 6e-7, 5e-6
_NOISE_ROUNDS = 2.0  # times the work, where a model of the noise is fitted too
_MIXTURE_ROUNDS = 50.0  # times that again, for a mixture's many starts
_WIDE_AS = 400  # a banded fit, with its searches, takes as long as a dense one of this size
_WEIGHTS, _COUNTS = "\0weights", "\0counts"  # no column of the user's has these names


class _Columns(Source):
    """Columns at hand."""

    in_memory = True

    def __init__(self, columns: Mapping[str, Column], kinds: Mapping[str, Kind]) -> None:
        self._columns, self._kinds, self.names = columns, kinds, tuple(columns)

    def kind(self, name: str) -> Kind:
        is_text = isinstance(self._columns[name], Labels)
        return Kind.TEXT if is_text else self._kinds.get(name, Kind.NUMBER)

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        yield Batch(len(self._columns[names[0]]), {name: self._columns[name] for name in names})


@dataclass(frozen=True)
class Attempt:
    """A recipe, and what was found in its fit to each set of rows."""

    recipe: Recipe
    found: list[Diagnosis]

    def with_fault(self, code: str) -> Diagnosis | None:
        """The first of them that has this fault."""
        return next((one for one in self.found if code in one.faults), None)

    def has_moved(self, before: Attempt, code: str) -> bool:
        """Whether the clearest part of a fault is gone, and what is left lies elsewhere."""
        old, new = before.with_fault(code), self.with_fault(code)
        return not (old and new) or old.faults[code].places[0] not in new.faults[code].places

    def presumed_mended(self, recipe: Recipe, code: str) -> Attempt:
        """What a recipe that is not tried is taken to give: the same faults, less this one."""
        rest = [{c: f for c, f in one.faults.items() if c != code} for one in self.found]
        found = [replace(one, faults=own) for one, own in zip(self.found, rest, strict=True)]
        return Attempt(recipe, found)

    @property
    def is_collinear(self) -> bool:
        """Whether some weights cannot be told apart."""
        return any(one.state.estimate.undetermined for one in self.found)

    @property
    def codes(self) -> set[str]:
        """Those of all their faults."""
        return {code for one in self.found for code in one.faults}

    @property
    def aic(self) -> float:
        """Of all the fits."""
        states = (one.state for one in self.found)
        return sum(information_criteria(s)[0] for s in states)


@dataclass
class Allowance:
    """The work that one check may still spend on trials."""

    left: float = _MOST_WORK


def _work(recipe: Recipe, like: list[Diagnosis]) -> float:
    """Of fitting the recipe, if it comes out as large as these fits."""
    total = 0.0
    for one in like:
        design = one.state.design
        size = min(design.size, _WIDE_AS) if design.wide else design.size
        total += _PER_FIT + size * (_PER_CELL * len(_affordable(one).rows) + _PER_PAIR * size)
    return (
        total * _NOISE_ROUNDS ** len(recipe.noise) * _MIXTURE_ROUNDS ** ("mixture" in recipe.noise)
    )


class Trials:
    """The search for remedies that serve some fits of one model, such as those of ``by``."""

    def __init__(
        self, found: list[Diagnosis], method: Method | None, allowance: Allowance, asked: str = ""
    ) -> None:
        state, self._asked = found[0].state, asked
        # Each trial of a model such as auto() finds would take as long as the fit, or far longer.
        self._allowance = Allowance(0) if state.design.is_tabular else allowance
        self._start = Attempt(Recipe.of(state), found)
        self._method = method or _method_of(state, self._start.recipe)
        self._attempts: dict[str, Attempt | None] = {}
        self._given: list[Attempt] = []

    def remedy(self, code: str) -> tuple[dict[str, Any], bool]:
        """The changes to make, and False if they were seen to leave some of the fault."""
        # A symptom shares the remedy of its cause, if that was seen to work on all the rows.
        attempt = next((o for o in self._given if code not in o.codes), None) or self._search(code)
        if attempt is self._start:
            found = self._start.with_fault(code)
            assert found is not None
            if not self._can_try(attempt.recipe, attempt) or self._tried(attempt.recipe, attempt):
                return {}, False
            # The fit cannot be repeated here, so the likeliest remedy stands untried.
            untried = map(self._changes, candidates(attempt.recipe, found, code))
            return next(filter(None, untried), {}), True
        self._given += [attempt] * all(one.sample.is_complete for one in attempt.found)
        changes = self._changes(attempt.recipe)
        if self._asked and "model" in changes and attempt.recipe.terms == self._start.recipe.terms:
            # On another scale the terms are best found afresh, which is also shorter to write.
            terms = parse(self._asked).basis.products
            changes["model"] = replace(attempt.recipe, terms=tuple(terms)).model
        return changes, code not in attempt.codes

    def _search(self, code: str) -> Attempt:
        """Take the first candidate that does away with the fault, or go on from a promising one."""
        best, seen = self._start, [self._changes(self._start.recipe)]
        while found := best.with_fault(code):
            if (better := self._step(best, found, code, seen)) is None:
                break
            best = better
        return best

    def _step(
        self, best: Attempt, found: Diagnosis, code: str, seen: list[dict[str, Any]]
    ) -> Attempt | None:
        """The next attempt to build on, among the candidates whose changes are not yet ``seen``."""
        reached: list[Attempt] = []
        for recipe in candidates(best.recipe, found, code):
            if self._changes(recipe) in seen or len(seen) > _MOST_TRIALS:
                continue
            seen.append(self._changes(recipe))
            can_try, is_rescaled = self._can_try(recipe, best), recipe.targets[0] in found.scales
            mends_scale = is_rescaled and is_scale_at_fault(found, code)
            if is_rescaled and not (can_try or mends_scale):
                continue
            if not can_try and (reached or best is not self._start):
                break
            if not can_try or is_certain(recipe, best.recipe, found, code):
                return best.presumed_mended(recipe, code)
            if (attempt := self._tried(recipe, best)) is None:
                continue
            is_cured = code not in attempt.codes
            if is_rescaled:  # which changes what every number means, so must leave nothing worse
                if mends_scale or (is_cured and attempt.codes <= best.codes):
                    return attempt
            elif is_cured or attempt.has_moved(best, code):
                return attempt
            else:
                reached.append(attempt)
        return min(reached, key=lambda attempt: attempt.aic, default=None)

    def _changes(self, recipe: Recipe) -> dict[str, Any]:
        """Less the options that were not given, and so need not be withdrawn."""
        method, changes = self._method, recipe.changes_from(self._start.recipe)
        held = self._start.found[0].state.design.constraints
        is_given = {"start": method.start, "bounds": method.bounds, "through": held.through}
        is_needed = {**is_given, "penalty": method.penalty != "auto"}
        return {key: value for key, value in changes.items() if is_needed.get(key, True)}

    def _can_try(self, recipe: Recipe, base: Attempt) -> bool:
        is_known = repr(self._changes(recipe)) in self._attempts
        return is_known or _work(recipe, base.found) <= self._allowance.left

    def _tried(self, recipe: Recipe, base: Attempt) -> Attempt | None:
        """None where the fit is refused, or repeats a term."""
        if (key := repr(self._changes(recipe))) not in self._attempts:
            self._attempts[key], found = None, base.found
            with suppress(BasisfitError):
                found = [self._refitted(recipe, one) for one in self._start.found]
                if (attempt := Attempt(recipe, found)).is_collinear <= self._start.is_collinear:
                    self._attempts[key] = attempt
            self._allowance.left -= _work(recipe, found)
        return self._attempts[key]

    def _refitted(self, recipe: Recipe, old: Diagnosis) -> Diagnosis:
        changes, schema, sample = self._changes(recipe), old.state.schema, _affordable(old)
        sigma = None if "sigma" in changes else schema.sigma or None
        options: dict[str, Any] = {k: {} for k in ("start", "bounds", "through") if k in changes}
        if "noise" in changes:
            options["noise"] = noise_family(changes["noise"], sigma)
        method = replace(
            self._method, penalty=changes.get("penalty", self._method.penalty), **options
        )
        rows, columns = sample.rows, _columns_of(old.state, sample, old.unused)
        multipliers = {_WEIGHTS: None if schema.sigma else rows.weights, _COUNTS: rows.counts}
        columns |= {name: values for name, values in multipliers.items() if values is not None}
        source, (request,) = open_requests(
            [as_formula(recipe.model, True, method.start, method.bounds)],
            _Columns(columns, schema.kinds),
            None,
            _WEIGHTS if _WEIGHTS in columns else None,
            _COUNTS if _COUNTS in columns else None,
            schema.missing,
            sigma=sigma,
            auxiliary=method.noise.columns,
        )
        if missing := set(request.schema.roles.columns) - set(columns):
            raise BasisfitError(f"the sample lacks {missing}")
        state, own = fit_request(request, source, method)
        places = own.rows.batch.positions
        assert places is not None
        if not sample.is_complete:  # its runs of rows are not neighbours
            own = replace(own, positions=sample.positions[places], thinning=sample.thinning)
        own = with_columns(own, {name: columns[name][places] for name in old.unused})
        output = min(old.output, len(state.outputs) - 1)
        return diagnose(state, own, all_residuals(state, own)[:, output], output, old.rivals)


def _affordable(found: Diagnosis) -> Sample:
    sample, kept = found.sample, found.examined
    if len(sample.rows) * min(found.state.design.size, 64) <= _AMPLE_CELLS or len(kept) == len(
        sample.rows
    ):
        return sample
    return Sample(sample.rows.take(kept), sample.positions[kept], max(sample.thinning, 1))


def _columns_of(state: State, sample: Sample, unused: Sequence[str]) -> dict[str, Column]:
    schema, batch = state.schema, sample.rows.batch
    names = (*schema.input_columns, *schema.target_columns, *schema.auxiliary, *unused)
    names += schema.roles.sigma_columns
    columns = {name: batch[name] for name in names if name in batch.loose or name in batch.places}
    # A target that was given apart may have come under another name.
    targets = plus_offsets(sample.rows.targets, batch, schema.offsets)
    for target, values in zip(schema.targets, targets.T, strict=True):
        if target.is_invertible and target.column not in columns:
            columns[target.column] = target.inverse(np.ascontiguousarray(values))
    return columns


def _method_of(state: State, recipe: Recipe) -> Method:
    """The options of a fit, so far as its state shows them."""
    design = state.design
    return Method(
        "auto" if state.penalty in (None, Smooth()) else state.penalty,
        noise_family(recipe.noise_text, state.schema.sigma or None),
        {name: value for name, value in design.searched.items() if name in design.parameters},
        design.constraints.bounds,
    )
