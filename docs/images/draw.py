"""Write the manual's pictures afresh, by running the pages that show them."""

import contextlib
import re
import tempfile
import warnings
from datetime import date
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.dates import YearLocator
from PIL import Image

import basisfit as bf

IMAGES = Path(__file__).resolve().parent
PAGES = [IMAGES.parent / "plots.md", *sorted(IMAGES.parent.glob("examples/*.md"))]
EXAMPLES = IMAGES.parents[1] / "examples"


def draw_three_jobs():
    """The README's picture."""
    figure, axes = plt.subplots(1, 3, figsize=(12, 3.3), layout="constrained")
    sensor = bf.fit("volts ~ poly(ppm, 2)", EXAMPLES / "standards.csv")
    sensor.plot(ax=axes[0])
    found = sensor.calibrate([1.25, 3.02])
    for x, reading in zip(found["x"], found["reading"], strict=True):
        axes[0].plot([0, x, x], [reading, reading, 0.4], ":", color="orangered")
    trial = bf.fit("score ~ spline(day, by=arm) + random(subject)", EXAMPLES / "trial.csv")
    trial.plot(kind="difference", ax=axes[1])
    rows = EXAMPLES / "lake.csv"
    lake = bf.fit("temperature ~ trend(date) + season(date)", rows, where="date < '2024-01-01'")
    lake.plot(rows, ax=axes[2])
    axes[2].set(xlim=(date(2022, 1, 1), date(2025, 1, 1)), ylim=(1, 24))
    axes[2].xaxis.set_major_locator(YearLocator())
    axes[2].get_legend().remove()
    axes[2].axvline(date(2024, 1, 1), color="grey", linewidth=0.8)
    axes[2].text(date(2024, 1, 20), 22.5, "forecast", fontsize=9)
    for ax, fit in zip(axes, (sensor, trial, lake), strict=True):
        ax.set_title(fit.formula, fontsize=10)
    figure.savefig("readme.png", dpi=90)


if __name__ == "__main__":
    plt.switch_backend("agg")
    warnings.simplefilter("ignore", bf.BasisfitWarning)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        draw_three_jobs()
        for page in PAGES:
            blocks = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
            exec(compile("".join(blocks), page.name, "exec"), {})
            plt.close("all")
        for picture in Path().glob("*.png"):
            # A palette keeps the repository small.
            with Image.open(picture) as image:
                small = image.convert("RGB").quantize(256)
            small.save(IMAGES / picture.name, optimize=True)
