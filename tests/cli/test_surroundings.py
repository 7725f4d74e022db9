"""The command among other processes, on unusual consoles and on full disks."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE, STDOUT
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

import basisfit as bf
from basisfit.cli import main
from basisfit.model.file import locked

X = np.arange(60.0)
ROWS = "x,y\n" + "".join(f"{x},{x * x}\n" for x in X)


def start(*arguments, **options):
    options = {"stdout": PIPE, "stderr": PIPE, "encoding": "utf-8"} | options
    return subprocess.Popen([sys.executable, "-m", "basisfit", *arguments], **options)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rows.csv").write_text(ROWS)
    bf.fit("y ~ x", "rows.csv").save("m.json")


@pytest.mark.parametrize(
    "command",
    [
        ("update", "m.json", "rows.csv"),
        ("merge", "m.json", "other.json", "-o", "m.json"),
        ("stream", "y ~ x", "-o", "m.json"),
    ],
    ids=lambda command: command[0],
)
def test_a_command_waits_for_another_writer_and_keeps_the_rows_of_both(command):
    bf.load("m.json").save("other.json")
    first = {"x": X, "y": -X}
    if command[0] == "stream":
        (theirs := bf.Online("y ~ x", bf.RLS())).update(first)
    else:
        theirs = bf.fit("y ~ x", first)
    with locked("m.json"):
        job = start(*command, stdin=PIPE)
        assert "waiting" in job.stderr.readline()
        theirs.save("m.json")
    job.communicate(ROWS)
    assert (job.returncode, bf.load("m.json").n) == (0, 120)
    assert_allclose(bf.load("m.json").coef, np.polyfit([*X, *X], [*-X, *X**2], 1)[::-1])
    assert sorted(os.listdir()) == ["m.json", "other.json", "rows.csv"]


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_kill_while_saving_leaves_the_old_model_and_no_lasting_draft(name):
    code = (
        "import os, signal, basisfit.cli; signal.signal(signal.SIGHUP, signal.SIG_DFL); "  # nohup
        f"os.fsync = lambda _: os.kill(os.getpid(), {getattr(signal, name)}); basisfit.cli.main()"
    )
    assert subprocess.run([sys.executable, "-c", code, "update", "m.json", "rows.csv"]).returncode
    assert bf.load("m.json").n == 60
    if name == "SIGKILL":  # which no program can answer
        bf.load("m.json").save("m.json")
    assert sorted(os.listdir()) == ["m.json", "rows.csv"]


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_an_interrupt_ends_the_wait_for_more_input():
    code = (
        "import signal, threading, basisfit.cli, basisfit.io.storage as storage\n"
        "from basisfit.io.engine import pl\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler); pl.Series\n"
        "old, stop = storage._stdin, (threading.get_ident(), signal.SIGINT)\n"
        "storage._stdin = lambda: threading.Timer(1, signal.pthread_kill, stop).start() or old()\n"
        "basisfit.cli.main()"
    )
    command = [sys.executable, "-c", code, "update", "m.json", "-"]
    with subprocess.Popen(command, stdin=PIPE) as job:
        assert job.wait(60) == 130
    assert sorted(os.listdir()) == ["m.json", "rows.csv"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("command", ["update", "predict"])
def test_a_full_disk_gets_one_line_and_changes_nothing(command):
    with open("/dev/full", "w") as full:
        job = start(command, "m.json", "rows.csv", stdout=full)
    (line,) = job.communicate()[1].splitlines()
    assert (job.returncode, bf.load("m.json").n) == (1, 60)
    assert line.endswith("No space left on device")


def test_one_log_in_a_narrow_encoding_has_every_symbol_and_each_finding_once():
    Path("ohms.csv").write_text(ROWS.replace("y", "Ω"), encoding="utf-8")
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    log = start("fit", "ohms.csv", "Ω ~ x", stderr=STDOUT, env=environment).communicate()[0]
    findings = bf.fit("y ~ x", "rows.csv").check()
    assert "Ω ~ x" in log
    assert sum(line.startswith("check") for line in log.splitlines()) == len(findings) > 0


@pytest.mark.filterwarnings("ignore")
def test_on_windows_a_star_is_a_product_in_a_formula_and_a_wildcard_among_models(monkeypatch):
    windows = mock.Mock(wraps=os)
    windows.name = "nt"
    monkeypatch.setattr("typer.core.os", windows)
    Path("y~x_z").write_text("x,z,y\n" + "".join(f"{x},{x % 7},{x * (x % 7)}\n" for x in X))
    for line in ["fit y~x_z y~x*z -o a1", "fit y~x_z y~x*z -o a2", "merge a? -o all"]:
        monkeypatch.setattr(sys, "argv", ["basisfit", *line.split()])
        with pytest.raises(SystemExit, match="0"):
            main()
    assert bf.load("all").n == 120
    assert_allclose(bf.load("all").coef, [0, 0, 0, 1], atol=1e-9)
