"""For each term: has it any effect, and is it more than a line?"""

import math
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from bayes_smooth.algebra.banded import Block
from bayes_smooth.choose.choice import Choice
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.threads import one_thread
from bayes_smooth.data.frame import Frame
from bayes_smooth.formula.expression import Columns, Expression, product_label
from bayes_smooth.inference.directions import is_exact_fit
from bayes_smooth.inference.nested import Nested
from bayes_smooth.inference.ratio import Projections, p_value
from bayes_smooth.inference.submodels import Dropped
from bayes_smooth.modes.model import Model
from bayes_smooth.modes.one_lam import SpectrumMode
from bayes_smooth.terms.layout import PARAMETRIC, Term
from bayes_smooth.terms.levels import Levels
from bayes_smooth.terms.parametric import Parametric
from bayes_smooth.terms.spline import Spline

# At this factor, a second test adds at most a fiftieth to the size of the first.
_FOR_TWO_TESTS = 50


@dataclass(frozen=True)
class Line:
    """The source of a straight line, or a plane. Each variable is measured from its mean, in `means`."""

    variables: tuple[Expression, ...]
    means: tuple[float, ...]

    @property
    def width(self) -> int:
        return len(self.variables) + 1

    @property
    def penalty_names(self) -> tuple[str, ...]:
        return ()

    def entries(self, columns: Columns, n: int) -> Block:
        moved = (variable.evaluate(columns) - mean for variable, mean in zip(self.variables, self.means, strict=True))
        return Block(np.column_stack([np.ones(n), *moved]), self.width)

    def rotation(self, gram: Array, centred: bool) -> tuple[Array, Array]:
        transform = np.eye(self.width)
        transform[0, 1:] = -gram[0, 1:] / gram[0, 0]
        return transform[:, int(centred) :], np.zeros((0, self.width - centred))


@dataclass(frozen=True)
class Pinned:
    """The source of a term with just the columns that it has in a fitted model, whichever terms stand beside it."""

    term: Term

    @property
    def variables(self) -> tuple[Expression, ...]:
        return self.term.source.variables

    @property
    def width(self) -> int:
        return self.term.source.width

    @property
    def penalty_names(self) -> tuple[str, ...]:
        return self.term.source.penalty_names

    def entries(self, columns: Columns, n: int) -> Block:
        return self.term.source.entries(columns, n)

    def rotation(self, gram: Array, centred: bool) -> tuple[Array, Array]:
        return self.term.transform, self.term.penalties


@one_thread
def term_tests(choice: Choice) -> dict[str, tuple[float, float]]:
    """By label, the p-values of any effect and of more than a line. NaN marks a question that does not arise."""
    model, spectrum = choice.model, choice.mode.spectrum if isinstance(choice.mode, SpectrumMode) else None
    frame, (plain, *terms) = model.frame, model.layout.terms
    is_plain = not (choice.serial or choice.noise or any(term.warp for term in terms))
    if spectrum is not None and frame.schema.formula.is_lone_smooth and spectrum.free == 2 and is_plain:
        line, total = spectrum.seen[1] * spectrum.target[1] ** 2, spectrum.floor + spectrum.energy.sum()
        both = (
            Projections(np.append(np.inf, spectrum.half), np.append(line, spectrum.energy), total + line, model.n - 1),
            Projections(spectrum.half, spectrum.energy, total, model.n - 2),
        )
        effect, nonlinear = (1.0 if is_exact_fit(model, one.total) else p_value(one) for one in both)
        return {terms[0].label: (effect, nonlinear)}

    found, adds, is_whole = {}, Nested(choice).adds, _is_whole(model)
    for term in (term for term in terms if not isinstance(term.source, Parametric)):
        beside = [other for other in terms if not _contains(other, term)]
        others = [plain, *_all_but(term, beside)]
        is_within = is_whole and not term.siblings and len(beside) == len(terms)
        effect = adds(frame, others, [term], _all_of(model, term) if is_within else None)
        if isinstance(term.source, Levels):
            found[term.label] = effect, math.nan
        elif isinstance(term.source, Spline) and term.source.basis.splines.wraps:
            # The only periodic line is a constant.
            found[term.label] = effect, effect
        else:
            curved = _curved_part(model, term) if is_within else None
            nonlinear = adds(frame, [*others, _line(frame, term)], [term], curved)
            # A curve that is not a line is an effect. A null that lacks even the line can be too wrong to show that.
            is_clearer = not model.family.is_least_squares and _FOR_TWO_TESTS * nonlinear < effect
            found[term.label] = _FOR_TWO_TESTS * nonlinear if is_clearer else effect, nonlinear
    for own in model.layout.parametric:
        source: Any = own.source
        owners = [tuple(variable for variable, _ in product) for product in source.products]
        for owner in dict.fromkeys(owners):
            # The test of a term that an interaction contains would depend on where the other predictor has its zero.
            if owner and not any(set(owner) < set(other) for other in owners):
                kept = [other != owner for other in owners]
                null = replace(own, source=_only(source, kept))
                others = [null if term is own else _beside(owner, term) for term in (plain, *terms)]
                effect = adds(frame, others, [own], _beyond(model, source, kept) if is_whole and own is plain else None)
                label = own.label.removesuffix(PARAMETRIC) + product_label(owner)
                found[label] = effect, math.nan
    return found


