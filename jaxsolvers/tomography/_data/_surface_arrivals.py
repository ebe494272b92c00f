"""Rayleigh and Love waves: rock to a map of speed for each period, and the time along a bent ray on that map."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.ndimage import gaussian_filter, map_coordinates

from ..._status import Status, nan_if_failed
from .._domain._domain import Domain
from .._domain._surface import Surface
from .._earth import Earth
from .._options import Options
from .._surface_waves._columns import Columns, FreeMaps, MapMaker, Maps
from .._surface_waves._paths import Paths
from .._surface_waves._profile import MeanSpeeds, ShearProfile
from ._data_set import DataSet, Rays
from ._survey import Survey

_RELIEF_FELT = 2.5 / (2 * np.pi)  # Of a wavelength: the width of the Gaussian that smooths the ground for a wave.
_LEAST_SLOPE = 0.01  # Gentler ground lengthens a path by under 5e-5.
_RAYS_KEPT = 600


class SurfaceArrivals(DataSet):
    maker: MapMaker
    paths: Paths
    relief: Maps | None  # Its slowness is a factor.
    surface: Array  # Per (east, north), its depth in the survey's frame.

    @staticmethod
    def of(
        survey: Survey, domain: Domain, means: MeanSpeeds, profile: ShearProfile | None, options: Options
    ) -> "SurfaceArrivals":
        """The survey has surface waves alone. With no `profile`, their maps are the unknowns."""
        frame, nodes = domain.frame, _top_nodes(domain)
        flat, scale = frame.on_map(nodes)
        axes, scale = [flat[:, 0, 0], flat[0, :, 1]], scale[0]
        surface = Surface.under_stations(survey).level(nodes)
        relief = _relief(-surface, [np.diff(x).mean() * scale.mean() for x in axes if len(x) > 1], means.wavelengths)
        if len(axes[1]) == 1:  # A line stands for a narrow strip.
            axes[1], scale = np.array([-1, 1]) * np.diff(axes[0]).min(), np.repeat(scale, 2)
        ends = frame.on_map(frame.near(np.stack(survey.ends), nodes.mean((0, 1))))[0]
        paths = Paths.of(axes, scale, survey.arrivals[:, 0], ends, options.backend, options.devices)
        order = frame.vertical, *frame.east_north
        maker = FreeMaps(order) if profile is None else Columns.of(domain, profile, surface)
        return SurfaceArrivals(maker, paths, relief, surface)  # type: ignore[arg-type]

    def travel_times(self, earth: Earth) -> tuple[Array, Status]:
        maps, status = self.maker.maps(earth)
        maps = self._with_relief(maps)
        rays, traced = self.paths.traced(maps)
        return nan_if_failed(status & traced, self.paths.times(maps, rays)), status & traced

    def rays(self, earth: Earth, domain: Domain, seed: int) -> Rays:
        maps, east, north, lengths = jax.device_get(_traced(self, earth))
        wave, shape = np.asarray(self.paths.wave)[:, None], maps.slowness.shape
        nearest = (np.rint((x[:, 1:] + x[:, :-1]) / 2).astype(np.int32) for x in (east, north))
        node = np.ravel_multi_index((wave, *nearest), shape, mode="clip")
        on_maps = np.bincount(node.ravel(), lengths.ravel(), maps.slowness.size).reshape(shape)

        nodes, kept = _top_nodes(domain), np.random.default_rng(seed).permutation(len(wave))[:_RAYS_KEPT]
        nodes[..., domain.frame.vertical] = domain.frame.down * np.asarray(self.surface)
        column = (np.minimum(x[kept], n - 1) for x, n in zip((east, north), shape[1:]))
        sample = list(np.moveaxis(_between_nodes(np.moveaxis(nodes, -1, 0), *column), 0, -1))
        fields = {"velocity": 1 / maps.slowness, "coverage": on_maps, "xi": maps.xi, "eta": maps.eta}
        by_period = {name: self.maker.on_grid(x) for name, x in fields.items() if x is not None}
        return Rays(self.maker.coverage(on_maps), sample, 0.0, by_period)

    def compile_rays(self, earth: Earth) -> None:
        _traced.lower(self, earth).compile()

    def _with_relief(self, maps: Maps) -> Maps:
        """A slope makes the map anisotropic. To first order, that adds to the rock's own anisotropy."""
        if self.relief is None:
            return maps
        xi, eta = self.relief[1:] if maps.xi is None else jax.tree.map(jnp.add, self.relief[1:], maps[1:])
        return Maps(maps.slowness * self.relief.slowness, xi, eta)


@jax.jit
def _traced(data: SurfaceArrivals, earth: Earth) -> tuple[Maps, Array, Array, Array]:
    """The maps; the rays, as fractional columns to the east and north; and the lengths of their segments."""
    maps, paths = data.maker.maps(earth)[0], data.paths
    rays = paths.traced(data._with_relief(maps))[0]
    east, north = paths.in_columns(rays)
    return maps, east, north, jnp.linalg.norm(jnp.diff(rays, axis=1), axis=-1) * paths.cell[north[:, 1:].astype(int)]


def _top_nodes(domain: Domain) -> np.ndarray:
    """A point of each column, with shape `(east, north, axes)`."""
    frame = domain.frame
    axes = [np.zeros(1) if axis == frame.vertical else x for axis, x in enumerate(domain.grid.axes)]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), -1).transpose(*frame.east_north, frame.vertical, -1)
    return points.reshape(len(points), -1, len(axes))


def _between_nodes(fields: np.ndarray, east: np.ndarray, north: np.ndarray) -> np.ndarray:
    return np.array([map_coordinates(field, [east, north], order=1, mode="nearest") for field in fields])


def _relief(height: np.ndarray, steps: list[float], wavelengths: np.ndarray) -> Maps | None:
    """The ellipse in which a wave that runs along the ground spreads on a map, or None if the ground is level."""
    slopes = np.zeros((2, len(wavelengths), *height.shape))
    for axis, step in enumerate(steps):
        # Slopes are smoothed, and not heights, so that a plane stays one up to the grid's edges.
        slope = np.gradient(height, step, axis=axis)
        for wave, wavelength in enumerate(wavelengths):
            slopes[axis, wave] = gaussian_filter(slope, _RELIEF_FELT * wavelength / steps[0], mode="nearest")
    if np.abs(slopes).max() < _LEAST_SLOPE:
        return None
    east, north = slopes
    steepness = east**2 + north**2
    factor = np.sqrt(2 * (1 + steepness) / (2 + steepness))
    return Maps(factor, (north**2 - east**2) / (2 * (2 + steepness)), -east * north / (2 + steepness))
