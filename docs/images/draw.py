"""Write the manual's pictures afresh, by running the pages that show them."""

import contextlib
import re
import tempfile
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

from basisfit import BasisfitWarning

IMAGES = Path(__file__).resolve().parent
PAGES = [IMAGES.parent / "plots.md", *sorted(IMAGES.parent.glob("examples/*.md"))]

if __name__ == "__main__":
    plt.switch_backend("agg")
    warnings.simplefilter("ignore", BasisfitWarning)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for page in PAGES:
            blocks = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
            exec(compile("".join(blocks), page.name, "exec"), {})
            plt.close("all")
        for picture in Path().glob("*.png"):
            # A palette keeps the repository small.
            with Image.open(picture) as image:
                small = image.convert("RGB").quantize(256)
            small.save(IMAGES / picture.name, optimize=True)
