"""Open a saved fit or learner."""

from typing import Any

import basisfit.bases.formula  # noqa: F401  (every family must be known to be read)
from basisfit.api.fit import Fit
from basisfit.api.fits import Fits
from basisfit.api.online import Online
from basisfit.fitting.online import progress
from basisfit.model import file, soundness
from basisfit.model.levels import LevelStates
from basisfit.model.state import State


def load(path: file.FilePath) -> Any:
    """Read the `Fit`, `Fits` or `Online` that ``save`` wrote. Nothing in the file is executed.

    Examples
    --------
    >>> import basisfit as bf, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     bf.fit(bf.Linear(), [0, 1, 2], [1, 3, 5]).save(pathlib.Path(folder, "line.json"))
    ...     bf.load(pathlib.Path(folder, "line.json")).predict([3])
    array([7.])
    """
    content = file.read(path, progress.Progress | LevelStates | State, _verify)
    if isinstance(content, LevelStates):
        return Fits(content)
    return Fit(content) if isinstance(content, State) else Online._resumed(content)


def _verify(content: progress.Progress | LevelStates | State) -> None:
    soundness.verify_records(content)
    if isinstance(content, State):
        soundness.verify(content)
    elif isinstance(content, LevelStates):
        content.verify()
    else:
        progress.verify(content)
