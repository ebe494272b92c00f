"""The user's functions as pytrees that hold any traced values they use, which a custom derivative could not see."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
from jax import Array

from .._status import is_traced


class _Traced(eqx.Module):
    """Equinox's own closure conversion would refuse arguments that are stored on other devices than the examples."""

    constants: list[Any]
    jaxpr: Any = eqx.field(static=True)
    structure: Any = eqx.field(static=True)

    def __call__(self, *args: Any) -> Any:
        return self.structure.unflatten(jax.core.eval_jaxpr(self.jaxpr, self.constants, *jax.tree.leaves(args)))


class CellByCell(eqx.Module):
    """An equation of state for single numbers, applied to a mesh of any size."""

    eos: Callable[[Array, Array], Array]

    def __call__(self, density: Array, energy: Array) -> Array:
        return jax.vmap(jax.vmap(self.eos))(density, energy)


def without_closure(function: Callable[..., Any], *args: Any) -> Callable[..., Any]:
    """`function`, for arguments with the shapes of these."""
    # JAX keeps traces by function, and the user's may have closed over other values since its last.
    closed, result = jax.make_jaxpr(lambda *args: function(*args), return_shape=True)(*args)
    # Each conversion is a new object, so using one needlessly would compile the run again at every call.
    if not is_traced(closed.consts):
        return function
    return _Traced(list(closed.consts), closed.jaxpr, jax.tree.structure(result))
