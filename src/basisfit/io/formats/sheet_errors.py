"""Find the cells of an xlsx sheet that calamine reads as empty, or without their sign."""

import io
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

_ERROR = re.compile(rb'<c r="(\w+)"[^>]* t="e"[^>]*>(?:<f[^>]*>(?:[^<]*</f>)?)?<v>([^<]*)')
_UNCALCULATED = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f>[^<]*</f>(?:<v ?/>|<v></v>|</c>)'
)
_NEGATIVE = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]*>(?:<f[^>]*>(?:[^<]*</f>)?)?<v>(-[\d.Ee+-]+)<')


def remarks_on_errors(book: bytes, sheet: str) -> dict[str, str]:
    """What to say, by topic, of error cells and of formulas that were never calculated."""
    cells, remarks = _sheet_xml(book, sheet), {}
    if b't="e"' in cells and (found := _ERROR.search(cells)):
        cell, error = (part.decode(errors="replace") for part in found.groups())
        remarks["errors"] = f"cell {cell} holds {error}; errors were read as missing values"
    if b"<f>" in cells and (found := _UNCALCULATED.search(cells)):
        remarks["formulas"] = (
            f"cell {found[1].decode()} holds a formula with no saved result, and such cells were "
            "read as missing values; open the workbook in a spreadsheet, and save it again"
        )
    return remarks


def negative_numbers(book: bytes, sheet: str) -> Iterator[tuple[int, int, str]]:
    """The row and the column, from 0, and the stored text of each."""
    for letters, row, number in _NEGATIVE.findall(_sheet_xml(book, sheet)):
        column = sum((letter - 64) * 26**power for power, letter in enumerate(letters[::-1]))
        yield int(row) - 1, column - 1, number.decode()


def _sheet_xml(book: bytes, sheet: str) -> bytes:
    """Nothing, for a workbook in another format."""
    faults = (BadZipFile, KeyError, ElementTree.ParseError, zlib.error)
    with suppress(*faults), ZipFile(io.BytesIO(book)) as archive:
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {link.attrib["Id"]: link.attrib["Target"] for link in links}
        for entry in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(
            ".//{*}sheet"
        ):
            for key, link in entry.items():
                if key.endswith("}id") and entry.get("name") == sheet:
                    return archive.read("xl/" + targets[link].removeprefix("/xl/"))
    return b""
