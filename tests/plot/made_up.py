"""Results of tomography that no inversion made: a slow blob in a layered Earth, and events on a dipping plane."""

import numpy as np
import pandas as pd
import xarray as xr

from jaxsolvers import Grid, SphericalGrid, formats, tomography

GEOGRAPHIC = ("depth", "latitude", "longitude")
KM_PER_DEGREE = 111.195
LATITUDE = 60.0  # Where a degree of longitude is half one of latitude.
BLOB = {"east": 10.0, "north": -5.0, "depth": 8.0}  # km from the middle.
# Every event has this ellipsoid, of (half-axis, azimuth, plunge), and has moved by this much.
ELLIPSOID = {"major": (0.9, 90.0, 30.0), "middle": (0.5, 270.0, 60.0), "minor": (0.2, 0.0, 0.0)}
SHIFT = {"shift_down": 1.0, "shift_north": -0.5, "shift_east": 2.0, "shift_time": 0.25}


def places(axes, east, north, depth, meridian=180.0):
    """From km. On the sphere, the middle is by default on the date line."""
    if axes == GEOGRAPHIC:
        return {
            "depth": depth,
            "latitude": LATITUDE + north / KM_PER_DEGREE,
            "longitude": meridian + 2 * east / KM_PER_DEGREE,
        }
    return {name: {"x": 500 + east, "y": 4000 + north, "z": -depth}[name] for name in axes}


def model(axes=GEOGRAPHIC, shape=(14, 21, 25), meridian=180.0):
    """On graded nodes. Resolution falls from 1 in the middle to 0 at 40 km from it, and for S at 20 km."""
    depth = 21 * np.linspace(0, 1, shape[0]) ** 1.3 - 1
    north, east = (40 * np.sinh(np.linspace(-1, 1, n)) / np.sinh(1) for n in shape[1:])
    depth, north, east = xr.DataArray(depth, dims="d"), xr.DataArray(north, dims="n"), xr.DataArray(east, dims="e")
    if len(axes) == 2:
        north = BLOB["north"]
    blob = np.exp(
        -(((east - BLOB["east"]) / 8) ** 2 + ((north - BLOB["north"]) / 8) ** 2 + ((depth - BLOB["depth"]) / 4) ** 2)
    )
    velocity, radius = (5 + 0.1 * depth) * (1 - 0.1 * blob), np.hypot(east, north) + 0 * depth
    fields = {
        "velocity": velocity.assign_attrs(units="km/s"),
        "velocity_s": (velocity / (1.75 + 0.1 * blob)).assign_attrs(units="km/s"),
        "vp_vs": 1.75 + 0.1 * blob,
        "coverage": 1.0 * (radius < 25),
        "resolution": np.maximum(1 - radius / 40, 0),
        "resolution_s": np.maximum(1 - radius / 20, 0),
    }
    coordinates = places(axes, east, north, depth, meridian)
    made = xr.Dataset(
        fields, {name: x.assign_attrs(units="km") if name in "xyz depth" else x for name, x in coordinates.items()}
    )
    return made.swap_dims({x.dims[0]: name for name, x in coordinates.items()}).transpose(*axes).sortby(list(axes))


def catalogue(axes=GEOGRAPHIC, count=21, meridian=180.0):
    """From 10 km west at a depth of 3 km to 10 km east at 13 km. The last was not relocated."""
    east = np.linspace(-10, 10, count)
    events = pd.DataFrame(
        {"name": [str(101 + k) for k in range(count)], **places(axes, east, 0 * east, 8 + east / 2, meridian)}
    )
    if axes == GEOGRAPHIC:
        events["longitude"] = (events["longitude"] + 180) % 360 - 180
    found = SHIFT | {
        "error_down": 0.3,
        "error_north": 0.1,
        "error_east": 0.4,
        "error_time": 0.05,
        "rms": 0.07,
        "gap": 95.0,
    }
    found |= {
        f"{axis}_{part}": x for axis, row in ELLIPSOID.items() for part, x in zip(("axis", "azimuth", "plunge"), row)
    }
    moved = np.arange(count) < count - 1
    times = pd.Timestamp("2024-03-05 10:00:59.99999") + pd.to_timedelta(np.arange(count), "min")
    events = events.assign(
        origin_time=times, magnitude=2.5, arrivals=5 * moved, arrivals_p=3 * moved, arrivals_s=2 * moved
    )
    return events.assign(relocated=moved, **{name: np.where(moved, x, np.nan) for name, x in found.items()})


def result(axes=GEOGRAPHIC, shape=(14, 21, 25), count=21, *, relocation=False, name="ST", note="A note."):
    made, events = model(axes, shape), catalogue(axes, count)
    east, north = np.array([[-15.0, 0, 15, 0], [0, 15, 1, -15]])
    stations = pd.DataFrame({"name": [f"{name}{k}" for k in range(4)], **places(axes, east, north, 0 * east)})
    source, receiver = np.indices((count - 1, 4)).reshape(2, -1)
    table = pd.DataFrame({"source": source, "receiver": receiver, "time": 2.0 + receiver})
    picks = formats.Picks(events[["name", *axes]].assign(kind="event"), stations, table, axes, "km")
    error = np.sin(table.index) / 10
    fit = {
        "observed": table["time"],
        "predicted": table["time"] - error,
        "residual": error,
        "start_residual": 2 * error,
    }
    residuals = pd.DataFrame(fit).assign(distance=6 * table["time"], share="fitted", left_out="")
    misfit = {"picks": len(table), "rms": 0.07, "median_abs": 0.06, "error": 0.07}
    summary = {
        **dict.fromkeys(("picks_read", "picks_used"), len(table)),
        **dict.fromkeys(("start", "final", "held_back"), misfit),
        **{"seconds": 1.0, "time_unit": "s", "length_unit": "km", "chi_squared": 1.0, "errors_estimated": True},
        **{"classes": {"P": misfit}, "outliers": {"count": 0, "worst": []}, "warnings": [note], "choices": [note]},
        **{"smoothing": 1.0, "priors": {"velocity: layers": 0.02}},
    }
    if relocation:
        made = made[["velocity", "coverage"]]
        summary |= {"smoothing": None, "priors": {}, "held_back": {"picks": 0, "rms": None, "median_abs": None}}
    grid = (SphericalGrid if axes == GEOGRAPHIC else Grid).from_axes(*(made[name].to_numpy() for name in axes))
    rays = [np.vstack([stations[list(axes)][:1], events[list(axes)][:1]])]
    losses = [("fit", np.array([3.0, 2.0]))]
    return tomography.Result(
        grid, made["velocity"].to_numpy(), summary, residuals, events, None, rays, losses, picks, made
    )
