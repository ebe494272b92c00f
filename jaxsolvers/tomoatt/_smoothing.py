"""From a gradient at the nodes to a smooth direction: by staggered inversion grids, or by diffusion."""

from collections.abc import Sequence

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from .._exceptions import InputError
from ..tomography.internal import depth_taper
from ._project import LAYERED, Project

Nodes = tuple[np.ndarray, np.ndarray, np.ndarray]  # Depths, then per depth its latitudes, and its longitudes.

_MOST_WEIGHTS = 2**28


class Staggered(eqx.Module):
    """The hat functions of the grids. A trapezoid makes the horizontal ones differ from level to level."""

    down: Array  # Grid, level, hat.
    north: Array  # Grid, level, node, hat.
    east: Array

    def __call__(self, gradient: Array, density: Array, exponent: float) -> Array:
        def project(field: Array) -> Array:
            return jnp.einsum("zyx,lzxc,lzyb,lza->labc", field, self.east, self.north, self.down)

        amounts = project(gradient)
        if exponent:
            coverage = project(density)
            amounts /= jnp.where(coverage > 0, coverage, 1) ** exponent
        return jnp.einsum("labc,lza,lzyb,lzxc->zyx", amounts, self.down, self.north, self.east)


class Diffusion(eqx.Module):
    """Solves (1 - ⅓ Σ l² ∂²) G = K with mirror faces, where the operator is diagonal in cosines."""

    cosines: tuple[Array, ...]
    gain: Array

    @staticmethod
    def of(shape: Sequence[int], lengths_in_cells: np.ndarray) -> "Diffusion":
        modes = [np.linalg.eigh(np.diff(np.eye(n), axis=0).T @ np.diff(np.eye(n), axis=0)) for n in shape]
        curvature = sum(np.ix_(*(length**2 * values for length, (values, _) in zip(lengths_in_cells, modes))))
        return Diffusion(tuple(jnp.asarray(vectors) for _, vectors in modes), jnp.asarray(1 / (1 + curvature / 3)))

    def __call__(self, gradient: Array, density: Array, exponent: float) -> Array:
        spectrum = jnp.einsum("zyx,za,yb,xc->abc", gradient, *self.cosines)
        return jnp.einsum("abc,za,yb,xc->zyx", spectrum * self.gain, *self.cosines)


class Smoother(eqx.Module):
    """Smooths and tapers gradients for slowness, ξ and η, and zeroes those that are held fixed."""

    filters: tuple[Staggered | Diffusion, ...]
    taper: Array
    free: tuple[bool, ...] = eqx.field(static=True)

    @eqx.filter_jit
    def __call__(self, gradients: Array, densities: Array, exponent: float = 0.0) -> Array:
        parts = zip(self.filters, gradients, densities, self.free)
        return self.taper * jnp.stack([smooth(g, d, exponent) if free else 0 * g for smooth, g, d, free in parts])


def smoother_of(project: Project) -> tuple[Smoother, list[list[Nodes]]]:
    """Also the inversion grids for slowness and for anisotropy, if they are in use."""
    settings, grid, layered = project.settings, project.grid, project.mode == LAYERED
    free = (True, False, False)
    if not layered:
        free = settings["model_update.update_slowness"], *[settings["model_update.update_azi_ani"]] * 2
    if not any(free):
        raise settings.error("model_update.update_slowness", "and update_azi_ani are both false: nothing can change.")
    depth, taper = grid.axes[0], np.ones(grid.shape[0])
    if span := settings["model_update.depth_taper"]:
        taper = depth_taper(depth, span)
    filters: list[Staggered | Diffusion]
    families: list[list[Nodes]] = []
    if not layered and settings["model_update.smoothing.smooth_method"] == 1:
        filters = [
            Diffusion.of(grid.shape, np.divide(settings["model_update.smoothing.l_smooth_rtp"], grid.spacing))
        ] * 2
    else:
        separate = not layered and settings["model_update.invgrid_ani"]
        families = [_staggered_nodes(project, suffix) for suffix in ("", "_ani" * separate)]
        filters = [_hat_functions(project, grids) for grids in families]
    return Smoother((*filters, filters[1]), jnp.asarray(taper[:, None, None]), free), families


def _staggered_nodes(project: Project, suffix: str) -> list[Nodes]:
    settings, grid, layered = project.settings, project.grid, project.mode == LAYERED

    def base(axis: int, name: str) -> np.ndarray:
        if layered and axis:
            return grid.axes[axis][[0, -1]]
        if settings[f"model_update.uniform_inv_grid_{name}"]:
            low, high = settings[f"model_update.min_max_{name}_inv{suffix}"]
            nodes = np.linspace(low, high, settings[f"model_update.n_inv_dep_lat_lon{suffix}"][axis])
        else:
            nodes = np.array(settings[f"model_update.{name}_inv{suffix}"])
        return -_padded(-_padded(nodes, grid.axes[axis][0])[::-1], -grid.axes[axis][-1])[::-1]

    depths, *horizontal = (base(axis, name) for axis, name in enumerate(("dep", "lat", "lon")))
    widening, *span = (1, 0, 1) if layered else settings[f"model_update.trapezoid{suffix}"]
    stretch = np.interp(depths, span, (1, widening))[:, None]
    latitudes, longitudes = (np.median(x) + stretch * (x - np.median(x)) for x in horizontal)
    count = settings["model_update.n_inversion_grid"]
    return [(_shifted(depths, s), _shifted(latitudes, s), _shifted(longitudes, s)) for s in np.arange(count) / count]


def _padded(nodes: np.ndarray, face: float) -> np.ndarray:
    """So that two nodes lie at or below the face, and the shifted grids still cover it."""
    if nodes[0] > face:
        nodes = np.append(min(face, 2 * nodes[0] - nodes[1]), nodes)
    return np.append(2 * nodes[0] - nodes[1], nodes) if nodes[1] > face else nodes


def _shifted(nodes: np.ndarray, share: float) -> np.ndarray:
    gaps = np.diff(nodes)
    return nodes + share * np.concatenate([gaps, gaps[..., -1:]], -1)


def _hats(points: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Each node's hat function at the points, with shape (points, nodes)."""
    place = np.interp(points, nodes, np.arange(len(nodes)))
    return np.maximum(1 - np.abs(place[:, None] - np.arange(len(nodes))), 0)


def _hat_functions(project: Project, grids: list[Nodes]) -> Staggered:
    axes, counts = project.grid.axes, [nodes.shape[-1] for nodes in grids[0]]
    per_level = max(len(axes[1]), counts[1]) * max(len(axes[2]), counts[2])
    if len(grids) * max(len(axes[0]), counts[0]) * per_level > _MOST_WEIGHTS:
        raise InputError(f"{len(grids)} inversion grids of {counts} nodes are too many. Lower n_inversion_grid.")
    down = np.stack([_hats(axes[0], nodes[0]) for nodes in grids])

    def across(axis: int) -> Array:
        if project.mode == LAYERED:
            return jnp.ones((*down.shape[:2], 1, 1))
        levels = (shares @ nodes[axis] for shares, nodes in zip(down, grids))
        return jnp.asarray(np.array([[_hats(axes[axis], nodes) for nodes in level] for level in levels]))

    return Staggered(jnp.asarray(down), across(1), across(2))
