"""The figures by which a reader judges a fit."""

from collections.abc import Mapping
from typing import NamedTuple


class Scores(NamedTuple):
    """The share of a constant's deviance that the fit has `explained`, and that it explains in rows `held_out`.

    `held_out_deviance` is the mean for such a row, and `how` says how it was found. `p_values` are those of each term's
    tests, for any effect and for more than a line, or None if the fit is too large for a summary to wait for them.
    """

    explained: float
    held_out: float
    held_out_deviance: float
    how: str
    p_values: Mapping[str, tuple[float, float]] | None
