"""One numerical core for two array libraries.

A kernel is a pure function of arrays and of named tuples of arrays. It finds its library with `namespace`, and `run`
calls it eagerly on NumPy or compiled, in 64 bits, on JAX, as the enclosing `using_backend` says.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt

from bayes_smooth.core.forks import jax_access

Array: TypeAlias = npt.NDArray[Any]
State = TypeVar("State")
Result = TypeVar("Result")

BACKENDS = ("auto", "numpy", "jax")
_backend = ContextVar("backend", default="auto")
# glibc hands freed memory back to the system until it has seen one large block freed. A loop over chunks of rows would
# then spend most of its time on page faults. This block is never touched.
np.empty(30_000_000, np.uint8)


def namespace(array: Any) -> Any:
    """`numpy` or `jax.numpy`, whichever `array` belongs to."""
    return np if isinstance(array, np.ndarray | np.generic | float) else array.__array_namespace__()


def special(array: Any) -> Any:
    """`scipy.special` or its JAX twin, whichever suits `array`."""
    if namespace(array) is np:
        import scipy.special

        return scipy.special
    import jax.scipy.special

    return jax.scipy.special


@cache
def _compiled(kernel: Callable[..., Any], static: tuple[str, ...]) -> Callable[..., Any]:
    import jax

    return jax.jit(kernel, static_argnames=static)


@contextmanager
def using_jax() -> Iterator[None]:
    """JAX in 64 bits, for one thread at a time, and with its defaults in place of the user's settings.

    Those would change the random numbers, or refuse what kernels rely on: NumPy's broadcasting and promotion, NumPy
    arrays as arguments, and proposals that overflow and are rejected. Each setting holds for this thread alone.
    """
    with jax_access.turn:
        import jax

        with (
            jax.enable_x64(True),
            jax.disable_jit(False),
            jax.default_prng_impl("threefry2x32"),
            jax.threefry_partitionable(True),
            jax.legacy_prng_key("allow"),
            jax.debug_key_reuse(False),
            jax.numpy_rank_promotion("allow"),
            jax.numpy_dtype_promotion("standard"),
            jax.default_matmul_precision(None),
            jax.transfer_guard("allow"),
            jax.debug_nans(False),
            jax.debug_infs(False),
        ):
            yield


@contextmanager
def using_backend(backend: str) -> Iterator[None]:
    """Within the block, and in the work that it shares out to threads, kernels run on one of the `BACKENDS`."""
    token = _backend.set(backend)
    try:
        yield
    finally:
        _backend.reset(token)


def preferring_jax() -> AbstractContextManager[None]:
    """For work that repays compiling. Here "auto" means JAX, and everywhere else it means NumPy."""
    return using_backend("jax" if _backend.get() == "auto" else _backend.get())


def is_compiling() -> bool:
    """Whether kernels run on JAX. NumPy stands in for it in a process whose fork has left JAX unusable."""
    return _backend.get() == "jax" and jax_access.is_usable


def run(kernel: Callable[..., Result], *arrays: Any, **static: Any) -> Result:
    """Call `kernel`, and return NumPy arrays. JAX compiles it once for each set of shapes and `static` values."""
    if not is_compiling():
        return kernel(*arrays, **static)
    with using_jax():
        import jax

        return jax.tree.map(np.asarray, _compiled(kernel, tuple(static))(*arrays, **static))


def run_stacked(kernel: Callable[..., Result], ndim: int, *arrays: Any, **static: Any) -> Result:
    """`run`, where arrays with at least `ndim` axes have a row for each of many problems, or one that all share.

    JAX gets a power of two of rows, so that it compiles for few shapes.
    """
    if not is_compiling():
        return kernel(*arrays, **static)
    with jax_access.turn:
        import jax

    count = max((len(leaf) for leaf in jax.tree.leaves(arrays) if np.ndim(leaf) >= ndim), default=1)
    rows = np.arange(max(1 << (count - 1).bit_length(), 32)) % count
    padded = jax.tree.map(lambda leaf: leaf[rows] if np.ndim(leaf) >= ndim and len(leaf) > 1 else leaf, arrays)
    return jax.tree.map(lambda leaf: leaf[:count] if count > 1 else leaf, run(kernel, *padded, **static))


def scan(step: Callable[[State, Any], tuple[State, Any]], state: State, inputs: Any) -> tuple[State, Any]:
    """Fold `step` over the first axis of a named tuple of `inputs`, and stack the tuples that it emits."""
    if namespace(inputs[0]) is not np:
        import jax

        return jax.lax.scan(step, state, inputs)
    emitted = []
    for items in zip(*inputs, strict=True):
        state, output = step(state, inputs._make(items))
        emitted.append(output)
    return state, tuple(np.stack(column) for column in zip(*emitted, strict=True))


def repeat(count: Any, step: Callable[[State], State], state: State) -> State:
    """Apply `step` `count` times. A new count does not make JAX compile again."""
    if namespace(count) is not np:
        import jax

        return jax.lax.fori_loop(0, count, lambda _, current: step(current), state)
    for _ in range(count):
        state = step(state)
    return state


def finish(
    step: Callable[..., tuple[Array, ...]], state: tuple[Array, ...], tables: tuple[Array, ...], most: int
) -> tuple[Array, ...]:
    """Apply step(*state[:-1], *tables), up to `most` times, at the points that the last array of `state` marks.

    The state has shape (..., points), and the tables broadcast to (..., rows, points).
    """
    if (xp := namespace(state[0])) is not np:
        import jax

        def masked(counted: Any) -> Any:
            count, old = counted
            pairs = zip(step(*old[:-1], *tables), old, strict=True)
            return count + 1, tuple(xp.where(old[-1], new, kept) for new, kept in pairs)

        return jax.lax.while_loop(lambda now: (now[0] < most) & now[1][-1].any(), masked, (0, state))[1]
    for _ in range(most):
        if not len((going := state[-1].nonzero())[0]):
            break
        # Each point that is left becomes a problem of its own.
        chosen = (np.broadcast_to(table.mT, (*state[0].shape, table.shape[-2]))[going][..., None] for table in tables)
        for whole, new in zip(state, step(*(part[going][:, None] for part in state[:-1]), *chosen), strict=True):
            whole[going] = new[:, 0]
    return state


def sum_by(group: Array, values: Array, count: int) -> Array:
    """Sums of `values`, of shape (n, ...), within each of `count` groups."""
    xp = namespace(values)
    if xp is not np:
        return xp.zeros((count, *values.shape[1:])).at[group].add(values)
    if values.ndim == 1:
        return np.bincount(group, values, count)
    from scipy.sparse import csc_array

    n = len(group)
    membership = csc_array((np.ones(n), group, np.arange(n + 1)), shape=(count, n))
    return (membership @ values.reshape(n, -1)).reshape(count, *values.shape[1:])


def chunks(rows: int, width: int = 1, least: int = 256) -> Iterator[slice]:
    """Slices of an even number of rows, so few that a work array with `width` columns stays in the cache."""
    size = max(least, min(1 << 15, (1 << 16) // max(width, 1))) // 2 * 2
    return (slice(start, start + size) for start in range(0, max(rows, 1), size))


def subdivided(breaks: Array, counts: Array) -> Array:
    """With each interval cut into its count of even parts."""
    places = np.concatenate([[0], counts.cumsum()])
    return np.interp(np.arange(places[-1] + 1), places, breaks)


def joined(batches: Iterable[Sequence[Array]]) -> Sequence[Array]:
    """Each column of the batches, end to end."""
    first, *rest = batches
    return [np.concatenate(column) for column in zip(first, *rest, strict=True)] if rest else first


def added(first: Any, second: Any) -> Any:
    """Arrays and numbers, or tuples of them. None stands for no rows, and a `centre` is the same for all rows."""
    if first is None or second is None:
        return second if first is None else first
    if not isinstance(first, tuple):
        return first + second
    sums = tuple(map(added, first, second))
    if not hasattr(first, "_make"):
        return sums
    total = first._make(sums)
    return total._replace(centre=first.centre) if hasattr(first, "centre") else total


def _overflowed(*_: Any) -> None:
    raise np.linalg.LinAlgError("The units of the data are so extreme that their products overflow.")


refusing_overflow = np.errstate(over="call", call=_overflowed)
