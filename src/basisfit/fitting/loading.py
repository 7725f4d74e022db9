"""Open a saved model."""

import basisfit.bases.formula  # noqa: F401  (every family must be known to be read)
from basisfit.model.file import FilePath
from basisfit.model.fit import Fit, load_fit


def load(path: FilePath) -> Fit:
    """Read a model that ``save`` wrote. The file is data: nothing in it is ever executed.

    Examples
    --------
    >>> import basisfit as bf, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     bf.fit(bf.Linear(), [0, 1, 2], [1, 3, 5]).save(pathlib.Path(folder, "line.json"))
    ...     bf.load(pathlib.Path(folder, "line.json")).predict([3])
    array([7.])
    """
    return load_fit(path)
