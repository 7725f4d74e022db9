"""What a learner needs from a table that arrives as text, and what it reports for each row."""

from collections.abc import Sequence

from basisfit._errors import BasisfitError
from basisfit._types import Floats
from basisfit.api.online import Online
from basisfit.bases.basis import families_of
from basisfit.bases.formula import parse
from basisfit.io.batch import Column, Kind
from basisfit.io.naming import ColumnRequest, unused_name
from basisfit.rows.computed import columns_of
from basisfit.rows.source import Source


def reading_request(text: str, learner: Online, tested: Sequence[str]) -> ColumnRequest:
    """The columns to find: of the kinds that the learner knows, or else as the formula implies."""
    if learner._progress is not None:
        schema = learner._progress.schema
        return ColumnRequest({**dict.fromkeys(tested), **schema.kinds}, unnamed=[schema.columns])
    formula = parse(text)
    if not formula.targets:
        raise BasisfitError("there is no target; write the formula as 'y ~ ...'")
    families = families_of(formula.basis)
    wanted: dict[str, Kind | None] = dict.fromkeys(
        [*tested, *columns_of(v for f in families for v in f.variables)]
    )
    wanted |= {v.column: Kind.TEXT for f in families for v in f.categories}
    wanted |= dict.fromkeys(columns_of(formula.targets))
    return ColumnRequest(wanted, others=any(family.takes_all_columns for family in families))


def disagreement(text: str, learner: Online) -> str | None:
    """How a formula differs from the one that a saved learner has, if it does."""
    saved = learner._begun("formula").schema.formula
    return None if parse(text) == parse(saved) else f"is a learner of {saved!r}, not {text!r}"


def report_columns(
    learner: Online, rows: Source, predictions: Floats
) -> tuple[dict[str, Column], list[str]]:
    """The inputs, the targets and a prediction for each; also which of them are dates."""
    schema = learner._begun("columns").schema
    names = list(dict.fromkeys([*schema.input_columns, *schema.target_columns]))
    (batch,) = rows.batches(names)
    columns = {name: batch[name] for name in names}
    for target, values in zip(schema.targets, predictions.reshape(batch.length, -1).T, strict=True):
        is_plain = len(schema.targets) == 1 and not target.is_computed
        name = "prediction" if is_plain else f"prediction of {target.label}"
        columns[unused_name(name, columns)] = values
    return columns, [name for name in names if schema.kinds[name] is Kind.DATE]
