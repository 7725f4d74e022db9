"""Sizes past which a request is refused before anything large is allocated."""

from basisfit._errors import BasisfitError

MOST_FUNCTIONS = 5_000  # their dense factor is then 200 MB
MOST_OUTPUTS = 5_000  # each is a column of the same factor
MOST_LOCAL_FUNCTIONS = 2_000_000  # in the widest term: its names alone then take 200 MB
MOST_LEVELS = MOST_LOCAL_FUNCTIONS  # each is a function
MOST_CROSS_ENTRIES = 100_000_000  # the widest term's functions times all the others: 800 MB
MOST_POLYNOMIAL_DEGREE = 200  # a power of 35 or more then overflows float64
MOST_SPLINE_DEGREE = 15  # three times the highest in common use, the quintic
MOST_FORMULA_CHARACTERS = 100_000  # 20 for each of the most functions
MOST_FORMULA_NESTING = 20  # deeper than people write, and far within Python's stack
# Squares of values, summed over any number of rows, must stay within float64.
LARGEST_MAGNITUDE = 1e140


def require_few_functions(count: int, owner: str, most: int = MOST_FUNCTIONS) -> None:
    """Refuse a basis whose summary would not fit in memory."""
    if count > most:
        shown = f"{count:,}" if count < 10**18 else "more than 10^18"
        raise BasisfitError(
            f"{owner} would have {shown} basis functions, and the limit is {most:,}; "
            "lower the degree or size, or use fewer columns"
        )


def require_dense_size(count: int) -> None:
    """Refuse work on a square matrix of all the functions, where a bordered model has too many."""
    if count > MOST_FUNCTIONS:
        raise BasisfitError(
            f"this needs a square matrix of all {count:,} basis functions, and the limit for that "
            f"is {MOST_FUNCTIONS:,}; use the default penalty and noise, or fewer levels"
        )
