"""Further inversions that test the first: of a checkerboard, of the user's own model, and with other smoothings."""

import dataclasses
from typing import Any

import jax
import numpy as np
import xarray as xr

from ... import eikonal
from ..._exceptions import InputError
from ...grid import Grid
from .._domain._given import at_nodes, check_speeds, given_velocities, in_units
from .._fit._rounds import Fitter, State
from .._fit._stages import Stages
from .._setup import Setup
from .._unknowns._anisotropy import STRONGEST
from .._unknowns._velocity import bounds_for
from ._resolution import Fields, fields_of

_CELLS_PER_SQUARE = 6
_ROUNDS = 4
_SMOOTHINGS = (4, 16, 64), (1 / 4, 1 / 16)  # Each fit starts from the one before it.


@dataclasses.dataclass(frozen=True, eq=False)
class Rock:
    velocities: Fields  # By wave.
    anisotropy: Fields = dataclasses.field(default_factory=dict)
    radial: np.ndarray | None = None


def checkerboard_test(setup: Setup, stages: Stages, final: State) -> Fields:
    """Add a checkerboard to the final model. Each field's is shifted, to show any leak into the others."""
    domain, size = setup.domain, setup.options.checkerboard
    if size is True:
        axes, sides = Grid(domain.grid.shape).axes, [max(_CELLS_PER_SQUARE, n / 10) for n in domain.grid.shape]
    else:
        axes, sides = domain.grid.axes, np.ravel(size)[0] / domain.scales
        sides[domain.frame.vertical] = np.ravel(size)[-1]  # type: ignore[call-overload]

    def pattern(share: float, *shifted: int) -> np.ndarray:
        moved = [domain.frame.horizontal[k] for k in shifted]
        waves = [np.sin(np.pi * ((x - x[0]) / side + (k in moved) / 2)) for k, (x, side) in enumerate(zip(axes, sides))]
        if not domain.has_depth:
            waves[domain.frame.vertical][:] = 1
        return share * min(domain.heterogeneity / 2, 0.15) * np.prod(np.broadcast_arrays(*np.ix_(*waves)), axis=0)

    slowness = stages.fitter.objective.earth(final.parameters).smooth_slowness
    found = {
        wave: np.where(domain.ground, 1 / np.asarray(slowness[wave], float), x) for wave, x in domain.velocities.items()
    }
    factors = 1 + pattern(1), (1 + pattern(1)) / (1 + pattern(0.6, 0))
    true = Rock({wave: speed * factor for (wave, speed), factor in zip(found.items(), factors)})
    if setup.options.anisotropy:
        true = Rock(true.velocities, {"xi": pattern(0.4, 1), "eta": pattern(0.4, 0, 1)})
    if setup.options.radial_anisotropy:
        true = dataclasses.replace(true, radial=pattern(0.4, 0))
    return _recovered("checkerboard", setup, stages, final, found, true)


def rock_to_recover(setup: Setup) -> Rock:
    """The user's model on the grid."""
    domain, picks = setup.domain, setup.survey.picks
    if domain.layering is not None and domain.layering.interfaces:
        raise InputError("recover takes a smooth model, and cannot be combined with interfaces. Use checkerboard.")
    model = in_units(setup.options.recover, picks.length_unit, picks.time_unit)
    place = picks.axes, domain.grid.axes, domain.depth
    given, start = given_velocities(model, *place), domain.velocities
    first = next(iter(start.values()))
    velocities = {wave: given.get(wave, given["P"] * x / first) for wave, x in start.items()}
    check_speeds("recover", given["P"], float(np.median(first)), picks)
    names = [name for name in ("xi", "eta") if isinstance(model, xr.Dataset) and name in model]
    anisotropy = {name: np.clip(at_nodes(model[name], *place), -STRONGEST, STRONGEST) for name in names}
    has_radial = setup.options.radial_anisotropy and isinstance(model, xr.Dataset) and "radial_anisotropy" in model
    return Rock(velocities, anisotropy, at_nodes(model["radial_anisotropy"], *place) if has_radial else None)


