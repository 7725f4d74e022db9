"""``basisfit predict``."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

from basisfit._errors import BasisfitError, listing
from basisfit.analysis import levels
from basisfit.api.fits import Fits
from basisfit.cli.console import progress_of, say, say_notes
from basisfit.cli.models import load_predictor
from basisfit.cli.options import (
    Level,
    Model,
    Original,
    number_or_word,
    reads_data,
    require_distinct,
)
from basisfit.cli.showing import write_table
from basisfit.io.batch import Kind
from basisfit.io.writing import write_csv
from basisfit.model.ahead import Cautions, times_ahead
from basisfit.model.file import replacing, write_atomically
from basisfit.model.prediction import predictive
from basisfit.model.predictive import probability
from basisfit.model.state import State
from basisfit.model.table import as_array
from basisfit.report.plots import Scene, rendered
from basisfit.report.plots.forecast import forecast_drawing


@reads_data
def predict(
    model: Model,
    data: Annotated[
        str | None, Argument(help="A CSV, xlsx or Parquet file, a quoted glob, or - for stdin.")
    ] = None,
    ahead: Annotated[
        str | None,
        Option(help="In place of DATA: this far past the last row, such as 365d or 12mo."),
    ] = None,
    every: Annotated[
        str | None, Option(help="The step of --ahead, such as 1mo; by default that of the rows.")
    ] = None,
    level: Level = 0.95,
    original: Original = False,
    output: Annotated[Path | None, Option("--output", "-o", help="Write to this file.")] = None,
    plot: Annotated[
        Path | None, Option(help="With --ahead, draw the forecast to a PNG, SVG or PDF file.")
    ] = None,
) -> None:
    """Write CSV: the inputs, then mean, sd, lower, upper and extrapolated."""
    file: Any = data
    if (file is None) == (ahead is None):
        raise BasisfitError("give either a file of rows after the model, or --ahead 365d")
    if ahead is None and (every or plot):
        raise BasisfitError("--every and --plot are for a forecast; give --ahead in place of DATA")
    require_distinct([output, plot], [model, file and file.path])
    probability("--level", level)
    loaded = load_predictor(model)
    span = number_or_word(ahead), number_or_word(every)
    if isinstance(loaded, Fits):
        if plot is not None:
            raise BasisfitError("--plot draws one fit's forecast; take it out with basisfit pick")
        file = file or _rows_ahead(loaded, *span)
        write_table(levels.predictions(loaded._states, file, level, original), output)
        _say_how_to_read(loaded._states.state(next(iter(loaded))), original)
        return
    state, schema = loaded._state, loaded._state.schema
    time, picture = None, b""
    if ahead is not None:
        time, times = times_ahead(state, *span, "--")
        file = {time: as_array(times, schema.kinds[time])}
        if plot is not None:  # made first, so that a failure replaces no file
            drawing = forecast_drawing(Scene(state, None), time, times, level, original)
            picture = rendered(drawing, plot.suffix)
    dates = [name for name in schema.input_columns if schema.kinds[name] is Kind.DATE]
    rows = schema.open_inputs(file)
    absent = [name for name in schema.optional if name not in rows.source.names]
    written = missing = 0
    cautions = Cautions(state, time)
    with replacing(output) if output else nullcontext(sys.stdout.buffer) as stream:
        with progress_of(rows.source):
            for chunk in map(cautions.see, rows.chunks()):
                given = chunk.stretch or chunk.rows.batch
                inputs = {name: given[name] for name in schema.input_columns if name not in absent}
                columns = predictive(state, [chunk])._beside(inputs, level, original)
                write_csv(stream, columns, dates, header=not written)
                written, missing = written + chunk.offered, missing + chunk.missing
        if not written:
            say("note: the data has no rows")
        stream.flush()
    if plot is not None:
        write_atomically(plot, picture)
    say_notes([*rows.source.notes, *cautions.notes])
    if absent:
        say(f"note: the data has no {listing(absent)}, so each row is predicted as of a new level")
    if missing:
        say(f"note missing: {missing:,} row(s) lack an input, so their results are empty")
    _say_how_to_read(state, original)


def _rows_ahead(fits: Fits, ahead: object, every: object) -> dict[str, np.ndarray]:
    """Each level goes on from its own last row."""
    each = []
    for fit in fits.values():
        column, times = times_ahead(fit._state, ahead, every, "--")
        each.append(as_array(times, fit._state.schema.kinds[column]))
    return {fits.by: np.repeat(list(fits), list(map(len, each))), column: np.concatenate(each)}


def _say_how_to_read(state: State, original: bool) -> None:
    schema = state.schema
    if state.why_no_intervals:
        say(f"note: {state.why_no_intervals}")
    elif schema.is_weighted:
        say("note: sd and intervals are for a new observation of weight 1")
    if state.noise.sd_remark:
        say(f"note: {state.noise.sd_remark}")
    for target in schema.targets:
        if target.is_computed and not original:
            say(f"note: results are on the scale of {target.label}; --original undoes that")
