"""An inversion's result: its model, residuals and summary."""

import time
import warnings
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
import xarray as xr

from ..._backend import choose_engine, device_name
from ...formats.internal import count_faults, in_words
from ...grid import Grid
from .._data._survey import robust_deviation
from .._earth import Earth, polarised
from .._fit._objective import Objective
from .._fit._rounds import State
from .._fit._stages import Progress, Stages
from .._frame import AnyGrid
from .._result import Result
from .._setup import Setup
from .._unknowns._origin_times import ORIGIN_TIMES
from .._unknowns._velocity import bounds_for
from . import _doubts, _strata, _surface_waves
from ._catalogue import tables
from ._layers import layers
from ._posterior import Posterior
from ._resolution import Fields, resolutions, spreads

_OUTLIER = 6  # Standard errors, and as many robust standard deviations of the final residuals.
_MOST_OUTLIERS_LISTED = 20
_SAMPLES_OF_LAYERS = 32


class Outcome(NamedTuple):
    start: State
    judged: State  # The last that the held-back picks had no part in.
    final: State


def describe(setup: Setup) -> list[str]:
    """The choices made before the fit, in words."""
    survey, domain, unit = setup.survey, setup.domain, setup.survey.picks.length_unit
    speed, lines = f"{unit}/{survey.picks.time_unit}", list(survey.picks.notes)
    left_out = f" Left out: {in_words(survey.fault)}." if (survey.fault != "").any() else ""
    lines.append(f"Using {len(survey.first):,} of {len(survey.picks):,} picks.{left_out}")
    axes, grid = _model_axes(setup)
    spans = ", ".join(f"{name} {x[0]:.7g} to {x[-1]:.7g}" for name, x in zip(axes, grid.axes))
    nodes, finest = " x ".join(map(str, grid.shape)), "" if grid.is_uniform else " at the finest"
    tall = f" and {domain.cell[1]:.3g} {unit} tall{finest}" * domain.has_depth
    lines.append(f"Grid: {nodes} nodes, {domain.cell[0]:.3g} {unit} wide{tall}; {spans}.")
    for name, wave in setup.waves.items():
        end = "receivers" if wave.from_receivers else "sources"
        lines.append(f"{name} times: {len(wave.starts):,} solves of order {domain.order}, from the {end}.")
    lines += _strata.describe(setup) + _surface_waves.describe(setup)
    start = f"{domain.profile.speeds[0]:.4g} {speed} at the top, levelling off at {domain.profile.speeds[-1]:.4g}"
    if setup.options.model is not None:
        start = "the given model"
    elif not domain.has_depth:
        start = "each period's mean speed"
    elif setup.fixed_rock:
        start = "layers fitted to the picks"
    low, high = bounds_for(domain, setup.options)
    lines.append(f"Start: {start}. Bounds: {low:.3g} to {high:.3g} {speed}.")
    return lines


def _model_axes(setup: Setup) -> tuple[tuple[str, ...], AnyGrid]:
    """Their names, and the grid. Those of maps are horizontal."""
    names, grid, kept = setup.survey.picks.axes, setup.domain.grid, setup.domain.frame.horizontal
    if setup.domain.has_depth:
        return names, grid
    return tuple(names[axis] for axis in kept), Grid.from_axes(*(grid.axes[axis] for axis in kept))


def without_noise(objective: Objective, state: State) -> State:
    """With the times that its Earth predicts."""
    noise = sum(unknown.noise(objective.split(state.parameters)) for unknown in objective.unknowns)
    per_arrival = np.broadcast_to(noise, len(objective.survey.arrivals))
    return state._replace(predicted=state.predicted - objective.survey.combine(per_arrival))


