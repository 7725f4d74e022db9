import contextlib
import hashlib
import json
import os
import re
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import basisfit as bf
from basisfit._plain import from_plain, storable, to_plain, upgraded, upgrades
from basisfit._types import Floats, Integers, Mask
from basisfit.model.file import VERSION

SAVED = Path(__file__).parents[1] / "saved"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A path, and the text of a model with many kinds of term."""
    rng = np.random.default_rng(0)
    rows = dict(zip("aby", rng.uniform(size=(3, 60)), strict=True), g=["p", "q"] * 30)
    path = tmp_path_factory.mktemp("model") / "model.json"
    bf.fit("y ~ spline(a, size=5) + poly(b, 1) * g + gaussian(b, size=3)", rows).save(path)
    return path, path.read_text()


def test_the_file_holds_no_row(tmp_path, rng):
    x, y = rng.normal(size=(2, 5000))
    bf.fit(bf.Spline(size=6), x, y).save(tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text()
    assert len(text) < 8000
    assert not any(repr(value) in text for value in np.sort(y)[1:-1].tolist())


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "model.json").write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(bf.BasisfitError, match="No space left"):
        bf.fit(bf.Linear(), [0, 1, 2], [0, 1, 3]).save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-200], "damaged"),
        (lambda text: text.replace('"count":60.0', '"count":61.0'), "changed since it was saved"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "upgrade basisfit"),
        (lambda text: "x,y\n1,2\n", "not a basisfit model"),
        (lambda text: "[" * 100_000, "not a basisfit model"),
    ],
)
def test_a_damaged_or_newer_file_is_named(saved, damage, message):
    path, text = saved
    path.write_text(damage(text))
    with pytest.raises(bf.BasisfitError, match=message):
        bf.load(path)


def test_reformatting_is_not_damage(saved):
    path, text = saved
    path.write_text(json.dumps(json.loads(text), indent=2), newline="\r\n")
    assert bf.load(path).n == 60


@storable("test-arrays")
@dataclass
class Arrays:
    reals: Floats | None
    counts: tuple[Integers, ...]
    flags: Mask


@upgrades("test-old-arrays")
def with_counts(record):
    counts = [{"shape": [1], "values": [record.pop("count")]}]
    return record | {"type": "test-arrays", "counts": counts}


def test_arrays_keep_their_kind_and_every_digit():
    saved = Arrays(np.array([[0.1, np.inf]]), (np.array([2**62 + 1]),), np.array([True, False]))
    loaded = from_plain(json.loads(json.dumps(to_plain(saved), allow_nan=False)), Arrays)
    assert (loaded.reals.tolist(), loaded.counts[0].tolist()) == ([[0.1, np.inf]], [2**62 + 1])
    assert [a.dtype.kind for a in (loaded.reals, *loaded.counts, loaded.flags)] == ["f", "i", "b"]


def test_an_old_record_is_upgraded_wherever_it_lies():
    flags = {"shape": [0], "values": []}
    old = {"type": [{"type": "test-old-arrays", "reals": None, "count": 7, "flags": flags}]}
    loaded = from_plain(upgraded(old), dict[str, tuple[Arrays, ...]])
    assert loaded["type"][0].counts[0].tolist() == [7]


def test_an_equation_with_nothing_to_search_for_is_not_damaged(tmp_path):
    bf.fit("y = a*x", {"x": [1, 2, 3], "y": [2, 4, 6]}).save(tmp_path / "model.json")
    assert_allclose(bf.load(tmp_path / "model.json").predict([5]), [10])


def forge(path, document):
    body = json.dumps(document["content"], separators=(",", ":"))
    path.write_text(json.dumps(document | {"sha256": hashlib.sha256(body.encode()).hexdigest()}))


def assert_refused(path, document, place, value):
    *parents, last = (int(key) if key.isdigit() else key for key in place.split())
    reduce(getitem, parents, document["content"])[last] = value
    forge(path, document)
    with pytest.raises(bf.BasisfitError, match="is damaged"):
        bf.load(path)


@pytest.mark.parametrize(
    ("terms", "place", "value"),
    [
        ("spline(a)", "estimate covariances", []),
        ("spline(a)", "estimate covariances 0 root values 9", None),
        ("spline(a)", "estimate covariances 0 root values 9", "inf"),
        ("spline(a)", "estimate widenings", [{"shape": [1, 1], "values": [0]}]),
        ("spline(a)", "estimate edf shape", [1, 1]),
        ("spline(a)", "estimate term_edf", {}),
        ("spline(a)", "estimate lam spline(a) values 0", "nan"),
        ("gaussian(a, size=4)", "digest design terms 0 centres values 0", "inf"),
        ("poly(a, degree=auto)", "degrees 0 score", {"shape": [0], "values": []}),
        ("a + random(g)", "digest summary columns values 0", -1),
        ("a + random(g)", "digest summary columns values 0", 0.5),
        ("a + random(g)", "digest summary functions rows values 0", 10**9),
        ("a + random(g)", "digest summary band length", 10**30),
    ],
)
def test_parts_that_disagree_are_refused_despite_a_right_checksum(
    tmp_path, rng, terms, place, value
):
    a, g = rng.uniform(size=800), np.arange(800) % 400
    rows = {"a": a, "g": g.astype(str), "y": np.sin(6 * a) + g % 3 + rng.normal(size=800)}
    bf.fit(f"y ~ {terms}", rows).save(path := tmp_path / "model.json")
    forge(path, document := json.loads(path.read_text()))
    assert bf.load(path).n == 800
    assert_refused(path, document, place, value)


@pytest.mark.parametrize(
    ("name", "place", "value"),
    [
        ("v2/ridge", "digest design terms 1 widths shape", [1, 1]),
        ("v1/scores", "digest design terms 1 mean", {"shape": [1], "values": [1.5]}),
        ("v2/scores", "digest design terms 2 mean_squared shape", [1, -1]),
        ("v2/table", "digest design terms 2 axes 0 knots", {"shape": [1], "values": [0]}),
        ("v2/table", "digest design terms 1 axes 0 knots values 1", 1e9),
        ("v2/table", "digest design terms 2 bands shape", [-1, 1]),
        ("v2/constrained", "digest design terms 0 breaks values 2", 0),
        ("v2/batches", "digest design terms 0 breaks values", [0, 0, 0, 0]),
        ("v2/families", "digest design terms 2 widths values 0", 0),
        ("v1/families", "digest design terms 5 inputs 0 transforms", []),
        (
            "v2/equation",
            "digest design terms 0 equation expression " + "arguments 1 " * 2 + "arguments 0 name",
            "c",
        ),
        ("v2/mixture", "noise gates design terms 0 variable expression name", "y"),
        ("v1/flat-mixture", "noise widths roots 0 shape", [1, 11, 10]),
        ("v2/degree", "degrees 0 sigma shape", [-1, 1]),
        ("v2/groups", "estimate covariances 0 root shape", [1, 25, 24]),
        ("v2/groups", "estimate widenings 0 values 0", 1e-320),
        ("v2/adaptive", "estimate covariances 0 root values 1", 1e308),
        ("v2/forecast", "estimate weights values 19", 1e308),
        ("v2/scores", "digest summary factor values 1", 1e308),
        ("v2/table", "digest summary count", "inf"),
        ("v2/long-spline", "digest summary columns shape", []),
        ("v2/wide", "digest summary band length", 32),
        ("v2/lines-by-level", "stack digests design intercept", False),
    ],
)
def test_what_would_fail_only_in_a_report_or_an_export_is_refused(tmp_path, name, place, value):
    document = json.loads((SAVED / f"{name}.json").read_text("utf-8"))
    assert_refused(tmp_path / "model.json", document, place, value)


def test_a_model_whose_reported_weights_overflow_is_not_damaged(tmp_path):
    u = np.linspace(1, 2, 50)
    bf.fit("y ~ poly(x, 3)", {"x": 1e-120 * u, "y": u**3}).save(tmp_path / "model.json")
    assert_allclose(bf.load(tmp_path / "model.json").predict([1.5e-120]), [1.5**3])


JUNK = st.sampled_from(
    [None, True, -1, 0, 10**9, 0.5, "nan", "state", "x", [], [1], {}, {"type": "linear"}]
)


@settings(max_examples=300)
@given(st.data())
def test_a_forged_file_loads_or_gets_our_own_error(saved, data):
    path, text = saved
    document = json.loads(text)
    parent, key = document, "content"
    for _ in range(data.draw(st.integers(1, 8))):
        if isinstance(child := parent[key], dict | list) and child:
            keys = list(child) if isinstance(child, dict) else range(len(child))
            parent, key = child, data.draw(st.sampled_from(keys))
    parent[key] = data.draw(JUNK)
    forge(path, document)
    with contextlib.suppress(bf.BasisfitError), np.errstate(all="ignore"):
        fit = bf.load(path)
        assert fit.predict({"a": [0.5], "b": [0.5], "g": ["q"]}).size == 1
        assert fit.formula in str(fit)


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("*/*.json")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_files_of_every_released_format_still_open(path):
    """Each was fitted to y = 1 + 2a, with noise of sd 0.01, whatever else its model holds."""
    model = bf.load(path)
    new = {"a": [1.25, 1.75], "b": [0.4, 0.6], "g": ["p", "q"], "day": ["2024-01-20", "2024-02-03"]}
    assert_allclose(model.predict(new), [3.5, 4.5], atol=0.02)
    model = model["p"] if isinstance(model, bf.Fits) else model
    if path.stem not in ("lms", "nlms", "lasso", "elasticnet", "lq"):  # these have no intervals
        assert_allclose(model.predictive(new).sd, 0.01, rtol=0.35)


def test_every_stored_class_is_in_a_file_of_the_present_format():
    def found(pattern, paths):
        return {tag for path in paths for tag in re.findall(pattern, path.read_text("utf-8"))}

    stored = found(r'(?m)^@?storable\("([^"]+)"\)', Path(bf.__file__).parent.rglob("*.py"))
    assert stored == found(r'"type":"([^"]+)"', SAVED.glob(f"v{VERSION}/*.json"))
