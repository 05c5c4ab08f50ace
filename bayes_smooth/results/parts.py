"""A model with some of its terms set to zero, which needs none of the columns that only those terms read."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_smooth.algebra.design import Design
from bayes_smooth.core.errors import SmoothError, unknown
from bayes_smooth.data.schema import Schema
from bayes_smooth.formula.expression import Columns, Expression, keys_of, product_label
from bayes_smooth.terms.layout import PARAMETRIC, Layout, Term
from bayes_smooth.terms.parametric import Parametric, Product


def layout_of(smoother: Any) -> Layout | None:
    """The terms of a spline fit or of a backfitted one. A lone `lo()` has no coefficients, and so no layout."""
    return getattr(getattr(getattr(smoother, "fit", None), "model", smoother), "layout", None)


def term_variables(schema: Schema, layout: Layout) -> dict[str, tuple[Expression, ...]]:
    """What each term reads, by label. The intercept, each parametric term and each offset count as terms."""
    found: dict[str, tuple[Expression, ...]] = {}
    for term in layout.terms:
        if isinstance(term.source, Parametric):
            found |= {_label(term, product): tuple(dict(product)) for product in term.source.products}
        else:
            found[term.label] = (*term.source.variables, *filter(None, [term.by]))
    return found | {_offset_label(offset): (offset,) for offset in schema.formula.offsets}


def excluded_labels(schema: Schema, layout: Layout | None, exclude: Any) -> tuple[str, ...]:
    """The labels that a user's `exclude` stands for, in the model's order. Spaces within a label do not matter."""
    given = [] if exclude is None else [exclude] if isinstance(exclude, str) else exclude
    if not isinstance(given, list | tuple | set) or not all(isinstance(label, str) for label in given):
        raise SmoothError(f'exclude must be "random" or a list of labels such as ["s(x)"], not {exclude!r}.')
    if layout is None:
        if set(given) - {"random"}:
            raise SmoothError("A lone lo() is one term, so it has none to exclude. Leave exclude out, or use s().")
        return ()
    labels = list(term_variables(schema, layout))
    meanings = {"random": schema.formula.random_labels}
    meanings |= {label.replace(" ", ""): [label] for label in labels} | {label: [label] for label in labels}
    chosen = set()
    for label in given:
        if (meaning := meanings.get(label, meanings.get(label.replace(" ", "")))) is None:
            raise unknown("term to exclude called", label, ["random", *labels])
        chosen.update(meaning)
    return tuple(label for label in labels if label in chosen)


def keys_read(schema: Schema, layout: Layout | None, excluded: tuple[str, ...] = ()) -> tuple[str, ...]:
    """The columns that any fit reads without its `excluded` terms."""
    return tuple(schema.predictors) if layout is None else KeptTerms(schema, layout, excluded).keys


@dataclass(frozen=True)
class KeptTerms:
    """One linear `predictor` without the terms whose labels are `excluded`."""

    schema: Schema
    layout: Layout
    excluded: tuple[str, ...]
    predictor: int = 0

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """The columns that it reads, with those of any other predictor."""
        each = term_variables(self.schema, self.layout).items()
        read = keys_of(one for label, variables in each if label not in self.excluded for one in variables)
        return tuple(key for key in self.schema.predictors if key in read)

    def design(self, columns: Columns, n: int) -> tuple[Design, Any]:
        """Its rows over the whole model's coefficients, and its offset."""
        offsets = (
            one for one in self.schema.formula.offsets if not (self.predictor or _offset_label(one) in self.excluded)
        )
        design, width = self._kept.raw_design(columns, n), self.layout.transform.shape[1]
        if design.level is not None:
            values = np.zeros((n, (len(self._is_kept) - width) // len(design.levels)))
            values[:, self._is_kept[width : width + values.shape[1]]] = design.values
            design = design._replace(values=values)
        return design._replace(transform=self._transform, crossed=0), sum(
            (one.evaluate(columns) for one in offsets), 0.0
        )

    @cached_property
    def _kept(self) -> Layout:
        def kept(terms: tuple[Term, ...]) -> tuple[Term, ...]:
            return tuple(self._trimmed(term) for term in terms if not self._drops(term))

        return replace(self.layout, dense=kept(self.layout.dense), grouped=kept(self.layout.grouped))

    @cached_property
    def _transform(self) -> Any:
        return np.vstack([self.layout.transform[self.layout.raw_places[term.label]] for term in self._kept.dense])

    @cached_property
    def _is_kept(self) -> Any:
        """For each of the whole model's coefficients."""
        return ~self.layout.columns_of(filter(self._drops, self.layout.terms))

    def _drops(self, term: Term) -> bool:
        is_excluded = term.label in self.excluded and not isinstance(term.source, Parametric)
        return is_excluded or term.predictor != self.predictor

    def _trimmed(self, term: Term) -> Term:
        """The parametric columns are mixed, so one that is excluded stays, as a constant with no weight."""
        if not isinstance(source := term.source, Parametric):
            return term
        stays = np.array([_label(term, product) not in self.excluded for product in source.products])
        products = tuple(product if kept else () for product, kept in zip(source.products, stays, strict=True))
        return replace(term, source=replace(source, products=products, mixing=source.mixing * stays[:, None]))


def _label(term: Term, product: Product) -> str:
    return term.label.removesuffix(PARAMETRIC) + (product_label(variable for variable, _ in product) or "Intercept")


def _offset_label(offset: Expression) -> str:
    return f"offset({offset.label})"
