"""The report. It has no script and fetches nothing, and every piece of the user's text is escaped."""

import base64
import io
from collections.abc import Iterable, Iterator
from html import escape
from importlib.resources import files
from typing import Any

import pandas as pd

from bayes_smooth.comparison.methods import fit_beside
from bayes_smooth.comparison.scores import scores_of
from bayes_smooth.comparison.side_by_side import SideBySide
from bayes_smooth.comparison.table import table_of
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.core.threads import one_thread
from bayes_smooth.core.writing import check_writable, replacing
from bayes_smooth.inference.checks import check
from bayes_smooth.plots.comparison import draw_views
from bayes_smooth.plots.panels import draw_panels
from bayes_smooth.report.contrasts import contrast_table, effect_names
from bayes_smooth.report.prose import methods_paragraph
from bayes_smooth.results.effects import average_slopes, effect_of
from bayes_smooth.results.fitted_model import FittedModel, NoRows
from bayes_smooth.results.panels import panels
from bayes_smooth.results.summary import heading, shown, term_tables
from bayes_smooth.results.tables import band_table, coefficient_table
from bayes_smooth.results.wording import response_label

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{style}</style>
</head>
<body>
<h1>{title}</h1>
{body}
</body>
</html>
"""
_EFFECTS = (
    "A number goes from its lower quartile to its upper one, and a factor from its first level to each other. The "
    "other predictors are averaged over the rows."
)
_COLUMNS = (
    "loo is the mean deviance of each row predicted from the others; loo_diff is its excess over the best method's, "
    "with standard error loo_se. width is the mean width of the 95% band, and outside is the share of rows at which "
    "the estimate leaves the first method's band."
)
_MOST_ROWS = 60


def report(fit: FittedModel, path: Any, comparison: SideBySide | bool) -> str:
    """The page, which is also written to `path` if there is one. A `comparison` of True fits the other methods."""
    if path is not None:
        check_writable(path)
    if isinstance(fit.rows, NoRows):
        raise SmoothError(fit.rows.reason)
    sections = {"Summary": _summary(fit), "Effects": _effects(fit), "Pictures": _panels(fit), "Checks": _checks(fit)}
    if isinstance(comparison, SideBySide) or (comparison and fit.smoother.curves):
        sections["Comparison"] = _comparison(fit, comparison)
    sections["Methods"] = iter([_paragraph(methods_paragraph(fit))])
    body = "\n".join(f"<h2>{name}</h2>\n" + "\n".join(_or_reason(parts)) for name, parts in sections.items())
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    page = _PAGE.format(title=escape(fit.schema.formula.text), style=style, body=body)
    if path is not None:
        with replacing(path) as file:
            file.write(page.encode(errors="replace"))
    return page


def _or_reason(parts: Iterator[str]) -> Iterator[str]:
    """A section that this model cannot have says why, and the rest of the page stands."""
    try:
        yield from parts
    except SmoothError as refusal:
        yield _paragraph(str(refusal), "note")


def _summary(fit: FittedModel) -> Iterator[str]:
    if not fit.smoother.converged:
        yield _paragraph("The fit did not converge. Do not rely on its numbers.", "alarm")
    scores = scores_of(fit, is_patient=True)
    yield from map(_paragraph, heading(fit, scores))
    for header, rows in term_tables(fit, scores):
        columns = pd.Index(header[1:], name=header[0])
        yield _table(pd.DataFrame([row[1:] for row in rows], [row[0] for row in rows], columns))
    yield _table(coefficient_table(fit.smoother))
    yield from (_paragraph(note, "note") for note in fit.smoother.notes if note)


def _effects(fit: FittedModel) -> Iterator[str]:
    """The one curve of a model with one predictor is among the pictures already."""
    names = effect_names(fit)
    yield _paragraph(f"In the units of {response_label(fit.schema)}, with 95% intervals. {_EFFECTS}", "note")
    yield _table(contrast_table(fit, names))
    numeric = [name for name in names if name in fit.schema.predictors and fit.schema.predictors[name].fixed]
    slopes, band = average_slopes(fit, None, None, 0.95, numeric)
    yield _table(band_table(band, names=slopes).dropna().rename_axis("average slope", axis=1))
    each = [panel for name in names if len(names) > 1 for panel in effect_of(fit, name).plot_data()]
    yield _pictures((draw_panels([one], _figure()), f"{one.y_label} against {one.x_label}") for one in each)


def _panels(fit: FittedModel) -> Iterator[str]:
    yield _pictures(
        (draw_panels([one], _figure()), f"{one.y_label or 'Effects'} against {one.x_label}") for one in panels(fit)
    )


def _checks(fit: FittedModel) -> Iterator[str]:
    checks, figures = check(fit.frame, fit.smoother), [_figure() for _ in range(3)]
    yield from [_paragraph(str(one), "alarm" if one.serious else "text") for one in checks] or [_paragraph(str(checks))]
    checks.plot([figure.add_subplot() for figure in figures])
    yield _pictures((figure, f"Residuals against {figure.axes[0].get_xlabel()}") for figure in figures)


def _comparison(fit: FittedModel, given: SideBySide | bool) -> Iterator[str]:
    result = given if isinstance(given, SideBySide) else _with_other_methods(fit)
    yield from map(_paragraph, result.remarks)
    yield _table(result.table.drop(columns="lam")) + _paragraph(_COLUMNS, "note")
    yield _pictures(
        (draw_views([view], list(result.fits), _figure()), f"Each method's curve, and the {view.edf_label}")
        for view in result.plot_data()
    )


@one_thread
def _with_other_methods(fit: FittedModel) -> SideBySide:
    found = fit_beside(fit)
    return SideBySide(fits=found.fits, table=table_of(found), notes=found.notes)


def _figure() -> Any:
    from matplotlib.figure import Figure

    return Figure((7, 4.5), layout="constrained")


def _pictures(figures: Iterable[tuple[Any, str]]) -> str:
    """Each is drawn narrow, so that its lettering can be read on a phone."""
    images = []
    for figure, description in figures:
        width, height = figure.get_size_inches()
        figure.set_size_inches(5.2, 5.6 * height / width)
        figure.savefig(png := io.BytesIO(), format="png", dpi=170)
        images.append(
            f'<img alt="{escape(description)}" src="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}">'
        )
    return f'<div class="pictures">{"".join(images)}</div>'


def _table(table: Any) -> str:
    if not len(table):
        return ""
    cells = table.head(_MOST_ROWS).dropna(axis=1, how="all").map(shown).to_html(border=0, escape=True)
    more = _paragraph(f"... and {len(table) - _MOST_ROWS:,} more", "note") * (len(table) > _MOST_ROWS)
    return f'<div class="table">{cells}</div>{more}'


def _paragraph(text: str, kind: str = "text") -> str:
    return f'<p class="{kind}">{escape(text)}</p>'
