"""Made-up surveys over known interfaces and terrain. Their times come from eikonalfm, on far finer grids."""

import eikonalfm
import numpy as np
import pandas as pd
import xarray as xr
from scipy.interpolate import CubicSpline
from scipy.ndimage import map_coordinates

Table = pd.DataFrame


def _times(speed: np.ndarray, node: tuple[int, ...], spacing: float) -> np.ndarray:
    steps = (spacing,) * speed.ndim
    distance = eikonalfm.distance(speed.shape, steps, node, indexing="ij")
    return distance * eikonalfm.factored_fast_marching(np.ascontiguousarray(speed), node, steps, 2)


def bedrock(x: np.ndarray) -> np.ndarray:
    """Its depth under level ground, in m."""
    return 5 + 2 * np.sin(x / 11)


def soil_line(seed: int = 0, geophones: int = 48, cell: float = 0.05) -> tuple:
    """The arguments of `formats.Picks`: geophones 2 m apart and a shot at every fourth, with 0.3 ms of noise."""
    places = 2.0 * np.arange(geophones)
    x, depth = np.arange(0, places[-1] + cell, cell)[:, None], np.arange(0, 14, cell)
    speed = np.where(depth > bedrock(x), 2400 + 2 * x + 20 * depth, 450 + 3 * depth + 40 * np.cos(x / 30))
    nodes, shots = np.rint(places / cell).astype(int), np.append(np.arange(0, geophones - 1, 4), geophones - 1)
    times = np.array([_times(speed, (nodes[shot], 0), cell)[nodes, 0] for shot in shots])
    shot, geophone = np.nonzero(shots[:, None] != np.arange(geophones))
    noise = np.random.default_rng(seed).normal(0, 3e-4, len(shot))
    ends = Table({"x": places, "z": 0.0})
    return ends, ends, {"source": shots[shot], "receiver": geophone, "time": times[shot, geophone] + noise}, ("x", "z")


def seafloor(x: np.ndarray) -> np.ndarray:
    """Its depth across a margin, in km."""
    return 2.6 + 2.1 * np.tanh((x - 190) / 50) + 0.15 * np.sin(x / 9) - 0.9 * np.exp(-(((x - 320) / 10) ** 2))


def moho(x: np.ndarray) -> np.ndarray:
    return 20 - 8 * np.tanh((x - 170) / 70) + 2 * np.exp(-(((x - 320) / 25) ** 2))


def marine_line(seed: int = 0, instruments: int = 20, shots: int = 3000, cell: float = 0.2) -> tuple:
    """Pg, PmP and Pn from air guns along 400 km to instruments on the floor, with 30 to 60 ms of noise."""
    x, depth = np.arange(0, 400 + cell / 2, cell), np.arange(0, 40, cell)
    under = np.maximum(depth - seafloor(x)[:, None], 0)
    crust = (6.2 + 0.025 * under - 1.9 * np.exp(-under / 1.8)) * (1 + 0.02 * np.sin(x / 35)[:, None])
    wet = np.clip((seafloor(x)[:, None] - depth) / cell + 0.5, 0, 1)
    crust, is_mantle = 1 / (wet / 1.5 + (1 - wet) / crust), depth > moho(x)[:, None]
    on_moho = [np.arange(len(x)), moho(x) / cell]

    def to_moho(column: int, row: int) -> np.ndarray:
        return map_coordinates(_times(crust, (column, row), cell), on_moho, order=1)

    columns = np.rint(np.linspace(10, 390, instruments) / cell).astype(int)
    rows, guns = np.rint(seafloor(x[columns]) / cell).astype(int), np.linspace(0, 400, shots)
    sparse = np.arange(0, len(x), round(2.5 / cell))
    from_guns, tables, random = np.array([to_moho(column, 0) for column in sparse]), [], np.random.default_rng(seed)
    for receiver, node in enumerate(zip(columns, rows)):
        pg, first = (
            np.interp(guns, x, _times(np.where(is_mantle, speed, crust), node, cell)[:, 0])
            for speed in (3.0, 7.9 + 0.005 * depth)
        )
        pmp, offset = CubicSpline(x[sparse], (from_guns + to_moho(*node)).min(1))(guns), np.abs(guns - x[node[0]])
        thickness = moho(guns / 2 + x[node[0]] / 2) - seafloor(guns / 2 + x[node[0]] / 2)
        picked = {
            "Pg": (pg, 0.03, (offset > 6) & (offset < 4 * thickness)),
            "PmP": (pmp, 0.06, (offset > 2 * thickness) & (offset < 5 * thickness)),
            "Pn": (first, 0.05, (first < pg - 0.1) & (offset < 140)),
        }
        for phase, (times, error, is_picked) in picked.items():
            table = Table({"source": range(shots), "receiver": receiver, "phase": phase})
            tables.append(table.assign(time=times + random.normal(0, error, shots))[is_picked])
    ends = Table({"x": guns, "z": 0.0}), Table({"x": x[columns], "z": -depth[rows]})
    return *ends, pd.concat(tables), ("x", "z"), "km"


def hill(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Its height, with a gully down one side, in m."""
    gully = np.exp(-(((y - 50 - 0.3 * (x - 80)) / 9) ** 2) - ((x - 85) / 22) ** 2)
    return 24 * np.exp(-((x - 55) ** 2 + (y - 60) ** 2) / 38**2) - 5 * gully + 0.03 * y


def hill_speed(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    depth = np.maximum(hill(x, y) - z, 0)
    weak = np.exp(-((x - 45) ** 2 + (y - 45) ** 2) / 18**2 - ((depth - 5) / 7) ** 2)
    return (2600 - 1900 * np.exp(-depth / 14)) * (1 - 0.25 * weak + 0.1 * np.sin(x / 25) * np.exp(-depth / 15))


def hill_survey(seed: int = 0, side: int = 10, shots: int = 25, cell: float = 0.75) -> tuple[tuple, xr.DataArray]:
    """The arguments of `formats.Picks`, with 0.4 ms of noise; and the terrain on a grid."""
    across, z = np.arange(0, 120.1, cell), np.arange(-36, 28, cell)
    x, y, random = across[:, None, None], across[:, None], np.random.default_rng(seed)
    speed = np.where(z > hill(x, y) + cell / 2, 100.0, hill_speed(x, y, z))
    lattice = np.indices((side, side)).reshape(2, -1).T
    nodes = np.rint((lattice + random.uniform(0.2, 0.8, lattice.shape)) / side * (len(across) - 1)).astype(int)
    rows = np.floor((hill(*across[nodes].T) + cell / 2 - z[0]) / cell).astype(int)
    nodes, fired = np.column_stack([nodes, rows]), random.permutation(len(nodes))[:shots]
    times = np.array([_times(speed, tuple(nodes[shot]), cell)[tuple(nodes.T)] for shot in fired])
    shot, geophone = np.nonzero(fired[:, None] != np.arange(len(nodes)))
    table = {
        "source": fired[shot],
        "receiver": geophone,
        "time": times[shot, geophone] + random.normal(0, 4e-4, len(shot)),
    }
    ends, posts = Table({"x": across[nodes[:, 0]], "y": across[nodes[:, 1]], "z": z[rows]}), np.arange(-10, 131.0)
    terrain = xr.DataArray(hill(posts[:, None], posts), {"x": posts, "y": posts}, name="z")
    return (ends, ends, table, ("x", "y", "z")), terrain
