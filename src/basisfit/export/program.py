"""An export as a function with statements, loops and tables, in any `Syntax`."""

import decimal
import itertools
import math
import textwrap
from collections.abc import Callable, Iterator, Sequence

from basisfit._types import Floats
from basisfit.export.formulas import outputs
from basisfit.export.languages import Syntax
from basisfit.export.names import PREFIX, identifiers, quoted
from basisfit.export.options import DEFAULT_NAME, ExportOptions
from basisfit.export.single import POINTS, worst_errors
from basisfit.formula.variable import Variable
from basisfit.formula.writer import Code, Index, Writer, as_numbers
from basisfit.io.batch import MISSING_LEVEL, Kind
from basisfit.model.state import State

_INDENT = "    "
# For the reader of the code: a sum wider than a terminal gets a statement for each part.
_LONGEST_SUM = 80
# Four doubles of 17 digits fill about 100 columns.
_ITEMS_IN_A_LINE = 4
_TWO_DIGITS_UP = decimal.Context(2, decimal.ROUND_UP)  # a bound is never rounded down


def program(syntax: Syntax, state: State, options: ExportOptions) -> str:
    """The whole source file."""
    out = _Program(syntax, state, options)
    out.write(out.give([result.text for result in outputs(state, out, options.original)]))
    arguments = [
        (syntax.text_argument if column in out.texts else syntax.number_argument).format(name)
        for column, name in out.names.items()
    ]
    function = (syntax.one if out.count == 1 else syntax.several).format(
        name=options.name,
        arguments=", ".join(arguments) or syntax.no_arguments,
        before_last="".join(f"{argument}, " for argument in arguments),
        count=out.count,
        body="\n".join(out.lines),
    )
    header = "\n".join(f"{syntax.comment} {line}".rstrip() for line in _header(state, out, options))
    used = (text for name, text in syntax.helpers.items() if name in out.helpers)
    imports, *helpers = (text.replace(PREFIX, out.prefix) for text in (syntax.imports, *used))
    tables = "\n".join(form.format(name, items) for (form, items), name in out.tables.items())
    sections = [
        header,
        imports,
        tables,
        *helpers,
        function,
        syntax.ending.format(name=options.name),
    ]
    return syntax.between.join(filter(None, sections)) + "\n"


def _header(state: State, out: "_Program", options: ExportOptions) -> Iterator[str]:
    # Python reads an encoding from the first two lines, so they hold nothing of the user's.
    yield from ("A model fitted by basisfit.", "")
    schema, original = state.schema, options.original
    yield f"Formula: {quoted(schema.formula)}"
    for k, target in enumerate(schema.targets):
        name = schema.target_columns[k] if original else target.label
        columns = " or ".join(map(quoted, target.columns))
        scale = f", on that scale and not as {columns}" * (target.is_computed and not original)
        days = ", in days since 1970-01-01 UTC" * (schema.kinds.get(name) is Kind.DATE)
        yield f"Result{f' {k}' * (out.count > 1)}: {quoted(name)}{scale}{days}"
    for column, name in out.names.items():
        yield f"Argument {name}: column {quoted(column)}, {_meaning(state, column, out)}"
    gaps = [out.names[column] for column in schema.predicted_gaps if column in schema.gaps]
    if gaps:
        yield f"These may be missing, as NaN or null: {', '.join(gaps)}."
    yield f"{'Otherwise a' if gaps else 'A'} missing number or an unknown level gives NaN."
    if state.design.optional_columns:
        yield "An unknown level of a random term's group gives the population's prediction."
    if options.precision == "single":
        yield from _cost_of_single(state, original)


def _cost_of_single(state: State, original: bool) -> Iterator[str]:
    """What single precision costs each output, beside the noise where that has the same units."""
    yield f"Single precision, measured against double at {POINTS:,} points of the fitted range."
    for k, error in enumerate(worst_errors(state, original)):
        which = f" of result {k}" * (len(state.outputs) > 1)
        is_comparable = not (original and state.schema.targets[k].is_computed)
        sigma = f" (sigma is {state.noise_sd[k]:.2g})" * bool(
            is_comparable and state.noise_sd[k] > 0
        )
        yield f"Worst error{which}: {_TWO_DIGITS_UP.create_decimal(error):.1e}{sigma}"


def _meaning(state: State, column: str, out: "_Program") -> str:
    if column not in state.digest.ranges:
        return f"a category, given as {'text' if column in out.texts else 'a number'}"
    low, high = state.digest.ranges[column]
    unit = "in days since 1970-01-01 UTC, " * (state.schema.kinds[column] is Kind.DATE)
    return f"{unit}fitted from {low:.12g} to {high:.12g}"


