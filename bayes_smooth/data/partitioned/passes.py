"""One pass over the partitions, as a Dask graph that the user's own scheduler runs."""

from collections.abc import Callable, Sequence
from contextvars import copy_context
from functools import partial, reduce
from typing import Any
from uuid import uuid4

from bayes_smooth.core.threads import is_task, one_thread

_FAN_IN = 4


def folded(parts: Sequence[Any], work: Callable[[Any, int], Any], merge: Callable[[Any, Any], Any]) -> Any:
    """`work` on each delayed partition and its number, merged in order.

    The tree is fixed, so not even rounding depends on which worker ran a task, or on how often it was run.
    """
    from dask import delayed

    shared = shipped(work)
    found = [delayed(run)(shared, part, number) for number, part in enumerate(parts)]
    combine = delayed(partial(reduce, merge), name=f"merge-{uuid4().hex}")
    while len(found) > 1:
        found = [combine(found[start : start + _FAN_IN]) for start in range(0, len(found), _FAN_IN)]
    return found[0].compute()


def shipped(work: Callable[..., Any]) -> Any:
    """A function, with all that it holds, as one entry of the graph that Dask neither hashes nor looks into."""
    from dask import delayed

    return delayed([work], name=f"smooth-{uuid4().hex}", traverse=False)


@one_thread
def run(shared: list[Callable[..., Any]], *arguments: Any) -> Any:
    context = copy_context()
    context.run(is_task.set, True)
    return context.run(shared[0], *arguments)
