"""An ordinal model as rows with one linear predictor each, so that its cuts are coefficients like any other.

With F the logistic function, the chance of the category between the cuts a and b is F(η − a) F(b − η) (1 − e^(a − b)).
So a row becomes two binary rows, or one at either end of the scale, and each inner category adds a row for its gap.
"""

import numpy as np

from bayes_smooth.algebra.banded import Banded, Block
from bayes_smooth.algebra.design import Design
from bayes_smooth.core.arrays import Array
from bayes_smooth.families.ordinal import Ordinal
from bayes_smooth.modes.model import Batch
from bayes_smooth.modes.observations import Observations


def ordinal_rows(batch: Batch, family: Ordinal) -> Observations[Design]:
    """The response is 1 for a binary row and −1 for a gap, as `Ordinal.fitting_loss` takes it."""
    codes, count, design = family.codes(batch.frame.response), len(family.values), batch.design
    totals = np.bincount(codes, batch.weights, count)
    above, below, gaps = np.flatnonzero(codes > 0), np.flatnonzero(codes < count - 1), np.flatnonzero(totals[1:-1]) + 1
    rows, sizes = np.concatenate([above, below, 0 * gaps]), [len(above), len(below), len(gaps)]
    sign = np.repeat([1.0, -1.0, 0.0], sizes)
    # Raw column r is the cut below category r. The first two and the last have no coefficient.
    cuts = Block(
        np.repeat([[-1.0, 0.0], [0.0, 1.0], [-1.0, 1.0]], sizes, 0),
        width=count + 1,
        cell=np.concatenate([codes[above], codes[below], gaps]),
        offsets=np.arange(2),
        start=design.raw.shape[1],
    )
    own = np.zeros((count + 1, design.width))
    own[2:-1] = np.eye(design.width)[design.width - count + 2 :]
    if isinstance(design.raw, Banded):
        raw: Banded | Array = Banded((*(block.rows(rows).weighted(sign) for block in design.raw.blocks), cuts))
    else:
        raw = np.hstack([design.raw[rows] * sign[:, None], cuts.matrix().toarray()])
    design = design._replace(raw=raw, transform=np.vstack([design.transform, own]))
    if design.level is not None:
        design = design._replace(level=design.level[rows], values=design.values[rows] * sign[:, None])
    weights, offset = np.append(batch.weights[rows][sign != 0], totals[gaps]), sign * batch.offsets[0, rows]
    return Observations(family, design, np.where(sign, 1.0, -1.0), weights, offset)
