"""A smooth as one part of a user's own NumPyro model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_smooth.core.errors import SmoothError, checks_keywords
from bayes_smooth.core.forks import jax_access
from bayes_smooth.data.frame import read_frame
from bayes_smooth.data.schema import Schema
from bayes_smooth.families import Gaussian
from bayes_smooth.formula.calls import Formula, SmoothCall
from bayes_smooth.formula.expression import column
from bayes_smooth.modes.building import build_model
from bayes_smooth.terms.layout import Term


@dataclass(frozen=True, init=False)
class Component:
    """A centred spline in x, which takes the keywords of `s()` that shape a basis.

    Build it once, outside the model. Its columns are scaled so that the sites are easy to give priors: "<name>_trend"
    multiplies unpenalized columns with a mean square of one, and "<name>_sd" is the root mean square of the rest.
    """

    schema: Schema
    term: Term
    scales: Any

    def __init__(self, x: Any, **keywords: Any) -> None:
        if fixed := {"by", "lam", "df", "adaptive", "select", "shape"} & set(keywords):
            raise SmoothError(f"A component does not take {fixed.pop()}. Say that in the model, or in the prior `sd`.")
        formula = Formula("x ~ s(x)", column("x"), (SmoothCall("s", (column("x"),), keywords),))
        model = build_model(read_frame(formula, {"x": x}, Gaussian()), {})
        term = model.layout.dense[1]
        roughness, size = term.penalties[0], model.half_points(0).sum() / model.n
        scales = 1 / np.sqrt(np.where(roughness > 0, roughness * size, 1 / model.n))
        for name, value in (("schema", model.frame.schema), ("term", term), ("scales", scales)):
            object.__setattr__(self, name, value)

    def columns(self, x: Any) -> tuple[Any, Any]:
        """The unpenalized and the penalized columns at x."""
        rows = self.schema.read(x)
        splines = self.term.basis.splines
        matrix = rows.spread(splines.evaluate(rows.columns["x"]) @ self.term.transform * self.scales)
        rough = self.term.penalties[0] > 0
        return matrix[:, ~rough], matrix[:, rough]

    @checks_keywords
    def sample(self, name: str, x: Any, sd: Any = None, trend: Any = None) -> Any:
        """Call inside a model: the curve at x, which is also recorded as the site `name`.

        x must be data, not a traced value. `sd` and `trend` are NumPyro distributions, by default half Student's t
        (3 degrees, scale 2.5) and Normal(0, 2.5), which suit a response or a link scale of about unit size.

        A plate as long as x is the plate of its rows, which share one curve. Any other plate gets a curve for each of
        its members, along that plate's axis; x is then on the last axis, unless it has a plate of its own.
        """
        import jax.numpy as jnp
        import numpyro
        from numpyro import distributions as dist

        jax_access.require("Component.sample", "sample in the parent")
        free, rough = self.columns(x)
        rows = _plate_of_rows(len(rough))

        def site(suffix: str, prior: Any) -> Any:
            return numpyro.sample(f"{name}_{suffix}", prior, infer={"block_plates": [rows.name]} if rows else None)

        size = site("sd", dist.FoldedDistribution(dist.StudentT(3, 0, 2.5)) if sd is None else sd)
        curve = jnp.expand_dims(size, -1) * (site("z", dist.Normal().expand(rough.shape[1:]).to_event(1)) @ rough.T)
        if free.size:
            slope = (dist.Normal(0, 2.5) if trend is None else trend).expand(free.shape[1:]).to_event(1)
            curve += site("trend", slope) @ free.T
        # The sites have length one, or no axis at all, where the plates leave room for the rows.
        axis = (rows.dim if rows else -1) - 1
        curve = jnp.expand_dims(curve, range(max(-axis - curve.ndim, 0)))
        if curve.shape[axis] == 1:
            curve = curve.swapaxes(axis, -1)[..., 0]
        return numpyro.deterministic(name, curve)


def _plate_of_rows(count: int) -> Any:
    """Of the enclosing plates with `count` members, or a subsample of that many, the one furthest to the right."""
    from numpyro.primitives import _PYRO_STACK, plate

    plates = [one for one in _PYRO_STACK if isinstance(one, plate) and count in (one.size, one.subsample_size)]
    return max(plates, key=lambda one: one.dim, default=None)
