"""The call that opens a saved model."""

from typing import Any

from bayes_smooth.api.fit import Fit
from bayes_smooth.storage.archive import read_model


def load(path: Any) -> Fit:
    """The fit that `Fit.save` wrote, in this release or an earlier one. Nothing in the file is run."""
    return Fit.of(read_model(path))
