"""``basisfit limits``, ``lack-of-fit``, ``harmonics`` and ``extrema``."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Annotated

from typer import Option

from basisfit.analysis import levels
from basisfit.api.fit import Fit
from basisfit.api.fits import Fits
from basisfit.cli.console import print_json
from basisfit.cli.invert import At, Column, Repeats, columns_of, held_inputs, with_dates
from basisfit.cli.models import load_predictor, load_state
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
    loaded = load_predictor(model)
    held = held_inputs(at, columns_of(loaded)[0])

    def row(fit: Fit) -> Table:
        found = fit.limits(alpha, beta, k, repeats, column=column, at=held)
        return Table({name: [value] for name, value in asdict(found).items()})

    table = _asked(loaded, row)
    if as_json:
        found = table.to_records()[0] if isinstance(loaded, Fit) else {"levels": table.to_records()}
        print_json({**found, "alpha": alpha, "beta": beta, "k": k, "repeats": repeats})
    else:
        print(table)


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
    _show("harmonics", _asked(load_predictor(model), Fit.harmonics), as_json)


def extrema(model: Model, column: Column = None, at: At = None, as_json: Json = False) -> None:
    """Give the curve's maxima and minima inside the fitted range, with their errors."""
    loaded = load_predictor(model)
    schema, _ = columns_of(loaded)
    held = held_inputs(at, schema)
    found = _asked(loaded, lambda fit: fit.extrema(column, at=held))
    _show("extrema", with_dates(found, ["place"], schema, column, held), as_json)


def _asked(loaded: Fit | Fits, ask: Callable[[Fit], Table]) -> Table:
    if isinstance(loaded, Fit):
        return ask(loaded)
    return levels.of_each(loaded._states, lambda state: ask(Fit(state)))


def _show(key: str, table: Table, as_json: bool) -> None:
    if as_json:
        print_json({key: table.to_records(), "remarks": table.remarks})
    else:
        print(table)