def build_result(
    setup: Setup, stages: Stages, outcome: Outcome, begin: float, maps: Fields, entries: dict[str, Any]
) -> Result:
    """Further `maps` go into the model, and further `entries` into the summary."""
    final, survey, domain, options = outcome.final, setup.survey, setup.domain, setup.options
    objective, samples = stages.fitter.objective, options.spread or _SAMPLES_OF_LAYERS * options.layered
    posterior = Posterior.of(stages, final, samples)
    outcome = Outcome(*(without_noise(objective, state) for state in outcome))
    final = outcome.final
    stages.report(Progress(stage="rays"))
    earth = objective.earth(final.parameters)
    rays = [data.rays(earth, domain, options.seed) for data in objective.rough.data]
    maps = {"coverage": np.sum([each.coverage for each in rays], 0), **maps}
    maps |= resolutions(posterior, domain, maps["coverage"]) if not setup.fixed_rock else {}
    maps |= spreads(posterior, domain) if samples else {}
    model = _dataset(setup, jax.device_get(objective.earth(outcome.start.parameters)), jax.device_get(earth), maps)
    model = model.assign(_strata.surfaces(setup, earth, posterior if samples else None))

    # The start is reported as the catalogue has it, with no change to the origin times.
    origins = objective.split(outcome.start.parameters).get(ORIGIN_TIMES, np.zeros(len(survey.sources)))
    first_residual = survey.observed - outcome.start.predicted
    table = _residual_table(setup, final, first_residual + survey.combine(origins[survey.arrivals[:, 1]]))
    doubts = _doubts.of_fit(setup, earth, maps["coverage"], table, first_residual, max(each.on_floor for each in rays))
    if not posterior.converged:
        doubts.append("The posterior's samples did not converge, so the error bars are too large. Allow more steps.")
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=3)
    summary = _summary(setup, stages, outcome, table) | {"warnings": doubts + _doubts.of_picks(survey.picks)}
    events, stations = tables(setup, posterior, survey.observed - final.predicted)
    summary |= entries | {"seconds": time.perf_counter() - begin}
    in_layers, by_period = layers(model, domain) if options.layered else None, None
    if rays[-1].by_period is not None:
        model, by_period = _surface_waves.model_and_maps(setup, model, rays[-1].by_period)
    velocity = model["velocity" if "velocity" in model else "velocity_s"].to_numpy().copy()
    found = velocity, summary, table, events, stations, [ray for each in rays for ray in each.sample]
    return Result(_model_axes(setup)[1], *found, stages.history, survey.picks, model, in_layers, by_period)


def _dataset(setup: Setup, start: Earth, earth: Earth, extras: dict[str, np.ndarray]) -> xr.Dataset:
    picks, domain, (first, *others) = setup.survey.picks, setup.domain, setup.domain.velocities
    speed = f"{picks.length_unit}/{picks.time_unit}"
    fields: dict[str, Any] = {"velocity": (1 / earth.slowness[first], speed)}
    fields["start_velocity"] = 1 / start.slowness[first], speed
    if others:
        fields["velocity_s"] = 1 / earth.slowness["S"], speed
        fields["vp_vs"] = fields["velocity"][0] * np.where(domain.ground, earth.slowness["S"], 1), "1"
    if earth.anisotropy is not None:
        fields |= {"xi": (earth.anisotropy.xi, "1"), "eta": (earth.anisotropy.eta, "1")}
    if earth.radial is not None:
        vsv, vsh = polarised(1 / earth.slowness["S"], earth.radial, np)
        fields |= {"velocity_sv": (vsv, speed), "velocity_sh": (vsh, speed), "radial_anisotropy": (earth.radial, "1")}
    fields |= {name: (values, picks.length_unit if name == "coverage" else "1") for name, values in extras.items()}
    units = {"latitude": "degrees_north", "longitude": "degrees_east"}
    coordinates = {
        name: (name, x, {"units": units.get(name, picks.length_unit)}) for name, x in zip(picks.axes, domain.grid.axes)
    }
    coordinates[picks.axes[domain.frame.vertical]][2]["positive"] = "down" if domain.frame.down > 0 else "up"
    variables = {
        name: (picks.axes, np.where(domain.ground, values, 0 if name == "coverage" else np.nan), {"units": unit})
        for name, (values, unit) in fields.items()
    }
    return xr.Dataset(variables, coordinates, {"wave": first})


