"""What a summary says of a spline whose x was warped, or whose knots were moved to where the curve needs them."""

from collections.abc import Iterator

import numpy as np

from bayes_smooth.choose.choice import Choice
from bayes_smooth.core.columns import NUMBER
from bayes_smooth.results.landmarks import shown
from bayes_smooth.splines.placement import Feature
from bayes_smooth.terms.spline import Spline

_MOST_NAMED = 3


def placement_remarks(choice: Choice) -> Iterator[str]:
    """One sentence for each warp, and one for each spline's narrow features."""
    model = choice.model
    terms = {position: model.layout.term(label) for label, position in model.positions.items()}
    for position, placement in sorted(choice.placements.items()):
        label, spline = model.call_of(terms[position]).label, terms[position].spline
        (variable,) = spline.variables
        if placement.warp is not None:
            yield (
                f"{variable.label} is skewed, and the data favour a logarithmic scale for it, so {label} is smoothed "
                f"on that scale. Results are still in the units of {variable.label}."
            )
        if places := _places(spline, placement.features):
            kind = model.rows.schema.predictors[variable.key].kind if variable.key else NUMBER
            named = ", ".join(shown(one, 4) for one in kind.restore(np.array(places[:_MOST_NAMED])).tolist())
            rest = f" and {len(places) - _MOST_NAMED} more places" * (len(places) > _MOST_NAMED)
            yield f"{label} changes quickly near {variable.label} = {named}{rest}, so it has more knots there."


def _places(spline: Spline, features: tuple[Feature, ...]) -> list[float]:
    """The middle of the finest feature in each group that overlaps, in the variable's units."""
    apart: list[Feature] = []
    for one in sorted(features, key=lambda one: one.spacing):
        if all(one.end < other.start or other.end < one.start for other in apart):
            apart.append(one)
    middles = np.sort([(one.start + one.end) / 2 for one in apart])
    return (middles if spline.warp is None else spline.warp.inverse(middles)).tolist()
