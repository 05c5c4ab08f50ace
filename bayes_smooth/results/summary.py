"""A fit in words."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from bayes_smooth.families import Ordinal, Quantile
from bayes_smooth.results.components import component_table
from bayes_smooth.results.fitted_model import FittedModel
from bayes_smooth.results.scores import Scores
from bayes_smooth.results.spline_smoother import SplineSmoother

_MOST_ROWS = 30
_CHANCES = ("p_nothing", "p_line", "p_curve")
_TESTS = ("p: any effect", "p: not a line")


class Summary(str):
    """Text that shows itself without quotes at a prompt."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def summary(fit: FittedModel, scores: Scores | None, findings: tuple[str, ...]) -> Summary:
    smoother = fit.smoother
    title = fit.schema.formula.full_text + ("" if smoother.converged else "    NOT CONVERGED")
    names, band = smoother.coefficients(0.95)
    notes = (*smoother.notes, *findings)
    if scores and scores.p_values is None:
        notes += ("With a fit of this size, the terms' p-values wait until tests() is called.",)
    sections = [
        "\n".join([title, *heading(fit, scores)]),
        *(text_table(header, rows) for header, rows in term_tables(fit, scores)),
        text_table(["coefficient", "estimate", "se", "2.5%", "97.5%"], zip(names, *band, strict=True)),
        "\n".join(textwrap.fill(note, 100) for note in notes if note),
    ]
    return Summary("\n\n".join(filter(None, sections)))


def term_tables(fit: FittedModel, scores: Scores | None) -> list[tuple[list[str], list[list[Any]]]]:
    """The header and rows for the fixed terms, the random effects, and their sds. λ is left to `Fit.terms`."""
    terms = {label: dict[str, Any](values) for label, values in fit.smoother.terms().items()}
    for label, p_values in ((scores and scores.p_values) or {}).items():
        each = zip(_TESTS, p_values, strict=True)
        terms.setdefault(label, {}).update({name: _p_value(p) for name, p in each if not math.isnan(p)})
    random = fit.schema.formula.random_labels

    is_local, fixed = not isinstance(fit.smoother, SplineSmoother), ("edf", "span", "bandwidth", *_TESTS, *_CHANCES)
    names, band = ([], np.zeros((4, 0))) if is_local else component_table(fit.smoother, 0.95)
    spreads = [[" ".join(name), estimate, *ends] for name, estimate, _, *ends in zip(names, *band, strict=True)]

    def table(title: str, labels: list[str], wanted: tuple[str, ...]) -> tuple[list[str], list[list[Any]]]:
        columns = [name for name in wanted if any(name in terms[label] for label in labels)]
        return [title, *columns], [[label, *map(terms[label].get, columns)] for label in labels]

    return [
        table("term", [label for label in terms if label not in random], fixed),
        table("random effect", [label for label in terms if label in random], ("sd",) * is_local + ("edf", _TESTS[0])),
        (["spread between groups", "estimate", "2.5%", "97.5%"], spreads),
    ]


def _p_value(p: float) -> str:
    return "<0.0001" if p < 1e-4 else f"{p:.2f}" if p >= 0.1 else f"{p:.2g}"


def heading(fit: FittedModel, scores: Scores | None) -> list[str]:
    smoother, family, n, dropped = fit.smoother, fit.smoother.family, fit.n, fit.dropped
    link = (
        ""
        if family.is_least_squares or (len(family.links) == 1 and family.link == "identity")
        else f" ({family.link} link)"
    )
    rows = f"{n:,} rows" + (f" ({dropped:,} dropped for a missing value or a zero weight)" if dropped else "")
    figures = {"edf": smoother.edf, "residual df": smoother.df_residual}
    figures |= {"sigma": smoother.sigma} if family.has_dispersion or "sigma" in family.predictors else {}
    figures |= {} if isinstance(family, Ordinal) else smoother.shapes
    figures |= {"deviance": smoother.deviance}
    share = f"{family.share:g} " if isinstance(family, Quantile) else ""
    lines = [
        f"{share}{family.title}{link}, method {smoother.method}, {rows}",
        ", ".join(f"{name} {shown(value)}" for name, value in figures.items()),
    ]
    if scores and not math.isnan(scores.explained):
        lines.append(f"deviance explained {scores.explained:.1%}")
        if not math.isnan(scores.held_out):
            held_out = f"{scores.held_out:.1%}" if scores.held_out >= -1 else "under -100%"
            lines[-1] += f", and {held_out} in rows held out {scores.how}"
    return lines


def text_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Labels on the left, numbers on the right. It needs no pandas, which keeps the command quick to start."""
    body = list(rows)
    cells = [list(header)] + [[str(row[0]), *map(shown, row[1:])] for row in body[:_MOST_ROWS]]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    lines = ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]).rstrip() for row in cells]
    more = [f"... and {len(body) - _MOST_ROWS:,} more"] * (len(body) > _MOST_ROWS)
    return "\n".join(lines + more) if body else ""


def shown(value: Any, digits: int = 4) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return "" if math.isnan(value) else f"{value:,.0f}" if 10**digits <= abs(value) < 1e7 else f"{value:.{digits}g}"
