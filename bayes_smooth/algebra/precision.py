"""Symmetric matrices that have the shape of a prior precision: diagonal, but for the correlated effects of a level."""

from typing import Any, NamedTuple

from bayes_smooth.core.arrays import Array, namespace


class LevelLink(NamedTuple):
    """One r × r `matrix`, which is added for each level at that level's row of `places`.

    If the levels are the blocks of an arrowhead, `slots` are those places within a block.
    """

    places: Array
    slots: Array | None
    matrix: Array


class Precision(NamedTuple):
    """A `diagonal`, plus the `links`. Leading axes are batches."""

    diagonal: Array
    links: tuple[LevelLink, ...] = ()

    def at(self, index: Any) -> "Precision":
        """Some of a batch."""
        return Precision(self.diagonal[index], tuple(link._replace(matrix=link.matrix[index]) for link in self.links))

    def scaled(self, factor: Any) -> "Precision":
        links = tuple(link._replace(matrix=link.matrix * factor) for link in self.links)
        return Precision(self.diagonal * factor, links)

    def with_diagonal(self, diagonal: Array) -> "Precision":
        return Precision(diagonal, self.links)

    def times(self, vectors: Array) -> Array:
        product = self.diagonal * vectors
        for places, _, matrix in self.links:
            product = added_at(product, (..., places), vectors[..., places] @ matrix)
        return product

    def form(self, vectors: Array) -> Array:
        """vᵀ P v."""
        return (self.times(vectors) * vectors).sum(-1)

    def trace_with(self, entries: "Precision") -> Array:
        """tr(P M), where `entries` are those of M at the same places, with each link summed over its levels."""
        trace = self.diagonal @ entries.diagonal
        for own, other in zip(self.links, entries.links, strict=True):
            trace = trace + (own.matrix * other.matrix).sum((-2, -1))
        return trace

    def log_determinant(self) -> Array:
        """log |P|₊ of a prior, whose links come from a unit triangular change of basis and so add nothing."""
        xp = namespace(self.diagonal)
        return xp.log(xp.where(self.diagonal > 0, self.diagonal, 1)).sum(-1)


def added_at(array: Any, index: tuple[Any, ...], values: Array) -> Array:
    """`array` plus `values` at distinct places. A NumPy array is overwritten."""
    if hasattr(array, "at"):
        return array.at[index].add(values)
    array[index] += values
    return array
