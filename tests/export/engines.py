"""Run exported text in the real thing. Each takes jobs of (source, rows of arguments, outputs)."""

import json
import shutil
import subprocess

import numpy as np
import pytest


def _run(*command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def python(jobs, folder):
    results = []
    for source, rows, _ in jobs:
        namespace = {}
        exec(compile(source.encode(), "export", "exec"), namespace)
        results.append([namespace["predict"](*row) for row in rows])
    return results


def javascript(jobs, folder):
    lines = []
    for number, (source, rows, _) in enumerate(jobs):
        (folder / f"m{number}.js").write_text(f'"use strict";\n{source}')
        call = f"require('./m{number}.js').predict(...row)"
        lines.append(f"console.log(JSON.stringify({json.dumps(rows)}.map(row => {call})));")
    (folder / "main.js").write_text("\n".join(lines))
    return [json.loads(line) for line in _run("node", folder / "main.js").splitlines()]


def _c_literal(value):
    if isinstance(value, str):
        return '"' + "".join(f"\\{byte:03o}" for byte in value.encode()) + '"'
    return "NAN" if value != value else repr(value)


def c(jobs, folder):
    """All in one unit, which compiles many times faster; macros keep their names apart."""
    lines, calls = ["#include <stdio.h>"], []
    for number, (source, rows, outputs) in enumerate(jobs):
        words = "".join(c if c.isalnum() or c == "_" else " " for c in source).split()
        own = {word for word in words if word.startswith("bf_")} | {"predict"}
        lines += [f"#define {word} {word}_of_{number}" for word in own]
        lines += [source, *(f"#undef {word}" for word in own)]
        for row in rows:
            arguments = ", ".join([*map(_c_literal, row), *["out"] * (outputs > 1)])
            calls.append("out[0] = " * (outputs == 1) + f"predict_of_{number}({arguments});")
            calls += [f'printf("%.17g ", out[{k}]);' for k in range(outputs)]
        calls.append('puts("");')
    (folder / "main.c").write_text(
        "\n".join([*lines, "int main(void) { double out[9];", *calls, "}\n"])
    )
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    _run("gcc", *strict, "-o", folder / "main", folder / "main.c", "-lm")
    return [list(map(float, line.split())) for line in _run(folder / "main").splitlines()]


def excel(jobs, folder):
    """A sheet for each job, with the formula filled down and to the right. Errors become NaN."""
    import openpyxl
    from openpyxl.formula.translate import Translator

    book = openpyxl.Workbook()
    for number, (source, rows, outputs) in enumerate(jobs):
        sheet, width = book.create_sheet(f"m{number}"), len(rows[0])
        formula = Translator(source, origin=sheet.cell(2, width + 1).coordinate)
        for line, row in enumerate(rows, start=2):
            for column, value in enumerate(row, start=1):
                sheet.cell(line, column, value if value == value else None)
            for column in range(width + 1, width + 1 + outputs):
                cell = sheet.cell(line, column)
                cell.value = formula.translate_formula(cell.coordinate)
    book.save(folder / "in.xlsx")
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    convert = ["--convert-to", "xlsx", "--outdir", folder / "out", folder / "in.xlsx"]
    _run("soffice", profile, "--headless", *convert)
    book = openpyxl.load_workbook(folder / "out" / "in.xlsx", data_only=True)
    results = []
    for number, (_, rows, outputs) in enumerate(jobs):
        width = len(rows[0])
        cells = book[f"m{number}"].iter_rows(2, len(rows) + 1, width + 1, width + outputs, True)
        results.append([[np.nan if v == "#N/A" else v for v in row] for row in cells])
    return results
