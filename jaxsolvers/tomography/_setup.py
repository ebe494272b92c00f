"""An inversion set up from its picks: the grid, the start and the parameters."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jax import Array

from .._exceptions import InputError
from ..grid import Grid, SphericalGrid
from ._domain import Domain, choose_domain
from ._forward import Forward, Parameters, plan_waves
from ._hypocentres import build_hypocentres
from ._loss import Target
from ._model import ModelChoices, build_model
from ._options import Options, refuse
from ._processes import placed
from ._start import given_velocities, in_units
from ._survey import Survey, robust_deviation

_MOST_MISMATCH = 50  # A factor, between a given model and the picks. Beyond it, the units must differ.
_LEAST_RELATIVE_ERROR = 5e-4  # Of the median time. The solver's own error on a default grid is no smaller.


@dataclasses.dataclass(frozen=True, eq=False)
class Setup:
    options: Options
    survey: Survey
    domain: Domain
    choices: ModelChoices
    forward: Forward
    error: float  # Of picks that have none of their own.

    @staticmethod
    def of(survey: Survey, options: Options, fitted: np.ndarray, *, from_receivers: bool | None = None) -> "Setup":
        """Only the `fitted` picks' times have a say in the choices."""
        if options.relocate and not survey.geographic:
            raise InputError("relocate is for earthquakes, but these picks have shots at known positions.")
        if not survey.geographic:
            refuse(options, ("joint",), "on shots at known positions")
        if options.anisotropy and len(survey.picks.axes) == 2:
            raise InputError("anisotropy is azimuthal, so it needs a 3-D survey.")
        if not survey.table["weight"].gt(0).any():
            raise InputError("Every usable pick has a weight of zero.")
        relocating = survey.geographic and options.relocate is not False
        waves = plan_waves(survey, relocating, from_receivers)
        domain = choose_domain(survey, options, fitted, sum(len(wave.starts) for wave in waves))

        # A fit typically halves the misfit of a plain gradient, so that is the first guess at the picks' error.
        misfits, absolute = domain.gradient_times - survey.observed, survey.second < 0
        typical = fitted & absolute if (fitted & absolute).any() else fitted
        typical_time = float(np.median(survey.distance) / domain.gradient.velocity(np.median(domain.depth) / 2))
        misfit = max(robust_deviation(misfits[typical]), 2 * _LEAST_RELATIVE_ERROR * typical_time)
        model, choices = build_model(domain, _velocities(survey, domain, options), misfit / typical_time, options)

        grid, sources, receivers = _in_grid_frame(survey, domain)
        station_deviation = jax.device_put(np.asarray(misfit / 2)) if options.station_delays else None
        arrivals, first, second = (
            jax.device_put(x.astype(np.int32)) for x in (survey.arrivals, survey.first, survey.second)
        )
        forward = Forward(
            grid,
            Forward.solver_of(options),
            model,
            None,
            station_deviation,
            sources,
            receivers,
            waves,
            arrivals,
            first,
            second,
        )
        setup = Setup(options, survey, domain, choices, forward, options.error or misfit / 2)
        if relocating:
            precision = setup.weights * fitted / setup.errors(setup.error) ** 2
            hypocentres = build_hypocentres(survey, domain, precision, max(2 * misfit, 0.02 * typical_time))
            forward = dataclasses.replace(forward, hypocentres=hypocentres)
        return dataclasses.replace(setup, forward=setup.placed(forward))

    @property
    def weights(self) -> np.ndarray:
        given = self.survey.table["weight"].to_numpy(float)
        return given / np.median(given[given > 0])

    def errors(self, default: float) -> np.ndarray:
        own = self.survey.table["error"].to_numpy(float)
        return np.where(own > 0, own, default)

    def target(
        self, chosen: Any, smoothing: float, error: float, damping: float | None, *, model: bool = True
    ) -> Target:
        """Fit the `chosen` picks. With no `damping`, hypocentres stay where they are."""
        arrays = self.survey.observed, self.errors(error), self.weights * chosen, smoothing, damping or 1
        free = {"model": np.array(model), "hypocentres": np.array(damping is not None)}
        return self.placed(Target(*(np.asarray(x, float) for x in arrays), free))  # type: ignore[arg-type, call-arg]

    def zeros(self) -> Parameters:
        """The parameters of the start. `jnp.zeros` would compile a program for each shape."""
        return self.placed(
            jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), jax.eval_shape(Forward.zeros, self.forward))
        )

    def placed(self, tree: Any) -> Any:
        return placed(tree, self.options.devices)


def _velocities(survey: Survey, domain: Domain, options: Options) -> list[np.ndarray]:
    if options.model is None:
        given = {survey.waves[0]: domain.gradient.velocity(domain.depth)}
    else:
        model = in_units(options.model, survey.picks.length_unit, survey.picks.time_unit)
        given = given_velocities(model, survey.picks.axes, domain.grid.axes, domain.depth)
        typical, fitted = (
            float(np.median(v[domain.ground])) for v in (given["P"], domain.gradient.velocity(domain.depth))
        )
        if not 1 / _MOST_MISMATCH < typical / fitted < _MOST_MISMATCH:
            raise InputError(
                f"model has velocities near {typical:.4g}, but the picks suggest {fitted:.4g} "
                f"{survey.picks.length_unit}/{survey.picks.time_unit}. Give the model's unit, as in 'vp (km/s)'."
            )
    return [given[wave] if wave in given else given["P"] / domain.gradient.vp_vs for wave in survey.waves]


def _in_grid_frame(survey: Survey, domain: Domain) -> tuple[Grid | SphericalGrid, Array, Array]:
    """The grid and the points as the solver gets them. Map coordinates have too many digits for float32."""
    grid, origin = domain.grid, np.array(domain.grid.origin)
    frame, shift = (grid, 0 * origin) if survey.geographic else (Grid(grid.shape, grid.spacing), origin)
    points = []
    for column, coordinates in ((1, survey.sources), (2, survey.receivers)):
        # Those that no pick uses may be anywhere, or nowhere.
        used = np.isin(np.arange(len(coordinates)), survey.arrivals[:, column])
        points.append(jax.device_put(np.where(used[:, None], coordinates, origin) - shift))
    return frame, points[0], points[1]
