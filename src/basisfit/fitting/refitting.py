"""The steps of the pipeline that a model of the noise takes again, on rows that it has weighted."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from basisfit.bases.design import Design
from basisfit.bases.freezing import Plan, freeze
from basisfit.fitting.estimation import estimate_rows
from basisfit.fitting.sizing.degree import choose_degrees
from basisfit.fitting.sizing.ladder import choose_sizes
from basisfit.model.state import State
from basisfit.rows.dataset import Dataset
from basisfit.rows.rows import Rows
from basisfit.rows.survey import Look, Survey
from basisfit.summary.digest import Digest
from basisfit.summary.householder import by_householder


@dataclass
class Refitting:
    """The `Refitter` of a batch fit."""

    plan: Plan
    dataset: Dataset
    look: Look
    finest: int = 0

    def refitted(self, state: State, design: Design, dataset: Dataset, survey: Survey) -> State:
        """The fit of a design to some rows under the state's penalty, with λ chosen afresh."""
        digest, estimate, _ = estimate_rows(
            design, dataset, survey, state.penalty, variance=state.noise.known_variance
        )
        return replace(state, digest=digest, estimate=estimate)

    def resized(self, plain: State, rows: Rows) -> tuple[Design, State]:
        """A design whose open sizes suit this sample, and the state with its choice of degrees."""
        intercept, survey = plain.design.intercept, self.look.survey
        survey = replace(survey, sample=replace(survey.sample, rows=rows))
        quiet = replace(self.look, survey=survey, notes=[], scatter={})
        smoothed = plain.penalty is not None
        sized = choose_sizes(self.plan, quiet, intercept, smoothed, survey.length, self.finest)
        design = replace(freeze(sized, quiet, intercept), constraints=plain.design.constraints)
        if not plain.degrees:
            return design, plain
        digest = Digest(design, by_householder(design, rows), survey.ranges)
        digest, degrees = choose_degrees(self.plan, digest, self.dataset)
        return digest.design, replace(plain, degrees=degrees)

    def with_sizes(self, plain: State, wanted: Mapping[str, float]) -> Design:
        """The design with the least open size that gives each named term so many functions."""
        terms, quiet = list(plain.design.terms), replace(self.look, notes=[])
        for place, (family, *others) in enumerate(self.plan):
            label = plain.design.labels[place]
            if label in wanted and not others and (ladders := family.ladders(quiet)):
                for rung in ladders[0 if getattr(terms[place], "evenly_spaced", True) else -1]:
                    terms[place] = rung.freeze(quiet)
                    if terms[place].size >= wanted[label]:
                        break
        return plain.design.with_terms(terms)
