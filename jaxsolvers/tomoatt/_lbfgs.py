"""Steps of the model by L-BFGS. Its parameters pass through the smoother, so every change of the model is smooth."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .. import indexing, inverse
from ._descent import Descent
from ._project import State
from ._smoothing import Smoother
from ._times import Paths, Solved

_FIRST_CHANGE = 0.02


class _Objective(eqx.Module):
    paths: Paths
    smoother: Smoother
    start: Array  # The run's first model.
    departure: Array  # From that, when the parameters are zero: in ln(slowness), ξ and η.
    scale: Array
    hypocentres: Array
    first: Array
    second: Array
    target: Array  # The observed times, less the delays.
    weight: Array
    ramps: Array  # In residual, with shape (4, rows).
    penalty: Array
    lengths: Array  # In cells.

    def departure_at(self, parameters: Array) -> Array:
        return self.departure + self.scale * self.smoother(parameters, parameters)

    def model(self, departure: Array) -> Array:
        return (self.start + departure).at[0].set(self.start[0] * jnp.exp(departure[0]))


def _ramped_square(size: Array, ramps: Array) -> Array:
    """The integral of residual × ramp, so that the line search sees the function whose gradient it follows."""
    low, high, inner, outer = ramps
    along = jnp.minimum(jnp.maximum(size, low), high) - low
    slope = (along**3 / 3 + low * along**2 / 2) / jnp.where(high > low, high - low, 1)
    return inner * size**2 / 2 + (outer - inner) * (slope + (jnp.maximum(size, high) ** 2 - high**2) / 2)


def _loss(parameters: Array, objective: _Objective) -> tuple[Array, Any]:
    departure = objective.departure_at(parameters)
    model = objective.model(departure)
    times, (status, _) = objective.paths(jnp.concatenate([model, 0 * model[:1]]), objective.hypocentres)
    residuals = times[objective.first] - indexing.gather(times, objective.second, check=False) - objective.target
    misfit = (objective.weight * _ramped_square(jnp.abs(residuals), objective.ramps)).sum()
    roughness = jnp.zeros_like(departure)
    for axis, length in enumerate(objective.lengths, 1):
        mirrored = jnp.pad(departure, [(int(a == axis),) * 2 for a in range(4)], "edge")
        roughness += length**2 * jnp.diff(mirrored, 2, axis)
    penalty = objective.penalty * (departure**2 + roughness**2).sum(0).mean() / 2
    return jnp.where(status.ok, misfit + penalty, jnp.inf), (model, times)


class QuasiNewton(Descent):
    def advance(self, state: State, solved: Solved | None, steps: int) -> State:
        if self.settings["model_update.use_sta_correction"]:
            raise self.settings.error("model_update.use_sta_correction", "is not supported with optim_method 2.")
        if self.done == 0:
            self.project.warn(
                "With optim_method 2, regularization_weight multiplies the mean square over the nodes, so its scale "
                "may differ from TomoATT's, and kernels and fields are written only where L-BFGS starts."
            )
        solved = solved or self.solver.solve(state)
        residuals = self.misfit.residuals(solved.times, state)
        self.direction(state, solved, residuals, 0.0)
        objective = self._objective(state, solved, residuals)
        last = self.done + steps

        def record(fit: inverse.Fit) -> None:
            nonlocal state, solved
            assert solved is not None
            if len(fit.losses) > 1:
                model, times = map(np.asarray, fit.aux)
                change = np.abs(_departure(model, state.model)).max()
                self.results.before_step(self.done, self.total, state, solved)
                self.results.objective(
                    self.done, self.stage, self.misfit, self.misfit.residuals(solved.times, state), change
                )
                state = dataclasses.replace(state, model=model)
                solved = Solved(times, None, None, None)
                self.done += 1
                self.results.after_step(self.done, self.total, state)

        start = jnp.zeros(state.model.shape)
        inverse.minimize(_loss, start, args=(objective,), steps=steps, has_aux=True, callback=record)
        if self.done < last:
            self.project.warn(f"L-BFGS stopped after step {self.done}, since the objective no longer falls.")
            self.results.before_step(self.done, self.done + 1, state, solved)
        return state

    def _objective(self, state: State, solved: Solved, residuals: np.ndarray) -> _Objective:
        project, misfit, survey = self.project, self.misfit, self.project.survey
        # The first trial is a step of length one down the parameters' gradient.
        gradient = jnp.asarray(self.gradient(state, solved, residuals))
        (slope,) = jax.vjp(lambda p: self.smoother(p, p), gradient)[1](gradient)
        reach = float(jnp.abs(self.smoother(slope, slope)).max()) / (float(jnp.linalg.norm(slope)) or 1)
        ramps = np.array([misfit.ramps[kind][0] if kind in misfit.ramps else (0, 1, 1, 1) for kind in range(3)], float)
        section = "model_update.optim_method_1_2"
        arrays = (
            project.start.model,
            _departure(state.model, project.start.model),
            np.float64(_FIRST_CHANGE / (reach or 1)),
            self.solver.points(state),
            survey.first,
            survey.second,
            project.observed - survey.combine(project.delays(state)),
            misfit.path_weights(state),
            ramps[misfit.kind].T,
            np.float64(self.settings[f"{section}.regularization_weight"]),
            np.divide(self.settings[f"{section}.coefs_regulalization_rtp"], project.grid.spacing),
        )
        return _Objective(self.solver.paths, self.smoother, *map(jnp.asarray, arrays))


def _departure(model: np.ndarray, start: np.ndarray) -> np.ndarray:
    return np.concatenate([np.log(model[:1] / start[:1]), model[1:] - start[1:]])
