"""The intercept and the parametric terms, with R's treatment contrasts."""

import itertools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_smooth.algebra.banded import Block
from bayes_smooth.core.arrays import Array, chunks
from bayes_smooth.core.errors import SmoothError, warn
from bayes_smooth.core.threads import in_parallel
from bayes_smooth.data.frame import Frame
from bayes_smooth.formula.expression import Columns, Expression, product_label, some_rows
from bayes_smooth.terms.options import LARGEST_BASIS

# One column is a product of variables, each with the code of a level if it is a factor. The intercept has none.
Product = tuple[tuple[Expression, int | None], ...]


@dataclass(frozen=True)
class Parametric:
    """The `products`, made orthogonal by `mixing`, so that a predictor far from zero costs no precision."""

    names: tuple[str, ...]
    products: tuple[Product, ...]
    mixing: Array

    @property
    def variables(self) -> tuple[Expression, ...]:
        return tuple(dict.fromkeys(variable for product in self.products for variable, _ in product))

    @property
    def width(self) -> int:
        return len(self.products)

    @property
    def penalty_names(self) -> tuple[str, ...]:
        return ()

    def plain(self, columns: Columns, n: int) -> Array:
        values = {variable: variable.evaluate(columns) for variable in self.variables}
        rows = np.ones((self.width, n))
        for row, product in zip(rows, self.products, strict=True):
            for variable, level in product:
                row *= values[variable] if level is None else values[variable] == level
        return rows

    def entries(self, columns: Columns, n: int) -> Block:
        return Block(self.plain(columns, n).T @ self.mixing, self.width)

    def rotation(self, gram: Any, centred: bool) -> tuple[Array, Array]:
        return np.eye(self.width), np.zeros((0, self.width))


INTERCEPT = Parametric(("Intercept",), ((),), np.ones((1, 1)))


def parametric(frame: Frame, terms: list[tuple[Expression, ...]], intercept: bool) -> Parametric:
    if intercept and not terms:
        return INTERCEPT
    names, products = (["Intercept"], [INTERCEPT.products[0]]) if intercept else ([], [])
    present: set[frozenset[Expression]] = {frozenset()} if intercept else set()
    for term in terms:
        choices = [_choices(frame, variable, frozenset(term) - {variable} in present) for variable in term]
        if len(names) + math.prod(map(len, choices)) > LARGEST_BASIS:
            raise SmoothError(
                f"{product_label(term)} takes the parametric columns past "
                f"{LARGEST_BASIS:,}. Make the large factor a random effect, as in (1|g)."
            )
        for choice in itertools.product(*choices):
            names.append(":".join(name for name, _ in choice))
            products.append(tuple(zip(term, (level for _, level in choice), strict=True)))
        present.add(frozenset(term))
        if len(term) == 1 and term[0].operation == "factor":
            present.add(frozenset())
    return _orthogonal(Parametric(tuple(names), tuple(products), np.eye(len(names))), frame)


def _choices(frame: Frame, variable: Expression, by_contrasts: bool) -> list[tuple[str, int | None]]:
    if variable.operation != "factor":
        return [(variable.label, None)]
    levels = frame.schema.kind_of(variable).levels
    if len(levels) < 2:
        raise SmoothError(f"{variable.label} has only the level {levels[0]!r}, so it has no effect to fit. Remove it.")
    mark = "T." if by_contrasts else ""
    return [(f"{variable.label}[{mark}{level}]", code) for code, level in enumerate(levels) if code or not by_contrasts]


def _orthogonal(source: Parametric, frame: Frame) -> Parametric:
    """Drop the columns that earlier ones determine, and give the others a weighted mean square of one."""
    if not source.width:
        return source
    weights = frame.weights
    roots = np.sqrt(weights / weights.sum())

    def triangle(rows: slice) -> Any:
        return np.linalg.qr((source.plain(*some_rows(frame.columns, len(roots), rows)) * roots[rows]).T, "r")

    slices = chunks(len(roots), source.width, least=32 * source.width)
    upper: Any = np.linalg.qr(np.vstack(list(in_parallel(triangle, slices))), "r")
    kept: list[int] = []
    directions = np.zeros((0, len(upper)))
    for position, column in enumerate(upper.T):
        rest = column - directions @ column @ directions
        rest -= directions @ rest @ directions
        if np.linalg.norm(rest) > 1e-11 * np.linalg.norm(column):
            kept.append(position)
            directions = np.vstack([directions, rest / np.linalg.norm(rest)])
    if lost := [name for position, name in enumerate(source.names) if position not in kept]:
        warn(f"{', '.join(lost[:10])}: left out, being constant or a combination of earlier terms in these rows.")
    mixing = np.linalg.inv(np.triu(directions @ upper[:, kept]))
    names, products = tuple(source.names[at] for at in kept), tuple(source.products[at] for at in kept)
    return replace(source, names=names, products=products, mixing=mixing)
