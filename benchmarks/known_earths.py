"""Six made-up surveys over known Earths. Their times come from eikonalfm, on grids finer than an inversion's.

Nothing here uses our solver or our coordinates. Each survey has a small version, which the tests invert.
"""

import dataclasses
from collections.abc import Callable

import eikonalfm
import numpy as np
import pandas as pd
import xarray as xr
from scipy.ndimage import distance_transform_edt, map_coordinates

Field = Callable[..., np.ndarray]  # Of x, perhaps y, and the height z.

GEOGRAPHIC = ("depth", "latitude", "longitude")
_AIR = 30.0  # m/s: too slow for any short cut.
_OUTLIERS = 0.02


@dataclasses.dataclass(frozen=True)
class Survey:
    """The arguments of `formats.Picks`, and the truth at points spread evenly over all that the true rays cover."""

    picks: tuple
    points: pd.DataFrame
    truth: dict[str, np.ndarray]
    hypocentres: np.ndarray | None = None

    def errors(self, found: np.ndarray, name: str = "velocity") -> tuple[float, float]:
        """The RMS and the mean of the error in the logarithm, from values at the points."""
        error = np.log(found / self.truth[name])
        return float(np.sqrt(np.mean(error**2))), float(error.mean())

    def sampled(self, model: xr.Dataset, name: str = "velocity") -> np.ndarray:
        """A dataset's field at the points. The air, and what lies outside, take the nearest value."""
        values = model[name].transpose(*self.points.columns).to_numpy()
        values = values[tuple(distance_transform_edt(np.isnan(values), return_distances=False, return_indices=True))]
        index = [np.interp(self.points[axis], model[axis], np.arange(model.sizes[axis])) for axis in self.points]
        return map_coordinates(values, index, order=1, mode="nearest")


