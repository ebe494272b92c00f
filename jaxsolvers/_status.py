"""Failures found on the device, carried as data until they can be raised."""

import contextlib
import dataclasses
import functools
import logging
import math
import threading
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from ._exceptions import ConvergenceError, InputError
from ._interrupt import awaited

T = TypeVar("T")
P = ParamSpec("P")

_log = logging.getLogger("jaxsolvers")

# By thread, the list of its innermost `failures_noted`. A callback runs on one of JAX's, and cannot tell whose it is.
_notes: dict[int, list[Exception]] = {}


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class _Check:
    failed: Array
    details: dict[str, Array]
    message: str = dataclasses.field(metadata={"static": True})
    error: type[Exception] = dataclasses.field(metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Status:
    """Whether a result can be trusted, and if not, why. It passes through `jit`, `vmap` and `scan`."""

    _checks: tuple[_Check, ...] = ()
    _failed: Array | None = None  # Any of them, so that success costs one transfer from the device.

    @property
    def ok(self) -> Array:
        """True if nothing failed, anywhere in the batch if there is one."""
        return jnp.array(True) if self._failed is None else ~jnp.any(self._failed)

    def raise_if_failed(self) -> None:
        """Raise the first failure. Call this outside `jit`."""
        if self._failed is None or not np.asarray(awaited(self._failed)).any():
            return
        for check, failed in zip(self._checks, jax.device_get([check.failed for check in self._checks])):
            if np.any(failed):
                member = tuple(np.argwhere(failed)[0])
                details = {name: _readable(np.asarray(value)[member]) for name, value in check.details.items()}
                raise check.error(check.message.format(**details))

    def __and__(self, other: "Status") -> "Status":
        if self._failed is None or other._failed is None:
            return other if self._failed is None else self
        return Status(self._checks + other._checks, self._failed | other._failed)


def _readable(value: np.ndarray) -> str:
    words = [f"{x:.7g}" if isinstance(x, float) else str(x) for x in np.ravel(value).tolist()]
    return words[0] if np.ndim(value) == 0 else f"({', '.join(words)})"


def check(failed: ArrayLike, message: str, *, error: type[Exception] = InputError, **details: ArrayLike) -> Status:
    """A status that fails if the scalar `failed` is true. Each `{name}` in the message is filled from `details`."""
    arrays = {name: lax.stop_gradient(jnp.asarray(value)) for name, value in details.items()}
    flag = jnp.asarray(failed)
    return Status((_Check(flag, arrays, message, error),), flag)


def check_each(bad: Array, values: Array, message: str, *, error: type[Exception] = InputError) -> Status:
    """A status that fails if any of `bad` is true. The message may quote the first one's `{index}` and `{value}`.

    `values` has the shape of `bad`, with a further axis if each value is a vector.
    """
    if bad.size == 0:
        return Status()
    # XLA would take a minute to fold this search, if the array were a large constant.
    bad = lax.optimization_barrier(bad) if isinstance(bad, jax.core.Tracer) else bad
    # Reductions alone: to read one value at a traced index, XLA would gather an array from all its devices.
    numbers = flat_indices(bad.shape)
    first = jnp.min(jnp.where(bad, numbers, bad.size))
    index = first if bad.ndim <= 1 else jnp.stack(jnp.unravel_index(first, bad.shape))
    is_first = jnp.expand_dims(numbers == first, tuple(range(bad.ndim, jnp.ndim(values))))
    value = jnp.sum(jnp.where(is_first, lax.stop_gradient(values), 0), tuple(range(bad.ndim)))
    return check(first < bad.size, message, error=error, index=index, value=value)


def check_finite(name: str, values: Array, *, signed: bool = True) -> Status:
    """Fail at the first value that is not finite or, unless `signed`, is negative."""
    bad = ~jnp.isfinite(values) if signed else ~(jnp.isfinite(values) & (values >= 0))
    rule = f"{name} must be finite{'' if signed else ' and not negative'}"
    if jnp.ndim(values) == 0:
        return check(bad, rule + ", not {value}.", value=values)
    return check_each(bad, values, rule + ", but is {value} at index {index}.")


def flat_indices(shape: tuple[int, ...]) -> Array:
    """Each point's position in the flattened array, made without the reshaping that would move it between devices."""
    strides = [np.int32(math.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    return sum((lax.broadcasted_iota(np.int32, shape, a) * s for a, s in enumerate(strides)), jnp.int32(0))


def is_traced(tree: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def nan_if_failed(status: Status, result: T) -> T:
    """`result`, with NaN in place of all its real numbers and their derivatives if the status has failed.

    Call it inside the solver's `jit`, where it costs no further pass over the arrays.
    """

    def spoil(leaf: Any) -> Any:
        if not (isinstance(leaf, Array) and jnp.issubdtype(leaf.dtype, jnp.inexact)):
            return leaf
        # A select would give a failed result a gradient of zero, which looks like an optimum.
        return leaf * jnp.where(status.ok, 1, jnp.nan).astype(leaf.dtype)

    return jax.tree.map(spoil, result, is_leaf=lambda node: isinstance(node, Status))


def enforce(status: Status, result: T) -> T:
    """Return `result`, or raise the status's failure: at once if it is known, or else when the program runs."""
    if not isinstance(status._failed, jax.core.Tracer):
        status.raise_if_failed()
        return result
    meshes = [jax.typeof(x).sharding.mesh for x in jax.tree.leaves((status, result)) if isinstance(x, jax.core.Tracer)]
    passed = _raise_if_failed(status, next((mesh for mesh in meshes if mesh.size > 1 and not mesh.manual_axes), None))

    def depend(leaf: Any) -> Any:
        # XLA drops a callback that nothing depends on. A select keeps it alive in the gradient as well.
        if not isinstance(leaf, Array):
            return leaf
        return jnp.where(passed, leaf, jnp.full_like(leaf, jnp.nan if jnp.issubdtype(leaf.dtype, jnp.inexact) else 0))

    return jax.tree.map(depend, result, is_leaf=lambda node: isinstance(node, Status))


@contextlib.contextmanager
def failures_noted() -> Iterator[list[Exception]]:
    """In this block, a failure inside `jit` joins the list and gives NaN. Wait for the results before leaving it."""
    noted: list[Exception] = []
    thread = threading.get_ident()
    outer = _notes.get(thread)
    _notes[thread] = noted
    try:
        yield noted
    finally:
        if outer is None:
            del _notes[thread]
        else:
            _notes[thread] = outer


def raising(function: Callable[P, T]) -> Callable[P, T]:
    """Wrap a function so that a solver's failure under `jit` is raised as it would be outside, and can be caught.

    JAX would put the message at the end of an error of its own, whose type varies. Apply this outside `jit`.

    Args:
        function: One that calls solvers under `jit`, `vmap` or `scan`.

    Returns:
        A function with the same arguments and result, which waits until that result is computed. It then raises the
        first `InputError` or `ConvergenceError` that occurred meanwhile, in any thread.
    """

    @functools.wraps(function)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> T:
        with failures_noted() as failures:
            try:
                result = jax.block_until_ready(function(*args, **kwargs))
            except Exception:
                if not failures:  # Otherwise this only follows from the NaN that the failure left.
                    raise
        if failures:
            raise failures[0].with_traceback(None)
        return result

    return wrapped


# Under a bare `vmap`, the branch could not place a status that lies on several devices.
@functools.partial(jax.jit, static_argnums=1)
def _raise_if_failed(status: Any, mesh: jax.sharding.AbstractMesh | None = None) -> Array:
    """True, or a callback that raises."""
    if mesh is not None:  # If one device alone raised, the others would wait for it until XLA aborts.
        whole: dict[str, Any] = {"in_specs": jax.P(), "out_specs": jax.P()}
        return jax.shard_map(_raise_if_failed, mesh=mesh, check_vma=False, **whole)(status)
    rank = jnp.ndim(status._failed)

    def on_host(known: Any) -> np.ndarray:
        try:
            known.raise_if_failed()
        except (InputError, ConvergenceError) as failure:
            listeners = list(_notes.values())
            if not listeners:
                # JAX is about to bury the message under two tracebacks.
                _log.error("%s: %s", type(failure).__name__, failure)
                raise
            for noted in listeners:
                noted.append(failure)
        return np.asarray(~np.any(known._failed, tuple(range(-rank, 0))))

    def report() -> Array:
        return jax.pure_callback(on_host, jax.ShapeDtypeStruct((), bool), status, vmap_method="broadcast_all")

    return lax.cond(status.ok, lambda: jnp.array(True), report)
