"""The models of the noise, each of which estimates, predicts, stores and describes itself."""

import re
from collections.abc import Mapping

from basisfit._errors import BasisfitError, listing
from basisfit.bases.basis import Basis
from basisfit.noise.ar1 import AR1Family
from basisfit.noise.combined import CombinedFamily
from basisfit.noise.constant import ConstantFamily
from basisfit.noise.family import NoiseFamily
from basisfit.noise.known import KnownFamily
from basisfit.noise.mixture import MixtureFamily
from basisfit.noise.orthogonal import OrthogonalFamily
from basisfit.noise.student import StudentFamily
from basisfit.noise.varying import VaryingFamily

NOISE_FAMILIES: list[type[NoiseFamily]] = [
    ConstantFamily,
    VaryingFamily,
    StudentFamily,
    AR1Family,
    MixtureFamily,
]
_CHOICE = re.compile(r"(\w+)\s*(?:\((.*)\))?", re.DOTALL)


def noise_family(noise: object, sigma: object = None) -> NoiseFamily:
    """What the arguments ``noise=`` and ``sigma=`` ask for."""
    is_default = isinstance(noise, str) and noise == ConstantFamily.keyword
    if is_default and sigma is None:
        return ConstantFamily()
    if sigma is not None:
        if not is_default:
            raise BasisfitError(
                f"sigma states the noise, so there is none for noise={noise!r} to estimate; "
                "leave out one of them, or give 1/sigma² as weights"
            )
        return (
            OrthogonalFamily() if isinstance(sigma, Mapping) and len(sigma) > 1 else KnownFamily()
        )
    if isinstance(noise, Basis):
        return VaryingFamily(noise)
    parts = [
        _one_family(part) for part in (_summands(noise) if isinstance(noise, str) else [noise])
    ]
    return CombinedFamily(parts) if parts[1:] else parts[0]


def _summands(text: str) -> list[str]:
    """The text, cut at each + outside brackets."""
    parts: list[str] = []
    for piece in text.split("+"):
        outside = re.sub("`[^`]*`", "", parts[-1]) if parts else ""
        is_open = outside.count("(") > outside.count(")")
        parts.append(f"{parts.pop()}+{piece}" if is_open else piece)
    return parts


def _one_family(noise: object) -> NoiseFamily:
    families = {family.keyword: family for family in NOISE_FAMILIES}
    choice = _CHOICE.fullmatch(noise.strip()) if isinstance(noise, str) else None
    if not choice or choice[1] not in families:
        raise BasisfitError(
            f"noise must be one of {listing(families)}, one with its option such as "
            "'varying(spline(x))', 'ar1(date, within=site)' or 'mixture(3)', or a sum such as "
            f"'student + ar1', not {noise!r}"
        )
    return families[choice[1]](choice[2] and choice[2].strip())
