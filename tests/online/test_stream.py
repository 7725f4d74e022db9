import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import numpy as np
import pytest

import basisfit as bf
from basisfit.cli import app


def lines(start, stop):
    return "".join(f"{x},{1 + 2 * x}\n" for x in range(start, stop))


@pytest.fixture
def run(tmp_path, capfd, monkeypatch):
    """Run in this process on text that arrives in these pieces; give the printed rows."""
    monkeypatch.chdir(tmp_path)

    def run(pieces, *options, formula="y ~ x"):
        arriving = "basisfit.cli.stream.arriving"
        monkeypatch.setattr(arriving, lambda _: (piece.encode() for piece in pieces))
        app(["stream", formula, "-o", "saved.json", *options], standalone_mode=False)
        return [line.split(",") for line in capfd.readouterr().out.splitlines()]

    return run


@pytest.mark.parametrize("cut", [lambda text: [text], list], ids=["at once", "bytewise"])
@pytest.mark.parametrize(
    "text",
    [
        "x,y\n0,1.5\n1,3.5\n2,5.5\n3,7.5",
        "A title\r\n\r\nY;X\r\n1,5;0\r\n3,5;1\r\n5,5;2\r\n7,5;3\r\nTotal;6\r\n",
    ],
)
def test_prints_each_prediction_however_the_text_is_cut(run, cut, text):
    header, *rows = run(cut(text))
    assert header == ["x", "y", "prediction"]
    np.testing.assert_allclose([float(row[2]) for row in rows], [0, 1.5, 5.5, 7.5])


@pytest.mark.parametrize("count", [5, 9000])
@pytest.mark.parametrize("bad", ["7,oops", "7,", "7,8,9", "inf,1"])
def test_keeps_every_row_before_a_bad_one(run, count, bad):
    with pytest.raises(bf.BasisfitError, match=f"line {count + 2}"):
        run([f"x,y\n{lines(0, count)}{bad}\n{lines(0, 9)}"])
    assert bf.load("saved.json").n == count


def test_a_first_cell_that_is_a_word_does_not_turn_numbers_into_categories(run):
    with pytest.raises(bf.BasisfitError, match=r"cat\(x\)"):
        run(["x,y\noops,1\n", "2,5\n"])


def test_where_passes_over_the_other_rows(run):
    text = "id,x,y\nb,9,0\na,0,1\na,1,3\nb,9,0\na,2,5\n"
    _, *rows = run([text], "--where", "id == 'a'")
    np.testing.assert_allclose(np.array(rows, dtype=float), [[0, 1, 0], [1, 3, 1], [2, 5, 5]])


def test_text_stays_text(run):
    assert run(["x,y\n=SUM(A1),1\n"])[1][0] == "'=SUM(A1)"


def test_resumes_only_the_same_formula_and_rule(run):
    run(["x,y\n1,3\n"], "--rule", "lms", "--eta", "0.1")
    assert float(run(["x,y\n2,5\n"])[1][2]) == pytest.approx(0.3 + 0.3 * 2)
    for options, formula in [(["--eta=0.2"], "y~x"), (["--rule=rls"], "y~x"), ([], "y~0+x")]:
        with pytest.raises(bf.BasisfitError, match="to resume"):
            run(["x,y\n3,7\n"], *options, formula=formula)
    assert bf.load("saved.json").n == 2


def launch(path, every):
    command = [sys.executable, "-m", "basisfit", "stream", "y ~ x", "-o", path, "--every", every]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_answers_at_once_and_saves_on_a_signal(tmp_path, number):
    with launch(tmp_path / "saved.json", "1000") as process:
        process.stdin.write(b"x,y\n")
        for x in range(3):
            process.stdin.write(lines(x, x + 1).encode())
            answer = [process.stdout.readline() for _ in range(1 + (x == 0))][-1]
        process.send_signal(number)
        assert process.wait() == 128 + number
    assert float(answer.split(b",")[2]) == pytest.approx(5)
    assert bf.load(tmp_path / "saved.json").n == 3


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_killed_at_any_moment_it_leaves_a_checkpoint_that_loads(tmp_path):
    path, learned = tmp_path / "saved.json", 0
    for delay in np.random.default_rng(0).uniform(0, 0.05, 3):
        with launch(path, "1") as process, suppress(BrokenPipeError):
            process.stdin.write(b"x,y\n")
            for x in range(10**6):
                process.stdin.write(lines(x, x + 1).encode())
                if not all([process.stdout.readline() for _ in range(1 + (x == 0))]):  # noqa: C419
                    break
                if x == 3:
                    threading.Timer(delay, process.kill).start()
        learner = bf.load(path)
        assert learner.n >= learned + 3
        np.testing.assert_allclose(learner.coef, [1, 2])
        learned = learner.n


def test_resumed_rows_without_a_header_keep_the_first_order(run):
    run(["y,x\n10,1\n20,2\n30,3\n"])
    run(["40,4\n50,5\n"])
    assert bf.load("saved.json").coef == pytest.approx([0, 10], abs=1e-9)
