"""The ``basisfit`` command. Only the module of the command that runs is loaded."""

import atexit
import gc
import importlib
import io
import signal
import sys
import warnings
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

from basisfit import __version__
from basisfit._errors import BasisfitError, BasisfitWarning, printable

# Each command's module, and its line in --help, which so need not wait for NumPy.
_COMMANDS = {
    "fit": ("fit", "Fit a formula to a file, check the residuals, and report."),
    "predict": ("predict", "Write predictions and their intervals as CSV."),
    "backtest": ("backtest", "Forecast rows that are known, and score the forecasts."),
    "show": ("models", "Report on a saved model."),
    "compare": ("questions", "Set fits of the same rows side by side, and test them."),
    "residuals": ("questions", "Write each row's residual and leverage as CSV."),
    "difference": ("questions", "Write the curve at some rows less that at others as CSV."),
    "pick": ("pick", "Take one level's fit out of a model that was fitted with --by."),
    "invert": ("invert", "Find the x that gives a reading, or each reading in a file."),
    "limits": ("laboratory", "Give the limits of detection and quantification."),
    "lack-of-fit": ("laboratory", "Test the curve against the scatter of repeated rows."),
    "harmonics": ("laboratory", "Give each wave's period, amplitude and phase."),
    "extrema": ("laboratory", "Give the curve's maxima and minima."),
    "export": ("export", "Write code that predicts without basisfit."),
    "update": ("models", "Add rows to a saved model."),
    "merge": ("models", "Combine saved models into the fit of all their rows."),
    "stream": ("stream", "Learn from standard input as it arrives."),
}
_SETTINGS = {"invert": {"ignore_unknown_options": True}}  # a reading of -0.2
_PLAIN: dict[str, Any] = {
    "add_completion": False,
    "pretty_exceptions_enable": False,
    "rich_markup_mode": None,
}


class _LoadingGroup(TyperGroup):
    """Lists every command by its line alone, and loads the one that is asked for."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if (name := args[0]) in _COMMANDS:
            module = importlib.import_module(f"basisfit.cli.{_COMMANDS[name][0]}")
            alone = typer.Typer(**_PLAIN)
            command = getattr(module, name.replace("-", "_"))
            alone.command(name, context_settings=_SETTINGS.get(name))(command)
            self.add_command(typer.main.get_command(alone))
        if not gc.isenabled():  # since `main`, for the imports
            gc.freeze()
            gc.enable()
        return super().resolve_command(ctx, args)


app = typer.Typer(
    cls=_LoadingGroup,
    help="Fit curves and surfaces as weighted sums of basis functions, with error bars.",
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
    **_PLAIN,
)
for _name, (_, _line) in _COMMANDS.items():
    app.command(_name, help=_line)(lambda: None)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"basisfit {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command line. A mistake gets one line on standard error, and exit status 1."""
    warnings.simplefilter("ignore", BasisfitWarning)  # each command prints its notes itself
    # Imports make many lasting objects. Scanning them, now and at exit, costs tenths of a second.
    gc.disable()
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a file's default on Windows has no σ or λ
            stream.reconfigure(
                encoding=None if stream.isatty() else "utf-8", errors="backslashreplace"
            )
    # Unwind when told to stop, so that drafts and locks are removed.
    for stop in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(stop) is not signal.SIG_IGN:  # as under nohup
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
    try:
        try:
            app(prog_name="basisfit", windows_expand_args=False)  # * belongs to the formula
        finally:
            print(end="", flush=True)
    except BasisfitError as error:
        _fail(str(error))
    except MemoryError:
        _fail("out of memory; use a smaller basis or fewer outputs")
    except OSError as error:
        sys.stdout = None  # or Python would try again, as it exits, to write what is left
        if isinstance(error, BrokenPipeError):
            sys.exit(1)
        _fail(f"cannot read or write {error.filename or 'the output'}: {error.strerror or error}")


def _fail(message: str) -> NoReturn:
    print(printable(f"error: {message}"), file=sys.stderr)
    sys.exit(1)
