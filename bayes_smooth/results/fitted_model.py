"""What a fit consists of. Comparisons, reports and model files are made from this."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.schema import Points, Schema
from bayes_smooth.results.scores import Scores
from bayes_smooth.results.smoother import Smoother


class NoRows(NamedTuple):
    """Why a fit does not have its rows. One to a Dask frame keeps that frame as its `input`, and a `sample` of it."""

    reason: str
    input: Any = None
    sample: Points | None = None


SAVED = NoRows(
    "This needs the training rows, which a saved spline model does not hold. "
    "Pass new data to predict(), or fit the model again."
)


@dataclass(frozen=True, repr=False, eq=False)
class FittedModel:
    """A smoother with the rows behind it. `n` rows were used, and `dropped` had a missing value or a zero weight.

    A saved model has `kept_scores`, which were worked out from its rows.
    """

    schema: Schema
    smoother: Smoother
    n: int
    dropped: int
    rows: Frame | NoRows
    kept_scores: Scores | None = None

    @property
    def sample(self) -> Points | None:
        """The predictors of the rows used, or of a sample of a Dask frame's; or None for a saved model."""
        return self.rows.sample if isinstance(self.rows, NoRows) else self.rows.used

    @property
    def frame(self) -> Frame:
        """The training rows, or a refusal that says why the fit does not have them."""
        if isinstance(self.rows, NoRows):
            raise SmoothError(self.rows.reason)
        return self.rows
