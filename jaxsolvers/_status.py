"""Failures found on the device, carried as data until they can be raised."""

from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from ._exceptions import InputError

T = TypeVar("T")


class _Check(eqx.Module):
    failed: Array
    details: dict[str, Array]
    message: str = eqx.field(static=True)
    error: type[Exception] = eqx.field(static=True)


class Status(eqx.Module):
    """Whether a result can be trusted, and if not, why. It passes through `jit`, `vmap` and `scan`."""

    _checks: tuple[_Check, ...] = ()

    @property
    def ok(self) -> Array:
        """True if nothing failed, anywhere in the batch if there is one."""
        return ~jnp.any(jnp.array([jnp.any(check.failed) for check in self._checks], bool))

    def raise_if_failed(self) -> None:
        """Raise the first failure. Call this outside `jit`."""
        for check, failed in zip(self._checks, jax.device_get([check.failed for check in self._checks])):
            if np.any(failed):
                member = tuple(np.argwhere(failed)[0])
                details = {name: _readable(np.asarray(value)[member]) for name, value in check.details.items()}
                raise check.error(check.message.format(**details))

    def __and__(self, other: "Status") -> "Status":
        return Status(self._checks + other._checks)


def _readable(value: np.ndarray) -> str:
    words = [f"{x:.7g}" if isinstance(x, float) else str(x) for x in np.ravel(value).tolist()]
    return words[0] if np.ndim(value) == 0 else f"({', '.join(words)})"


def check(failed: ArrayLike, message: str, *, error: type[Exception] = InputError, **details: ArrayLike) -> Status:
    """A status that fails if the scalar `failed` is true. Each `{name}` in the message is filled from `details`."""
    arrays = {name: lax.stop_gradient(jnp.asarray(value)) for name, value in details.items()}
    return Status((_Check(jnp.asarray(failed), arrays, message, error),))


def check_each(bad: Array, values: Array, message: str, *, error: type[Exception] = InputError) -> Status:
    """A status that fails if any of `bad` is true. The message may quote the first one's `{index}` and `{value}`.

    `values` has the shape of `bad`, with a further axis if each value is a vector.
    """
    if bad.size == 0:
        return Status()
    first = jnp.argmax(bad)
    index = jnp.unravel_index(first, bad.shape)
    where = first if bad.ndim <= 1 else jnp.stack(index)
    return check(bad[index], message, error=error, index=where, value=values[index])


def enforce(status: Status, result: T) -> T:
    """Return `result`, or raise the status's failure: at once if it is known, or else when the program runs."""
    if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(status)):
        status.raise_if_failed()
        return result

    def on_host(known: Status) -> np.ndarray:
        known.raise_if_failed()
        return np.ones(np.shape(known._checks[0].failed)[: np.ndim(known._checks[0].failed) - rank], bool)

    def report() -> Array:
        return jax.pure_callback(on_host, jax.ShapeDtypeStruct((), bool), status, vmap_method="broadcast_all")

    rank = status._checks[0].failed.ndim
    passed = lax.cond(status.ok, lambda: jnp.array(True), report)

    def depend(leaf: Any) -> Any:
        # XLA drops a callback that nothing depends on. A select keeps it alive in the gradient as well.
        return jnp.where(passed, leaf, jnp.zeros_like(leaf)) if isinstance(leaf, Array) else leaf

    return jax.tree.map(depend, result)
