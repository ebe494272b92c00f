"""What a result says of surface waves: the choices made for them, and their maps by period."""

import numpy as np
import xarray as xr

from .._setup import Setup
from .._surface_waves._columns import Columns
from .._surface_waves._waves import SurfaceWave

_OF_S_ALONE = {"velocity": "velocity_s", "start_velocity": "start_velocity_s"}


def describe(setup: Setup) -> list[str]:
    data, waves, picks = setup.surface_arrivals, setup.survey.surface_waves, setup.survey.picks
    if data is None:
        return []
    lines = []
    for branch, numbers in _branches(waves).items():
        first, last = (waves[k].period for k in (numbers[0], numbers[-1]))
        periods = (
            f"{len(numbers)} periods from {first:.4g} to {last:.4g}" if last > first else f"a period of {first:.4g}"
        )
        lines.append(f"{_title(*branch)}: {periods} {picks.time_unit}.")
    ground = "" if data.relief is None else ", which follow the stations' relief"
    nodes = " x ".join(map(str, data.paths.grid.shape))
    lines.append(f"Surface waves: {data.paths.solves:,} solves on maps of {nodes} nodes{ground}.")
    if isinstance(data.maker, Columns):
        tied = "The density follows" if "P" in setup.domain.velocities else "Vp and the density follow"
        lines.append(f"Dispersion: in {len(data.maker.curves.thickness)} layers. {tied} Vs by {data.maker.rock}.")
    return lines


def model_and_maps(setup: Setup, model: xr.Dataset, by_period: dict[str, np.ndarray]) -> tuple[xr.Dataset, xr.Dataset]:
    """The model as a survey with surface waves names it, and their maps. With no depth, those are the model."""
    domain, waves, axes = setup.domain, setup.survey.surface_waves, setup.survey.picks.axes
    vertical = axes[domain.frame.vertical]
    if not domain.has_depth:
        maps = _along_period(model.drop_vars(vertical), vertical, waves)
        return maps, maps
    units = {"velocity": model["velocity"].attrs, "coverage": model["coverage"].attrs}
    fields = {name: (axes, values, units.get(name, {"units": "1"})) for name, values in by_period.items()}
    maps = _along_period(xr.Dataset(fields, model.drop_vars(vertical).coords), vertical, waves)
    if "P" not in domain.velocities:
        model = model.rename(_OF_S_ALONE)
        model = model.assign(spread_s=model["spread"]) if "spread" in model else model
    return model, maps


def _along_period(stack: xr.Dataset, rows: str, waves: tuple[SurfaceWave, ...]) -> xr.Dataset:
    """From a row for each wave. Branches after the first add their name to their fields', and are NaN if unmeasured."""
    parts = []
    for number, (branch, numbers) in enumerate(_branches(waves).items()):
        periods = "period", [waves[k].period for k in numbers], {"units": "s"}
        part = stack.isel({rows: numbers}).rename_dims({rows: "period"}).assign_coords(period=periods)
        ending = f"_{_title(*branch).lower().replace(',', '').replace(' ', '_')}" * (number > 0)
        parts.append(
            xr.Dataset({f"{name}{ending}": x.assign_attrs(branch=_title(*branch)) for name, x in part.items()})
        )
    return xr.merge(parts, join="outer", compat="equals").transpose("period", ...)


def _branches(waves: tuple[SurfaceWave, ...]) -> dict[tuple[str, int, str], list[int]]:
    """The numbers of each one's waves."""
    return {wave.branch: [k for k, other in enumerate(waves) if other.branch == wave.branch] for wave in waves}


def _title(name: str, mode: int, kind: str) -> str:
    return f"{name} {kind}" + f", mode {mode}" * (mode > 0)
