"""An inversion's loss, for a user's own optimiser."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .._status import Status, enforce
from ..formats import Picks
from ..grid import Grid, SphericalGrid
from ._fit._loss import misfit
from ._fit._objective import Forward
from ._fit._rounds import State
from ._invert import fit, stages_for
from ._options import Options, refuse, takes_options
from ._processes import placed
from ._setup import Setup
from ._unknowns._unknown import Values


class _Target(eqx.Module):
    forward: Forward
    deviations: Values
    prior_weights: Values
    first: Array
    second: Array
    observed: Array
    error: Array
    weight: Array

    def values(self, parameters: Values) -> Array:
        return jnp.concatenate([self.deviations[name] * parameters[name] for name, _ in self.forward.sizes])


class Problem:
    """An inversion's loss as a plain function, for any optimiser. Make one with `tomography.problem`.

    Attributes:
        grid: Where the model lies.
        start: The pytree of parameters for the starting model, or with `tune` the best. Any others are valid too.
        observed: The times of the picks that are used.
    """

    grid: Grid | SphericalGrid
    start: Values
    observed: np.ndarray

    def __init__(self, setup: Setup, tuned: State | None = None) -> None:
        survey, classes, objective = setup.survey, setup.classes, setup.objective()
        self.grid, self.observed = setup.domain.grid, survey.observed
        # A fit typically halves the misfit of a layered model, so that is the guess at the picks' error.
        is_guess = np.isfinite(classes.least[classes.law]) & (classes.law % 2 == 0)
        error = np.where(is_guess, setup.domain.misfit / 2, classes.base)
        sizes, start = np.array([block.deviation for block in objective.blocks]), objective.join({})
        if tuned is not None:
            error, sizes, start = classes.errors(tuned.laws), tuned.deviations, tuned.parameters
        self.start = placed(objective.split(start / objective.spread(sizes)), setup.options.devices)
        deviations = {block.name: np.array(size) for block, size in zip(objective.blocks, sizes)}
        prior_weights = {block.name: np.array(float(not block.is_free)) for block in objective.blocks}
        per_pick = survey.first.astype(np.int32), survey.second.astype(np.int32), self.observed, error, classes.weight
        target = _Target(objective.forward, deviations, prior_weights, *per_pick)  # type: ignore[arg-type]
        self._target = placed(target, setup.options.devices)

    def loss(self, parameters: Values) -> Array:
        """The robust misfit of all used picks at `parameters`, plus the prior's penalty; inf if a solve fails."""
        return _loss(self._target, parameters)

    def log_density(self, parameters: Values) -> Array:
        """Of the posterior at `parameters`, up to a constant. Priors are unit Gaussians; origin times have none."""
        return -self.loss(parameters)

    def predicted(self, parameters: Values) -> Array:
        """The times at `parameters`, with the shape of `observed`. A solve that fails raises its error."""
        times, status = _predicted(self._target, parameters)
        return enforce(status, times)

    def velocity(self, parameters: Values) -> Array:
        """At `parameters`: on the grid, and NaN in the air. With P and S picks, it is that of P."""
        return _velocity(self._target, parameters)


@jax.jit
def _predicted(target: _Target, parameters: Values) -> tuple[Array, Status]:
    times, status = target.forward.times(target.values(parameters))
    return times[target.first] - jnp.where(target.second >= 0, times[target.second], 0), status


@jax.jit
def _loss(target: _Target, parameters: Values) -> Array:
    times, status = _predicted(target, parameters)
    penalty = sum(target.prior_weights[name] * jnp.sum(x**2) for name, x in parameters.items()) / 2
    total = jnp.sum(target.weight * misfit((times - target.observed) / target.error, jnp)) + penalty
    return jnp.where(status.ok, total, jnp.inf)


@jax.jit
def _velocity(target: _Target, parameters: Values) -> Array:
    by_wave = target.forward.earth(target.values(parameters)).slowness
    slowness = by_wave[min(by_wave)]
    return jnp.where(slowness < jnp.inf, 1 / slowness, jnp.nan)


@takes_options
def problem(picks: Picks, *, tune: bool = False, **options: Any) -> Problem:
    """Set up an inversion as `invert` does, to drive it yourself.

    All usable picks are fitted. `smoothing` is 1, and `relocate` and `station_delays` are False, unless you set them.

    Args:
        picks: From `formats.read_picks`.
        tune: First estimate the priors and the errors as `invert` does, with its defaults, and start from the best fit.
        **options: Those of `Options`, but for the tests of a result; and without `tune`, those for the optimiser.

    Returns:
        The loss, its starting parameters, and the functions that turn parameters into times and a model.

    Raises:
        InputError: As `invert` does.
    """
    defaults: dict[str, Any] = {} if tune else {"relocate": False, "station_delays": False}
    chosen = Options(**defaults | options)
    unused = ["spread", "checkerboard", "recover", "trade_off", "reference_station"]
    refuse(chosen, unused + ["steps", "optimizer", "joint"] * (not tune), "on problem, which leaves the fit to you")
    setup = Setup.of(picks, chosen, hold_back=False)
    return Problem(setup, fit(setup, stages_for(setup, None, None)).final if tune else None)
