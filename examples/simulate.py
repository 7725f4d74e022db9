"""Write the simulated sensor and trial files that the README uses."""

from pathlib import Path

import numpy as np

import basisfit as bf

HERE = Path(__file__).parent
rng = np.random.default_rng(0)

# A gas sensor, read three times at each of eight concentrations.
ppm = np.repeat([2, 5, 10, 20, 40, 60, 80, 100], 3)
volts = 0.4 + 0.045 * ppm - 1.5e-4 * ppm**2 + rng.normal(0, 0.01, len(ppm))
bf.Table({"ppm": ppm, "volts": volts.round(4)}).to_csv(HERE / "standards.csv")

# Forty subjects, each seen on eight days. The drug lowers the score by up to 8.
subject, visit = np.divmod(np.arange(320), 8)
day, on_drug = 4 * visit + rng.integers(4, size=320), subject % 2 == 1
score = 50 - 0.1 * day - 8 * on_drug * (1 - np.exp(-day / 8))
score += rng.normal(0, 3, 40)[subject] + rng.normal(0, 1.5, 320)
trial = {"subject": subject + 1, "arm": np.where(on_drug, "drug", "control"), "day": day}
bf.Table(trial | {"score": score.round(1)}).to_csv(HERE / "trial.csv")
