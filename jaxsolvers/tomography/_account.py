"""An inversion's account of itself: its model, residuals, summary and warnings."""

import dataclasses
import time
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jax import Array

from .._backend import choose_engine, device_name
from ..formats._usable import count_faults, in_words
from . import _forward
from ._coverage import trace_rays
from ._forward import Forward, Parameters
from ._hypocentres import catalogue, covariances
from ._loss import CORNER
from ._result import Result
from ._setup import Setup
from ._stages import Progress, Stage, Stages
from ._survey import HELD_BACK, robust_deviation

_OUTLIER = 6  # Robust standard deviations of the final residuals, and as many standard errors.
_MOST_OUTLIERS_LISTED = 20


@dataclasses.dataclass(frozen=True, eq=False)
class Outcome:
    share: np.ndarray
    start: Stage
    before_all_picks: Stage | None
    final: Stage
    smoothing: float | None
    error: float
    damping: float | None  # Of the hypocentres, if they were moved.
    trials: list[dict[str, Any]]


def describe(setup: Setup) -> list[str]:
    """The choices made before the fit, in words."""
    survey, domain, unit = setup.survey, setup.domain, setup.survey.picks.length_unit
    speed, gradient, lines = f"{unit}/{survey.picks.time_unit}", domain.gradient, list(survey.picks.notes)
    left_out = f" Left out: {in_words(survey.fault)}." if (survey.fault != "").any() else ""
    lines.append(f"Using {len(survey.first):,} of {len(survey.picks):,} picks.{left_out}")
    spans = ", ".join(f"{name} {x[0]:.7g} to {x[-1]:.7g}" for name, x in zip(survey.picks.axes, domain.grid.axes))
    nodes = " x ".join(map(str, domain.grid.shape))
    lines.append(
        f"Grid: {nodes} nodes, {domain.cell[0]:.3g} {unit} wide and {domain.cell[1]:.3g} {unit} tall; {spans}."
    )
    for name, wave in zip(survey.waves, setup.forward.waves):
        end = "receivers" if wave.from_receivers else "sources"
        lines.append(f"{name} times: {len(wave.starts):,} solves, from the {end}.")
    start = f"{gradient.top:.4g} {speed} at the top, changing by {gradient.slope:.3g} per {unit} of depth"
    start = start if setup.options.model is None else "the given model"
    low, high = setup.choices.bounds
    lines.append(f"Start: {start}. Bounds: {low:.3g} to {high:.3g} {speed}.")
    return lines


def build_result(stages: Stages, outcome: Outcome, extras: dict[str, np.ndarray], begin: float) -> Result:
    setup, parameters = stages.setup, outcome.final.parameters
    stages.report(Progress(stage="rays"))
    coverage, rays, on_floor = trace_rays(setup, parameters)
    model = _dataset(setup, outcome, {"coverage": coverage, **extras})
    table = _residual_table(setup, outcome)
    events = _catalogue(setup, outcome) if outcome.damping else None
    summary = _summary(setup, outcome, table, _warnings(setup, model, table, on_floor))
    for warning in summary["warnings"]:
        warnings.warn(warning, stacklevel=3)
    stations = None
    if setup.forward.station_deviation is not None:
        delays = np.asarray(setup.forward.station_deviation) * np.asarray(parameters["model"]["stations"])
        stations = setup.survey.picks.receivers.assign(
            **{f"delay_{w.lower()}": d for w, d in zip(setup.survey.waves, delays)}
        )
    summary["seconds"] = time.perf_counter() - begin
    velocity = model["velocity"].to_numpy().copy()
    return Result(
        setup.domain.grid, velocity, summary, table, events, stations, rays, stages.history, setup.survey.picks, model
    )


def _dataset(setup: Setup, outcome: Outcome, extras: dict[str, np.ndarray]) -> xr.Dataset:
    picks, ground = setup.survey.picks, setup.domain.ground
    slownesses, anisotropy = jax.device_get(_forward.fields(setup.forward.model, outcome.final.parameters["model"]))
    start = np.asarray(_forward.fields(setup.forward.model, outcome.start.parameters["model"])[0][0])
    speed = f"{picks.length_unit}/{picks.time_unit}"
    fields = {"velocity": (1 / slownesses[0], speed), "start_velocity": (1 / start, speed)}
    if len(slownesses) == 2:
        fields["velocity_s"] = 1 / slownesses[1], speed
        fields["vp_vs"] = np.where(ground, slownesses[1], 1) / np.where(ground, slownesses[0], 1), "1"
    if anisotropy is not None:
        fields |= {"xi": (anisotropy.xi, "1"), "eta": (anisotropy.eta, "1")}
    fields |= {name: (values, picks.length_unit if name == "coverage" else "1") for name, values in extras.items()}
    units = {"latitude": "degrees_north", "longitude": "degrees_east"}
    coordinates = {
        name: (name, x, {"units": units.get(name, picks.length_unit)})
        for name, x in zip(picks.axes, setup.domain.grid.axes)
    }
    coordinates[picks.axes[setup.domain.vertical]][2]["positive"] = "down" if setup.survey.geographic else "up"
    variables = {
        name: (picks.axes, np.where(ground, values, 0 if name == "coverage" else np.nan), {"units": unit})
        for name, (values, unit) in fields.items()
    }
    return xr.Dataset(variables, coordinates, {"wave": setup.survey.waves[0]})


