"""How much of the model the picks determine."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .. import inverse
from ._forward import Forward, Parameters, fields
from ._loss import Target, data_residuals
from ._processes import agreed
from ._stages import Progress, Stage, Stages
from ._synthetic import checkerboard

_CELLS_PER_SQUARE = 6


def checkerboard_test(stages: Stages, final: Stage, target: Target) -> dict[str, np.ndarray]:
    """Add a checkerboard to the final model, make noisy picks in it on the survey's own paths, and invert those."""
    setup = stages.setup
    forward, grid = setup.forward, setup.domain.grid
    size = [step * max(_CELLS_PER_SQUARE, n / 10) for step, n in zip(grid.spacing, grid.shape)]
    pattern = checkerboard(grid, size, amplitude=min(setup.choices.deviation / 2, 0.15))
    found = np.log(np.asarray(fields(forward.model, final.parameters["model"])[0][0]))
    background = np.where(setup.domain.ground, found, forward.model.log_slowness)
    low, high = np.asarray(forward.model.log_bounds)

    def over(log_slowness: np.ndarray) -> Forward:
        inside = jax.device_put(np.clip(log_slowness, low + 1e-3, high - 1e-3))
        return setup.placed(dataclasses.replace(forward, model=dataclasses.replace(forward.model, log_slowness=inside)))

    start = setup.placed({**final.parameters, "model": setup.zeros()["model"]})
    truth = stages.fit("checkerboard times", start, target, effort=0, forward=over(background - np.log1p(pattern)))
    noise = np.random.default_rng(setup.options.seed).normal(0, np.asarray(target.error))
    synthetic = setup.placed(dataclasses.replace(target, observed=jax.device_put(truth.predicted + noise)))
    test = stages.fit("checkerboard", start, synthetic, effort=2, forward=over(background))
    recovered = np.exp(background) / np.asarray(fields(over(background).model, test.parameters["model"])[0][0]) - 1
    return {"checkerboard_true": pattern, "checkerboard_recovered": recovered}


def posterior_spread(stages: Stages, final: Stage, target: Target) -> dict[str, np.ndarray]:
    """The standard deviation of ln(velocity), with the hypocentres held fixed."""
    setup, best = stages.setup, final.parameters["model"]
    stages.report(Progress(stage="posterior spread"))
    samples = inverse.posterior_samples(
        _model_residuals,
        best,
        args=(final.parameters, setup.forward, target),
        prior_weight=float(target.smoothing),
        count=setup.options.spread,
        seed=setup.options.seed,
    )

    def log_slowness(model: Any) -> Array:
        return jnp.log(jnp.where(setup.domain.ground, setup.forward.model.slownesses(model)[0], 1))

    _, linear = jax.linearize(log_slowness, best)
    squares = sum(np.asarray(linear(jax.tree.map(jnp.subtract, sample, best))) ** 2 for sample in samples)
    return {"spread": np.sqrt(squares / len(samples))}


def _model_residuals(model: Any, parameters: Parameters, forward: Forward, target: Target) -> Array:
    predicted, _ = forward.predict({**parameters, "model": agreed(model, forward.devices)})
    return data_residuals(agreed(predicted, forward.devices), target)
