"""A fit over Dask partitions, on real worker processes, equals the whole fit in memory."""

import gc
import gzip
import json
import os
import pickle
import signal
import socket
import subprocess
import sys
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info

import basisfit as bf
from basisfit._numerics.threads import thread_count
from basisfit.cli import cluster
from basisfit.fitting.method import Method
from basisfit.fitting.pipeline import fit_request
from basisfit.fitting.request import as_formula, open_requests
from basisfit.rows import spool
from basisfit.rows.cluster.file_parts import FileParts
from basisfit.rows.files.text import FileSource
from basisfit.rows.opening import open_source
from basisfit.rows.survey import Survey

pytestmark = pytest.mark.filterwarnings("ignore::basisfit.BasisfitWarning")

ROWS = 600
# Empty partitions at the start, inside and at the end, and some shorter than the basis.
CHUNKS = (0, 1, 250, 0, 3, 2, 344, 0)
BASIS = "spline(x0, size=9) + poly(x1, 2)"


@pytest.fixture(scope="module")
def client():
    with cluster.local_client(2) as client:
        yield client


@pytest.fixture
def here():
    """For what does not depend on where the tasks run."""
    with dask.config.set(scheduler="synchronous"):
        yield


def arrays(rows=ROWS):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(rows, 2))
    X = X[X[:, 0].argsort()]  # so that no partition has the range of the whole
    return X, np.sin(6 * X[:, 0]) + X[:, 1] ** 2 + 0.1 * rng.normal(size=rows)