def _contains(larger: Term, term: Term) -> bool:
    """Whether one smooth is an interaction of the other's predictors with more.

    Where predictors are correlated, it could stand in for the smaller term, whose test therefore leaves it out.
    """
    if any(isinstance(one.source, Levels | Parametric) for one in (larger, term)):
        return False
    is_alike = (larger.by, larger.level, larger.predictor) == (term.by, term.level, term.predictor)
    return is_alike and set(term.source.variables) < set(larger.source.variables)


def _all_but(tested: Term, terms: list[Term]) -> list[Term]:
    """The null of a departure is that its level has the mean curve of the others, which then depart from that mean."""
    rest = tuple(label for label in tested.siblings if label != tested.label)
    others = [term for term in terms if term is not tested and (term.label,) != rest]
    return [replace(term, siblings=rest) if term.label in rest else term for term in others]


def _is_whole(model: Model) -> bool:
    """Whether every term keeps its columns when another is left out: there is an intercept, and no two share a line."""

    def width(term: Term) -> int:
        if isinstance(term.source, Levels | Parametric):
            return term.source.width
        return term.source.rotation(np.eye(term.source.width), _is_centred(term))[0].shape[1]

    dense = model.layout.dense
    return model.frame.schema.formula.intercept and all(term.transform.shape[1] == width(term) for term in dense)


def _is_centred(term: Term) -> bool:
    return term.by is None or term.level is not None


def _all_of(model: Model, term: Term) -> Dropped | None:
    """The columns of a term, unless it shares the blocks of its factor with another."""
    if term.transform is None and len(model.layout.grouped) > 1:
        return None
    return Dropped(model.layout.columns_of([term]))


def _curved_part(model: Model, term: Term) -> Dropped | None:
    """The columns of a smooth other than its line or plane, if its penalty leaves that free."""
    frame, place = model.frame, model.layout.places[term.label]
    values = [variable.evaluate(frame.columns) for variable in term.source.variables]
    rows = np.r_[: frame.n : 1 + frame.n // 200, [one.argmin() for one in values], [one.argmax() for one in values]]
    plane = np.column_stack([np.ones(len(rows)), *((one[rows] - one[rows].mean()) / np.ptp(one) for one in values)])
    block = term.source.entries({name: column[rows] for name, column in frame.columns.items()}, len(rows))
    free = np.flatnonzero(model.layout.unpenalized[place])
    curves = np.reshape([block.times(term.transform[:, at]) for at in free], (-1, len(rows))).T
    is_straight = abs(curves - plane @ np.linalg.lstsq(plane, curves)[0]).max(0) < 1e-9 * abs(curves).max(0)
    if is_straight.sum() != plane.shape[1] - _is_centred(term):
        return None
    columns = model.layout.columns_of([term])
    columns[place.start + free[is_straight]] = False
    return Dropped(columns)


def _beyond(model: Model, source: Parametric, kept: list[bool]) -> Dropped:
    """The directions of the parametric columns that the `kept` products do not span."""
    places = np.arange(model.layout.penalty.size)
    turn = np.linalg.qr(np.linalg.inv(source.mixing)[:, kept], "complete")[0]
    return Dropped((sum(kept) <= places) & (places < len(kept)), turn)


def _beside(tested: tuple[Expression, ...], term: Term) -> Term:
    """`term` as it stands in the null model for the parametric term in the variables `tested`.

    A group's curve that lost its line to a shared curve does not get it back when the factor is tested. Each line is
    centred on its own group, so all the lines together would stand in for the factor, however near those centres are.
    """
    has_lost_columns = term.level is not None and term.transform.shape[1] < term.source.width - 1
    return replace(term, source=Pinned(term)) if has_lost_columns and tested == (term.by,) else term


def _only(source: Parametric, kept: list[bool]) -> Parametric:
    mixing = np.linalg.inv(np.linalg.qr(np.linalg.inv(source.mixing)[:, kept], "r"))
    return Parametric(tuple(compress(source.names, kept)), tuple(compress(source.products, kept)), mixing)


def _line(frame: Frame, term: Term) -> Term:
    variables = term.source.variables
    source = Line(variables, tuple(float(variable.evaluate(frame.columns).mean()) for variable in variables))
    return replace(term, label=f"the line of {term.label}", source=source, lam=None, df=None, siblings=())


def p_value_table(twin: Choice) -> Any:
    """`term_tests` as a frame, with a row for each term."""
    import pandas as pd

    found = term_tests(twin)
    return pd.DataFrame(list(found.values()), list(found), ["p_effect", "p_nonlinear"], float)
