"""The range checks."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from .._exceptions import InputError
from .._status import check_each, enforce


def as_slots(indices: ArrayLike, size: int, check: bool, name: str = "indices") -> Array | np.ndarray:
    """The indices as int32. Any that lay outside `0 .. size - 1` still do, or with `check` are an error."""
    # NumPy indices are examined by NumPy: without x64, JAX would wrap large ones into range.
    given = indices if isinstance(indices, Array) else np.asarray(indices)
    if given.size == 0:
        return np.zeros(given.shape, np.int32)
    if not jnp.issubdtype(given.dtype, jnp.integer):
        raise InputError(f"{name} must be integers, not {given.dtype}.")
    if given.dtype == np.int32 and not check:
        return given
    message = f"{name}[{{index}}] is {{value}}, which is out of range for {size} entries."
    if isinstance(given, jax.core.Tracer):
        outside = _outside(given, size)
        slots = jnp.where(outside, -1, given.astype(np.int32))
        return enforce(check_each(outside, given, message), slots) if check else slots
    with jax.ensure_compile_time_eval():
        if not (check and _outside(given, size).any()):
            inside = given.astype(np.int32)
            return inside if check else (inside + 1) * ~_outside(given, size) - 1
    known = np.asarray(given)
    first = np.argwhere(_outside(known, size))[0]
    raise InputError(message.format(index=", ".join(map(str, first)), value=known[tuple(first)]))


def refuse_wrapping(name: str, given: Any) -> None:
    """Refuse NumPy integers that JAX would wrap, as it narrows them to 32 bits without x64."""
    if isinstance(given, np.ndarray) and given.dtype.kind in "iu" and given.size:
        kept = jax.dtypes.canonicalize_dtype(given.dtype)
        if kept != given.dtype and (given.min() < np.iinfo(kept).min or given.max() > np.iinfo(kept).max):
            raise InputError(f"{name} holds integers that do not fit in {kept}. Set jax_enable_x64.")


def _outside(indices: Array | np.ndarray, size: int) -> Array:
    highest = min(size - 1, jnp.iinfo(indices.dtype).max)
    return (indices < 0) | (indices > highest if size else indices >= 0)  # type: ignore[return-value]