def table(rows=ROWS):
    X, y = arrays(rows)
    group = np.array(["a", "b", "c"])[3 * np.arange(rows) // rows]
    day = pd.date_range("2020-01-01", periods=rows)
    return pd.DataFrame({"x0": X[:, 0], "x1": X[:, 1], "day": day, "g": group, "y": y})


def in_blocks(values, chunks=CHUNKS):
    return da.from_array(values, (chunks, *(1,) * (values.ndim - 1)))


def in_partitions(frame, chunks=CHUNKS):
    ends = np.cumsum([0, *chunks])
    pieces = [dask.delayed(frame[a:b]) for a, b in pairwise(ends)]
    return dd.from_delayed(pieces, meta=frame[:0])


def assert_same(found, expected, new, tolerance=1e-9):
    assert (found.n, found.names) == (expected.n, expected.names)
    assert_allclose(found.predict(new), expected.predict(new), rtol=0, atol=tolerance)
    assert_allclose(found.rss, expected.rss, rtol=tolerance)


@pytest.mark.parametrize(
    "penalty",
    [
        None,
        "auto",
        bf.Ridge("gcv"),
        bf.Ridge("loo"),
        bf.Ridge("cv", folds=5),
        bf.Smooth("cv1se", folds=4, contiguous=True),
        bf.Lasso(0.3),
    ],
    ids=repr,
)
def test_every_penalty_gives_the_whole_fit(client, penalty):
    X, y = arrays()
    found = bf.fit(BASIS, in_blocks(X), in_blocks(y), penalty=penalty)
    assert_same(found, bf.fit(BASIS, X, y, penalty=penalty), X)


@pytest.mark.parametrize("noise", ["varying", "student", "ar1", "mixture"])
def test_every_noise_model_gives_the_whole_fit(client, noise):
    X, y = arrays()
    y = y + 0.1 * X[:, 0] * np.random.default_rng(1).standard_t(3, ROWS)
    chunks = (1, 250, 349)
    found = bf.fit("poly(x0, 4)", in_blocks(X, chunks), in_blocks(y, chunks), noise=noise)
    expected = bf.fit("poly(x0, 4)", X, y, noise=noise)
    assert_same(found, expected, X)
    assert_allclose(found.predictive(X).sd, expected.predictive(X).sd, rtol=1e-8)


@pytest.mark.parametrize("basis", [bf.Spline(size=12), bf.PCA(size=1)], ids=repr)
def test_more_rows_than_the_sample_on_the_compiled_path(client, basis):
    X, y = arrays(120_000)
    chunks = (50_000, 0, 2, 69_998)
    found = bf.fit(basis, in_blocks(X, chunks), in_blocks(y, chunks))
    assert_same(found, bf.fit(basis, X, y), X[::100])


def test_many_levels_are_summarised_in_a_band_on_the_workers(client, rng):
    terms = "spline(x, size=6) + random(g) + random(g, x)"
    g, x = np.sort(rng.integers(300, size=3000)), rng.random(3000)
    y = np.sin(4 * x) + rng.normal(size=300)[g] + rng.normal(size=300)[g] * x + rng.random(3000)
    frame = pd.DataFrame({"g": g, "x": x, "y": y})
    found = bf.fit(f"y ~ {terms}", dd.from_pandas(frame, npartitions=4))
    whole = bf.fit(f"y ~ {terms}", frame)
    assert_allclose([found.coef, found.stderr], [whole.coef, whole.stderr], rtol=1e-6, atol=1e-8)
    population = found.predict(dd.from_pandas(frame[["x"]], npartitions=2)).compute()
    assert_allclose(population, found.predict({"x": x, "g": np.full(3000, -1)}))


def test_an_update_equals_one_fit(client):
    frame, model = table(), "y ~ spline(x0, size=9, domain=(0, 1)) + g"
    later = in_partitions(frame[100:], (0, 1, 499))
    assert_same(bf.fit(model, frame[:100]).update(later), bf.fit(model, frame), frame)


def test_a_frame_with_dates_text_and_holes(client):
    frame = table()
    frame = frame.assign(iso=frame.day.dt.strftime("%Y-%m-%d"), y=frame.y.mask(frame.index < 2))
    frame.loc[251:253, ["g", "iso"]] = None
    models = ["y ~ spline(day) + g", "y + x1 ~ fourier(iso, period='1y', harmonics=2) + g"]
    for found, model in zip(bf.fit(models, in_partitions(frame)), models, strict=True):
        assert_same(found, bf.fit(model, frame), frame)
        assert found.notes == bf.fit(model, frame).notes


def test_a_worker_killed_in_the_middle_changes_nothing(client, tmp_path):
    X, y = arrays()
    witness, parent = str(tmp_path / "killed"), os.getpid()

    def deadly(x):
        if os.getpid() != parent and x.max() > 0.8 and not os.path.exists(witness):
            open(witness, "w").close()
            os.kill(os.getpid(), signal.SIGKILL)
        return np.sin(6 * x)

    basis = bf.Function(deadly, "x0") + bf.Polynomial("x1", degree=2)
    found = bf.fit(basis, in_blocks(X, 40), in_blocks(y, 40))
    assert os.path.exists(witness)
    assert_same(found, bf.fit(basis, X, y), X)
    client.wait_for_workers(2, timeout=120)


def test_work_runs_on_the_workers_in_order_and_on_one_thread(client):
    def work(batches, number):
        blas = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
        return [(number, sum(b.length for b in batches), os.getpid(), {thread_count(), *blas})]

    source = open_source(in_blocks(arrays()[0]), {"x0": None})
    numbers, lengths, processes, threads = zip(
        *source.reduce(["x0"], work, list.__add__), strict=True
    )
    assert (numbers, lengths) == (tuple(range(len(CHUNKS))), CHUNKS)
    assert os.getpid() not in processes
    assert set.union(*threads) == {1}


def test_a_cluster_of_ours_listens_on_loopback_only(client):
    def addresses():
        listening = (c for c in psutil.Process().net_connections() if c.status == "LISTEN")
        return {connection.laddr.ip for connection in listening}

    assert addresses().union(*client.run(addresses).values()) == {"127.0.0.1"}


def test_what_a_partition_sends_does_not_grow_with_its_rows(here):
    def sizes(rows):
        X, y = arrays(rows)
        source, (request,) = open_requests([as_formula(BASIS)], in_blocks(X, -1), in_blocks(y, -1))
        found, reduce = [], source.reduce
        source.batches = None  # the rows themselves must not be fetched
        source.reduce = lambda *arguments: found.append(reduce(*arguments)) or found[-1]
        fit_request(request, source, Method(None))
        assert isinstance(found[0], Survey)
        return np.array([len(pickle.dumps(result)) for result in found])

    assert (sizes(80_000) < 1.1 * sizes(20_000)).all()


cuts = st.lists(st.integers(0, 60), max_size=6).map(lambda at: tuple(np.diff([0, *sorted(at), 60])))


@settings(max_examples=12)
@given(cuts, cuts, cuts, st.booleans())
def test_targets_and_weights_may_be_chunked_in_any_way(own, of_y, of_weights, unknown):
    X, y = arrays(60)
    weights, counts = np.linspace(0, 2, 60), np.arange(60) % 3
    lazy = [in_blocks(X, own), in_blocks(y, of_y), in_blocks(weights, of_weights)]
    if unknown:
        lazy = [each[in_blocks(np.ones(60, bool), each.chunks[0])] for each in lazy]
    with dask.config.set(scheduler="synchronous"):
        found = bf.fit(BASIS, lazy[0], lazy[1], weights=lazy[2], counts=counts, penalty=bf.Ridge(1))
    expected = bf.fit(BASIS, X, y, weights=weights, counts=counts, penalty=bf.Ridge(1))
    assert_same(found, expected, X)


@pytest.mark.parametrize(
    "target",
    [
        lambda y: y.to_numpy(),
        lambda y: y.tolist(),
        lambda y: y,
        lambda y: in_blocks(y.to_numpy(), 170),
        lambda y: dd.from_pandas(y, npartitions=3),
    ],
)
def test_a_frame_takes_its_target_in_any_form(here, target):
    frame = table()
    y = 2 * frame.y  # under the name of another column
    assert_same(bf.fit(BASIS, in_partitions(frame), target(y)), bf.fit(BASIS, frame, y), frame)


def test_one_input_and_several_outputs(here):
    X, y = arrays()
    x, Y = X[:, 0], np.c_[y, y**2]
    found = bf.fit(bf.Spline(), in_blocks(x), in_blocks(Y, 99))
    assert_same(found, bf.fit(bf.Spline(), x, Y), x)
    lazy = found.predict(in_blocks(x))
    assert lazy.chunks == (CHUNKS, (2,))
    assert_allclose(lazy.compute(), found.predict(x), atol=1e-12)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: (f, np.ones(7)), "y has 7 rows and the data has 600"),
        (lambda f: (f, table().y[::-1]), "different indexes"),
        (lambda f: (f[["x1", "y"]], "y"), "no column 'x0'"),
        (lambda f: (f[f.x0 > 2], "y"), "no rows"),
        (lambda f: (da.zeros((4, 2, 2)), np.ones(4)), "must have shape"),
    ],
)
def test_data_that_cannot_be_fitted_is_refused(here, change, message):
    with pytest.raises(bf.BasisfitError, match=message):
        bf.fit(BASIS, *change(in_partitions(table())))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "a", "b"], "number in one partition and text values in another"),
        (["13/01/2024", "02/03/2024", "01/13/2024", "02/03/2024"], "might not agree"),
        (["1", "2", "3", "three"], "column 'x', row 4: 'three' is not a number"),
    ],
)
def test_text_is_not_read_differently_by_partitions(here, cells, message):
    with pytest.raises(bf.BasisfitError, match=message):
        bf.fit("y ~ x", in_partitions(pd.DataFrame({"x": cells, "y": range(4)}), (2, 2)))


