"""From an Earth to a map of each surface wave's slowness."""

import abc
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..._status import Status
from .._domain._domain import Domain
from .._earth import Earth, polarised
from ._curves import Curves, Layers
from ._profile import ShearProfile
from ._rock import LEAST_VP_VS, Rock

MAPS = "maps"  # The name in `Earth.slowness` of a stack of maps that stands in place of rock.
_SAMPLES = 4  # In each layer, to average over the grid's rows.


class Maps(NamedTuple):
    """Each has the shape `(waves, east, north)`. See `eikonal.Anisotropy`."""

    slowness: Array
    xi: Array | None = None
    eta: Array | None = None


class MapMaker(eqx.Module):
    order: tuple[int, ...] = eqx.field(static=True)  # Of the grid's axes: the vertical, east, and any north.

    @abc.abstractmethod
    def maps(self, earth: Earth) -> tuple[Maps, Status]:
        """On the grid's columns."""

    @abc.abstractmethod
    def coverage(self, lengths: np.ndarray) -> np.ndarray:
        """The lengths of ray on each map, shared out among the grid's nodes."""

    def upright(self, volume: Array) -> Array:
        """With the axes (vertical, east, north). A line has one node to the north."""
        turned = volume.transpose(self.order)
        return turned.reshape(*turned.shape[:2], -1)

    def on_grid(self, upright: np.ndarray) -> np.ndarray:
        return upright.reshape(upright.shape[: len(self.order)]).transpose(np.argsort(self.order))


class FreeMaps(MapMaker):
    """The maps are themselves the unknowns, and the grid has a row for each."""

    def maps(self, earth: Earth) -> tuple[Maps, Status]:
        return Maps(*map(self.upright, [earth.slowness[MAPS], *(earth.anisotropy or ())[:2]])), Status()

    def coverage(self, lengths: np.ndarray) -> np.ndarray:
        return self.on_grid(lengths)


class Columns(MapMaker):
    """A wave has the speed that it would have in flat layers like the column of rock beneath it."""

    curves: Curves
    averaging: Array  # From rows to layers: one matrix for each column, or one for all under flat ground.
    shares: Array  # Per wave and layer, of its sensitivity in the start.
    rock: Rock = eqx.field(static=True)

    @staticmethod
    def of(domain: Domain, profile: ShearProfile, surface: np.ndarray) -> "Columns":
        """The layers hang from the `surface`, which is a depth in the survey's frame for each (east, north)."""
        frame, tops = domain.frame, profile.depths
        order = frame.vertical, *frame.east_north
        rows = frame.down * domain.grid.axes[frame.vertical]
        ground = domain.ground.transpose(order).reshape(len(rows), -1).T
        level = surface.ravel()
        if np.ptp(level) <= 1e-6 * tops[1]:
            level, ground = level[:1], ground[:1]
        within = np.append(np.diff(tops), 0)[:, None] * (np.arange(_SAMPLES) + 0.5) / _SAMPLES
        downwards = np.argsort(rows)
        row = np.interp(level[:, None, None] + tops[:, None] + within, rows[downwards], downwards)
        weights = sum(np.maximum(1 - np.abs(row[..., k, None] - np.arange(len(rows))), 0) for k in range(_SAMPLES))
        weights = (weights + 1e-12) * ground[:, None]
        shares = np.abs(profile.kernels) / np.abs(profile.kernels).sum(1, keepdims=True)
        return Columns(order, profile.curves, weights / weights.sum(-1, keepdims=True), shares, profile.rock)  # type: ignore[arg-type]

    def maps(self, earth: Earth) -> tuple[Maps, Status]:
        shape = -1, *self.upright(earth.slowness["S"]).shape[1:]
        speeds = {
            wave: jnp.exp(-self._layers(jnp.log(jnp.where(slowness < jnp.inf, slowness, 1))))
            for wave, slowness in earth.slowness.items()
        }
        vs = speeds["S"]
        vp, density = self.rock(vs)
        vp += (earth.excess_vp - 1) * (vp - LEAST_VP_VS * vs)
        density *= (vs / vs[:, -1:]) ** earth.density_exponent
        vsv, vsh = (vs, vs) if earth.radial is None else polarised(vs, self._layers(earth.radial))
        layers = Layers(speeds.get("P", vp), vsv, vsh, density)
        if earth.anisotropy is None:
            log_slowness, status = self.curves.log_slowness(layers)
            return Maps(jnp.exp(log_slowness).reshape(shape)), status

        # Anisotropy is a change of Vsv with azimuth, which the kernels carry to Rayleigh waves. Those are held fixed,
        # since their own derivatives take long to compile, and matter only in proportion to the anisotropy.
        fixed = lax.stop_gradient(layers)
        log_slowness, by_kernels, status = jax.linearize(self.curves.log_slowness, fixed, has_aux=True)
        log_slowness += by_kernels(jax.tree.map(jnp.subtract, layers, fixed))
        no_change = jax.tree.map(jnp.zeros_like, fixed)
        xi, eta = (-by_kernels(no_change._replace(vsv=fixed.vsv * self._layers(x))) for x in earth.anisotropy[:2])
        return Maps(*(x.reshape(shape) for x in (jnp.exp(log_slowness), xi, eta))), status

    def coverage(self, lengths: np.ndarray) -> np.ndarray:
        in_layers = lengths.reshape(len(lengths), -1).T @ np.asarray(self.shares)
        in_rows = (in_layers[:, None] @ np.asarray(self.averaging))[:, 0]
        return self.on_grid(in_rows.T.reshape(-1, *lengths.shape[1:]))

    def _layers(self, volume: Array) -> Array:
        """With shape `(columns, layers + 1)`."""
        upright = self.upright(volume)
        rows = upright.reshape(len(upright), -1).T
        if len(self.averaging) == 1:
            return jnp.matmul(rows, self.averaging[0].T, precision="highest")
        return (self.averaging * rows[:, None]).sum(-1)
