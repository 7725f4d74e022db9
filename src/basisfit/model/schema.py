"""The columns that a model was fitted on, and how to find them in further data."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from basisfit._errors import BasisfitError
from basisfit._plain import storable
from basisfit.formula.variable import Variable
from basisfit.io.batch import Kind
from basisfit.rows.cleaning import Roles
from basisfit.rows.computed import Computable, columns_of
from basisfit.rows.dataset import SourceDataset
from basisfit.rows.opening import open_source
from basisfit.rows.source import Source
from basisfit.rows.uncertainties import Uncertainties, sigma_arguments, uncertainties


@storable("schema")
@dataclass(frozen=True)
class Schema:
    """What each column is for.

    Attributes
    ----------
    formula
        For display.
    kinds
        Of the inputs' and targets' columns.
    offered
        The columns of the data besides targets and weights, in order, for matching an array.
    matrix
        Whether results keep an axis for the outputs.
    weighted_apart
        Whether weights or sigma were given as values, so that further rows have no column of them.
    columns
        Every column of the data in order, for matching rows that come without a header.
    optional
        The groups of random terms, without which rows are predicted as of the population.
    sigma
        The stated uncertainties; none where σ is estimated.
    auxiliary
        Columns that the noise reads in the fitted rows, and that a prediction does not need.
    offsets
        The inputs that are part of the curve as they are, with no weight.
    gaps, predicted_gaps
        The input columns without which a row is still fitted, and is still predicted.
    """

    formula: str
    inputs: tuple[Variable, ...]
    targets: tuple[Variable, ...]
    kinds: dict[str, Kind]
    offered: tuple[str, ...]
    matrix: bool = False
    weights: str | None = None
    counts: str | None = None
    missing: str = "drop"
    weighted_apart: bool = False
    columns: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    sigma: Uncertainties = field(default_factory=dict)
    auxiliary: tuple[str, ...] = ()
    offsets: tuple[Variable, ...] = ()
    gaps: tuple[str, ...] = ()
    predicted_gaps: tuple[str, ...] = ()

    @cached_property
    def input_columns(self) -> tuple[str, ...]:
        """The columns that prediction needs, in the order that the data had them."""
        used = set(columns_of(self.inputs))
        ordered = [name for name in self.offered if name in used]
        return tuple(ordered + sorted(used.difference(ordered)))

    @property
    def target_columns(self) -> tuple[str, ...]:
        """What is measured: each target's columns in turn, but for those that are inputs too."""
        return measured_columns(self.targets, self.input_columns)

    @property
    def numeric_columns(self) -> list[str]:
        """The inputs that are numbers or dates."""
        return [name for name in self.input_columns if self.kinds[name] is not Kind.TEXT]

    @property
    def time_columns(self) -> list[str]:
        """The inputs that could order the rows in time: the dates, or failing those the numbers."""
        dates, numbers = (
            [name for name in self.input_columns if self.kinds[name] is kind]
            for kind in (Kind.DATE, Kind.NUMBER)
        )
        return dates or numbers

    @cached_property
    def roles(self) -> Roles:
        """For reading rows like those that were fitted."""
        text = tuple(name for name, kind in self.kinds.items() if kind is Kind.TEXT)
        return Roles(
            self.inputs,
            self.targets,
            self.weights,
            self.counts,
            self.missing,
            text,
            self.sigma,
            self.auxiliary,
            offsets=self.offsets,
            gaps=self.gaps if self.missing == "drop" else (),
        )

    def open_inputs(self, data: object, others: bool = False) -> SourceDataset:
        """Rows to predict at. One with a missing input is reported by its chunk, not refused."""
        source = self._open(data, self.input_columns, others=others, optional=self.optional)
        absent = [Variable(name) for name in self.optional if name not in source.names]
        inputs = tuple(variable for variable in self.inputs if variable not in absent)
        return SourceDataset(source, Roles(inputs, gaps=self.predicted_gaps))

    def open_rows(
        self,
        data: object,
        y: object = None,
        weights: object = None,
        counts: object = None,
        sigma: object = None,
    ) -> SourceDataset:
        """Rows with their targets. Each of the others is values, a column's name, or as before."""
        if sigma is not None and (weights is not None or not self.sigma):
            raise BasisfitError("sigma is for a fit that was given sigma, and in place of weights")
        if sigma is None and weights is None and not self.weighted_apart:
            sigma = self.sigma or None
        given = {"y": y, "weights": weights, "counts": counts, **sigma_arguments(sigma)}
        extra, named = split_arguments(given)
        before: dict[str, Sequence[str | None]] = {
            "y": self.target_columns,
            "weights": [self.weights],
            "counts": [self.counts],
        }
        for key, names in before.items():
            if key not in extra:
                named.setdefault(key, tuple(filter(None, names)))
        # Batches that come as (x, y) pairs bring their target with them.
        needed = [*self.input_columns, *(name for names in named.values() for name in names)]
        source = self._open(data, [*needed, *self.auxiliary], extra)
        columns = {**named, **source.extras}
        if len(columns["y"]) != len(before["y"]):
            raise BasisfitError(
                f"the model has {len(before['y'])} output(s), but y has {len(columns['y'])}"
            )
        weight, count = (one_column(key, columns[key]) for key in ("weights", "counts"))
        roles = replace(
            self.roles,
            targets=matched_targets(self.targets, self.input_columns, columns["y"]),
            weights=weight,
            counts=count,
        )
        stated = uncertainties(sigma, columns, self.target_columns, self.numeric_columns)
        renamed = dict(
            zip(
                self.target_columns,
                measured_columns(roles.targets, self.input_columns),
                strict=True,
            )
        )
        roles = replace(roles, sigma={renamed.get(c, c): u for c, u in stated.items()})
        require_numbers(source, roles)
        return SourceDataset(source, roles)

    @property
    def is_weighted(self) -> bool:
        """Whether the rows had relative precisions."""
        return (self.weights is not None or self.weighted_apart) and not self.sigma

    def require_weights(self, weights: object, sigma: object = None) -> None:
        """Refuse to guess at the weights of further rows."""
        if self.weighted_apart and weights is None and sigma is None:
            if self.sigma:
                raise BasisfitError(
                    "this fit has no one column or number for sigma, so these rows need their "
                    "own; pass sigma, or 1/sigma² where only weights are taken"
                )
            raise BasisfitError(
                "this fit was given its weights as values, so these rows need theirs too; "
                "pass weights, even if they are all ones"
            )

    def _open(
        self,
        data: object,
        names: Sequence[str],
        extra: Mapping[str, object] | None = None,
        others: bool = False,
        optional: Sequence[str] = (),
    ) -> Source:
        wanted = {name: self.kinds.get(name) for name in names}
        unnamed = [self.offered, self.input_columns]
        return open_source(
            data,
            wanted,
            extra=extra,
            unnamed=unnamed,
            others=others,
            fitted=self.columns,
            optional=optional,
        )


