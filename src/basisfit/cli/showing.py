"""A fit on standard output: as a report for people, or as JSON for programs."""

import sys
from collections.abc import Sequence

from basisfit._errors import Note
from basisfit.api.fit import Fit
from basisfit.cli.console import print_json, say_notes
from basisfit.report.text import report

_KEYS = (
    *("formula", "outputs", "names", "coef", "stderr", "covariance"),
    *("n", "rank", "edf", "term_edf", "lam", "rss", "beta", "shared_beta", "sigma"),
    *("noise", "noise_covariance", "log_likelihood", "aic", "bic", "r2", "notes"),
)


def show_fit(fit: Fit, as_json: bool, findings: Sequence[Note] | None = None) -> None:
    """``findings`` are those of ``check``, or None where there were no rows to check."""
    if as_json:
        print_json({**{key: getattr(fit, key) for key in _KEYS}, "check": findings})
    else:
        print(report(fit._state, findings or ()))
    if as_json or not sys.stdout.isatty():  # nobody is reading the report as it goes by
        say_notes(fit.notes)
        say_notes(findings or (), "check")
