"""The page is whole in itself, and the user's text stays text."""

import re
from html.parser import HTMLParser
from unittest.mock import Mock

import numpy as np

import basisfit as bf
from basisfit.report import content
from basisfit.report.html import page


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_names_stay_text_and_nothing_is_loaded():
    name = r'"><script>$\bad$'
    fit = bf.fit(bf.Linear(name), {name: [0, 1, 2, 3], "y": [3.1, 0.9, -1.1, -2.9]}, "y")
    parsed = Parsed(page(fit._state, [bf.Note("outliers", "use <b>less")], fit._sample))
    assert "script" not in parsed.tags | Parsed(fit._repr_html_()).tags
    assert f"y = 3 − 2 · {name} + ε" in parsed.text
    assert "outliers use <b>less" in parsed.text
    assert [source[:15] for source in parsed.sources] == ["data:image/png;"] * 3


def test_every_weight_is_there_and_no_check_is_claimed_without_rows(tmp_path):
    x = np.linspace(0, 1, 300)
    bf.fit(bf.Spline(size=70), x, np.sin(9 * x) + 0.1 * np.sin(1e4 * x**2)).save(tmp_path / "m")
    fit = bf.load(tmp_path / "m")
    text = Parsed(page(fit._state, (), None)).text
    assert all(f"{n}{w!r}" in text for n, w in zip(fit.names, fit.coef.tolist(), strict=True))
    assert "not checked" in text


def test_the_fragment_styles_only_itself():
    html = bf.fit("y ~ x", {"x": [0, 1, 2, None], "y": [1, 3, 4, 7]})._repr_html_()
    rules = re.findall(r"([^{}]+)\{", re.search("<style>(.*)</style>", html, re.S)[1])
    assert {s.split()[0] for rule in rules for s in rule.split(",")} == {".basisfit"}
    assert "1 row was left out" in html


def test_a_page_of_groups_gives_their_sd_and_draws_the_difference_once(rng):
    x, subject = rng.uniform(size=120), np.arange(120) % 12
    y = x + rng.normal(size=12)[subject] + rng.normal(0, 0.2, 120)
    rows = {"x": x, "subject": subject, "arm": np.where(subject % 2, "a", "b"), "y": y}
    fit = bf.fit("y ~ spline(x, by=arm, size=4) + random(subject)", rows)
    html = page(fit._state, [], fit._sample)
    assert html.count("difference in y against") == 1
    assert f"Gaussian, with sd {fit.group_sd['random(subject)']:.4g}" in html


def test_the_shares_of_a_found_model_are_worked_out_and_shown_once(rng, monkeypatch):
    a, b = rng.uniform(size=(2, 200))
    fit = bf.fit("y ~ auto()", {"a": a, "b": b, "y": np.sin(6 * a) + b + rng.normal(0, 0.1, 200)})
    monkeypatch.setattr(content, "shares", counted := Mock(wraps=content.shares))
    html = page(fit._state, (), None)
    assert counted.call_count == html.count("<th>share</th>") == 1
    assert html.index("<th>share</th>") < html.index("Weights and noise")
    assert fit._repr_html_().count("<th>share</th>") == 1
