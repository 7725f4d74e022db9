"""The ``basisfit`` command. Its modules import nothing heavy until a command runs."""

import atexit
import gc
import os
import sys
import warnings

import typer

from basisfit._errors import BasisfitError, BasisfitWarning
from basisfit.cli import export, fit, invert, models, predict, stream

app = typer.Typer(
    help="Fit curves and surfaces as weighted sums of basis functions, with error bars.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(fit.fit)
app.command()(predict.predict)
app.command()(models.show)
app.command(context_settings={"ignore_unknown_options": True})(invert.invert)  # a value of -0.2
app.command()(export.export)
app.command()(models.update)
app.command()(models.merge)
app.command()(stream.stream)


def main() -> None:
    """Run the command line. A mistake gets one line on standard error, and exit status 1."""
    from basisfit.cli.console import say

    warnings.simplefilter("ignore", BasisfitWarning)  # each command prints its notes itself
    # Imports make many lasting objects. Scanning them, now and at exit, costs tenths of a second.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="basisfit")
    except BasisfitError as error:
        say(f"error: {error}")
        sys.exit(1)
    except MemoryError:
        say("error: out of memory; use a smaller basis or fewer outputs")
        sys.exit(1)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
