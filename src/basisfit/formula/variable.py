"""A column as a model uses it: as it is, or through functions such as ``log``."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from basisfit._plain import storable
from basisfit._types import Floats


@dataclass(frozen=True)
class Transform:
    """An increasing function, with its derivative, its inverse and the inputs it accepts."""

    forward: Callable[[Floats], Floats]
    slope: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]
    needs: str


TRANSFORMS = {
    "log": Transform(np.log, lambda x: 1 / x, np.exp, "above 0"),
    "log2": Transform(np.log2, lambda x: 1 / (x * math.log(2)), np.exp2, "above 0"),
    "log10": Transform(np.log10, lambda x: 1 / (x * math.log(10)), lambda y: 10.0**y, "above 0"),
    "log1p": Transform(np.log1p, lambda x: 1 / (1 + x), np.expm1, "above -1"),
    "sqrt": Transform(
        np.sqrt, lambda x: 0.5 / np.sqrt(x), lambda y: np.maximum(y, 0) ** 2, "of 0 or more"
    ),
    "exp": Transform(np.exp, np.exp, lambda y: np.log(np.maximum(y, 0)), "below 709"),
}


@storable("variable")
@dataclass(frozen=True)
class Variable:
    """A column, and the transforms applied to it, innermost first."""

    column: str
    transforms: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not set(self.transforms) <= TRANSFORMS.keys():
            raise ValueError(f"unknown transform in {self.transforms}")

    @cached_property
    def label(self) -> str:
        """The variable as a person writes it, such as ``log(x)``."""
        return self._wrapped(self.column)

    @cached_property
    def formula(self) -> str:
        """The variable as the parser reads it, with backticks round an awkward name."""
        return self._wrapped(self.column if self.column.isidentifier() else f"`{self.column}`")

    @cached_property
    def key(self) -> str:
        """Its name in a batch, which cannot clash with a column that is called ``log(x)``."""
        return f"\0{self.label}" if self.transforms else self.column

    def _wrapped(self, text: str) -> str:
        for name in self.transforms:
            text = f"{name}({text})"
        return text

    def forward(self, values: Floats) -> Floats:
        """Transform the column's values; not finite where they are out of bounds."""
        with np.errstate(all="ignore"):
            for name in self.transforms:
                values = TRANSFORMS[name].forward(values)
        return values

    def inverse(self, values: Floats) -> Floats:
        """Return transformed values to the column's own scale."""
        with np.errstate(all="ignore"):
            for name in reversed(self.transforms):
                values = TRANSFORMS[name].inverse(values)
        return values

    def slope(self, values: Floats) -> Floats:
        """The derivative of the variable with respect to its column, by the chain rule."""
        slope = np.ones_like(values)
        with np.errstate(all="ignore"):
            for name in self.transforms:
                slope = slope * TRANSFORMS[name].slope(values)
                values = TRANSFORMS[name].forward(values)
        return slope
