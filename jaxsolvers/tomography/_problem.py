"""An inversion's loss, for a user's own optimiser."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from .._status import enforce
from ..formats import Picks
from ..grid import Grid, SphericalGrid
from ._forward import Parameters
from ._locate import locate
from ._loss import loss, prediction
from ._options import Options, refuse
from ._setup import Setup
from ._survey import Survey


class Problem:
    """An inversion's loss as a plain function, for any optimiser. Make one with `tomography.problem`.

    Attributes:
        grid: Where the model lies.
        start: The pytree of parameters that gives the starting model. Any other values are valid too.
        observed: The times of the picks that are used.
    """

    grid: Grid | SphericalGrid
    start: Parameters
    observed: np.ndarray

    def __init__(self, setup: Setup) -> None:
        self.grid = setup.domain.grid
        self.start = setup.zeros()
        self.observed = setup.survey.observed
        self._forward = setup.forward
        self._target = setup.target(True, setup.options.smoothing or 1.0, setup.error, 1.0)

    def loss(self, parameters: Parameters) -> Array:
        """The robust misfit of all used picks, plus the prior's penalty. It is inf if a solve fails."""
        return _loss(parameters, self._forward, self._target)[0]

    def predicted(self, parameters: Parameters) -> Array:
        """The times that match `observed`."""
        times, status = prediction(parameters, self._forward)
        return enforce(status, times)

    def velocity(self, parameters: Parameters) -> Array:
        """On the grid, and NaN in the air. With P and S picks, it is that of P."""
        model = self._forward.model
        return jnp.where(model.ground, 1 / model.slownesses(parameters["model"])[0], jnp.nan)


_loss = eqx.filter_jit(loss)


def problem(picks: Picks, **options: Any) -> Problem:
    """Set up an inversion as `invert` does, to drive it yourself. The keywords are those of `Options`.

    All usable picks are fitted. Nothing is tuned: `smoothing` is 1 and `relocate` False unless you set them.
    """
    chosen = Options(**{"relocate": False, **options})
    refuse(chosen, ("spread", "checkerboard", "steps", "optimizer", "joint"), "on problem, which leaves the fit to you")
    survey = Survey.of(locate(picks, model=chosen.model))
    return Problem(Setup.of(survey, chosen, np.ones(len(survey.first), bool)))
