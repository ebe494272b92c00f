"""What follows from linearising residuals with `jvp` and `vjp`: Gauss-Newton steps, and the posterior's spread."""

import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from .._arguments import whole
from .._exceptions import InputError
from .._interrupt import awaited
from .._status import failures_noted
from ._minimize import Fit, as_parameters, moved

_HALVINGS = 8


def gauss_newton(
    residuals: Callable[..., Any],
    start: Any,
    *,
    args: tuple[Any, ...] = (),
    steps: int = 10,
    inner_steps: int = 15,
    rtol: float = 1e-4,
    callback: Callable[[Fit], bool | None] | None = None,
) -> Fit:
    """Minimise half the sum of squares of `residuals(parameters, *args)`, a pytree that includes any prior's terms.

    Each step solves the linearised problem by `inner_steps` conjugate gradients, each one `jvp` and one `vjp`.
    It has converged when the linearised problem promises to lower the loss by less than the share `rtol`. If no step
    helps before that, it stops with `converged=False`. The other arguments are as in `minimize`.
    """
    start, steps, inner_steps = as_parameters(start), whole("steps", steps, 0), whole("inner_steps", inner_steps, 1)
    fit = Fit(start, np.array([float(_half_square(residuals, start, args))]), None, converged=False)
    if not math.isfinite(fit.losses[0]):
        raise InputError("The residuals must be finite at the start.")
    while not (callback is not None and callback(fit)) and not fit.converged and len(fit.losses) <= steps:
        direction, promise = _newton_direction(residuals, fit.parameters, args, inner_steps)
        converged = bool(awaited(promise) <= rtol)
        for halving in range(_HALVINGS):
            trial = moved(fit.parameters, direction, 0.5**halving)
            with failures_noted() as failures:
                loss = float(_half_square(residuals, trial, args))
            if loss < fit.losses[-1] and not failures:
                fit = Fit(trial, np.append(fit.losses, loss), None, converged)
                break
        else:
            return Fit(fit.parameters, fit.losses, None, converged)
    return fit


def posterior_samples(
    residuals: Callable[..., Any],
    best: Any,
    *,
    args: tuple[Any, ...] = (),
    prior_weight: float = 1.0,
    count: int = 16,
    inner_steps: int = 30,
    seed: int = 0,
) -> list[Any]:
    """Draw parameters from the posterior, linearised about the `best` ones.

    The loss must be `(|residuals(parameters, *args)|² + prior_weight |parameters|²) / 2`, with the residuals in
    standard errors. Each draw starts as one from the prior, and conjugate gradients remove what the data rule out.
    So too few `inner_steps` overstate the spread.
    """
    keys = jax.random.split(jax.random.key(seed), whole("count", count, 1))
    inner_steps = whole("inner_steps", inner_steps, 1)
    return [_draw(residuals, as_parameters(best), args, jnp.asarray(prior_weight), key, inner_steps) for key in keys]


@eqx.filter_jit
def _half_square(residuals: Callable[..., Any], parameters: Any, args: tuple[Any, ...]) -> Array:
    return jnp.sum(ravel_pytree(residuals(parameters, *args))[0] ** 2) / 2


@eqx.filter_jit
def _newton_direction(
    residuals: Callable[..., Any], parameters: Any, args: tuple[Any, ...], steps: int
) -> tuple[Any, Array]:
    """The step, and the share of the loss that it should remove: 0 if rounding hides it, and NaN with no Jacobian."""
    flat, unravel = ravel_pytree(parameters)
    values, push = jax.linearize(lambda x: ravel_pytree(residuals(unravel(x), *args))[0], flat)
    step, left = _least_squares(push, -values, flat, 0.0, steps)
    promise = 1 - jnp.sum(left**2) / jnp.sum(values**2)
    eps = jnp.finfo(flat.dtype).eps
    hidden = (promise < 16 * eps) | (jnp.linalg.norm(step) <= 16 * eps * jnp.linalg.norm(flat))
    return unravel(step), jnp.where(jnp.isfinite(left).all(), jnp.where(hidden, 0, promise), jnp.nan)


@eqx.filter_jit
def _draw(
    residuals: Callable[..., Any], best: Any, args: tuple[Any, ...], weight: Array, key: Array, steps: int
) -> Any:
    flat, unravel = ravel_pytree(best)
    values, push = jax.linearize(lambda x: ravel_pytree(residuals(unravel(x), *args))[0], flat)
    keys, weight = jax.random.split(key), weight.astype(flat.dtype)
    prior = jax.random.normal(keys[0], flat.shape, flat.dtype) / jnp.sqrt(weight)
    noise = jax.random.normal(keys[1], values.shape, values.dtype)
    return unravel(flat + prior + _least_squares(push, noise - push(prior), flat, weight, steps)[0])


def _least_squares(
    push: Callable[[Array], Array], target: Array, like: Array, damping: Any, steps: int
) -> tuple[Array, Array]:
    """The x that minimises |target - push(x)|² + damping |x|², by conjugate gradients; and target - push(x)."""
    pull = jax.linear_transpose(push, like)

    def step(_: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        x, left, direction, last_size = carry
        descent = pull(left)[0] - damping * x
        size = jnp.sum(descent**2)
        direction = descent + _ratio(size, last_size) * direction
        image = push(direction)
        length = _ratio(jnp.sum(descent * direction), jnp.sum(image**2) + damping * jnp.sum(direction**2))
        return x + length * direction, left - length * image, direction, size

    zero = jnp.zeros_like(like)
    return lax.fori_loop(0, steps, step, (zero, target, zero, jnp.zeros((), like.dtype)))[:2]


def _ratio(a: Array, b: Array) -> Array:
    return jnp.where(b > 0, a / b, 0)
