"""How a model is to be fitted: the caller's choices beside the formula and the rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from basisfit._errors import BasisfitError
from basisfit.bases.design import Design
from basisfit.bases.families.spline import FINEST
from basisfit.bases.sizes import TOP_RUNG
from basisfit.noise import noise_family
from basisfit.noise.family import NoiseFamily
from basisfit.solvers.penalties import NO_PENALTY, Penalty, Smooth

_AUTOMATIC = Smooth()


@dataclass(frozen=True)
class Method:
    """A penalty, which may be ``"auto"`` or None, a family of noise, and values given by name."""

    penalty: Penalty | str | None = "auto"
    noise: NoiseFamily = field(default_factory=lambda: noise_family("constant"))
    start: Mapping[str, float] = field(default_factory=dict)
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    through: Sequence[Mapping[str, object]] = ()

    def __post_init__(self) -> None:
        is_auto = isinstance(self.penalty, str) and self.penalty == "auto"
        if not (is_auto or isinstance(self.penalty, Penalty | None)):
            raise BasisfitError(
                "penalty must be 'auto', None, or one such as Ridge(0.1) or Lasso(), not "
                f"{self.penalty!r}"
            )

    @property
    def _stated(self) -> Penalty:
        return self.penalty if isinstance(self.penalty, Penalty) else NO_PENALTY

    @property
    def needs_length(self) -> bool:
        """Whether the rows must be counted before they are summarised."""
        return self._stated.contiguous or self.noise.rereads_rows

    @cached_property
    def finest(self) -> int:
        """The most functions that a spline may take to follow detail; 0 if it is not to try."""
        penalty = _AUTOMATIC if self.penalty == "auto" else self._stated
        if not (isinstance(penalty, Smooth) and penalty.lam != 0 and self.noise.allows_detail):
            return 0
        return FINEST if penalty.keeps_bands and not (self.bounds or self.through) else TOP_RUNG

    def penalty_for(self, design: Design) -> Penalty | None:
        """With ``"auto"`` settled: smoothing if any term asks for it."""
        if isinstance(self.penalty, str):
            return _AUTOMATIC if any(term.is_penalised for term in design.terms) else None
        is_smoothed = isinstance(self.penalty, Smooth) and self.penalty.lam != 0
        for term in design.terms:
            if term.is_random and not is_smoothed:
                raise BasisfitError(
                    f"{term.label} is shrunk by its own variance, which penalty={self.penalty!r} "
                    "would replace; leave the penalty out, or make the group a category with cat()"
                )
            if term.needs_prior and not is_smoothed:
                raise BasisfitError(
                    f"{term.label} rests on its own prior, which penalty={self.penalty!r} would "
                    "replace; leave the penalty out, or use a spline"
                )
        return self.penalty

    def require_one_pass(self) -> None:
        """Refuse what a source that can be read only once cannot give."""
        penalty = self._stated
        rereads = penalty.rule.needs_rows and not penalty.rule.needs_folds
        if rereads or (penalty.contiguous and not penalty.rule.is_given):
            option = f"lam={penalty.lam!r}" if rereads else "contiguous=True"
            raise BasisfitError(
                f"{option} needs a second pass over the rows, and this source can be read only "
                "once; save it to a file, or use lam='gcv' or 'cv'"
            )
        if self.noise.rereads_rows:
            raise BasisfitError(
                f"{self.noise.spelling} needs several passes over the rows, and this source "
                "can be read only once; save it to a file, or pass its batches as a list"
            )
