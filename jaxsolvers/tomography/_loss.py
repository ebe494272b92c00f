"""How badly predicted times fit the picks, with the priors."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from .. import inverse
from .._status import Status
from ._forward import Forward, Parameters
from ._processes import agreed

CORNER = 1.5  # In standard errors: where the misfit turns from quadratic to linear.


class Target(eqx.Module):
    """What one stage of a fit aims at. All of it is data, so that every stage shares one compilation."""

    observed: Array
    error: Array
    weight: Array  # 0 for picks that are kept out.
    smoothing: Array
    damping: Array  # The weight of the prior on hypocentres.
    free: dict[str, Array]  # Whether the model may move, and the hypocentres.


def _held(parameters: Parameters, target: Target) -> Parameters:
    def hold(name: str) -> Any:
        return jax.tree.map(lambda x: jnp.where(target.free[name], x, lax.stop_gradient(x)), parameters[name])

    return {name: hold(name) for name in parameters}


def data_residuals(predicted: Array, target: Target) -> Array:
    """Half their squares sum to the robust misfit."""
    scaled = (predicted - target.observed) / target.error
    # The misfit is r²/2 at first; dividing by that keeps this smooth through zero.
    safe = jnp.where(jnp.abs(scaled) > 1e-6, scaled, 1e-6)
    return scaled * jnp.sqrt(target.weight) * jnp.sqrt(2 * inverse.pseudo_huber(safe, corner=CORNER) / safe**2)


def _terms(parameters: Parameters, forward: Forward, target: Target) -> tuple[list[Array], Array]:
    parameters = _held(agreed(parameters, forward.devices), target)
    predicted, status = forward.predict(parameters)
    predicted = agreed(predicted, forward.devices)
    # A failed solve must look infinitely bad, not cheap.
    terms = [jnp.where(status.ok, data_residuals(predicted, target), jnp.inf)]
    terms += [jnp.sqrt(target.smoothing) * noise for noise in jax.tree.leaves(parameters["model"])]
    if forward.hypocentres is not None:
        shifts = forward.hypocentres.shifts(parameters["hypocentres"])
        terms.append(jnp.sqrt(target.damping) * shifts / forward.hypocentres.deviation)
    return terms, predicted


def residuals(parameters: Parameters, forward: Forward, target: Target) -> list[Array]:
    return _terms(parameters, forward, target)[0]


def loss(parameters: Parameters, forward: Forward, target: Target) -> tuple[Array, Array]:
    """The loss, and the predicted times. Why a solve failed is left to `prediction`, so as to compile less."""
    terms, predicted = _terms(parameters, forward, target)
    return jnp.stack([jnp.sum(term**2) for term in terms]).sum() / 2, predicted


@jax.jit
def prediction(parameters: Parameters, forward: Forward) -> tuple[Array, Status]:
    return forward.predict(parameters)
