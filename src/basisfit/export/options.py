"""What the user may choose of an export, besides its language."""

from collections.abc import Sequence
from dataclasses import dataclass

from basisfit._errors import BasisfitError, listing
from basisfit.export.names import is_free
from basisfit.model.schema import Schema

DEFAULT_NAME = "predict"


@dataclass(frozen=True)
class ExportOptions:
    """See `Fit.export`."""

    original: bool = False
    name: str = DEFAULT_NAME
    precision: str = "double"
    arguments: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.name != DEFAULT_NAME and not (isinstance(self.name, str) and is_free(self.name)):
            raise BasisfitError(
                f"{self.name!r} cannot be a function's name; give ASCII letters, digits and _, "
                "starting with a letter, that no language or library has taken, as in to_celsius"
            )
        if self.precision not in ("double", "single"):
            raise BasisfitError(f"precision must be 'double' or 'single', not {self.precision!r}")

    def columns(self, schema: Schema) -> tuple[str, ...]:
        """The model's inputs, in the order of the arguments."""
        if self.arguments is None:
            return schema.input_columns
        given = [self.arguments] if isinstance(self.arguments, str) else list(self.arguments)
        if sorted(map(str, given)) != sorted(schema.input_columns):
            raise BasisfitError(
                f"arguments must name each of {listing(schema.input_columns, 99)} once, in the "
                f"order wanted, and not {listing(given) or 'none'}"
            )
        return tuple(map(str, given))
