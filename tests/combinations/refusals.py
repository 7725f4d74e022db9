"""The pairs of features that are refused, each with words from its reason."""

from itertools import combinations

from combinations.features import CONSTRAINTS, NOISES, TERMS

SPARSE = ["lasso", "elastic net", "lq"]
UNSMOOTHED = ["no penalty", "ridge", *SPARSE]
SEARCHED = ["parameter", "equation"]
ESTIMATED = [name for name, options in NOISES.items() if "noise" in options]
CORRELATED = [name for name in NOISES if "ar1" in name]
CALLED = [name for name in TERMS if name not in ("column", "arithmetic", "equation")]

# In an equation, y + v is one target.
UNWRITABLE = {"equation", "two outputs"}
REFUSALS = [
    (["random", "wide random slope"], UNSMOOTHED, "shrunk by its own variance"),
    (["trend"], UNSMOOTHED, "its own prior"),
    (["auto"], UNSMOOTHED, "leave the penalty out"),
    (["auto"], ["by"], "other terms for each level"),
    (["auto"], ["parameter"], "beside a parameter"),
    (["auto", "parameter", *NOISES], ["two outputs"], "one output"),
    (SEARCHED, ["ridge", *SPARSE], "change their meaning"),
    ([*SEARCHED, *CONSTRAINTS], ["mixture"], "several curves|each need their own"),
    (["equation"], [*CALLED, "shape"], "term of its own|one = in an equation"),
    (CONSTRAINTS, SPARSE, "need a quadratic"),
    (ESTIMATED, SPARSE, "needs the curve's uncertainty"),
    ([*CORRELATED, "mixture"], ["smooth by loo", "smooth by cv"], "use lam='evidence'"),
    (["mixture"], ["smooth by gcv"], "use lam='evidence'"),
    (["sigma", "uncertain input"], ["weights"], "not both"),
    ([*ESTIMATED, "uncertain input", "smooth by loo"], ["generator"], "only once"),
]
REFUSED = {
    frozenset([one, other]): reason
    for some, others, reason in REFUSALS
    for one in some
    for other in others
}


def is_allowed(features):
    pairs = map(frozenset, combinations(features, 2))
    return not any(pair in REFUSED or pair == UNWRITABLE for pair in pairs)
