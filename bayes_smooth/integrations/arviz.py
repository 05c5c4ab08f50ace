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
    replicates: Array | None,
    chains: int,
) -> Any:
    with warnings.catch_warnings():
        # ArviZ 0.23 announces its successor on import.
        warnings.simplefilter("ignore", FutureWarning)
        import arviz

    def by_chain(values: Array) -> Array:
        return values[: len(values) // chains * chains].reshape(chains, -1, *values.shape[1:])

    # Variables and dimensions share one set of names.
    taken = {"chain", "draw", "row"}
    names = {name: _free_name(name, "term", taken) for name in posterior}
    posterior = {
        names[name]: one._replace(dimension=one.dimension and _free_name(one.dimension, "index", taken))
        for name, one in posterior.items()
    }
    response = _free_name(response, "observed", taken)
    groups: dict[str, Any] = {
        "posterior": {name: by_chain(variable.values) for name, variable in posterior.items()},
        "log_likelihood": {response: by_chain(log_likelihood)},
        "observed_data": {response: y},
    }
    groups |= {} if replicates is None else {"posterior_predictive": {response: by_chain(replicates)}}
    dims = {name: [variable.dimension] for name, variable in posterior.items() if variable.dimension} | {
        response: ["row"]
    }
    coords = {one.dimension: _storable(one.labels) for one in posterior.values() if one.dimension} | {"row": rows}
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(**groups, coords=coords, dims=dims)
    return arviz.from_dict(groups, coords=coords, dims=dims)


def _free_name(name: str, suffix: str, taken: set[str]) -> str:
    """A name that is not yet `taken`, and is added to those. A slash would be read as a path in a tree or a file."""
    name = name.replace("/", "÷")
    while name in taken:
        name += f" {suffix}"
    taken.add(name)
    return name


def _storable(labels: Any) -> Array:
    """Distinct labels in a NumPy array, which has no time zones: zoned dates become text that keeps their offset."""
    import pandas as pd

    index = pd.Index(labels)
    if getattr(index, "tz", None) is not None:
        index = index.map(pd.Timestamp.isoformat)
    if not index.is_unique:
        index = pd.Index([f"{label} #{at}" for at, label in enumerate(index)])
    return index.to_numpy(str if pd.api.types.is_string_dtype(index) else None)
