"""How many functions to try when the user gives no size."""

from basisfit.rows.survey import Look

_LADDER = (4, 6, 8, 11, 15, 21, 30, 43, 62, 90, 130, 190, 280, 400)
_MODEST = 62
_FEWEST_FOR_UNSEEN_ROWS = 24


def pilot_size(look: Look) -> int:
    """A size that serves most curves, for use until the evidence has been weighed."""
    return int(min(max(look.survey.count // 4, 5), 20))


def factor_size(look: Look, factors: int) -> int:
    """The size of each smooth factor in a product: about one weight for every three rows."""
    if factors == 1:
        return pilot_size(look)
    return int(max(min(look.survey.count / 3, 200) ** (1 / factors), 4))


def size_ladder(look: Look, distinct: int, least: int) -> list[int]:
    """Sizes in ascending order, as far as the rows and their distinct values can support."""
    most = min(_room(distinct), look.survey.count * 2 / 3)
    return [size for size in _LADDER if least <= size <= most] or [max(least, _LADDER[0])]


def refined_size(size: int, ratio: float, distinct: int) -> int:
    """The size for ``ratio`` times the rows, which resolve detail that the sample hid."""
    if ratio <= 1:
        return size
    wanted = max(round(size * ratio ** (1 / 8)), _FEWEST_FOR_UNSEEN_ROWS)
    return max(min(wanted, _room(distinct), 2 * _LADDER[-1]), size)


def _room(distinct: int) -> int:
    """Past a modest size, a function for nearly every value would be a table and not a curve."""
    return min(distinct, max(_MODEST, distinct * 2 // 3))
