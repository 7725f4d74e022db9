"""Frozen dataclasses to and from JSON values, checked against their type annotations.

Only classes marked `storable` can be built from a file, so a file cannot name code to run.
A stored class's tag and field names are part of the model file format: a new field needs a
default, and any other change a function marked `upgrades`.
"""

import dataclasses
import functools
import math
import types
import typing
from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any, TypeVar

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._types import Floats, Integers, Mask

Stored = TypeVar("Stored", bound=type)
Record = dict[str, Any]
Upgrade = Callable[[Record], Any]

_CLASSES: dict[str, type] = {}
_TAGS: dict[type, str] = {}
_UPGRADES: dict[str, Upgrade] = {}
_NOT_FINITE = ("nan", "inf", "-inf")
# Our aliases are compared whole, as what they are made of differs between releases of numpy.
_DTYPES: dict[Any, type] = {Floats: np.float64, Integers: np.int64, Mask: np.bool_}
_SPELLINGS: dict[type, set[type]] = {
    np.float64: {float, int, str},
    np.int64: {int},
    np.bool_: {bool},
}


def storable(tag: str) -> Callable[[Stored], Stored]:
    """Let a dataclass be written to, and read from, a model file under this tag."""

    def register(cls: Stored) -> Stored:
        _CLASSES[tag], _TAGS[cls] = cls, tag
        return cls

    return register


def upgrades(tag: str) -> Callable[[Upgrade], Upgrade]:
    """Mark the function that turns a version 1 record with this tag into today's JSON value.

    The records inside it have been upgraded already. The result may have another ``type``.
    """

    def register(upgrade: Upgrade) -> Upgrade:
        _UPGRADES[tag] = upgrade
        return upgrade

    return register


def upgraded(plain: Any) -> Any:
    """The content of a version 1 file as it would be written today."""
    if isinstance(plain, list):
        return [upgraded(item) for item in plain]
    if not isinstance(plain, dict):
        return plain
    record = {key: upgraded(item) for key, item in plain.items()}
    tag = record.get("type")
    return _UPGRADES[tag](record) if isinstance(tag, str) and tag in _UPGRADES else record


def to_plain(value: Any) -> Any:
    """The value as strict JSON: non-finite numbers become the strings ``nan`` and ``inf``."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, Enum):
        return value.value
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, np.ndarray):
        values = value.ravel().tolist()
        finite = np.isfinite(value).all()
        return {"shape": list(value.shape), "values": values if finite else to_plain(values)}
    if isinstance(value, tuple | list):
        return [to_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: to_plain(item) for key, item in value.items()}
    if type(value) not in _TAGS:
        raise BasisfitError(getattr(value, "why_not_storable", f"{value!r} cannot be saved"))
    fields = {f.name: to_plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    return {"type": _TAGS[type(value)], **fields}


def from_plain(plain: Any, expected: Any) -> Any:
    """Rebuild a value of the annotated type, or raise ValueError or TypeError."""
    origin, arguments = typing.get_origin(expected), typing.get_args(expected)
    if origin in (typing.Union, types.UnionType):
        return _first_that_fits(plain, arguments)
    if expected in _DTYPES and isinstance(plain, dict):
        return _array(plain.get("values"), _DTYPES[expected]).reshape(plain.get("shape", ()))
    if origin is tuple and isinstance(plain, list):
        kinds = [arguments[0]] * len(plain) if arguments[-1] is Ellipsis else arguments
        return tuple(from_plain(item, kind) for item, kind in zip(plain, kinds, strict=True))
    if origin is dict and isinstance(plain, dict):
        return {key: from_plain(item, arguments[1]) for key, item in plain.items()}
    if origin is None:
        if expected is float and (type(plain) in (int, float) or plain in _NOT_FINITE):
            return float(plain)
        if type(plain) is expected:
            return plain
        if issubclass(expected, Enum):
            return expected(plain)
        if isinstance(plain, dict):
            return _dataclass(plain, expected)
    raise TypeError(f"expected {getattr(expected, '__name__', expected)}")


def parts_of(value: Any) -> Iterator[Any]:
    """Each array and each storable value in a value, however deep."""
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, dict):
        yield from parts_of(tuple(value.values()))
    elif isinstance(value, tuple):
        for item in value:
            if not isinstance(item, str):
                yield from parts_of(item)
    elif type(value) in _TAGS:
        yield value
        yield from parts_of(tuple(getattr(value, f.name) for f in dataclasses.fields(value)))


def tag_of(value: Any) -> str:
    """What a model file calls the class of a storable value; empty for any other."""
    return _TAGS.get(type(value), "")


def _array(values: Any, dtype: type) -> np.ndarray:
    """NumPy alone would take null for NaN, and 1.5 for the position 1."""
    if not _SPELLINGS[dtype].issuperset(map(type, values)):
        raise TypeError(f"expected an array of {dtype.__name__}")
    return np.array(values, dtype)


def _first_that_fits(plain: Any, choices: tuple[Any, ...]) -> Any:
    for choice in choices[:-1]:
        try:
            return from_plain(plain, choice)
        except (TypeError, ValueError):
            continue
    return from_plain(plain, choices[-1])


def _dataclass(plain: Record, expected: type) -> Any:
    cls: Any = _CLASSES.get(plain.get("type", ""))
    if cls is None or not issubclass(cls, expected):
        raise TypeError(f"expected {expected.__name__}")
    annotations = _annotations(cls)
    if unknown := plain.keys() - annotations.keys() - {"type"}:
        raise TypeError(f"unknown field {min(unknown)!r}")
    return cls(**{k: from_plain(plain[k], kind) for k, kind in annotations.items() if k in plain})


@functools.cache
def _annotations(cls: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(cls)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls)}
