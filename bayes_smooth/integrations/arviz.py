"""Draws in ArviZ's container: an InferenceData in ArviZ 0.23, and a DataTree from 1.0."""

import warnings
from typing import Any, NamedTuple

from bayes_smooth.core.arrays import Array


class Variable(NamedTuple):
    """A row for each draw, one chain after another, and at most one more dimension."""

    values: Array
    dimension: str | None = None
    labels: Any = None


def to_arviz(
    posterior: dict[str, Variable],
    response: str,
    rows: Array,
    y: Array,
    log_likelihood: Array,
    replicates: Array,
    chains: int,
) -> Any:
    with warnings.catch_warnings():
        # ArviZ 0.23 announces its successor on import.
        warnings.simplefilter("ignore", FutureWarning)
        import arviz

    def by_chain(values: Array) -> Array:
        return values[: len(values) // chains * chains].reshape(chains, -1, *values.shape[1:])

    # A tree's node names cannot hold a slash.
    posterior = {
        name.replace("/", "÷"): one._replace(dimension=one.dimension and one.dimension.replace("/", "÷"))
        for name, one in posterior.items()
    }
    response = response.replace("/", "÷")
    response += " observed" * (response in posterior or response in ("row", "chain", "draw"))
    groups: dict[str, Any] = {
        "posterior": {name: by_chain(variable.values) for name, variable in posterior.items()},
        "log_likelihood": {response: by_chain(log_likelihood)},
        "posterior_predictive": {response: by_chain(replicates)},
        "observed_data": {response: y},
    }
    dims = {name: [variable.dimension] for name, variable in posterior.items() if variable.dimension} | {
        response: ["row"]
    }
    coords = {variable.dimension: variable.labels for variable in posterior.values() if variable.dimension} | {
        "row": rows
    }
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(**groups, coords=coords, dims=dims)
    return arviz.from_dict(groups, coords=coords, dims=dims)
