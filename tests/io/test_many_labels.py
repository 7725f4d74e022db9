"""The quick ways to label long columns give each row its own text."""

import numpy as np
import pytest

from basisfit.io.labels import label_numbers, label_strings


def texts(labels):
    return [labels.levels[code] if code >= 0 else None for code in labels.codes]


@pytest.mark.parametrize("collide", [False, True])
def test_strings(rng, monkeypatch, collide):
    if collide:
        monkeypatch.setattr(np, "einsum", lambda _, characters, __: characters.sum(1))
    values = rng.choice(["ab", "ba", "", "é😀", "a", "a b "], 80_000)[::2]
    labels = label_strings(values)
    assert texts(labels) == [text or None for text in values.tolist()]
    assert len(labels.levels) == 5


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.uint64])
@pytest.mark.parametrize("values", [[3, 0, 3, 5], [200, 1, 1], []])
def test_whole_numbers(values, dtype):
    labels = label_numbers(np.array(values, dtype))
    assert texts(labels) == list(map(str, values))
    assert len(labels.levels) == len(set(values))