def test_an_error_names_the_first_true_row(client):
    frame = table()
    frame.loc[[254, 500], "x1"] = np.inf
    with pytest.raises(bf.BasisfitError, match="column 'x1', row 255: the value is infinite"):
        bf.fit("y ~ x1", in_partitions(frame))


def test_prediction_is_lazy_and_keeps_each_row_in_place(client):
    frame = table()
    fit = bf.fit("log(x1) ~ spline(x0) + g", frame)
    frame.loc[3, "x0"] = np.nan
    frame.index = frame.index[::-1]
    lazy = fit.predict(in_partitions(frame), original=True)
    assert isinstance(lazy, dd.Series)
    expected = pd.Series(fit.predict(frame, original=True), frame.index, name="x1")
    pd.testing.assert_series_equal(lazy.compute(), expected, rtol=1e-12)
    with pytest.raises(bf.BasisfitError, match="no column 'g'"):
        fit.predict(in_partitions(frame[["x0"]]))


def test_prediction_at_an_array(here):
    X, y = arrays()
    fit, lazy = bf.fit(BASIS, X, y), in_blocks(X)
    assert_allclose(fit.predict(lazy).compute(), fit.predict(X), atol=1e-12)
    some = fit.predict(lazy[lazy[:, 1] > 0.5])
    assert_allclose(some.compute(), fit.predict(X[X[:, 1] > 0.5]), atol=1e-12)
    assert_allclose(fit.predictive(lazy).sd, fit.predictive(X).sd)
    X[300, 0] = np.inf
    with pytest.raises(bf.BasisfitError, match="row 301"):
        fit.predict(in_blocks(X)).compute()


