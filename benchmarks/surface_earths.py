"""Made-up surveys of surface waves over known Earths. Speeds come from disba and times from eikonalfm, on finer grids.

Nothing here uses our dispersion, solver or coordinates, and no Earth is drawn from our priors.
"""

import dataclasses
import itertools
from collections.abc import Callable, Sequence

import disba
import eikonalfm
import numpy as np
import pandas as pd
import xarray as xr
from scipy.ndimage import distance_transform_edt, map_coordinates

Field = Callable[..., np.ndarray]  # Of east and north, from -1 to 1 across the array, and the depth.

RADIUS = 6371.0
_EDGE = 1.15  # Of the grids, beyond the array.


def blob(east: np.ndarray, north: np.ndarray, at: tuple[float, float], radius: float) -> np.ndarray:
    return np.exp(-((east - at[0]) ** 2 + (north - at[1]) ** 2) / (2 * radius**2))


def step(x: np.ndarray) -> np.ndarray:
    return (1 + x.__array_namespace__().tanh(x)) / 2  # As the option `rock`, `saturated` is given JAX's arrays.


def brocher(vs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    vp = np.polyval([-0.0251, 0.2683, -0.8206, 2.0947, 0.9409], vs)
    return vp, np.polyval([0.000106, -0.0043, 0.0671, -0.4721, 1.6612, 0], vp)


def fixed_ratio(vs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return 1.78 * vs, 0.77 + 0.32 * 1.78 * vs


def dry(vs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return 2 * vs, 1.9 + 0 * vs


def saturated(vs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In m/s. The water table lies where Vs passes 240."""
    wet = step((vs - 240) / 15)
    return 1.7 * vs + wet * (1500 - 0.7 * vs), 1.6 + 0.3 * wet + vs / 3000


def smooth_crust(east: np.ndarray, north: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """A gradient, with a slow body in the upper crust and a fast one under it."""
    upper = blob(east, north, (-0.35, 0.2), 0.3) * np.exp(-(((depth - 6) / 7) ** 2))
    lower = blob(east, north, (0.35, -0.25), 0.35) * np.exp(-(((depth - 22) / 12) ** 2))
    return (4.55 - 1.55 * np.exp(-depth / 28)) * (1 - 0.08 * upper + 0.06 * lower)


def layered_crust(east: np.ndarray, north: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """A basin, a slow middle crust, and a sharp Moho that dips under a root."""
    moho = 31 + 4 * east + 9 * blob(east, north, (-0.2, -0.3), 0.35)
    crust = (3.2 + 0.017 * depth) * (1 + 0.03 * np.sin(4 * east + 1) * np.sin(5 * north) * np.exp(-depth / 15))
    crust *= 1 - 0.2 * blob(east, north, (0.4, 0.4), 0.25) * step((3 - depth) / 1)
    crust *= 1 - 0.07 * blob(east, north, (-0.4, 0.3), 0.3) * np.exp(-(((depth - 18) / 6) ** 2))
    return crust + (4.45 + 0.06 * north - crust) * step((depth - moho) / 2)


def basin(east: np.ndarray, north: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Sediment, 0.3 to 1.1 km thick, on rock."""
    floor = 0.3 + 0.8 * blob(east, north, (-0.15, 0.1), 0.45)
    sediment, rock = 0.6 + 0.8 * depth, np.minimum(1.9 + 0.3 * depth, 3.2)
    return sediment + (rock - sediment) * step((depth - floor) / 0.25)


def soil(east: np.ndarray, north: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """In m/s: it stiffens with depth, round a soft channel and a stiff lens."""
    channel = np.exp(-(((east + 0.3 + 0.3 * north) / 0.3) ** 2) - ((depth - 3) / 4) ** 2)
    lens = blob(east, north, (0.45, 0.1), 0.3) * np.exp(-(((depth - 10) / 6) ** 2))
    return (620 - 440 * np.exp(-depth / 22)) * (1 - 0.15 * channel + 0.15 * lens)


def middle_crust(east: np.ndarray, north: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """ln(Vsh / Vsv)."""
    return (0.06 + 0.02 * east + 0 * north) * np.exp(-(((depth - 18) / 12) ** 2))


@dataclasses.dataclass(frozen=True)
class Earth:
    """Lengths are in km on a map, whose middle is the `centre`; or without one, in m."""

    vs: Field
    half_width: float
    periods: Sequence[float]
    deepest: float  # Of the layers.
    noise: float  # As a share of the typical time.
    branches: Sequence[tuple[str, str]] = (("Rayleigh", "phase"),)
    centre: tuple[float, float] | None = None
    rock: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]] = brocher
    is_rock_known: bool = False  # To the inversion.
    radial: Field | None = None
    shared_noise: float = 0.0  # The same, of an error that a pair has at all periods.
    stations: int = 36
    columns: int = 31
    nodes: int = 161

    def speeds(self, east: float, north: float, wave: str, kind: str) -> np.ndarray:
        """At the `periods`."""
        edges = self.deepest * np.expm1(np.linspace(0, 4, 61)) / np.expm1(4)
        depth = np.append((edges[1:] + edges[:-1]) / 2, edges[-1])
        vs = self.vs(east, north, depth)
        vp, density = self.rock(vs)
        if self.radial is not None:  # `vs` is the Voigt average.
            ratio = np.exp(self.radial(east, north, depth))
            vs = vs * np.sqrt(3 / (2 + ratio**2)) * (ratio if wave == "Love" else 1)
        kilometres = 1e-3
        if self.centre is not None:  # Earth flattening.
            kilometres, factor = 1, RADIUS / (RADIUS - depth)
            edges, vp, vs = -RADIUS * np.log1p(-edges / RADIUS), factor * vp, factor * vs
            density = density * factor ** (-5 if wave == "Love" else -2.275)
        layers = *(kilometres * x for x in (np.append(np.diff(edges), 1), vp, vs)), density
        solver = disba.PhaseDispersion if kind == "phase" else disba.GroupDispersion
        curve = solver(*layers, dc=0.002 * layers[2].min())(np.array(self.periods), wave=wave.lower())
        return curve.velocity / kilometres

    def survey(self, seed: int = 0) -> tuple:
        """The arguments of `formats.Picks`. Paths are over a wavelength and a half long, and 15 % are missing."""
        random, side = np.random.default_rng(seed), int(np.ceil(np.sqrt(self.stations)))
        lattice = np.array(list(itertools.product(range(side), repeat=2)))[: self.stations]
        places = (lattice + random.uniform(0.1, 0.9, lattice.shape)) / side * 2 - 1
        axis, coarse = np.linspace(-_EDGE, _EDGE, self.nodes), np.linspace(-_EDGE, _EDGE, self.columns)
        nodes = np.abs(places[..., None] - axis).argmin(-1)  # eikonalfm starts from nodes.
        between = np.indices((self.nodes,) * 2) * (self.columns - 1) / (self.nodes - 1)
        scale, spacing = self._scale(axis), (self.half_width * (axis[1] - axis[0]),) * 2
        one, other = np.triu_indices(len(nodes), 1)
        tables = []
        for wave, kind in self.branches:
            speeds = np.array([[self.speeds(east, north, wave, kind) for north in coarse] for east in coarse])
            for period, coarse_map in zip(self.periods, np.moveaxis(speeds, -1, 0)):
                speed = map_coordinates(coarse_map, between, order=3, mode="nearest") / scale
                times = np.array([_times(speed, tuple(node), spacing)[tuple(nodes.T)] for node in nodes])[one, other]
                table = pd.DataFrame({"source": one, "receiver": other, "time": times, "pair": range(len(one))})
                table = table[(times > 1.5 * period) & (random.random(len(times)) > 0.15)]
                tables.append(table.assign(phase=wave, kind=kind, period=period))
        table = pd.concat(tables, ignore_index=True)
        shared = self.shared_noise * random.normal(size=len(one))[table.pop("pair")]
        table["time"] += table["time"].median() * (self.noise * random.normal(size=len(table)) + shared)
        stations = self.coordinates(*axis[nodes].T, 0.0).assign(kind="shot")
        axes = ("x", "y", "z") if self.centre is None else ("depth", "latitude", "longitude")
        return stations, stations.drop(columns="kind"), table, axes

    def coordinates(self, east: np.ndarray, north: np.ndarray, depth: np.ndarray | float) -> pd.DataFrame:
        if self.centre is None:
            return pd.DataFrame({"x": self.half_width * east, "y": self.half_width * north, "z": 0.0 - depth})
        # East and north are Mercator's.
        latitude, longitude = np.radians(self.centre)
        unit = self.half_width / (RADIUS * np.cos(latitude))
        latitudes = np.degrees(np.arcsin(np.tanh(np.arctanh(np.sin(latitude)) + unit * north)))
        longitudes = (np.degrees(longitude + unit * east) + 180) % 360 - 180
        return pd.DataFrame({"depth": depth, "latitude": latitudes, "longitude": longitudes})

    def points(self) -> tuple[np.ndarray, ...]:
        """Where the waves should resolve it: well inside the array, from a sixth of the shortest wavelength to a third
        of the longest. They lie evenly in the logarithm of depth."""
        wavelengths = self.speeds(0, 0, self.branches[0][0], "phase") * self.periods
        across, depth = np.linspace(-0.7, 0.7, 15), np.geomspace(wavelengths.min() / 6, wavelengths.max() / 3, 16)
        return tuple(x.ravel() for x in np.meshgrid(across, across, depth, indexing="ij"))

    def sampled(self, model: xr.Dataset, name: str) -> np.ndarray:
        """A dataset's field at the `points`."""
        points = self.coordinates(*self.points())
        if self.centre is not None:
            points["longitude"] -= 360 * np.round((points["longitude"] - float(model["longitude"].mean())) / 360)
        values = model[name].transpose(*points.columns).to_numpy()
        values = values[tuple(distance_transform_edt(np.isnan(values), return_distances=False, return_indices=True))]
        index = [np.interp(points[axis], model[axis], np.arange(model.sizes[axis])) for axis in points]
        return map_coordinates(values, index, order=1, mode="nearest")

    def errors(self, model: xr.Dataset) -> np.ndarray:
        """In ln Vs, at the `points`."""
        return np.log(self.sampled(model, "velocity_s") / self.vs(*self.points()))

    def _scale(self, north: np.ndarray) -> np.ndarray | float:
        if self.centre is None:
            return 1.0
        latitudes = self.coordinates(0 * north, north, 0.0)["latitude"].to_numpy()
        return np.cos(np.radians(latitudes)) / np.cos(np.radians(self.centre[0]))


def _times(speed: np.ndarray, node: tuple[int, ...], spacing: tuple[float, ...]) -> np.ndarray:
    distance = eikonalfm.distance(speed.shape, spacing, node, indexing="ij")
    return distance * eikonalfm.factored_fast_marching(speed, node, spacing, 2)


_CRUST = Earth(smooth_crust, 250, (5, 6, 8, 10, 12, 15, 18, 22, 26, 30, 35, 40), 200, 0.005, centre=(35, 20))
_BOTH = ("Rayleigh", "phase"), ("Love", "phase")
_BASIN = Earth(basin, 10, tuple(np.geomspace(0.5, 4, 12).round(2)), 12, 0.01, centre=(25, 121.5))
_SITE = Earth(soil, 100, tuple(1 / np.geomspace(30, 5, 12)), 120, 0.01, rock=dry)
EARTHS = {
    "smooth": _CRUST,
    "other-rock": dataclasses.replace(_CRUST, rock=fixed_ratio),
    "moho": dataclasses.replace(_CRUST, vs=layered_crust, centre=(-40, 179.5)),
    "shared": dataclasses.replace(_CRUST, vs=layered_crust, shared_noise=0.01),
    "group": dataclasses.replace(_CRUST, branches=[("Rayleigh", "group")], noise=0.01),
    "love": dataclasses.replace(_CRUST, branches=_BOTH[1:], centre=(65, -20)),
    "both": dataclasses.replace(_CRUST, branches=_BOTH),
    "radial": dataclasses.replace(_CRUST, branches=_BOTH, radial=middle_crust),
    "basin": _BASIN,
    "basin-group": dataclasses.replace(_BASIN, branches=[("Rayleigh", "group")], noise=0.02),
    "site": _SITE,
    "wet-site": dataclasses.replace(_SITE, rock=saturated),
    "wet-site-told": dataclasses.replace(_SITE, rock=saturated, is_rock_known=True),
}