class _Program(Writer):
    def __init__(self, syntax: Syntax, state: State, options: ExportOptions) -> None:
        self.syntax, self.count = syntax, state.summary.outputs
        # Exports with names of their own can then share a source file.
        self.prefix = PREFIX + f"{options.name}_" * (options.name != DEFAULT_NAME)
        cleaned = identifiers(state.schema.input_columns)
        self.names = {c: syntax.name(cleaned[c]) for c in options.columns(state.schema)}
        self.lines: list[str] = []
        self.tables: dict[tuple[str, str], str] = {}
        self.helpers: set[str] = set()
        self.texts: set[str] = set()
        self._variables: dict[Variable, Code] = {}
        self._finite: set[str] = set()
        self._serial, self._depth = itertools.count(1), 1

    def write(self, statement: str) -> None:
        if statement:
            self.lines.append(textwrap.indent(statement, _INDENT * self._depth))

    def give(self, values: list[str]) -> str:
        """The statement that returns these results."""
        syntax = self.syntax
        return syntax.give_one.format(*values) if self.count == 1 else syntax.give_several(values)

    def number(self, value: float) -> Code:
        return self.code(self.syntax.number(float(value)))

    def let(self, value: Code) -> Code:
        return value if value.text.isidentifier() else self._named(self.syntax.let, "v", value.text)

    def variable(self, variable: Variable) -> Code:
        if variable not in self._variables:
            self._variables[variable] = self._checked(self.let(super().variable(variable)))
        return self._variables[variable]

    def column(self, name: str) -> Code:
        return self._checked(self.code(self.names[name]))

    def _checked(self, value: Code) -> Code:
        if value.text not in self._finite:
            self._finite.add(value.text)
            self._give_up(self.syntax.unless_finite, value)
        return value

    def unless_missing(
        self, variable: Variable, value: Callable[[Code], Code], otherwise: Code
    ) -> Code:
        x = self.arithmetic(variable.expression, lambda name: self.code(self.names[name]))
        result = value(x)
        for name in map(self.names.get, variable.columns):
            result = self.code(self.syntax.unless_missing.format(name, result.text, otherwise.text))
        return result

    def level(self, column: str, levels: Sequence[str], or_unknown: bool = False) -> Code:
        if (numbers := as_numbers(levels)) is None:
            self.texts.add(column)
            texts = ["" if level == MISSING_LEVEL else level for level in levels]
            find, table = "find_text", self._table(self.syntax.texts, texts, self.syntax.string)
        else:
            find, table = "find_number", self._numbers(numbers)
        value = (self.syntax.or_empty if MISSING_LEVEL in levels else "{}").format(
            self.names[column]
        )
        index = self._search(find, table, len(levels), value)
        if or_unknown:
            return self.code(f"({index.text} + 1)")
        self._give_up(self.syntax.unless_found, index)
        return index

    def call(self, function: str, *arguments: Code) -> Code:
        texts = [argument.text for argument in arguments]
        if function in self.syntax.functions:
            return self.code(self.syntax.functions[function].format(*texts))
        self.helpers.add(function)
        return self.code(f"{self.prefix}{function}({', '.join(texts)})")

    def locate(self, x: Code, starts: Floats) -> tuple[Code, Code]:
        index = self._search("locate", self._numbers(starts.tolist()), len(starts), x.text)
        return index, x - self.entry(starts, [index])

    def entry(self, table: Floats, indices: Sequence[Code]) -> Code:
        strides = [math.prod(table.shape[axis + 1 :]) for axis in range(table.ndim)]
        pairs = zip(indices, strides, strict=True)
        place = " + ".join(index.text + f" * {stride}" * (stride > 1) for index, stride in pairs)
        return self.code(f"{self._numbers(table.ravel().tolist())}[{place}]")

    def add(self, parts: Sequence[Code]) -> Code:
        if len(parts) < 2 or sum(len(part.text) for part in parts) <= _LONGEST_SUM:
            return super().add(parts)
        total = self._named(self.syntax.start_total, "sum")
        for part in parts:
            self.write(self.syntax.add_to_total.format(total.text, part.text))
        return total

    def loop(self, count: int, body: Callable[[Index], Code]) -> Code:
        total = self._named(self.syntax.start_total, "sum")
        index = self._named(self.syntax.loop, "j", count)
        self._depth += 1
        self.write(self.syntax.add_to_total.format(total.text, body(index).text))
        self._depth -= 1
        self.write(self.syntax.end_loop)
        return total

    def _named(self, template: str, stem: str, *values: object) -> Code:
        name = f"{PREFIX}{stem}{next(self._serial)}"
        self.write(template.format(name, *values))
        return self.code(name)

    def _search(self, helper: str, table: str, count: int, value: str) -> Code:
        found = self.call(helper, *map(self.code, (table, str(count), value)))
        return self._named(self.syntax.let_index, "i", found.text)

    def _give_up(self, template: str, value: Code) -> None:
        self.write(template.format(value.text, self.give([self.syntax.nan] * self.count)))

    def _numbers(self, values: Sequence[float]) -> str:
        return self._table(self.syntax.numbers, values, self.syntax.number)

    def _table(self, template: str, values: Sequence, spell: Callable[..., str]) -> str:
        starts = range(0, len(values), _ITEMS_IN_A_LINE)
        lines = (", ".join(map(spell, values[k : k + _ITEMS_IN_A_LINE])) for k in starts)
        items = ",\n".join(_INDENT + line for line in lines)
        return self.tables.setdefault(
            (template, items), f"{self.prefix}table{len(self.tables) + 1}"
        )
