"""How accurate a solve must be, and how it went."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..._arguments import whole
from ..._exceptions import ConvergenceError, InputError
from ..._status import Status, check


class Accuracy(eqx.Module):
    """When to stop iterating, and what a derivative's solve does if it fails."""

    rtol: Array
    max_iterations: Array
    throw: bool = eqx.field(static=True)

    @classmethod
    def checked(cls, dtype: np.dtype, rtol: float | None, max_iterations: int, throw: bool) -> "Accuracy":
        if rtol is None:
            rtol = 1e-8 if dtype == jnp.float64 else 1e-6
        if not 0 < rtol < 1:
            raise InputError(f"rtol must lie between 0 and 1, not {rtol}.")
        iterations = np.int32(whole("max_iterations", max_iterations, 1))
        return cls(dtype.type(rtol), iterations, throw)  # type: ignore[arg-type]

    def unless_failed(self, status: Status) -> "Accuracy":
        """The same, but spending no iterations on input already known to be bad."""
        return Accuracy(self.rtol, jnp.where(status.ok, self.max_iterations, 0), self.throw)

    @property
    def error(self) -> Array:
        """The relative error allowed in the pressure and in the mass balance."""
        least = jnp.maximum(self.rtol, 32 * jnp.finfo(self.rtol.dtype).eps)
        return jnp.maximum(jnp.sqrt(self.rtol) / 10, least)


class Report(NamedTuple):
    """How a solve went."""

    iterations: Array
    residual: Array
    converged: Array

    def status(self, what: str) -> Status:
        message = (
            f"The solve for {what} did not converge: after {{iterations}} iterations its relative residual is "
            "{residual}, and the pressure or the mass balance is inaccurate. Raise max_iterations, or use float64."
        )
        figures = {"residual": self.residual, "iterations": self.iterations}
        return check(~self.converged, message, error=ConvergenceError, **figures)
