import os
import subprocess
import sys

import numba
import numpy as np

from basisfit._numerics.kernel import kernel


def double(values):
    for i in range(len(values)):
        values[i] *= 2


def test_a_damaged_cache_is_ignored_and_then_mended(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    values = np.ones(1)
    for damaged in ("*.nbi", "*.nbc"):
        kernel(double)(values)
        (file,) = tmp_path.rglob(damaged)
        file.write_bytes(file.read_bytes()[:20])
        kernel(double)(values)
    kernel(double)(values)
    assert values[0] == 2**5
    assert all(file.stat().st_size > 20 for file in tmp_path.rglob("*.nb?"))


def test_fits_are_right_with_numba_switched_off():
    code = """
import numpy as np, basisfit as bf
a, b = np.random.default_rng(0).random((2, 120_000))
rows = {"a": a, "b": b, "y": 1 + 2 * a - b}
fit = bf.fit("y ~ spline(a, size=6) + spline(b, size=6)", rows, penalty=None)
learner = bf.Online("y ~ a + b", bf.RLS())
learner.update({name: column[:20] for name, column in rows.items()})
for model in (fit, learner):
    assert np.allclose(model.predict({"a": [0.5], "b": [0.25]}), 1.75)
"""
    subprocess.run(
        [sys.executable, "-c", code], check=True, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}
    )