class _Box:
    def __init__(self, low: tuple[float, ...], high: tuple[float, ...], step: float | tuple[float, ...]) -> None:
        self.low, self.step = np.array(low, float), np.broadcast_to(step, len(low)).astype(float)
        self.nodes = np.meshgrid(*map(np.arange, low, high + self.step / 2, self.step), indexing="ij")

    def snapped(self, points: np.ndarray) -> np.ndarray:
        """On the node at or under each: eikonalfm starts from nodes."""
        return self.low + self.step * np.floor((points - self.low) / self.step + 1e-6)

    def solve(self, velocity: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The times between all starts and ends, and points along the rays."""
        times, rays = [], []
        for start in starts:
            node = tuple(np.rint((start - self.low) / self.step).astype(int))
            tau = eikonalfm.factored_fast_marching(velocity, node, tuple(self.step), 2)
            times.append(self._at(tau, ends) * np.linalg.norm(ends - start, axis=1))
            field = tau * eikonalfm.distance(velocity.shape, tuple(self.step), node, indexing="ij")
            slopes, tips = np.gradient(field, *self.step), ends[:: len(ends) // 60 + 1]
            for _ in range(2 * sum(velocity.shape)):
                tips = tips[np.linalg.norm(tips - start, axis=1) > 2 * self.step.max()]
                if not len(tips):
                    break
                uphill = np.column_stack([self._at(slope, tips) for slope in slopes])
                tips = tips - self.step.min() * uphill / np.linalg.norm(uphill, axis=1, keepdims=True)
                rays.append(tips)
        return np.array(times), np.vstack(rays)

    def _at(self, field: np.ndarray, points: np.ndarray) -> np.ndarray:
        return map_coordinates(field, ((points - self.low) / self.step).T, order=1, mode="nearest")


def _covered(rays: np.ndarray, cell: float) -> np.ndarray:
    """The middle of the rays' points in each cell that holds a few."""
    groups = pd.DataFrame(rays).groupby(list(np.floor(rays / cell).T))
    return groups.mean()[groups.size() >= 8].to_numpy()


def _spoilt(times: np.ndarray, noise: np.ndarray | float, random: np.random.Generator) -> np.ndarray:
    """With Gaussian noise, and a few picks that are 5 to 20 times that late."""
    late = (random.random(times.shape) < _OUTLIERS) * random.uniform(5, 20, times.shape)
    return times + noise * (random.normal(size=times.shape) + late)


def _body(distances: list[np.ndarray], power: int = 2) -> np.ndarray:
    return np.exp(-(sum(x**2 for x in distances) ** (power / 2)))


def _section(
    box: _Box, velocity: Field, shots: np.ndarray, sensors: np.ndarray, noise: float, cell: float, seed: int
) -> Survey:
    shots, sensors = box.snapped(shots), box.snapped(sensors)
    times, rays = box.solve(velocity(*box.nodes), shots, sensors)
    source, receiver = np.nonzero(times > 0)
    table = {"source": source, "receiver": receiver}
    table["time"] = _spoilt(times[source, receiver], noise, np.random.default_rng(seed))
    points = _covered(rays, cell)
    points = points[velocity(*points.T) > _AIR]
    ends = [pd.DataFrame(x, columns=["x", "z"]) for x in (shots, sensors, points)]
    return Survey((*ends[:2], pd.DataFrame(table), ("x", "z")), ends[2], {"velocity": velocity(*points.T)})


def _line(velocity: Field, small: bool, seed: int) -> Survey:
    geophones, shots = np.arange(0.0, 97, 4 if small else 2), np.arange(1.0, 96, 15.5 if small else 7.75)
    box = _Box((-4, -40), (100, 0), 0.25 if small else 0.125)
    return _section(box, velocity, np.c_[shots, 0 * shots], np.c_[geophones, 0 * geophones], 3e-4, 1.0, seed)


def smooth(small: bool = False, seed: int = 0) -> Survey:
    """Weathered rock, with a slow patch and a fast one."""

    def velocity(x: np.ndarray, z: np.ndarray) -> np.ndarray:
        slow, fast = _body([(x - 30) / 11, (z + 5) / 4]), _body([(x - 68) / 10, (z + 7) / 4.5])
        return (400 + 2400 * (1 - np.exp(z / 14))) * (1 - 0.3 * slow + 0.3 * fast)

    return _line(velocity, small, seed)


def layered(small: bool = False, seed: int = 0) -> Survey:
    """Soil, till and bedrock, with sharp and wavy boundaries."""

    def velocity(x: np.ndarray, z: np.ndarray) -> np.ndarray:
        soil, till = 2.5 + np.sin(x / 11), 8 + 4 * _body([(x - 55) / 15])
        return np.select([-z < soil, -z < till], [450 - 20 * z, 1400 - 20 * z], 3200 - 15 * z)

    return _line(velocity, small, seed)


def random_layers(small: bool = False, seed: int = 0) -> Survey:
    """Two to four layers, drawn anew for each seed. It is not one of the six: the error bars' step was set on it."""
    random = np.random.default_rng(100 + seed)
    count = random.integers(1, 4)
    depths = np.cumsum(random.uniform(2, 7, count))
    speeds = random.uniform(300, 900) * np.cumprod([1, *random.uniform(1.4, 5 ** (1 / count) + 0.8, count)])
    waves = random.uniform(0, 0.3, count) * depths, random.uniform(8, 25, count), random.uniform(0, 6, count)
    gradient = random.uniform(0.002, 0.02)

    def velocity(x: np.ndarray, z: np.ndarray) -> np.ndarray:
        above = [
            -z < depth + height * np.sin(x / length + phase) for depth, height, length, phase in zip(depths, *waves)
        ]
        return np.select(above, list(speeds[:-1]), speeds[-1]) * (1 - gradient * z)

    return _line(velocity, small, seed)


def hilly(small: bool = False, seed: int = 0) -> Survey:
    """Five shots into 24 geophones over a hill, under which the weathering is thicker."""

    def height(x: np.ndarray) -> np.ndarray:
        return 9 * _body([(x - 45) / 22]) + 0.04 * x

    def velocity(x: np.ndarray, z: np.ndarray) -> np.ndarray:
        depth, thickness = height(x) - z, 8 + 5 * _body([(x - 50) / 20])
        return np.where(depth < 0, _AIR, 500 + 2300 * (1 - np.exp(-np.maximum(depth, 0) / thickness)))

    geophones, shots = np.arange(0.0, 116, 5), np.array([-2.5, 27.5, 57.5, 87.5, 117.5])
    box = _Box((-6, -40), (121, 12), 0.25 if small else 0.125)
    return _section(box, velocity, np.c_[shots, height(shots)], np.c_[geophones, height(geophones)], 5e-4, 1.5, seed)


def crosshole(small: bool = False, seed: int = 0) -> Survey:
    """Two wells 20 m apart, across a dipping slow bed and a fast lens."""

    def velocity(x: np.ndarray, z: np.ndarray) -> np.ndarray:
        bed, lens = _body([(z + 12 + 0.25 * x) / 2.5]), _body([(x - 9) / 5, (z + 27) / 3], 4)
        return (2000 - 8 * z) * (1 - 0.15 * bed + 0.15 * lens)

    z = -np.arange(2.0, 39, 3 if small else 1.5)
    box = _Box((-2, -42), (22, 0), 0.25 if small else 0.125)
    return _section(box, velocity, np.c_[0 * z, z], np.c_[0 * z + 20, z], 5e-5, 1.0, seed)


def on_map(points: np.ndarray) -> np.ndarray:
    """WGS84's depth, latitude and longitude, from km east, north and up of a point at 43° N on the prime meridian."""
    equator, squared, north = 6378.137, 6.69437999014e-3, np.radians(43)
    across = equator / np.sqrt(1 - squared * np.sin(north) ** 2)
    x = (across + points[:, 2]) * np.cos(north) - points[:, 1] * np.sin(north)
    z = (across * (1 - squared) + points[:, 2]) * np.sin(north) + points[:, 1] * np.cos(north)
    ring, latitude = np.hypot(x, points[:, 0]), np.full(len(points), north)
    for _ in range(6):
        across = equator / np.sqrt(1 - squared * np.sin(latitude) ** 2)
        latitude = np.arctan2(z + squared * across * np.sin(latitude), ring)
    return np.column_stack([across - ring / np.cos(latitude), *np.degrees([latitude, np.arctan2(points[:, 0], x)])])


def _network(
    box: _Box, waves: dict[str, Field], stations: np.ndarray, events: np.ndarray, cell: float, seed: int
) -> Survey:
    """Each event is picked at 70 % of the stations. The catalogue is 1 km off, and 0.3 s late give or take 0.2 s."""
    random, tables, points = np.random.default_rng(seed), [], None
    stations = box.snapped(stations)
    delays = random.normal(0.3, 0.2, len(events))
    for (phase, velocity), noise in zip(waves.items(), (0.03, 0.06)):
        times, rays = box.solve(velocity(*box.nodes), stations, events)
        points = _covered(rays, cell) if points is None else points
        receiver, source = np.nonzero(random.random(times.shape) < 0.7)
        time = _spoilt(times[receiver, source], noise, random) - delays[source]
        tables.append(pd.DataFrame({"source": source, "receiver": receiver, "time": time, "phase": phase}))
    catalogue = events + random.normal(0, (0.7, 0.7, 1), events.shape)
    catalogue[:, 2] = np.minimum(catalogue[:, 2], -0.5)
    ends = [pd.DataFrame(on_map(x), columns=GEOGRAPHIC) for x in (catalogue, stations, points)]
    truth = {name: velocity(*points.T) for name, velocity in zip(("velocity", "velocity_s"), waves.values())}
    return Survey((*ends[:2], pd.concat(tables), GEOGRAPHIC, "km"), ends[2], truth, on_map(events))


def _crust(z: np.ndarray) -> np.ndarray:
    return 6.1 - 1.5 * np.exp(np.minimum(z, 0) / 4) - 0.02 * z


def network(small: bool = False, seed: int = 0) -> Survey:
    """P and S at a local network, over a slow basin with a high Vp/Vs, and a fast pluton."""

    def basin(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        return _body([(x + 9) / 9, (y - 6) / 9, (z + 2) / 5])

    def p(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        return _crust(z) * (1 - 0.12 * basin(x, y, z) + 0.1 * _body([(x - 9) / 8, (y + 6) / 8, (z + 6) / 4]))

    def s(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        return p(x, y, z) / (1.72 + 0.15 * basin(x, y, z))

    random = np.random.default_rng(seed + 1)
    stations = random.uniform((-25, -25, 0), (25, 25, 1), (14 if small else 25, 3))
    events = random.uniform((-20, -20, -15), (20, 20, -2), (100 if small else 300, 3))
    return _network(
        _Box((-27, -27, -20), (27, 27, 1), 1 if small else 0.5), {"P": p, "S": s}, stations, events, 2, seed
    )


def cluster(small: bool = False, seed: int = 0) -> Survey:
    """P from a fault 8 km long, whose sides differ in speed, at stations up to 80 km away."""

    def p(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        return _crust(z) * (1 + 0.04 * np.tanh(x / 3) * np.exp(z / 15) - 0.08 * _body([x / 4, y / 8, (z + 3) / 5]))

    random, count = np.random.default_rng(seed + 2), 18 if small else 36
    distance, azimuth = np.geomspace(2, 78, count), 2.4 * np.arange(count)
    stations = np.c_[distance * np.sin(azimuth), distance * np.cos(azimuth), -(distance**2) / 12742]
    events = random.uniform((-0.5, -4, -10), (0.5, 4, -3), (60 if small else 200, 3))
    box = _Box((-80, -80, -22), (80, 80, 0), (2, 2, 1) if small else (1, 1, 0.5))
    return _network(box, {"P": p}, stations, events, 2, seed)


SURVEYS = {survey.__name__: survey for survey in (smooth, layered, hilly, crosshole, network, cluster)}
