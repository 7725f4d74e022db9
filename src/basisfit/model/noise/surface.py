"""Functions of the inputs that a noise model fits for itself."""

from dataclasses import dataclass

import numpy as np

from basisfit._numerics.qr import squared_norms
from basisfit._numerics.threads import blocks
from basisfit._plain import storable
from basisfit._types import Floats
from basisfit.bases.design import Design, block_length
from basisfit.io.batch import Batch


@storable("surface")
@dataclass(frozen=True, eq=False)
class Surface:
    """[1 | Φ − shift] · weights, with a column of weights and a covariance root per function."""

    design: Design
    shift: Floats
    weights: Floats
    roots: tuple[Floats, ...] = ()

    def values(self, batch: Batch) -> Floats:
        """Shape (rows, functions)."""
        return self.design.combine(batch, self.weights, self.shift, np.zeros(1))

    def variances(self, batch: Batch, slopes: Floats | None = None) -> Floats:
        """Of each function; with ``slopes``, of Σₖ slopesₖ · functionₖ under a joint covariance."""
        found = np.empty((batch.length, len(self.roots) if slopes is None else 1))
        for rows in blocks(batch.length, block_length(self.weights.size)):
            matrix = self.design.evaluate(batch.take(rows), self.shift)
            parts = np.array([matrix @ root for root in self.roots])
            if slopes is not None:
                parts = np.einsum("kij,ik->ij", parts, slopes[rows])[None]
            found[rows] = squared_norms(parts.T)
        return found
