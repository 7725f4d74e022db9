"""What a term reads, or a model predicts: a column as it is, or an expression of columns."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from basisfit._errors import BasisfitError, listing
from basisfit._plain import Record, storable, to_plain, upgrades
from basisfit._types import Floats
from basisfit.formula.expression import Expression, Name, Values, quoted_name
from basisfit.formula.operations import OPERATORS, POWER
from basisfit.io.batch import Kind


@storable("variable")
@dataclass(frozen=True, init=False)
class Variable:
    """An expression whose names are columns. Text is taken as one column's name."""

    expression: Expression

    def __init__(self, expression: Expression | str) -> None:
        tree = Name(expression) if isinstance(expression, str) else expression
        object.__setattr__(self, "expression", tree)

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it is computed from."""
        return self.expression.names

    @cached_property
    def column(self) -> str:
        """The only column, for uses that cannot take several."""
        if len(self.columns) != 1:
            raise BasisfitError(
                f"{self.label} holds the columns {listing(self.columns)}, where only one can be "
                "used; add it to the data as a column of its own"
            )
        return self.columns[0]

    @property
    def is_computed(self) -> bool:
        """Whether it is anything but a column as it is."""
        return not isinstance(self.expression, Name)

    @cached_property
    def label(self) -> str:
        """The variable as a person writes it, such as ``log(x)``."""
        return self.expression.text(str)

    @cached_property
    def formula(self) -> str:
        """The variable as the parser reads it, with backticks round an awkward name."""
        return self.expression.text()

    def as_term(self, spell: Callable[[str], str] = quoted_name) -> str:
        """The variable among other terms, where + and * are not arithmetic and tanh is a family."""
        tree = self.expression
        while tree.arguments and tree.calls()[-1].function == "/":
            tree = tree.arguments[0]
        is_bare = tree.binding >= POWER and not self.formula.startswith(("(", "tanh("))
        return self.expression.text(spell) if is_bare else f"I({self.expression.text(spell)})"

    def __repr__(self) -> str:
        return self.formula

    @cached_property
    def key(self) -> str:
        """Its name in a batch, which cannot clash with a column that is called ``log(x)``."""
        # Counting the operators tells log(a/b) from the log of a column that is called a/b.
        operators = sum(call.function in OPERATORS for call in self.expression.calls())
        return "\0" * (1 + operators) + self.label if self.is_computed else self.column

    def kind(self, kinds: Mapping[str, Kind]) -> Kind:
        """What it holds, given what the columns do."""
        return Kind.NUMBER if self.is_computed else kinds[self.column]

    def evaluate(self, batch: Values) -> Floats:
        """Compute it from its columns; not finite where they are out of bounds."""
        return self.expression.evaluate(batch)

    def derivative(self, batch: Values, column: str) -> Floats:
        """The slope along one of its columns, in each row."""
        slope = self.expression.derivative(column).evaluate(batch)
        return np.broadcast_to(slope, np.shape(batch[column]))

    def forward(self, values: Floats) -> Floats:
        """`evaluate`, from the values of its only column."""
        return self.evaluate({self.column: values})

    @property
    def is_invertible(self) -> bool:
        """Whether it has a single column, and a formula that leads back to it."""
        return len(self.columns) == 1 and bool(self.expression.solved_for(self.column, Name("")))

    def inverse(self, values: Floats) -> Floats:
        """Return values to the scale of its column, if it `is_invertible`."""
        undone = self.expression.solved_for(self.column, Name(self.key))
        assert undone is not None
        return undone.evaluate({self.key: values})

    def renamed(self, columns: Mapping[str, str]) -> Variable:
        """The same expression of other columns."""
        return Variable(self.expression.substitute({k: Name(new) for k, new in columns.items()}))

    def fault(self, row: Values) -> tuple[str, str]:
        """For one row in which it is not finite: the column to blame, and what is wrong."""
        failed = next(
            call for call in self.expression.calls() if not np.isfinite(call.evaluate(row))
        )
        blamed = failed.arguments[-1] if failed.function == "/" else failed
        subject = failed.text(str) if failed.depth > 1 or failed.arguments[1:] else failed.function
        column = min(blamed.names or self.columns, key=lambda name: row[name] > 0)
        return column, f"{subject} needs {failed.operation.needs}"


@upgrades("variable")
def _from_version_1(record: Record) -> Record:
    tree: Expression = Name(record["column"])
    for transform in record.get("transforms", ()):
        tree = tree.apply(transform)
    return to_plain(Variable(tree))
