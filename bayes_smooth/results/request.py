"""A request for a band."""

from dataclasses import dataclass

from bayes_smooth.core.errors import SmoothError, number, one_of
from bayes_smooth.data.schema import Schema
from bayes_smooth.families import Cox
from bayes_smooth.results.quantity import PREDICTION, SCALES, Quantity


@dataclass(frozen=True)
class BandRequest:
    """The band that holds a `quantity` with probability `level`.

    `band` is "pointwise", "simultaneous" or "prediction". `bias` is "allow" or "ignore", and matters to local fits.
    A new observation is the mean of so many `replicates`, which its weight must also count.
    """

    quantity: Quantity = PREDICTION
    level: float = 0.95
    band: str = "pointwise"
    bias: str = "allow"
    replicates: int = 1


def request(schema: Schema, quantity: Quantity, level: float, band: str, bias: str = "allow") -> BandRequest:
    """A user's arguments as a request, or a refusal if the model has no such band."""
    one_of("band", band, ("pointwise", "simultaneous", "prediction"))
    if band == "prediction" and quantity.is_curve:
        raise SmoothError('A curve has no prediction band. For new observations, use fit.predict(band="prediction").')
    scale, bias = one_of("scale", quantity.scale, SCALES), one_of("bias", bias, ("allow", "ignore"))
    if band == "prediction" and isinstance(schema.family, Cox):
        raise SmoothError("A Cox fit predicts a relative hazard, which has no prediction band. Use survival().")
    if band == "prediction" and scale == "link" and schema.family.link != "identity":
        raise SmoothError('A new observation has no link scale. Use scale="response" for a prediction band.')
    return BandRequest(quantity, level=number("level", level, 0, 1), band=band, bias=bias)
