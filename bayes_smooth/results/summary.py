"""A fit in words."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from bayes_smooth.data.schema import Schema
from bayes_smooth.results.smoother import Smoother

_MOST_ROWS = 30


class Summary(str):
    """Text that shows itself without quotes at a prompt."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def summary(schema: Schema, smoother: Smoother, n: int, dropped: int, findings: tuple[str, ...]) -> Summary:
    title = schema.formula.text + ("" if smoother.converged else "    NOT CONVERGED")
    terms = smoother.terms()
    columns = list(dict.fromkeys(name for values in terms.values() for name in values))
    names, band = smoother.coefficients(0.95)
    sections = [
        "\n".join([title, *heading(smoother, n, dropped)]),
        text_table(["term", *columns], ([label, *map(values.get, columns)] for label, values in terms.items())),
        text_table(["coefficient", "estimate", "se", "2.5%", "97.5%"], zip(names, *band, strict=True)),
        "\n".join(textwrap.fill(note, 100) for note in (*smoother.notes, *findings) if note),
    ]
    return Summary("\n\n".join(filter(None, sections)))


def heading(smoother: Smoother, n: int, dropped: int) -> list[str]:
    family = smoother.family
    link = "" if family.is_least_squares or family.has_heavy_tails else f" ({family.link} link)"
    rows = f"{n:,} rows" + (f" ({dropped:,} dropped for a missing value or a zero weight)" if dropped else "")
    figures = {"edf": smoother.edf, "residual df": smoother.df_residual}
    figures |= {"sigma": smoother.sigma} if family.has_dispersion else {}
    figures |= {**smoother.shapes, "deviance": smoother.deviance}
    return [
        f"{family.name}{link}, method {smoother.method}, {rows}",
        ", ".join(f"{name} {shown(value)}" for name, value in figures.items()),
    ]


def text_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Labels on the left, numbers on the right. It needs no pandas, which keeps the command quick to start."""
    body = list(rows)
    cells = [list(header)] + [[str(row[0]), *map(shown, row[1:])] for row in body[:_MOST_ROWS]]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    lines = ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]).rstrip() for row in cells]
    more = [f"... and {len(body) - _MOST_ROWS:,} more"] * (len(body) > _MOST_ROWS)
    return "\n".join(lines + more) if body else ""


def shown(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return "" if math.isnan(value) else f"{value:,.0f}" if 1e4 <= abs(value) < 1e7 else f"{value:.4g}"
