"""Terms whose functions are arithmetic, from which all else about them follows."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from basisfit._types import Floats
from basisfit.bases.term import JointTerm
from basisfit.formula.expression import Expression, Name, evaluate_all
from basisfit.formula.variable import Variable
from basisfit.formula.writer import WeightedSum, Writer
from basisfit.io.batch import Batch


class SymbolicTerm(JointTerm):
    """A term that states its `functions`, and so evaluates, differentiates and exports."""

    @abstractmethod
    def functions(self, *inputs: Expression) -> Sequence[Expression]:
        """Each φⱼ, given an expression for each of the inputs."""

    @cached_property
    def _of_keys(self) -> Sequence[Expression]:
        return self.functions(*(Name(variable.key) for variable in self.inputs))

    @property
    def size(self) -> int:
        return len(self._of_keys)

    def evaluate(self, batch: Batch) -> Floats:
        return self._columns(self._of_keys, batch)

    def derivative(self, batch: Batch, variable: Variable) -> Floats:
        return self._columns([each.derivative(variable.key) for each in self._of_keys], batch)

    def written(self, out: Writer) -> WeightedSum:
        trees = self.functions(*(variable.expression for variable in self.inputs))
        values = [out.variable(Variable(tree)) for tree in trees]
        return lambda w: out.add([w(j) * value for j, value in enumerate(values)])

    def _columns(self, expressions: Iterable[Expression], batch: Batch) -> Floats:
        columns = np.empty((self.size, batch.length))
        for column, values in zip(columns, evaluate_all(expressions, batch), strict=True):
            column[:] = values
        return columns.T
