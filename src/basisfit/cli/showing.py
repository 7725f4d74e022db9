"""A fit on standard output: as a report for people, or as JSON for programs."""

import os
import stat
import sys
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

from basisfit._limits import MOST_FUNCTIONS
from basisfit.analysis.checks import Finding
from basisfit.analysis.largest_residual import largest_residuals
from basisfit.api.fit import Fit
from basisfit.api.fits import Fits
from basisfit.cli.console import print_json, say, say_notes
from basisfit.model.file import replacing
from basisfit.model.table import Table, as_csv
from basisfit.report.levels import levels_report
from basisfit.report.text import report

_KEYS = (
    *("formula", "outputs", "names", "coef", "parameters", "stderr", "covariance"),
    *("n", "rank", "edf", "term_edf", "lam", "constraints", "rss", "beta", "shared_beta", "sigma"),
    "group_sd",
    *("noise", "noise_covariance", "log_likelihood", "aic", "bic", "r2", "chi2", "chi2_p", "notes"),
)


def show_fit(fit: Fit | Fits, as_json: bool, findings: Sequence[Finding] | None = None) -> None:
    """``findings`` are those of ``check``, or None where there were no rows to check."""
    if isinstance(fit, Fits):
        _show_levels(fit, as_json, findings)
    elif as_json:
        # The covariance of so many levels would be nearly all of the output, if it could be formed.
        is_wide = len(fit.names) > MOST_FUNCTIONS or (fit.group_sd and fit._state.design.wide)
        left_out = ("covariance",) if is_wide else ()
        values = {key: None if key in left_out else getattr(fit, key) for key in _KEYS}
        tables = {"coefficients": fit.coefficients(), "terms": fit.terms()}
        values |= {key: table.to_records() for key, table in tables.items()}
        remarks = [remark for table in tables.values() for remark in table.remarks]
        values["largest_residual"] = list(map(vars, largest_residuals(fit._state, fit._sample)))
        print_json({**values, "remarks": remarks, "check": findings})
    else:
        print(report(fit._state, findings or (), fit._sample))
        if findings is not None and not findings:
            print("\nThe checks of the residuals found nothing against this model.")
    print(end="", flush=True)
    if as_json or not _streams_meet():
        say_notes(fit.notes)
        say_notes(findings or (), "check")


def _show_levels(fits: Fits, as_json: bool, findings: Sequence[Finding] | None) -> None:
    if as_json:
        about = {"formula": fits._states.schema.formula, "by": fits.by, "failed": fits.failed}
        tables = {"levels": fits.table(), "coefficients": fits.coefficients()}
        records = {key: table.to_records() for key, table in tables.items()}
        print_json({**about, **records, "notes": fits.notes, "check": findings})
    else:
        print(levels_report(fits._states, findings or ()))


def write_table(table: Table, output: Path | None) -> None:
    """CSV to a file or to standard output, and the table's remarks to standard error."""
    with replacing(output) if output else nullcontext(sys.stdout.buffer) as stream:
        stream.write(as_csv(table))
        stream.flush()
    for remark in table.remarks:
        say(f"note: {remark}")


def _streams_meet() -> bool:
    """Whether whoever reads standard error sees the report too, if only through a pager."""
    with suppress(OSError, AttributeError):  # a stream may be closed, or no file
        out, err = (os.fstat(stream.fileno()) for stream in (sys.stdout, sys.stderr))
        is_paged = stat.S_ISFIFO(out.st_mode) and sys.stderr.isatty()
        return sys.stdout.isatty() or is_paged or (out.st_ino != 0 and os.path.samestat(out, err))
    return False
