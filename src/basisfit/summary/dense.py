"""The Gram matrix of any basis, by BLAS on blocks that stay in cache."""

import numpy as np

from basisfit._numerics.threads import blocks
from basisfit._types import Floats
from basisfit.bases.design import Design, block_length
from basisfit.rows.rows import Rows
from basisfit.summary.gram import Gram
from basisfit.summary.householder import fill_block


def dense_gram(design: Design, rows: Rows, shift: Floats) -> Gram:
    """Evaluate each block, and add its symmetric product."""
    width = 1 + len(shift)
    sheet = rows.batch.sheet
    # Copying is quickest in the layout that the values already have.
    by_rows = (
        sheet is not None
        and sheet.strides[1] < sheet.strides[0]
        and 2 * sum(term.is_column for term in design.terms) > width > 16
    )
    length = block_length(width)
    buffer = np.empty((min(length, len(rows)), width), order="C" if by_rows else "F")
    matrix = np.zeros((width, width))
    for piece in blocks(len(rows), length):
        part = rows.take(piece)
        block = buffer[: len(part)]
        fill_block(design, part, shift, block)
        if (precisions := part.precisions) is not None:
            block *= np.sqrt(precisions)[:, None]
        matrix += block.T @ block
    return Gram(matrix, np.diagonal(matrix).copy())
