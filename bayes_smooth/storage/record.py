"""One kind of record in a model file, and how it stands for an object."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

# The kinds of NumPy array that a field may be: truth values, integers, floats and times.
ARRAY_KINDS = "biufmM"


class RecordType(NamedTuple):
    """An object of one of these `kinds` is stored under `name`, with what each of the `fields` takes from it.

    `build` is given the fields by name, and makes the object again. Only the names belong to the format.
    """

    name: str
    kinds: tuple[type, ...]
    fields: dict[str, Callable[[Any], Any]]
    build: Callable[..., Any]


def record(
    name: str,
    kinds: type | tuple[type, ...],
    attributes: str = "",
    build: Callable[..., Any] | None = None,
    /,
    **others: str | Callable[[Any], Any],
) -> RecordType:
    """The fields are these `attributes`, and `others` that each give a path such as "style.degree" or a function.

    Without `build`, the fields are the keywords of the first kind.
    """
    kinds = kinds if isinstance(kinds, tuple) else (kinds,)
    sources = {attribute: attribute for attribute in attributes.split()} | others
    fields = {field: attrgetter(source) if isinstance(source, str) else source for field, source in sources.items()}
    return RecordType(name, kinds, fields, build or kinds[0])
