"""What a fit needs of its rows, wherever they are."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from bayes_smooth.core.arrays import Array
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.schema import Schema
from bayes_smooth.formula.expression import Expression

Total = TypeVar("Total")


class Rows(Protocol):
    """A `Frame` in memory, or the `Partitions` of a Dask frame. The one operation on all the rows is a sum."""

    @property
    def schema(self) -> Schema: ...

    @property
    def n(self) -> int: ...

    @property
    def sample(self) -> Frame:
        """Rows that are in memory: all of them, or a random sample that has every level and each column's ends."""

    def values(self, *variables: Expression) -> Array:
        """Values with the quantiles of the distinct ones, among which knots are placed."""

    def summed(self, work: Callable[[Frame], Total], width: int) -> Total:
        """`work` gives arrays or numbers, in nested tuples, that are sums over a frame's rows. This gives the totals.

        The work holds about `width` numbers for each row, which sets how many rows it is given at a time.
        """

    def changed(self, change: Callable[[Frame], Frame]) -> "Rows":
        """The same rows after a `change` to their weights, response or family, which treats each row on its own."""
