"""Noise that is not one Gaussian of constant width, fitted by further passes over the rows."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np

from basisfit._errors import BasisfitError
from basisfit.bases.basis import Basis
from basisfit.bases.freezing import PlannedLook
from basisfit.model.state import State
from basisfit.noise import ar1, mixture, student, varying
from basisfit.noise.passes import Refit
from basisfit.rows.dataset import Dataset
from basisfit.rows.source import Source
from basisfit.solvers.solve import Setup

# Each takes the text in the brackets, or None where there are no brackets.
_FITTERS: dict[str, Callable[[str | None], Refit]] = {
    "varying": varying.fitter,
    "student": student.fitter,
    "ar1": ar1.fitter,
    "mixture": mixture.fitter,
}
_CHOICE = re.compile(r"(\w+)\s*(?:\((.*)\))?", re.DOTALL)
_LEAST_FREEDOM = 5


def noise_fitter(noise: object, source: Source) -> Refit | None:
    """What turns the plain fit into one with this noise; None for constant noise."""
    if isinstance(noise, str) and noise == "constant":
        return None
    choice = _CHOICE.fullmatch(noise.strip()) if isinstance(noise, str) else None
    if isinstance(noise, Basis):
        keyword, refit = "varying", varying.fitter(noise)
    elif choice and choice[1] in _FITTERS:
        keyword, refit = choice[1], _FITTERS[choice[1]](choice[2] and choice[2].strip())
    else:
        raise BasisfitError(
            "noise must be 'constant', 'varying', 'student', 'ar1' or 'mixture', or one with its "
            f"option such as 'varying(spline(x))', 'ar1(date)' or 'mixture(3)', not {noise!r}"
        )
    if not source.repeatable:
        raise BasisfitError(
            f"noise={keyword!r} needs several passes over the rows, and this source can be read "
            "only once; save it to a file, or pass its batches as a list"
        )
    return partial(_checked, keyword, refit)


def _checked(
    keyword: str, refit: Refit, plain: State, dataset: Dataset, look: PlannedLook
) -> State:
    if plain.summary.outputs > 1:
        raise BasisfitError(
            f"noise={keyword!r} describes one output; give a list of formulas, one for each"
        )
    if not plain.estimate.roots:
        raise BasisfitError(
            f"noise={keyword!r} needs the curve's uncertainty, which {plain.penalty!r} does not "
            "give; use penalty='auto', None, Ridge or Smooth"
        )
    if not plain.freedom[0] >= _LEAST_FREEDOM:
        raise BasisfitError(
            f"noise={keyword!r} needs at least {_LEAST_FREEDOM} residual degrees of freedom; "
            "use more rows, fewer functions or noise='constant'"
        )
    rounding = Setup(plain.design, plain.summary, plain.digest.ranges, None).problem.floor
    if plain.estimate.rss[0] <= 100 * rounding[0]:
        raise BasisfitError(
            f"the curve passes through every row, so noise={keyword!r} has no noise to describe; "
            "use noise='constant'"
        )
    with np.errstate(under="ignore"):
        return refit(plain, dataset, look)
