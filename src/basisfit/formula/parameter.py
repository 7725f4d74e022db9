"""A number inside a formula that is to be estimated."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from basisfit._plain import storable
from basisfit.formula.expression import Expression, Number, quoted_name
from basisfit.formula.operations import ATOM


@storable("parameter")
@dataclass(frozen=True)
class Parameter(Number):
    """It counts as its present value, but is written as its name, and is no column."""

    name: str

    @property
    def binding(self) -> int:
        return ATOM

    def text(self, spell: Callable[[str], str] = quoted_name) -> str:
        return spell(self.name)

    def substitute(self, replacements: Mapping[str, Expression | float]) -> Expression:
        new = replacements.get(self.name, self)
        return new if isinstance(new, Expression) else Parameter(float(new), self.name)

    def __neg__(self) -> Expression:
        return self.apply("negative")


def as_parameters(values: Mapping[str, float]) -> dict[str, Expression]:
    """What `Expression.substitute` needs to make these names parameters."""
    return {name: Parameter(float(value), name) for name, value in values.items()}


def parameters_in(tree: Expression) -> tuple[str, ...]:
    """Their names, in the order of first use."""
    if isinstance(tree, Parameter):
        return (tree.name,)
    return tuple(dict.fromkeys(name for part in tree.arguments for name in parameters_in(part)))