def _residual_table(setup: Setup, outcome: Outcome) -> pd.DataFrame:
    survey, picks = setup.survey, setup.survey.picks
    table = picks.table[["file", "line"]].copy()
    for end in ("source", "receiver", "other_source", "other_receiver"):
        names, rows = getattr(picks, f"{end.removeprefix('other_')}s")["name"].to_numpy(object), picks.table[end]
        if (rows >= 0).any():
            table[end] = np.where(rows >= 0, names[rows], "")
    residual, errors = survey.observed - outcome.final.predicted, setup.errors(outcome.error)
    used = {
        "distance": survey.distance[survey.first],
        "predicted": outcome.final.predicted,
        "residual": residual,
        "start_residual": survey.observed - outcome.start.predicted,
        "error": errors,
        "share": np.array(["fitted", "tuning", "held back"])[outcome.share],
    }
    outlier = np.abs(residual) > _OUTLIER * np.maximum(errors, robust_deviation(residual))
    table = table.assign(phase=picks.table["phase"], observed=picks.table["time"]).join(
        pd.DataFrame(used, survey.table.index)
    )
    return table.assign(outlier=table.index.isin(survey.table.index[outlier]), left_out=survey.fault)


def _summary(setup: Setup, outcome: Outcome, table: pd.DataFrame, cautions: list[str]) -> dict[str, Any]:
    survey, grid = setup.survey, setup.domain.grid

    def misfit(stage: Stage | None, chosen: Any = slice(None)) -> dict[str, Any]:
        if stage is None:
            return {"picks": 0, "rms": None, "median_abs": None}
        sizes = np.abs(stage.predicted - survey.observed)[chosen]
        return {"picks": len(sizes), "rms": float(np.sqrt(np.mean(sizes**2))), "median_abs": float(np.median(sizes))}

    held_back, outliers = outcome.share == HELD_BACK, table[table["outlier"]]
    worst = outliers.loc[outliers["residual"].abs().nlargest(_MOST_OUTLIERS_LISTED).index]
    return {
        "format_version": 1,
        "device": device_name(setup.options.devices),
        "backend": choose_engine(setup.options.backend, setup.options.devices, on_cpu="native"),
        "picks_read": len(survey.picks),
        "picks_used": len(survey.first),
        "left_out": count_faults(survey.fault),
        "time_unit": survey.picks.time_unit,
        "length_unit": survey.picks.length_unit,
        "start": misfit(outcome.start),
        "final": misfit(outcome.final),
        "held_back": misfit(outcome.before_all_picks, held_back),
        "held_back_at_start": misfit(outcome.before_all_picks and outcome.start, held_back),
        "chi_squared": float(np.nanmean((table["residual"] / table["error"]) ** 2)),
        "outliers": {
            "count": len(outliers),
            "worst": worst[["file", "line", "source", "receiver", "observed", "predicted"]].to_dict("records"),
        },
        "grid": {"axes": survey.picks.axes, "shape": grid.shape, "origin": grid.origin, "spacing": grid.spacing},
        "solves": sum(len(wave.starts) for wave in setup.forward.waves),
        "smoothing": outcome.smoothing,
        "error": outcome.error,
        "errors_estimated": setup.options.error is None and bool((setup.errors(0.0) == 0).any()),
        "relocated": outcome.damping is not None,
        "damping": outcome.damping,
        **dataclasses.asdict(setup.choices),
        "trials": outcome.trials,
        "choices": describe(setup),
        "warnings": cautions,
    }


def _warnings(setup: Setup, model: xr.Dataset, table: pd.DataFrame, on_floor: float) -> list[str]:
    found = []
    if on_floor > 0.005:
        found.append(
            f"{on_floor:.0%} of the rays touch the floor of the grid, which distorts the model. Set a greater depth."
        )
    low, high = setup.choices.bounds
    seen = model["velocity"].to_numpy()[model["coverage"].to_numpy() > 0]
    if np.count_nonzero((seen < 1.02 * low) | (seen > high / 1.02)) > 0.01 * len(seen):
        found.append(f"The model presses against its bounds of {low:.4g} and {high:.4g}.")
    if table["outlier"].any():
        worst = table.loc[table["residual"].abs().where(table["outlier"]).idxmax()]
        where = f"on line {worst['line']}" if worst["line"] else f"row {worst.name}"
        found.append(
            f"Outliers, which had little say in the model: {table['outlier'].sum():,}. The worst is {where}: "
            f"{worst['observed']:.4g} {setup.survey.picks.time_unit}, against a predicted {worst['predicted']:.4g}."
        )
    return found


@jax.jit
def events_and_slopes(forward: Forward, parameters: Parameters) -> tuple[Array, Array, Array]:
    """Each event's position and delay, and each arrival's derivatives by the shift of its event."""
    assert forward.hypocentres is not None
    shifts = forward.hypocentres.shifts(parameters["hypocentres"])
    # Each arrival depends on one event, so moving all events together gives every derivative.
    slopes = jax.jacfwd(lambda move: forward.arrival_times(parameters["model"], shifts + move)[0])
    return forward.hypocentres.positions(shifts), shifts[:, 3], slopes(jnp.zeros(4, shifts.dtype))


def _catalogue(setup: Setup, outcome: Outcome) -> pd.DataFrame:
    parameters = outcome.final.parameters
    hypocentres: Any = setup.forward.hypocentres
    positions, delays, slopes = (
        np.asarray(x, float) for x in events_and_slopes(setup.forward.with_fields(parameters), parameters)
    )
    errors = setup.errors(outcome.error)
    say = 1 / np.hypot(1, (outcome.final.predicted - setup.survey.observed) / errors / CORNER)
    deviation = np.asarray(hypocentres.deviation, float) / np.sqrt(outcome.damping or 1)
    covariance = covariances(setup.survey, slopes, setup.weights * say / errors**2, deviation)
    return catalogue(setup.survey, positions, delays, covariance)
