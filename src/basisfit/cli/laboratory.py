"""``basisfit limits``, ``lack-of-fit``, ``harmonics`` and ``extrema``."""

from dataclasses import asdict
from typing import Annotated, Any

from typer import Option

from basisfit.api.fit import Fit
from basisfit.cli.console import print_json
from basisfit.cli.invert import At, Column, Repeats, held_inputs, with_dates
from basisfit.cli.models import load_state
from basisfit.cli.options import Data, Json, Model, reads_data
from basisfit.model.table import Table


def limits(
    model: Model,
    alpha: Annotated[float, Option(help="The risk of a false positive.")] = 0.01,
    beta: Annotated[float, Option(help="The risk of a false negative.")] = 0.01,
    k: Annotated[float, Option(help="Quantified means known to one part in k.")] = 3,
    repeats: Repeats = 1,
    column: Column = None,
    at: At = None,
    as_json: Json = False,
) -> None:
    """Give the limits of decision, detection and quantification (DIN 32645)."""
    fit = Fit(load_state(model))
    held = held_inputs(at, fit._state.schema)
    found = asdict(fit.limits(alpha, beta, k, repeats, column=column, at=held))
    if as_json:
        print_json({**found, "alpha": alpha, "beta": beta, "k": k, "repeats": repeats})
    else:
        print(Table({name: [value] for name, value in found.items()}))


@reads_data
def lack_of_fit(model: Model, data: Data, as_json: Json = False) -> None:
    """Test the curve against the scatter of repeated rows, in the file that it was fitted to."""
    test = Fit(load_state(model)).lack_of_fit(data)
    if as_json:
        print_json(asdict(test))
    else:
        freedom = f"{test.df[0]:.6g} and {test.df[1]:.6g} degrees of freedom"
        print(f"lack of fit: F {test.statistic:.6g} on {freedom}, p {test.p:.3g}")


def harmonics(model: Model, as_json: Json = False) -> None:
    """Give the period, amplitude and phase of each wave, with their errors."""
    _show("harmonics", Fit(load_state(model)).harmonics(), as_json)


def extrema(model: Model, column: Column = None, at: At = None, as_json: Json = False) -> None:
    """Give the curve's maxima and minima inside the fitted range, with their errors."""
    state = load_state(model)
    held: Any = held_inputs(at, state.schema)
    found = Fit(state).extrema(column, at=held)
    _show("extrema", with_dates(found, ["place"], state.schema, column, held), as_json)


def _show(key: str, table: Table, as_json: bool) -> None:
    if as_json:
        print_json({key: table.to_records(), "remarks": table.remarks})
    else:
        print(table)
