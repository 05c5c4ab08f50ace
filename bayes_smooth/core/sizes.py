"""The limit on the size of a result."""

from bayes_smooth.core.errors import SmoothError

LARGEST_MATRIX = 10**8


def check_size(what: str, rows: int, columns: int, remedy: str) -> None:
    """Refuse a matrix that would take too much memory, before any of it is made."""
    if rows * columns > LARGEST_MATRIX:
        raise SmoothError(
            f"{what} would have {rows:,} × {columns:,} entries, past the limit of {LARGEST_MATRIX:,}. {remedy}"
        )