def _residual_table(setup: Setup, final: State, start_residual: np.ndarray) -> pd.DataFrame:
    survey, picks, classes = setup.survey, setup.survey.picks, setup.classes
    table = picks.table[["file", "line"]].copy()
    for end in ("source", "receiver", "other_source", "other_receiver"):
        names, rows = getattr(picks, f"{end.removeprefix('other_')}s")["name"].to_numpy(object), picks.table[end]
        if (rows >= 0).any():
            table[end] = np.where(rows >= 0, names[rows], "")
    residual, errors = survey.observed - final.predicted, classes.errors(final.laws)
    used = {
        "distance": survey.distance[survey.first],
        "predicted": final.predicted,
        "residual": residual,
        "start_residual": start_residual,
        "error": np.where(classes.law % 2, classes.base, errors),
        "class": np.array(classes.names, object)[classes.law // 2],
        "share": np.where(setup.held_back, "held back", "fitted"),
    }
    outlier = np.abs(residual / errors) > _OUTLIER * max(1, robust_deviation(residual / errors))
    labels = [name for name in ("phase", "period", "kind", "mode") if name in picks.table]
    table = table.assign(**picks.table[labels], observed=picks.table["time"])
    table = table.join(pd.DataFrame(used, survey.table.index))
    return table.assign(outlier=table.index.isin(survey.table.index[outlier]), left_out=survey.fault)


def _misfit(residual: np.ndarray) -> dict[str, Any]:
    if not len(residual):
        return {"picks": 0, "rms": None, "median_abs": None}
    rms, median = np.sqrt(np.mean(residual**2)), np.median(np.abs(residual))
    return {"picks": len(residual), "rms": float(rms), "median_abs": float(median)}


def _summary(setup: Setup, stages: Stages, outcome: Outcome, table: pd.DataFrame) -> dict[str, Any]:
    survey, (axes, grid), classes, final = setup.survey, _model_axes(setup), setup.classes, outcome.final
    used, outliers = table[table["left_out"] == ""], table[table["outlier"]]
    start, residual, errors = used["start_residual"].to_numpy(), used["residual"].to_numpy(), classes.errors(final.laws)
    worst = outliers.loc[outliers["residual"].abs().nlargest(_MOST_OUTLIERS_LISTED).index]
    laws = {"error": errors, "growth": final.laws[classes.law - classes.law % 2, 1]}
    unseen, by_class = survey.observed - outcome.judged.predicted, {}
    for name in dict.fromkeys(classes.names):
        mine = (used["class"] == name).to_numpy()
        by_class[name] = _misfit(residual[mine]) | {key: float(np.median(x[mine])) for key, x in laws.items()}
        by_class[name]["held_back"] = _misfit(unseen[mine & setup.held_back])
    priors = [
        (block, size) for block, size in zip(stages.fitter.objective.blocks, final.deviations) if not block.is_free
    ]
    of_velocity = np.array([(block.deviation, size) for block, size in priors if block.name.startswith("velocity")])
    first, deviation = np.linalg.norm(of_velocity.reshape(-1, 2), axis=0).tolist()
    return {
        "format_version": 1,
        "device": device_name(setup.options.devices),
        "backend": choose_engine(setup.options.backend, setup.options.devices, on_cpu="native"),
        "picks_read": len(survey.picks),
        "picks_used": len(survey.first),
        "left_out": count_faults(survey.fault),
        "time_unit": survey.picks.time_unit,
        "length_unit": survey.picks.length_unit,
        "start": _misfit(start),
        "final": _misfit(residual),
        "held_back": _misfit(unseen[setup.held_back]),
        "held_back_at_start": _misfit(start[setup.held_back]),
        "classes": by_class,
        "chi_squared": float(np.mean((residual / used["error"]) ** 2)),
        "outliers": {
            "count": len(outliers),
            "worst": worst[["file", "line", "source", "receiver", "observed", "predicted"]].to_dict("records"),
        },
        "grid": {
            "axes": axes,
            "shape": grid.shape,
            "origin": grid.origin,
            "spacing": [float(np.diff(x).min()) for x in grid.axes],
            "even": grid.is_uniform,
        },
        "solves": setup.solves,
        "order": setup.domain.order,
        "smoothing": None if setup.fixed_rock else setup.options.smoothing or (first / deviation) ** 2,
        "error": next(iter(by_class.values()))["error"],
        "errors_estimated": bool(np.isfinite(classes.least[::2]).any()),
        "relocated": bool(setup.options.relocate),
        "reference_station": None if setup.reference is None else survey.picks.receivers["name"].iloc[setup.reference],
        "deviation": deviation,
        "priors": {block.name: float(size) for block, size in priors},
        "bounds": bounds_for(setup.domain, setup.options),
        "choices": describe(setup),
    }
