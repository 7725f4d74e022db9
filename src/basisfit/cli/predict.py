"""``basisfit predict``."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from basisfit._errors import listing
from basisfit.analysis import levels
from basisfit.api.fits import Fits
from basisfit.cli.console import progress_of, say, say_notes
from basisfit.cli.models import load_predictor
from basisfit.cli.options import Data, Level, Model, reads_data, require_distinct
from basisfit.cli.showing import write_table
from basisfit.io.batch import Kind
from basisfit.io.writing import write_csv
from basisfit.model.file import replacing
from basisfit.model.prediction import predictive
from basisfit.model.predictive import probability
from basisfit.model.state import State


@reads_data
def predict(
    model: Model,
    data: Data,
    level: Level = 0.95,
    original: Annotated[
        bool, Option("--original", help="Undo a transform of the target, giving the median.")
    ] = False,
    output: Annotated[Path | None, Option("--output", "-o", help="Write to this file.")] = None,
) -> None:
    """Write CSV: the inputs, then mean, sd, lower, upper and extrapolated."""
    file: Any = data
    require_distinct([output], [model, file.path])
    probability("--level", level)
    if isinstance(loaded := load_predictor(model), Fits):
        write_table(levels.predictions(loaded._states, file, level, original), output)
        _say_how_to_read(loaded._states.state(next(iter(loaded))), original)
        return
    state, schema = loaded._state, loaded._state.schema
    dates = [name for name in schema.input_columns if schema.kinds[name] is Kind.DATE]
    rows = schema.open_inputs(file)
    absent = [name for name in schema.optional if name not in rows.source.names]
    written = missing = 0
    with replacing(output) if output else nullcontext(sys.stdout.buffer) as stream:
        with progress_of(rows.source):
            for chunk in rows.chunks():
                given = chunk.stretch or chunk.rows.batch
                inputs = {name: given[name] for name in schema.input_columns if name not in absent}
                columns = predictive(state, [chunk])._beside(inputs, level, original)
                write_csv(stream, columns, dates, header=not written)
                written, missing = written + chunk.offered, missing + chunk.missing
        if not written:
            say("note: the data has no rows")
        stream.flush()
    say_notes(rows.source.notes)
    if absent:
        say(f"note: the data has no {listing(absent)}, so each row is predicted as of a new level")
    if missing:
        say(f"note missing: {missing:,} row(s) lack an input, so their results are empty")
    _say_how_to_read(state, original)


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
