"""The call that opens a saved model."""

from typing import Any

from bayes_smooth.api.fit import Fit, as_fit
from bayes_smooth.core.progress import shows_progress
from bayes_smooth.storage.archive import read_model


@shows_progress
def load(path: Any) -> Fit:
    """The fit that `Fit.save` wrote, in this release or an earlier one. Nothing in the file is run."""
    return as_fit(read_model(path))
