"""A fitted model as source text that needs nothing of ours."""

from collections.abc import Callable
from functools import partial

from basisfit._errors import BasisfitError
from basisfit.analysis.calculus.parts import require_one_curve
from basisfit.export.languages import C_SINGLE, JAVASCRIPT, PYTHON, C
from basisfit.export.options import ExportOptions
from basisfit.export.program import program
from basisfit.export.spreadsheet import spreadsheet
from basisfit.model.state import State

__all__ = ["ExportOptions", "export"]

_LANGUAGES: dict[str, Callable[[State, ExportOptions], str]] = {
    "c": partial(program, C),
    "python": partial(program, PYTHON),
    "javascript": partial(program, JAVASCRIPT),
    "js": partial(program, JAVASCRIPT),
    "excel": spreadsheet,
    "spreadsheet": spreadsheet,
}


def export(state: State, language: str, options: ExportOptions) -> str:
    """The mean prediction, on the model's scale unless ``original``, written in a language."""
    if not isinstance(language, str) or language.lower() not in _LANGUAGES:
        raise BasisfitError(
            f"cannot export to {language!r}; choose 'c', 'python', 'javascript' or 'excel'"
        )
    require_one_curve(state, "export")
    if options.precision == "double":
        return _LANGUAGES[language.lower()](state, options)
    if language.lower() != "c":
        raise BasisfitError(f"{language} has no single precision; export to 'c', or in double")
    return program(C_SINGLE, state, options)
