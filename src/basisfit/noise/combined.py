"""Several faults of the noise at once, as in ``"student + ar1"``: the parts' own work, in turn."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from basisfit._errors import BasisfitError
from basisfit._plain import storable
from basisfit._types import Floats
from basisfit.io.batch import Batch
from basisfit.model.predictive import Predictive
from basisfit.model.schema import Schema
from basisfit.model.state import State
from basisfit.noise.family import NoiseFamily, Refitter, ScoredNoise
from basisfit.noise.reweighting import Summand, alternate
from basisfit.rows.sample import Sample


@storable("combined-noise")
@dataclass(frozen=True, eq=False)
class CombinedNoise(ScoredNoise):
    """Each part describes the residuals that those before it have standardised."""

    keyword: str
    parts: tuple[ScoredNoise, ...]
    averages_out = False

    @property
    def sd_remark(self) -> str:
        return self.parts[-1].sd_remark

    def law(self, sigma: str, weighted: bool) -> str:
        provisos = [part.proviso for part in self.parts[:-1]]
        return " ".join([self.parts[-1].law(sigma, weighted), *provisos])

    def description(self, sigma: Floats) -> dict[str, Any]:
        return {key: value for part in self.parts for key, value in part.description(sigma).items()}

    def remedies(self, schema: Schema) -> dict[str, bool]:
        return {code: done for part in self.parts for code, done in part.remedies(schema).items()}

    def standardised(self, sample: Sample, z: Floats) -> Floats:
        for part in self.parts:
            z = part.standardised(sample, z)
        return z

    def at(self, batch: Batch) -> Floats:
        return np.hstack([part.at(batch) for part in self.parts])

    def distribution(self, plain: Predictive, sigma: Floats, at: Floats) -> Predictive:
        for part in self.parts:
            own, at = np.hsplit(at, [part.at(Batch(0, {})).shape[1]])
            plain = part.distribution(plain, sigma, own)
        return plain


class CombinedFamily(NoiseFamily):
    """A sum of different `Summand` families."""

    def __init__(self, families: Sequence[NoiseFamily]) -> None:
        self.keyword = " + ".join(family.keyword for family in families)
        self.allows_detail = all(family.allows_detail for family in families)
        summands = {one.turn: one for one in families if isinstance(one, Summand)}
        if len(summands) < len(families):
            raise BasisfitError(
                f"noise={self.keyword!r} is not possible; 'student', 'varying' and 'ar1' can be "
                "added to one another, once each"
            )
        self._summands = [summands[turn] for turn in sorted(summands)]
        self.columns = tuple(name for family in families for name in family.columns)
        self.resists_outliers = any(family.resists_outliers for family in families)

    def estimate(self, plain: State, refitter: Refitter) -> State:
        def joined(*parts: ScoredNoise) -> ScoredNoise:
            count, inflation = (
                sum(p.parameters for p in parts),
                math.prod(p.inflation for p in parts),
            )
            return CombinedNoise(self.keyword, parts, parameters=count, inflation=inflation)

        return alternate(self.spelling, self._summands, plain, refitter, joined)