def recovery_test(setup: Setup, stages: Stages, final: State, true: Rock) -> Fields:
    """Invert picks made in the user's model, from the same start as the real picks."""
    return _recovered("recovery", setup, stages, final, setup.domain.velocities, true)


def _recovered(name: str, setup: Setup, stages: Stages, final: State, background: Fields, true: Rock) -> Fields:
    """What was put in and what noisy picks on the survey's own paths bring back, as changes to the background."""
    domain, speeds = setup.domain, next(iter(true.velocities.values()))[setup.domain.ground]
    low, high = bounds_for(domain, setup.options)
    options = dataclasses.replace(setup.options, bounds=(min(low, speeds.min()) / 1.2, max(high, speeds.max()) * 1.2))

    def fitter_in(rock: Rock, observed: np.ndarray) -> Fitter:
        changed: dict[str, Any] = {"options": options, "survey": setup.survey.with_times(observed)}
        changed["domain"] = dataclasses.replace(domain, velocities=rock.velocities)
        changed["radial"] = rock.radial
        if rock.anisotropy:
            parts = (rock.anisotropy.get(part, np.zeros(domain.grid.shape)) for part in ("xi", "eta"))
            changed["anisotropy"] = eikonal.Anisotropy(*parts)
        return dataclasses.replace(stages.fitter, objective=dataclasses.replace(setup, **changed).objective())

    def fields(fitter: Fitter, parameters: np.ndarray) -> Fields:
        return fields_of(jax.device_get(fitter.objective.earth(parameters)), domain.ground)

    start = np.where(stages.fitter.objective.is_term, final.parameters, 0)
    noise = np.random.default_rng(options.seed).normal(0, setup.classes.errors(final.laws))
    maker = fitter_in(true, setup.survey.observed)
    fitter = fitter_in(Rock(background), maker.predicted(start) + noise)
    state = final._replace(parameters=start, predicted=fitter.predicted(start))
    state = stages.aside(fitter).tune(state, True, _ROUNDS, name)
    before, maps = fields(fitter, start), {}
    for label, after in (("true", fields(maker, start)), ("recovered", fields(fitter, state.parameters))):
        for ending, level in before.items():
            change = after[ending] - level
            maps[f"{name}_{label}{ending}"] = change if ending in ("_xi", "_eta", "_radial") else np.expm1(change)
    return maps


def trade_off(setup: Setup, stages: Stages, judged: State) -> list[dict[str, float | None]]:
    """Fit again under stiffer and looser priors, without the held-back picks."""
    fitter, ground, held = stages.fitter, setup.domain.ground, setup.held_back
    objective, errors = fitter.objective, setup.classes.errors(judged.laws)
    is_field = np.array([block.owner is None for block in objective.blocks])
    start = fields_of(objective.earth(0 * judged.parameters), ground)[""]

    def point(smoothing: float, state: State) -> dict[str, float | None]:
        residual = setup.survey.observed - state.predicted
        change = (fields_of(objective.earth(state.parameters), ground)[""] - start)[ground]
        sizes = {"rms": residual[~held], "held_back_rms": residual[held], "model_rms": change}
        found = {name: float(np.sqrt(np.mean(x**2))) if len(x) else None for name, x in sizes.items()}
        return {"smoothing": smoothing, "chi_squared": float(np.mean((residual / errors)[~held] ** 2)), **found}

    points = {1.0: point(1.0, judged)}
    for smoothings in _SMOOTHINGS:
        state = judged
        for smoothing in smoothings:
            deviations = judged.deviations / np.where(is_field, np.sqrt(smoothing), 1)
            state = state._replace(deviations=deviations, damping=np.ones(()))
            state = stages.aside(fitter).fit(f"smoothing × {smoothing:.2g}", state, ~held, 3)
            points[smoothing] = point(smoothing, state)
    return [points[smoothing] for smoothing in sorted(points)]
