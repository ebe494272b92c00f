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
from ._minimize import Fit, PyTree, as_parameters, moved

_HALVINGS = 8


def gauss_newton(
    residuals: Callable[..., Any],
    start: PyTree,
    *,
    args: tuple[Any, ...] = (),
    steps: int = 10,
    inner_steps: int = 15,
    rtol: float = 1e-4,
    callback: Callable[[Fit], bool | None] | None = None,
) -> Fit:
    """Minimise half the sum of squares of `residuals(parameters, *args)`, by Gauss-Newton steps.

    Args:
        residuals: A function that returns a pytree of arrays, which includes any prior's terms. Where they are not
            finite, or a solver in it fails, the step is shortened.
        start: A pytree of float arrays.
        args: Data for the function. Calls with the same function and data of the same shapes share one compilation.
        steps: The most steps to take.
        inner_steps: The conjugate gradients for each step's linearised problem. Each costs a `jvp` and a `vjp`.
        rtol: It has converged when the linearised problem promises to lower the loss by less than this share. If no
            step helps before that, it stops with `converged=False`.
        callback: Called with the fit at the start and after every step. Return True to stop.

    Returns:
        The last fit. Its `parameters` have the structure of `start`.

    Raises:
        InputError: If the residuals are not finite at the start.
    """
    start = as_parameters(start)
    steps, inner_steps = whole("steps", steps, 0), whole("inner_steps", inner_steps, 1)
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
    best: PyTree,
    *,
    args: tuple[Any, ...] = (),
    prior_weight: float = 1.0,
    count: int = 16,
    inner_steps: int = 30,
    seed: int = 0,
) -> list[PyTree]:
    """Draw parameters from the posterior, linearised about the best fit.

    The loss must be `(|residuals(parameters, *args)|² + prior_weight |parameters|²) / 2`. Each draw starts as one from
    the prior, and conjugate gradients remove what the data rule out.

    Args:
        residuals: A function that returns a pytree of the data's residuals in standard errors, without the prior's.
        best: The parameters that minimise the loss, as a pytree of float arrays.
        args: Data for the function.
        prior_weight: 1 / the prior variance of each parameter.
        count: How many draws to make.
        inner_steps: The conjugate gradients for each draw. Too few overstate the spread.
        seed: For the random numbers.

    Returns:
        The draws, each with the structure of `best`.

    Raises:
        InputError: If `count` or `inner_steps` is not a positive whole number.
    """
    keys = jax.random.split(jax.random.key(seed), whole("count", count, 1))
    inner_steps = whole("inner_steps", inner_steps, 1)
    return [_draw(residuals, as_parameters(best), args, jnp.asarray(prior_weight), key, inner_steps) for key in keys]


@eqx.filter_jit
def _half_square(residuals: Callable[..., Any], parameters: PyTree, args: tuple[Any, ...]) -> Array:
    return jnp.sum(ravel_pytree(residuals(parameters, *args))[0] ** 2) / 2


@eqx.filter_jit
def _newton_direction(
    residuals: Callable[..., Any], parameters: PyTree, args: tuple[Any, ...], steps: int
) -> tuple[PyTree, Array]:
    """The step, and the share of the loss that it should remove: 0 if rounding hides it, and NaN with no Jacobian."""
    flat, unravel = ravel_pytree(parameters)
    values, jacobian = jax.linearize(lambda x: ravel_pytree(residuals(unravel(x), *args))[0], flat)
    step, left = _least_squares(jacobian, -values, flat, 0.0, steps)
    promise = 1 - jnp.sum(left**2) / jnp.sum(values**2)
    eps = jnp.finfo(flat.dtype).eps
    hidden = (promise < 16 * eps) | (jnp.linalg.norm(step) <= 16 * eps * jnp.linalg.norm(flat))
    return unravel(step), jnp.where(jnp.isfinite(left).all(), jnp.where(hidden, 0, promise), jnp.nan)


@eqx.filter_jit
def _draw(
    residuals: Callable[..., Any], best: PyTree, args: tuple[Any, ...], weight: Array, key: Array, steps: int
) -> PyTree:
    flat, unravel = ravel_pytree(best)
    values, jacobian = jax.linearize(lambda x: ravel_pytree(residuals(unravel(x), *args))[0], flat)
    keys = jax.random.split(key)
    weight = weight.astype(flat.dtype)
    prior = jax.random.normal(keys[0], flat.shape, flat.dtype) / jnp.sqrt(weight)
    noise = jax.random.normal(keys[1], values.shape, values.dtype)
    return unravel(flat + prior + _least_squares(jacobian, noise - jacobian(prior), flat, weight, steps)[0])


def _least_squares(
    jacobian: Callable[[Array], Array], target: Array, like: Array, damping: float | Array, steps: int
) -> tuple[Array, Array]:
    """The x that minimises |target - J x|² + damping |x|², by conjugate gradients (CGLS); and target - J x."""
    transposed = jax.linear_transpose(jacobian, like)

    def step(_: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        x, left, direction, last_size = carry
        descent = transposed(left)[0] - damping * x
        size = jnp.sum(descent**2)
        direction = descent + _ratio(size, last_size) * direction
        image = jacobian(direction)
        length = _ratio(jnp.sum(descent * direction), jnp.sum(image**2) + damping * jnp.sum(direction**2))
        return x + length * direction, left - length * image, direction, size

    zero = jnp.zeros_like(like)
    return lax.fori_loop(0, steps, step, (zero, target, zero, jnp.zeros((), like.dtype)))[:2]


def _ratio(a: Array, b: Array) -> Array:
    return jnp.where(b > 0, a / b, 0)