def measured_columns(targets: Sequence[Computable], inputs: Collection[str]) -> tuple[str, ...]:
    """See `Schema.target_columns`."""
    return tuple(name for target in targets for name in target.columns if name not in inputs)


def matched_targets(
    targets: Sequence[Variable], inputs: Collection[str], given: Sequence[str]
) -> tuple[Variable, ...]:
    """The targets, found in these columns: by name if they have their names, or else in order."""
    if set(given) == set(measured_columns(targets, inputs)):
        return tuple(targets)
    names = iter(given)
    return tuple(t.renamed({c: next(names) for c in t.columns if c not in inputs}) for t in targets)


def split_arguments(
    arguments: Mapping[str, object],
) -> tuple[dict[str, object], dict[str, tuple[str, ...]]]:
    """Tell arguments that hold values from those that name columns."""
    values, names = {}, {}
    for key, given in arguments.items():
        if given is None:
            continue
        listed = given if isinstance(given, list | tuple) and given else [given]
        if all(isinstance(item, str) for item in listed):
            names[key] = tuple(map(str, listed))
        else:
            values[key] = given
    return values, names


def one_column(option: str, columns: Sequence[str]) -> str | None:
    """The column of weights or of counts, if there is one."""
    if len(columns) > 1:
        raise BasisfitError(f"{option} must be one value for each row, not {len(columns)}")
    return columns[0] if columns else None


def require_numbers(source: Source, roles: Roles) -> None:
    """Refuse text where only numbers make sense."""
    for name in columns_of(roles.targets) + roles.multipliers + roles.sigma_columns:
        if source.kind(name) is Kind.TEXT:
            raise BasisfitError(
                f"column {name!r} holds text, but a target or a weight must hold numbers, as must "
                "sigma; name another column, or correct this one"
            )
