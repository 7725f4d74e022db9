"""A file to read, with the options that settle what it leaves ambiguous."""

import codecs
import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from basisfit._errors import BasisfitError

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class File:
    """A file, with options for the rare one that cannot be read unaided.

    A plain path does for most files. When one is ambiguous, the error names the option to set.

    Parameters
    ----------
    path : str, path or list of them
        CSV or other delimited text, Parquet or a workbook, gzipped or not; a glob; or ``"-"``
        for standard input.
    sheet : str or int, optional
        A workbook's sheet, by name or by position from 1. By default, the one with the columns.
    encoding : str, optional
        Such as ``"cp1250"``.
    separator : str, optional
        One character, or ``"tab"``, or ``"space"`` for any run of white space.
    decimal : {".", ","}, optional
        The decimal mark. The other may separate thousands.
    date_order : {"dmy", "mdy", "ymd"}, optional
        How to read 03/04/2024. With ``"ymd"``, numbers like 20240403 are dates too.
    header : bool, optional
        Whether the table's first row holds the names.
    skip : int, optional
        The number of lines above the table.
    na : str or list of str, optional
        Cells that mean "missing", such as ``"-999"``. In text columns they replace ``NA`` and
        its kin.

    Examples
    --------
    >>> import basisfit as bf
    >>> bf.File("sales.csv", decimal=",", date_order="dmy").decimal
    ','
    """

    path: str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
    _: KW_ONLY
    sheet: str | int | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    header: bool | None = None
    skip: int | None = None
    na: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        paths = self.path if isinstance(self.path, list | tuple) else [self.path]
        if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
            raise BasisfitError(f"File needs a path or a list of paths, not {self.path!r}")
        if isinstance(self.separator, str):
            object.__setattr__(self, "separator", _SEPARATORS.get(self.separator, self.separator))
        if self.na is not None:
            markers = self.na if isinstance(self.na, list | tuple | set) else [self.na]
            object.__setattr__(self, "na", tuple(str(marker).strip() for marker in markers))
        separator, skip = self.separator, self.skip
        for name, valid, expected in [
            ("sheet", isinstance(self.sheet, str | int), "a name or a position"),
            ("encoding", _is_encoding(self.encoding), "an encoding such as 'cp1252'"),
            ("separator", _is_separator(separator), "one character, 'tab' or 'space'"),
            ("decimal", self.decimal in (".", ","), "'.' or ','"),
            ("date_order", self.date_order in ("dmy", "mdy", "ymd"), "'dmy', 'mdy' or 'ymd'"),
            ("header", isinstance(self.header, bool), "True or False"),
            ("skip", isinstance(skip, int) and skip >= 0, "a number of lines"),
        ]:
            value = getattr(self, name)
            if value is not None and not valid:
                raise BasisfitError(f"{option(name)} must be {expected}, not {value!r}")


def option(name: str) -> str:
    """Name an option of ``File`` for both the command line and Python."""
    return f"--{name.replace('_', '-')} ({name}= in bf.File)"


def _is_separator(text: object) -> bool:
    return isinstance(text, str) and len(text) == 1 and text.isascii() and text not in '"\r\n'


def _is_encoding(name: object) -> bool:
    try:
        return isinstance(name, str) and "".encode(name) in (b"", *_MARKS)
    except (LookupError, ValueError):
        return False


_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16, codecs.BOM_UTF32)