@pytest.fixture
def small_parts(monkeypatch, tmp_path):
    monkeypatch.setattr("basisfit.rows.cluster.file_parts.PART_BYTES", 10_000)
    monkeypatch.setattr("basisfit.rows.cluster.parquet_parts.PART_ROWS", 200)
    monkeypatch.setattr("basisfit.rows.files.text.HELD_BYTES", 0)
    monkeypatch.chdir(tmp_path)  # not the workers' folder


FORMULA = "y ~ spline(x0, size=9) + day + g"


def on_workers(client, path, formula=FORMULA):
    """The fit, and the number of parts."""
    file = bf.File(path)
    source, (request,) = open_requests([as_formula(formula)], file)
    with cluster.on_cluster(source, file, client.scheduler.address, None) as parts:
        return bf.Fit(*fit_request(request, parts, Method())), len(parts.parts)


def text(**options):
    return table().to_csv(index=False, lineterminator="\n", **options)


def with_line(content, number, line):
    lines = content.split("\n")
    return "\n".join([*lines[: number - 1], line, *lines[number - 1 :]])


def untidy():
    content = text(sep=";", decimal=",", date_format="%d/%m/%Y").replace(";c;", ";ç°;")
    content = with_line(with_line(content, 400, "# checked"), 300, "")
    content = f"Export\n\n{with_line(content, 500, 'x0;x1;day;g;y')}\nTotal;;;;12,5\n"
    return content.replace("\n", "\r\n").encode("cp1252")


@pytest.mark.parametrize(
    ("content", "is_split"),
    [
        (lambda: text().encode(), True),
        (lambda: text(quoting=1).rstrip().encode("utf-8-sig"), True),
        (untidy, True),
        (lambda: text().replace(",b,", ',"b\n1,2,2020-01-01,b",').encode(), False),
        (lambda: text().replace("\n", "\r").encode(), False),
        (lambda: text(sep="\t").encode("utf-16"), False),
        (lambda: gzip.compress(text().encode()), False),
    ],
    ids=["plain", "quoted", "untidy", "quoted line ends", "CR", "UTF-16", "gzip"],
)
def test_workers_read_a_file_as_one_reader_does(client, small_parts, tmp_path, content, is_split):
    (tmp_path / "rows.csv").write_bytes(content())
    (found, parts), expected = on_workers(client, "rows.csv"), bf.fit(FORMULA, "rows.csv")
    assert (found.n, parts > 1) == (ROWS, is_split)
    assert_same(found, expected, "rows.csv")
    assert set(found.notes) == set(expected.notes)


