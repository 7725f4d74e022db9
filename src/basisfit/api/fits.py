"""A fit for each level of a column, as its user sees it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from basisfit._errors import BasisfitError, Note
from basisfit._numerics.threads import single_threaded_blas
from basisfit._types import Floats
from basisfit.analysis import checks, levels
from basisfit.analysis.inversion.readings import read_readings
from basisfit.api.fit import Fit, announced
from basisfit.fitting.levels import LevelSamples, update_levels
from basisfit.model import file
from basisfit.model.levels import LevelStates
from basisfit.model.table import Table
from basisfit.report.levels import levels_drawing, levels_fragment, levels_report
from basisfit.rows.levels import LevelSource
from basisfit.rows.sample import Sample


@dataclass(frozen=True, eq=False, repr=False)
class Fits(Mapping[str, Fit]):
    """An independent `Fit` for each level of a column. ``fit(..., by=column)`` returns it.

    It maps each level that could be fitted to its fit, as a dict does. Levels are text, and a
    number finds its own.

    Examples
    --------
    >>> import basisfit as bf
    >>> rows = {"unit": list("aaabbb"), "x": [0, 1, 2] * 2, "y": [1, 3, 5, 0, 1, 2]}
    >>> fits = bf.fit("y ~ x", rows, by="unit")
    >>> list(fits), fits["a"].coef.round(9)
    (['a', 'b'], array([1., 2.]))
    >>> fits.predict({"unit": ["b", "a"], "x": [4, 4]}).round(9)
    array([4., 9.])
    """

    _states: LevelStates
    _samples: LevelSamples | None = None
    _origin: checks.Origin = field(default_factory=checks.Origin)
    _made: dict[str, Fit] = field(default_factory=dict, init=False)

    def __getitem__(self, level: object) -> Fit:
        if (name := levels.level_name(level)) not in self._made:
            try:
                state = self._states.state(name)
                self._made[name] = Fit(state, self._sample_of(name), self._origin)
            except BasisfitError as error:
                raise KeyError(str(error)) from None
        return self._made[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._states.levels)

    def __len__(self) -> int:
        return len(self._states.levels)

    @property
    def by(self) -> str:
        """The column of levels."""
        return self._states.by

    @property
    def failed(self) -> dict[str, str]:
        """The levels that could not be fitted, each with the reason."""
        return dict(self._states.failed)

    @property
    def notes(self) -> tuple[Note, ...]:
        """What the user should know: a note for each code, which names its levels."""
        return self._states.all_notes

    def table(self) -> Table:
        """A row for each level: ``n``, ``sigma``, and each weight with its ``stderr(name)``.

        After ``sigma=`` it has ``chi2`` too. A smoothed fit has ``edf`` in place of its weights.
        """
        return levels.overview(self._states)

    def coefficients(self, level: float = 0.95) -> Table:
        """Each fit's `Fit.coefficients`, after a column of levels."""
        return levels.coefficients(self._states, level)

    def predict(self, new: object, *, original: bool = False) -> Floats:
        """Each row's `Fit.predict` by its level's fit. It is NaN for a level that ``failed``."""
        return levels.means(self._states, new, original)

    def calibrate(
        self,
        readings: object,
        repeats: float = 1,
        level: float = 0.95,
        at: object = None,
        *,
        column: str | None = None,
        original: bool = False,
    ) -> Table:
        """Each reading's `Fit.calibrate` by its level's fit. That is a column, or is in ``at``."""
        found = read_readings(self._states.schema, readings, column, at, original, self.by)
        with single_threaded_blas():
            return levels.calibrate(self._states, found, repeats, level)

    def check(self) -> tuple[checks.Finding, ...]:
        """What `Fit.check` finds in any level: a note for each code, which names its levels."""
        if self._samples is None:
            raise BasisfitError(
                "loaded, merged or updated fits keep no rows; use fits[level].check(its rows)"
            )
        fits = {level: (self._states.state(level), self._samples.of(level)) for level in self}
        with single_threaded_blas():
            return checks.check_levels(fits, self._origin, self.by)

    def plot(self, *, ax: Any = None) -> Any:
        """Draw a panel for each of the first twelve levels, and return the axes."""
        return levels_drawing(self._states, self._sample_of).on(ax)

    def update(
        self,
        data: object,
        *,
        weights: str | None = None,
        counts: str | None = None,
        sigma: float | str | None = None,
    ) -> Fits:
        """New fits of the earlier rows and these, as by `Fit.update`. Options name columns."""
        states, schema = self._states, self._states.schema
        if not all(isinstance(o, str | None) for o in (weights, counts)) or not isinstance(
            sigma, str | float | int | None
        ):
            raise BasisfitError(
                "to update fits by level, name the columns of weights, counts or sigma"
            )
        schema.require_weights(weights, sigma)
        roles = replace(
            schema.roles,
            weights=weights or schema.weights,
            counts=counts or schema.counts,
            sigma=schema.sigma if sigma is None else {"": sigma},
        )
        source, rows = levels.open_levels(states, data, roles.columns)
        opened = (
            (name, schema.open_rows(LevelSource(source, rows, name), None, weights, counts, sigma))
            for name in rows.spans
        )
        with single_threaded_blas():
            return announced(Fits(update_levels(states, opened)))

    def save(self, path: file.FilePath) -> None:
        """Write all the fits to one JSON file, atomically. `load` reads it."""
        file.write(path, self._states)

    def export(self, *arguments: object, **options: object) -> str:
        """Refused: each level's code is for its own device, so export ``fits[level]``."""
        raise BasisfitError(
            f"there is a fit for each {self.by}, and an export is of one; write "
            f"fits[{next(iter(self))!r}].export(...)"
        )

    def __repr__(self) -> str:
        return levels_report(self._states)

    def _repr_html_(self) -> str:
        return levels_fragment(self._states)

    def _sample_of(self, level: str) -> Sample | None:
        return None if self._samples is None else self._samples.of(level)
