"""The arguments of `fit` that an engine reads."""

from typing import Any, NamedTuple


class Settings(NamedTuple):
    """`seed` and `backend` are already checked. The engine checks the rest, since what is allowed depends on it."""

    method: Any = None
    sigma: str | None = None
    ar: str | None = None
    seed: int = 0
    backend: str = "auto"