@pytest.mark.parametrize(("room", "passes"), [(2**30, 1), (0, 2)])
def test_parts_are_parsed_once_if_there_is_room(small_parts, tmp_path, monkeypatch, room, passes):
    (tmp_path / "rows.csv").write_text(text())
    source, (request,) = open_requests([as_formula(FORMULA)], "rows.csv")
    parsings, cells = [], FileSource.cells
    monkeypatch.setattr(FileSource, "cells", lambda *given: parsings.append(1) or cells(*given))
    monkeypatch.setattr(spool, "MOST_CACHED_BYTES", room)
    with dask.config.set(scheduler="sync"):
        parts = FileParts(source)
        found = bf.Fit(*fit_request(request, parts, Method()))
    assert len(parsings) == passes * len(parts.parts) > passes
    gc.collect()
    assert not spool._cached_bytes
    assert_same(found, bf.fit(FORMULA, table()), table())


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_workers_read_many_files(client, small_parts, suffix):
    frame = table()
    pieces = [frame[:100], frame[100:][["y", "g", "day", "x1", "x0"]], frame[:0]]
    for number, piece in enumerate(pieces):
        write = getattr(piece, "to_excel" if suffix == "xlsx" else f"to_{suffix}")
        write(f"{number}.{suffix}", index=False, **{"row_group_size": 70} if "q" in suffix else {})
    found, parts = on_workers(client, f"*.{suffix}")
    assert parts > 3 or suffix == "xlsx"
    assert_same(found, bf.fit(FORMULA, frame), frame)


@pytest.mark.parametrize("cell", ["inf", "about 3", "1,2,3"])
def test_a_worker_names_the_true_line(client, small_parts, tmp_path, cell):
    good = "".join(f"{row / 7},{row % 5}\n" for row in range(3000))
    (tmp_path / "rows.csv").write_text(with_line(f"Title\n\nx,y\n{good}", 2500, f"0.5,{cell}"))
    with pytest.raises(bf.BasisfitError, match=r"line 2500\b"):
        on_workers(client, "rows.csv", "y ~ x")


def test_files_that_are_written_differently_are_refused(client, small_parts, tmp_path):
    (tmp_path / "0.csv").write_text("x,y\n2024-01-01,1\n2024-01-02,2\n")
    (tmp_path / "1.csv").write_text("x,y\n13/01/2024,1\n02/03/2024,2\n")
    (tmp_path / "2.csv").write_text("x,y\n01/13/2024,1\n02/03/2024,2\n")
    with pytest.raises(bf.BasisfitError, match="not written the same way"):
        on_workers(client, "*.csv", "y ~ x")


def test_a_file_that_the_workers_see_differently_is_refused(client, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text(text())
    source, (request,) = open_requests([as_formula(FORMULA)], path)
    with cluster.on_cluster(source, bf.File(path), client.scheduler.address, None) as parts:
        path.write_text(text() + text(header=False))
        with pytest.raises(bf.BasisfitError, match="does not find the same file"):
            fit_request(request, parts, Method())


def test_a_cluster_that_cannot_be_had_is_explained(monkeypatch, tmp_path):
    (path := tmp_path / "rows.csv").write_text(text())
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)

    def refusal(scheduler, workers, file=path):
        with pytest.raises(bf.BasisfitError) as caught:
            cluster.on_cluster(open_source(path, {}), bf.File(file), scheduler, workers).__enter__()
        return str(caught.value)

    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        assert "no Dask scheduler" in refusal(f"tcp://127.0.0.1:{silent.getsockname()[1]}", None)
    assert "either" in refusal("anywhere", 2)
    assert "from 1 to" in refusal(None, 0)
    assert "pipe" in refusal(None, 1, "-")
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "basisfit[dask]" in refusal(None, 1)


def test_the_command_starts_its_own_workers(tmp_path):
    frame = table()
    frame[:300].to_csv(tmp_path / "0.csv", index=False)
    frame[300:].to_csv(tmp_path / "1.csv", index=False)
    command = ["fit", "*.csv", "y ~ poly(x0, 5)", "--workers", "1", "--json"]
    done = subprocess.run(
        [sys.executable, "-m", "basisfit", *command], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert_allclose(json.loads(done.stdout)["coef"], np.polyfit(frame.x0, frame.y, 5)[::-1])
    assert "distributed" not in done.stderr
