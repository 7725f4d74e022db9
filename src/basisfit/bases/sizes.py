"""How many functions to try when the user gives no size."""

from typing import Self

from basisfit.bases.basis import Family
from basisfit.bases.term import Term
from basisfit.rows.survey import Look

# Steps of about √2, so that each rung costs twice the last and the top one half of the search.
_LADDER = (4, 6, 8, 11, 15, 21, 30, 43, 62, 90, 130, 190, 280, 400)
TOP_RUNG = _LADDER[-1]  # a dense solution of this size takes about a tenth of a second
# A rung of the ladder: up to it, a function for every distinct value is still cheap.
_MODEST = 62
# A judgement: rows outside the sample may show detail, and smoothing makes extra size harmless.
_FEWEST_FOR_UNSEEN_ROWS = 24


class SizedFamily(Family):
    """A smoothed family whose size, if it is not given, is chosen by evidence."""

    is_smooth = True
    size: int | None

    @property
    def is_open(self) -> bool:
        """Whether the options leave the size to the rows."""
        return self.size is None

    @property
    def least_size(self) -> int:
        """The fewest functions that it can have."""
        return 1

    def supported_size(self, look: Look) -> int:
        """The most functions that the sample's distinct rows can determine."""
        return len(look.distinct_points(self.variables)) - 1

    def pilot_size(self, look: Look) -> int:
        """A size that serves most curves, for use until the evidence has been weighed."""
        return self.size or max(int(min(max(look.survey.count // 4, 5), 20)), self.least_size)

    def with_size(self, size: int) -> Self:
        """The same options at another size."""
        return self.with_options(size=max(size, self.least_size))

    def with_default_size(self, size: int) -> Family:
        return self.with_size(size) if self.is_open else self

    def freeze_as_factor(self, look: Look, factors: int) -> Term:
        # About one weight of the product for every three rows.
        size = int(max(min(look.survey.count / 3, 200) ** (1 / factors), 4))
        return (self.with_default_size(size) if factors > 1 else self).freeze(look)

    def ladders(self, look: Look) -> list[list[Family]]:
        if not self.is_open:
            return []
        most = min(_room(self.supported_size(look)), look.survey.count * 2 / 3)
        sizes = [size for size in _LADDER if self.least_size <= size <= most] or _LADDER[:1]
        return [[self.with_size(size) for size in sizes]]

    def refined(self, look: Look, ratio: float) -> Family:
        assert self.size is not None
        if ratio <= 1:
            return self
        wanted = max(round(self.size * ratio ** (1 / 8)), _FEWEST_FOR_UNSEEN_ROWS)
        most = min(_room(self.supported_size(look)), 2 * TOP_RUNG)
        return self.with_size(max(min(wanted, most), self.size))


def _room(distinct: int) -> int:
    """Past a modest size, a function for nearly every value would be a table and not a curve."""
    return min(distinct, max(_MODEST, distinct * 2 // 3))
