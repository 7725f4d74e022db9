"""A finding as its reader gets it: the evidence, and one remedy in the reader's own syntax."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from basisfit._errors import Note


@dataclass(frozen=True)
class Finding(Note):
    """A `Note` from `Fit.check`, whose message ends with its remedy.

    Attributes
    ----------
    remedy : dict
        The arguments of `fit` to change, by name: the formula is ``"model"``, and None withdraws
        an option. It is empty where no such change can help.

    Examples
    --------
    >>> import basisfit as bf, numpy as np
    >>> x = np.linspace(0, 1, 200)
    >>> rows = {"x": x, "y": np.sin(6 * x) + np.random.default_rng(0).normal(0, 0.1, 200)}
    >>> (finding,) = bf.fit("y ~ x", rows).check()
    >>> finding.remedy
    {'model': 'y ~ spline(x)'}
    >>> bf.fit(**{"model": "y ~ x", "data": rows} | finding.remedy).check()
    ()
    """

    remedy: Mapping[str, Any] = field(default_factory=dict, hash=False)
    _advice: str = field(default="", repr=False)

    @classmethod
    def of(cls, code: str, evidence: str, remedy: Mapping[str, Any]) -> Self:
        """With the remedy written as in Python."""
        advice = _in_python(remedy)
        return cls(code, evidence + advice, remedy, advice)

    @property
    def parts(self) -> tuple[str, str]:
        """The message up to the remedy, and the remedy, which is not to be broken across lines."""
        return self.message.removesuffix(self._advice), self._advice.removeprefix("; ")

    def with_flags(self) -> Self:
        """With the remedy written as on the command line."""
        advice = _in_shell(self.remedy)
        return replace(self, message=self.parts[0] + advice, _advice=advice)


def _in_python(remedy: Mapping[str, Any]) -> str:
    options = ", ".join(f"{key}={value!r}" for key, value in remedy.items() if key != "model")
    parts = [repr(remedy["model"])] if "model" in remedy else []
    return f"; use {' with '.join(parts + [options] * bool(options))}" * bool(remedy)


def _in_shell(remedy: Mapping[str, Any]) -> str:
    given = [
        f"--{key} " * (key != "model") + _quoted(value)
        for key, value in remedy.items()
        if value is not None
    ]
    withdrawn = [f"--{key}" for key, value in remedy.items() if value is None]
    withdrawn += ["--lam"] * ("penalty" in remedy)
    steps = [f"use {' '.join(given)}"] * bool(given)
    steps += [f"leave out {' and '.join(withdrawn)}"] * bool(withdrawn)
    return f"; {', and '.join(steps)}" * bool(remedy)


def _quoted(text: str) -> str:
    """A formula takes either kind of quotes, and the double kind needs no escape in a shell."""
    return shlex.quote(text if {"`", '"'} & set(text) else text.replace("'", '"'))
