"""A fitted model as source text that needs nothing of ours."""

from collections.abc import Callable
from functools import partial

from basisfit._errors import BasisfitError
from basisfit.analysis.calculus.parts import require_one_curve
from basisfit.export.languages import JAVASCRIPT, PYTHON, C
from basisfit.export.program import program
from basisfit.export.spreadsheet import spreadsheet
from basisfit.model.state import State

__all__ = ["export"]

_LANGUAGES: dict[str, Callable[[State, bool], str]] = {
    "c": partial(program, C),
    "python": partial(program, PYTHON),
    "javascript": partial(program, JAVASCRIPT),
    "js": partial(program, JAVASCRIPT),
    "excel": spreadsheet,
    "spreadsheet": spreadsheet,
}


def export(state: State, language: str, original: bool = False) -> str:
    """The mean prediction, on the model's scale unless ``original``, written in a language."""
    if not isinstance(language, str) or language.lower() not in _LANGUAGES:
        raise BasisfitError(
            f"cannot export to {language!r}; choose 'c', 'python', 'javascript' or 'excel'"
        )
    require_one_curve(state, "export")
    return _LANGUAGES[language.lower()](state, original)
