"""Stated standard uncertainties: from the argument ``sigma=`` to the weight of each row."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from basisfit._errors import BasisfitError, listing
from basisfit._types import Floats
from basisfit.io.batch import Batch
from basisfit.rows.computed import Computable

# For each uncertain column, the column that holds its uncertainty, or one number for all rows.
Uncertainties = dict[str, str | float]


def sigma_arguments(sigma: object) -> dict[str, object]:
    """The parts of ``sigma=`` that are columns or their values, each under a name of its own."""
    return {name: value for name, _, value in _parts(sigma) if not isinstance(value, numbers.Real)}


def _parts(sigma: object) -> list[tuple[str, str | None, object]]:
    if isinstance(sigma, Mapping):
        return [(f"sigma of {key}", str(key), value) for key, value in sigma.items()]
    return [] if sigma is None else [("sigma", None, sigma)]


def uncertainties(
    sigma: object,
    columns: Mapping[str, Sequence[str]],
    measured: Sequence[str],
    inputs: Sequence[str],
) -> Uncertainties:
    """Match ``sigma=`` to the target's and the numeric inputs' columns.

    ``columns`` says where the source has each of the `sigma_arguments`.
    """
    # "y" and "x" stand for the only target and the only input, unless a column has that name.
    alone = {key: names[0] for key, names in (("y", measured), ("x", inputs)) if len(names) == 1}
    known = alone | {name: name for name in (*measured, *inputs)}
    stated: Uncertainties = {}
    for name, key, value in _parts(sigma):
        if (
            column := (alone.get("y") if key is None else known.get(key))
        ) is None or column in stated:
            raise BasisfitError(
                f"cannot tell which column {name} is the uncertainty of; give a dict with one "
                f"entry for {listing(measured)}, and at most one for each of {listing(inputs)}"
            )
        if isinstance(value, numbers.Real):
            number = float(value)
            is_exact_input = number == 0 and column in inputs
            if isinstance(value, bool) or not (0 < number < np.inf or is_exact_input):
                raise BasisfitError(f"{name} must be a number above 0, or a column, not {value!r}")
            stated[column] = number
        elif len(columns.get(name, ())) == 1:
            stated[column] = columns[name][0]
        else:
            raise BasisfitError(f"{name} must be a number, a column, or one value for each row")
    if sigma is not None and not stated.keys() & set(measured):
        raise BasisfitError(
            f"sigma needs the uncertainty of the target too: add {listing(measured)}"
        )
    return stated


def sigma_key(column: str) -> str:
    """The name in a batch of a column's uncertainty."""
    return f"\0sigma of {column}"


def with_uncertainties(
    batch: Batch, stated: Uncertainties, target: Computable
) -> tuple[Batch, Floats]:
    """The batch with each uncertainty under its key, and 1/σ² of the target.

    A computed target f has σ² = Σ (∂f/∂c · σ_c)² over its columns c, to first order.
    """
    found = {
        column: np.asarray(batch[given]) if isinstance(given, str) else np.full(batch.length, given)
        for column, given in stated.items()
    }
    with np.errstate(all="ignore"):
        parts = [target.derivative(batch, c) * found[c] for c in target.columns if c in found]
        weights = 1 / np.square(parts).sum(0)
    keyed = {sigma_key(column): values for column, values in found.items()}
    return replace(batch, loose={**batch.loose, **keyed}), weights
