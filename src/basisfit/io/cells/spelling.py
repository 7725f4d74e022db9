"""The ways in which people write one number or one date.

A cell may mean different things under different conventions (1,234; 03/04/2024), so each parser
returns every meaning, and the column as a whole chooses among them.
"""

import re
from contextlib import suppress
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from basisfit.io.dates import SECONDS_PER_DAY

MARKS = (".", ",")
ORDERS = ("dmy", "mdy", "ymd")
CLOCK = "h:mm:ss"
ZONED = "a time zone"
FIRST_SHORT_YEAR = 1950  # as in X.509 certificates
FOOTNOTES = "*#†‡"

# Missing in any column.
MISSING_WORDS = frozenset(
    ["NA", "N/A", "n/a", "<NA>", "#N/A", "NaN", "nan", "NaT", "NULL", "null", "\\N"]
)
# Missing among numbers, in any case; among words some of these are words.
_MISSING_VALUES = {word.lower() for word in MISSING_WORDS} | {
    *("", "none", "missing", "n.a.", "-nan", "-", "--", "---", "–", "—", ".", "..", "?"),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#nv"),
    *("#wert!", "#zahl!", "#bezug!", "#valeur!", "#spill!", "#calc!", "err:502", "err:503"),
    *("1.#qnan", "-1.#qnan", "1.#ind", "-1.#ind", "nan(ind)", "-nan(ind)"),
}
_WORDS = {"true": 1.0, "false": 0.0} | {
    sign + word: float(sign + "inf") for sign in ("", "+", "-") for word in ("inf", "infinity", "∞")
}
# Full-width forms lie this far above their ASCII twins.
_PLAIN_CHARACTERS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "−–’\u00a0\u202f\u2009\u3000", "--'    "
)
# Three decimals, after no more than three digits, could instead be thousands.
_PLAIN_NUMBER = re.compile(r"-?\d+(\.(\d\d?|\d{4,}))?")
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_CURRENCY = "(?:(?:US|[ACR])?[$]|[€£¥₹]|(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|INR)(?= ))"
# A spreadsheet's accounting format sets the currency apart, and writes zero as a dash.
_ACCOUNTING = re.compile(rf"({_CURRENCY}) *(?:\((.+)\)|-\?*)")
_NUMBER = re.compile(
    rf"(?P<open>\()?(?P<sign>[+-])?(?:(?P<before>{_CURRENCY}) *(?P<inner>-)?)?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*[\d.])?)(?:[eEdD](?P<power>[+-]?\d+))?"
    rf"(?P<after> ?(?:[%‰]|{_CURRENCY}|(?:°|[^\W\d_])[^\s(),;]{{0,11}}))?(?P<close>[)-])?"
)
_DIGITS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}([,' ])\d{3}(\2\d{3})*|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([.' ])\d{3}(\2\d{3})*)(,\d+)?"),
}
_DURATION = re.compile(
    r"(?:(-?\d+) days?,? \+?)?(\d+):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?(?: ?([AaPp])[Mm])?"
)
# Hours east of UTC. CST and IST are absent, since each names several zones.
_ZONES = {
    **{"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2},
    **{"mez": 1, "mesz": 2, "eet": 2, "eest": 3, "msk": 3, "hkt": 8, "sgt": 8, "jst": 9, "kst": 9},
    **{"awst": 8, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13, "est": -5, "edt": -4},
    **{"cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "akst": -9, "akdt": -8, "hst": -10},
}
_TIME = re.compile(
    r"(?:[t_]|,? +|(?<=/\d{4}):)(\d\d?):([0-5]\d)(?::([0-5]\d|60)(?:[.,](\d+))?)? ?([ap]m)?"
    rf" ?({'|'.join(_ZONES)})?(?:([+-])(\d\d?):?(\d\d)?(?: [a-z]{{3,4}})?)?$"
)
# Other spellings, and how to write them as the usual ones.
_RESPELLINGS = [
    (re.compile(pattern), usual)
    for pattern, usual in [
        (r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +", ""),
        (r"^([a-z]{3} +\d\d?) (\d\d:.+) (\d{4})$", r"\1 \3 \2"),
        (r"^(\d{8})[t_ ](\d\d)(\d\d)(\d\d)", r"\1 \2:\3:\4"),
        (r"^(\d{4})年(\d\d?)月(\d\d?)日", r"\1-\2-\3"),
        (r"^(q[1-4])[- /](\d{4})$", r"\2\1"),
    ]
]
_THREE_NUMBERS = re.compile(r"(\d{1,4})([-/.]) ?(\d\d?)\2 ?(\d{1,4})")
_YEAR_AND_PART = re.compile(r"([12]\d{3})(?:[-/m](\d\d)|[- ]?q([1-4]))")
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
# A month is written in three letters, in four as in Sept, or in full.
_MONTHS = {
    name[:letters]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for letters in (3, 4, 9)
}
_EPOCH = date(1970, 1, 1).toordinal()  # Unix's


class Exact(str):
    """The text of a number that was stored as a number, so that no convention applies to it."""


class Reading(NamedTuple):
    """A cell's value under each convention that allows it, and the unit that it carries.

    The unit is None for a cell that suits any, such as 0 or a date without a time.
    """

    values: dict[str, float]
    unit: str | None = ""


def is_missing(text: str) -> bool:
    """Whether a cell among numbers or dates says that there is no value."""
    return text.lower() in _MISSING_VALUES or not text.strip("*")


@lru_cache(maxsize=4096)
def is_value(text: str) -> bool:
    """Whether a cell is a number or a date, and not a label such as 3b, 1st or 1. Low."""
    number = read_number(text)
    if number is None:
        return read_date(text) is not None
    unit = number.unit
    return not (unit and unit[0].isalpha() and text.removesuffix(unit).removesuffix(". ").isdigit())


def read_number(text: str) -> Reading | None:
    """Read a number, with any thousands separators, currency, unit, footnote or trailing minus."""
    if isinstance(text, Exact):
        return Reading(dict.fromkeys(MARKS, float(text)), "" if float(text) else None)
    if _PLAIN_NUMBER.fullmatch(text) and (value := float(text)):
        return Reading({".": value} if "." in text else dict.fromkeys(MARKS, value))
    if not text.isascii():
        text = text.translate(_PLAIN_CHARACTERS)
    match = _NUMBER.fullmatch(text)
    if match is None:
        if text.lower() in _WORDS:
            return Reading(dict.fromkeys(MARKS, _WORDS[text.lower()]), None)
        if text != text.rstrip(FOOTNOTES):
            return read_number(text.rstrip(FOOTNOTES + " "))
        if money := _ACCOUNTING.fullmatch(text):
            return read_number(f"-{money[1]} {money[2] or 0}")
        return _read_clock(text)
    bracket, sign, before, inner, digits, power, after, close = match.groups()
    signs = [each for each in (sign, inner, close) if each]
    if len(signs) > 1 or bool(bracket) != (close == ")"):
        return None
    if after and (after[-1] == "-" or re.search(r"\d\d|^ ?[eEx]\W*\d*$", after)):
        return None  # a code, a range or a broken exponent
    minus = "-" if signs and signs != ["+"] else ""
    values = {}
    for mark, pattern in _DIGITS.items():
        if pattern.fullmatch(digits):
            whole, _, fraction = digits.partition(mark)
            whole = whole if whole.isdigit() else "".join(filter(str.isdigit, whole))
            values[mark] = float(f"{minus}0{whole}.{fraction}e{power or 0}")
    if not values:
        return None
    unit = (before or "") + (after or "").strip()
    return Reading(values, unit if unit or any(values.values()) else None)


def _read_clock(text: str) -> Reading | None:
    if not (clock := _DURATION.fullmatch(text)):
        return None
    days, hour, minute, second, half = clock.groups("")
    if half and float(hour) > 12:
        return None
    hours = float(hour) % 12 + 12 * (half in "Pp") if half else float(hour)
    seconds = hours * 3600 + int(minute) * 60 + float(second.replace(",", ".") or 0)
    return Reading(dict.fromkeys(MARKS, float(days or 0) + seconds / SECONDS_PER_DAY), CLOCK)


def read_date(text: str) -> Reading | None:
    """Read a date, with any time and zone, as days since 1970-01-01 UTC."""
    if len(text) > 60:
        return None
    if _ISO_DAY.fullmatch(text):
        with suppress(ValueError):
            days = date.fromisoformat(text).toordinal() - _EPOCH
            return Reading(dict.fromkeys(ORDERS, float(days)), None)
    text = text.translate(_PLAIN_CHARACTERS).lower()
    for pattern, usual in _RESPELLINGS:
        text = pattern.sub(usual, text)
    microseconds, unit = 0.0, None
    if time := _TIME.search(text):
        text = text[: time.start()]
        hour, minute, second, fraction, half, named, sign, zone_hours, zone_minutes = time.groups()
        hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
        if int(hour) > (12 if half else 24):
            return None
        zone = int(zone_hours or 0) * 60 + int(zone_minutes or 0)
        east = (-zone if sign == "-" else zone) if sign else 60 * _ZONES.get(named, 0)
        minutes = hours * 60 + int(minute) - east
        microseconds = (minutes * 60 + int(second or 0)) * 10**6
        if fraction:
            microseconds += int(fraction) * 10**6 / 10 ** len(fraction)
        unit = ZONED if named or sign else ""
    carry, microseconds = divmod(microseconds, SECONDS_PER_DAY * 10**6)
    values = {}
    for order, (year, month, day) in _calendar_fields(text).items():
        if len(year) in (2, 4) and len(day) <= 2:
            full = int(year)
            if len(year) == 2:
                full = FIRST_SHORT_YEAR + (full - FIRST_SHORT_YEAR) % 100
            with suppress(ValueError):
                days = date(full, int(month), int(day)).toordinal() - _EPOCH
                values[order] = days + carry + microseconds / (SECONDS_PER_DAY * 10**6)
    return Reading(values, unit) if values else None


def _calendar_fields(text: str) -> dict[str, tuple[str, str, str]]:
    """(year, month, day) under each order."""
    if match := _THREE_NUMBERS.fullmatch(text):
        first, _, second, third = match.groups()
        if len(first) == 4:
            return dict.fromkeys(ORDERS, (first, second, third))
        return {
            "dmy": (third, second, first),
            "mdy": (third, first, second),
            "ymd": (first, second, third),
        }
    if re.fullmatch(r"[12]\d{7}", text):
        return dict.fromkeys(ORDERS, (text[:4], text[4:6], text[6:]))
    if match := _YEAR_AND_PART.fullmatch(text):
        return dict.fromkeys(ORDERS, (match[1], match[2] or str(3 * int(match[3]) - 2), "1"))
    if match := re.fullmatch(r"(\d\d?)/([12]\d{3})", text):
        return dict.fromkeys(ORDERS, (match[2], match[1], "1"))
    parts = re.findall(r"\d+|[^\W\d]+|[^-/., \w]", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text))
    months = [str(_MONTHS[part]) for part in parts if part in _MONTHS]
    numbers = [part for part in parts if part.isdecimal()]
    if len(months) != 1 or len(parts) != len(numbers) + 1:
        return {}
    # Mar-58 is a spreadsheet's way to show a month.
    if len(numbers) == 1 and (len(numbers[0]) == 4 or re.fullmatch(r"[a-z]{3}-\d\d", text)):
        return dict.fromkeys(ORDERS, (numbers[0], months[0], "1"))
    if len(numbers) != 2:
        return {}
    year, day = numbers if len(numbers[0]) == 4 else numbers[::-1]
    return dict.fromkeys(ORDERS, (year, months[0], day))
