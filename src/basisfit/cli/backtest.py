"""``basisfit backtest``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from basisfit.api.backtest import backtest as run
from basisfit.cli.console import print_json
from basisfit.cli.named_values import Bounds, Start, stated_bounds, stated_start
from basisfit.cli.options import (
    Data,
    Json,
    Level,
    Original,
    Uncertainty,
    number_or_word,
    reads_data,
    require_distinct,
    stated_sigma,
)
from basisfit.model.file import write_atomically
from basisfit.model.table import as_csv
from basisfit.report.plots import rendered
from basisfit.report.plots.backtest import backtest_drawing


@reads_data
def backtest(
    data: Data,
    formula: Annotated[str, Argument(help="Such as 'y ~ trend(date) + season(date)'.")],
    horizon: Annotated[
        str | None,
        Option(
            help="How far ahead: 365d, 12h, or a number in the time's units. By default a year, "
            "or an eighth of the rows' span."
        ),
    ] = None,
    cutoffs: Annotated[
        str, Option(help="How many; or their times, each with a comma: 2022-01-01,2023-01-01,")
    ] = "4",
    time: Annotated[str | None, Option(help="The column of times, if it is in doubt.")] = None,
    level: Level = 0.95,
    original: Original = False,
    noise: Annotated[str, Option(help="As for fit.")] = "constant",
    sigma: Uncertainty = None,
    weights: Annotated[str | None, Option(help="The column of relative precisions.")] = None,
    counts: Annotated[str | None, Option(help="The column of repeats.")] = None,
    start: Start = None,
    bounds: Bounds = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write every forecast to this CSV file.")
    ] = None,
    plot: Annotated[Path | None, Option(help="Draw the test to a PNG, SVG or PDF file.")] = None,
    as_json: Json = False,
) -> None:
    """Forecast rows that are known, and print the error and coverage by horizon."""
    file: Any = data
    require_distinct([output, plot], [file.path])
    listed = [number_or_word(one) for one in cutoffs.split(",") if one.strip()]
    found = run(
        formula,
        file,
        horizon=number_or_word(horizon),
        cutoffs=int(cutoffs) if cutoffs.isdecimal() else listed,
        time=time,
        level=level,
        original=original,
        noise=noise,
        sigma=stated_sigma(sigma),
        weights=weights,
        counts=counts,
        start=stated_start(start),
        bounds=stated_bounds(bounds),
    )
    if plot is not None:
        write_atomically(plot, rendered(backtest_drawing(found._horizons), plot.suffix))
    if output is not None:
        write_atomically(output, as_csv(found))
    if as_json:
        tables = {"by_horizon": found.by_horizon().to_records(), "forecasts": found.to_records()}
        print_json({**found.scores, **tables, "notes": found.notes})
    else:
        print(found)
