"""``basisfit show``, ``update`` and ``merge``: commands on saved models."""

from glob import glob
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from basisfit._errors import BasisfitError, listing
from basisfit._numerics.threads import single_threaded_blas
from basisfit.api.fit import Fit
from basisfit.api.fits import Fits
from basisfit.api.fitting import merge as merge_fits
from basisfit.api.loading import load
from basisfit.api.online import Online
from basisfit.cli.console import print_json, progress_of, say
from basisfit.cli.options import (
    Data,
    Json,
    Model,
    SavedAs,
    Uncertainty,
    reads_data,
    require_distinct,
    stated_sigma,
)
from basisfit.cli.showing import show_fit
from basisfit.fitting import updating
from basisfit.fitting.online.rules import RLS
from basisfit.model.file import locked
from basisfit.model.state import State


def load_fits(path: Path) -> Fit | Fits:
    """A saved fit, or one for each level."""
    loaded = load(path)
    if not isinstance(loaded, Fit | Fits):
        raise BasisfitError(f"{path} holds an online learner; give it more rows with stream")
    return loaded


def load_fit(path: Path) -> Fit:
    """A saved fit."""
    return _single(load_fits(path), path)


def load_state(path: Path) -> State:
    """What a saved fit, or a saved RLS learner, predicts with."""
    return _single(load_predictor(path), path)._state


def _single(loaded: Fit | Fits, path: Path) -> Fit:
    if isinstance(loaded, Fits):
        raise BasisfitError(
            f"{path} holds a fit for each {loaded.by}, and this command takes one; save one with "
            f"basisfit pick {path} LEVEL -o FILE, where LEVEL is among {listing(loaded)}"
        )
    return loaded


def load_predictor(path: Path) -> Fit | Fits:
    """As `load_fits`, with a saved RLS learner as the fit that it has come to."""
    loaded = load(path)
    if not isinstance(loaded, Online):
        return loaded
    if not isinstance(loaded.rule, RLS):
        raise BasisfitError(
            f"{path} holds a learner by {loaded.rule!r}, which keeps only its weights; "
            "show prints them, and in Python bf.load(...).predict uses them"
        )
    return Fit(loaded._begun("predictions").least_squares)


def show(model: Model, as_json: Json = False) -> None:
    """Report on a saved model."""
    loaded: Any = load(model)
    if isinstance(loaded, Fit | Fits):
        show_fit(loaded, as_json)
    elif as_json:
        print_json({key: getattr(loaded, key) for key in ("names", "coef", "n")})
    else:
        print(loaded)


@reads_data
def update(
    model: Model,
    data: Data,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Save here instead of over MODEL.")
    ] = None,
    sigma: Uncertainty = None,
    weights: Annotated[str | None, Option(help="The column of relative precisions.")] = None,
    counts: Annotated[str | None, Option(help="The column of repeats.")] = None,
    as_json: Json = False,
) -> None:
    """Add rows to a saved model."""
    file: Any = data
    require_distinct([output], [file.path])
    with locked(output or model):
        updated: Fit | Fits
        stated: Any = stated_sigma(sigma)
        if isinstance(loaded := load_fits(model), Fits):
            updated = loaded.update(file, weights=weights, counts=counts, sigma=stated)
        else:
            updating.require_mergeable(state := loaded._state)
            state.schema.require_weights(weights, sigma)
            rows = state.schema.open_rows(file, None, weights, counts, stated)
            with progress_of(rows.source), single_threaded_blas():
                updated = Fit(updating.update(state, rows))
        show_fit(updated, as_json)
        updated.save(output or model)  # last, so that a command that failed can be run again


def merge(
    models: Annotated[list[Path], Argument(help="Model files that share a basis.")],
    output: SavedAs = None,
    as_json: Json = False,
) -> None:
    """Combine saved models into the fit of all their rows."""
    require_distinct([output], [])
    # Windows' shells leave *.json to the program.
    found = [[m] if m.exists() else sorted(map(Path, glob(str(m)))) or [m] for m in models]
    with locked(output):
        parts: list[Any] = [load_fits(path) for path in chain(*found)]
        merged = merge_fits(*parts)
        show_fit(merged, as_json)
        if output is None:
            say("note: the merged model was not saved; -o FILE saves it")
        else:
            merged.save(output)
