"""``basisfit pick``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from basisfit._errors import BasisfitError
from basisfit.api.fit import Fit
from basisfit.api.fits import Fits
from basisfit.api.loading import load
from basisfit.cli.options import Json, Model, require_distinct
from basisfit.cli.showing import show_fit


def pick(
    model: Model,
    level: Annotated[str, Argument(help="A level of the column that --by named.")],
    output: Annotated[Path | None, Option("--output", "-o", help="Save its fit here.")] = None,
    as_json: Json = False,
) -> None:
    """Report on one level's fit, and save it as a model of its own."""
    require_distinct([output], [model])
    fits = load(model)
    if not isinstance(fits, Fits):
        raise BasisfitError(f"{model} holds one model, so there is none to pick; use show")
    fit = Fit(fits._states.state(level))
    if output is not None:
        fit.save(output)
    show_fit(fit, as_json)
