"""How often the tests of terms, and the checks, raise a false alarm, by simulation.

    python benchmarks/false_alarms.py [--runs 2000] [--only WORD]
    python benchmarks/false_alarms.py --checks 100 [--faults] [--runs 50] [--only WORD]

A valid test at 5% stays between 2% and 8%. With 2,000 runs a rate is known to about half a point.
--checks runs `check()` on so many rows of each clean design in tests/checks/scenarios.py, and
--faults on those with a planted fault instead.
"""

import argparse
import runpy
import sys
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

import basisfit as bf

LEVEL, LEAST, MOST = 0.05, 0.02, 0.08


def simulated(generator, count):
    """Rows on which z, g and many have no effect, with a target for each kind of noise."""
    x = generator.uniform(size=count)
    z = (x + generator.uniform(size=count)) / 2  # correlated with x, as inputs are
    subject = np.sort(generator.integers(12, size=count))
    noise, wave = generator.normal(size=count), 2 * np.sin(6 * x)
    between = generator.normal(size=12)[subject]
    sd = np.exp(generator.uniform(-1, 1, count))
    return {
        "x": x,
        "z": z,
        "w": generator.uniform(size=count),
        "g": generator.choice(list("abc"), count),
        "many": np.char.add("m", (np.arange(count) % (count // 25)).astype(str)),
        "subject": np.char.add("s", subject.astype(str)),
        "treated": np.where(subject % 2, "yes", "no"),
        "clinic": np.char.add("c", (subject // 3).astype(str)),
        "sd": sd,
        "precision": sd**-2,
        "flat": noise,
        "line": 2 * x + noise,
        "wave": wave + noise,
        "uneven": wave + sd * noise,
        "fanned": wave + np.exp(2 * x) / 2 * noise,
        "heavy": wave + generator.standard_t(3, count),
        "grouped": between + noise,
    }


def last_term(formula, **options):
    return lambda rows: bf.fit(formula, rows, **options).terms()["p"][-1]


def compared(smaller, larger):
    return lambda rows: bf.compare(bf.fit(smaller, rows), bf.fit(larger, rows))["p"][-1]


CASES = {
    "smooth, alone": (200, last_term("flat ~ spline(z)")),
    "smooth, 30 rows": (30, last_term("flat ~ spline(z)")),
    "smooth, beside another": (200, last_term("wave ~ spline(x) + spline(z)")),
    "smooth, cyclic": (200, last_term("flat ~ spline(z, period=1)")),
    "smooth, surface": (200, last_term("flat ~ spline(z, size=5) * spline(w, size=5)")),
    "smooth, weights": (200, last_term("uneven ~ spline(x) + spline(z)", weights="precision")),
    "smooth, known sigma": (200, last_term("uneven ~ spline(x) + spline(z)", sigma="sd")),
    "smooth, student": (200, last_term("heavy ~ spline(x) + spline(z)", noise="student")),
    "smooth, varying": (200, last_term("fanned ~ spline(x) + spline(z)", noise="varying(x)")),
    "smooth, beside random": (200, last_term("grouped ~ random(subject) + spline(z)")),
    "by, 3 levels": (200, last_term("flat ~ spline(z, by=g)")),
    "by, 20 levels": (500, last_term("flat ~ spline(z, by=many, size=8)")),
    "by, 100 levels": (2500, last_term("flat ~ spline(z, by=many, size=8)")),
    "by, a number": (200, last_term("wave ~ spline(x) + spline(z, by=w)")),
    "category, beside a smooth": (200, last_term("wave ~ spline(x) + g")),
    "treatment of 12 subjects": (100, last_term("grouped ~ random(subject) + treated")),
    "4 clinics of 3 subjects": (100, last_term("grouped ~ random(subject) + clinic")),
    "random, alone": (100, last_term("line ~ x + random(subject)")),
    "random, slope": (100, last_term("grouped ~ x + random(subject) + random(subject, x)")),
    "random, crossed": (200, last_term("grouped ~ random(subject) + random(many)")),
    "random, outer": (100, last_term("grouped ~ random(subject) + random(clinic)")),
    "compare, line in spline": (200, compared("line ~ x", "line ~ spline(x)")),
    "compare, line in spline beside another": (
        200,
        compared("wave ~ spline(x) + z", "wave ~ spline(x) + spline(z)"),
    ),
}


def check_rates(rows, runs, only, faults):
    """Print how often each design gives each set of findings, and how often that is wrong."""
    designs = runpy.run_path(str(Path(__file__).parents[1] / "tests/checks/scenarios.py"))
    for title in ["FAULTY"] if faults else [name for name in designs if name.startswith("CLEAN")]:
        errors = []
        for place, (name, design) in enumerate(designs[title].items()):
            if only in f"{title} {name}":
                make, *planted = design if faults else [design]
                fits = (make(np.random.default_rng([place, run]), rows) for run in range(runs))
                found = [{note.code for note in fit.check()} for fit in fits]
                errors.append(np.mean([codes != set(planted) for codes in found]))
                counts = Counter(code for codes in found for code in codes)
                print(f"{name:30}{errors[-1]:6.0%} wrong  {dict(counts) or ''}", flush=True)
        if errors:
            print(f"{title}: wrong in {np.mean(errors):.1%} of runs\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int)
    parser.add_argument("--checks", type=int, metavar="ROWS")
    parser.add_argument("--faults", action="store_true")
    parser.add_argument("--only", default="", help="run the cases whose names hold this")
    options = parser.parse_args()
    warnings.simplefilter("ignore", bf.BasisfitWarning)
    if options.checks:
        return check_rates(options.checks, options.runs or 50, options.only, options.faults)
    failed = False
    for name, (count, test) in CASES.items():
        if options.only in name:
            generator = np.random.default_rng(0)
            p = np.array([test(simulated(generator, count)) for _ in range(options.runs or 2000)])
            rate = np.mean(p < LEVEL)
            is_valid = LEAST <= rate <= MOST and not np.isnan(p).any()
            failed |= not is_valid
            print(f"{name:40}{count:6} rows{rate:8.1%}{'' if is_valid else '  FAILS'}", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
