"""Reflections, head waves, and waves that turn above the Moho, by chains of solves between the interfaces."""

import dataclasses
import functools
import operator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.ndimage import map_coordinates

from ... import eikonal
from ..._status import Status
from .._domain._domain import Domain
from .._earth import Earth
from .._frame import AnyGrid
from .._strata._layering import Layering
from ._data_set import DataSet, Rays
from ._first_arrivals import Solver
from ._rays import RayCounter
from ._survey import Branch, Survey

_ROWS = {2: 32, 3: 14}  # In a layer, by the number of axes.
_UNDER_MOHO = 1.0  # Head waves may dive this much farther, as a share of its depth.
_AFLOAT = 0.3  # Of the finest cell's height. A sensor this far above the seafloor is in the water.
_RAYS = 1500  # Traced for each route.
LEGS = {"turning": 1, "reflection": 2, "head": 3}


class _End(eqx.Module):
    """The sources of a route, or its receivers."""

    numbers: Array
    lowered: Array  # One that stands above the ground is moved down to it, by this much.
    columns: Array  # Their fractional nodes, with 0 for the vertical.
    is_afloat: bool = eqx.field(static=True)


class _Route(eqx.Module):
    """The arrivals of one branch that take the same legs."""

    sources: _End
    receivers: _End
    pairs: Array
    branch: Branch = eqx.field(static=True)
    interface: int = eqx.field(static=True)


class LaterArrivals(DataSet):
    routes: tuple[_Route, ...]
    order: Array  # From the routes' arrivals, end to end, to the survey's.
    delays: Array  # Per arrival, for the ends that were lowered.
    top: Array  # These two are maps of depth: of the rock's top,
    floor: Array  # and of the deepest that a head wave may go.
    offset: Array  # Of the solver's vertical coordinate.
    grid: AnyGrid = eqx.field(static=True)
    solver: Solver = eqx.field(static=True)
    vertical: int = eqx.field(static=True)
    down: int = eqx.field(static=True)

    @staticmethod
    def of(survey: Survey, domain: Domain, layering: Layering, solver: Solver) -> "LaterArrivals":
        """The survey has later arrivals alone."""
        frame, axes, has_water = domain.frame, domain.grid.axes, layering.in_water is not None
        rows = frame.down * axes[frame.vertical]
        is_ground = domain.surface.has_air or has_water
        top = np.maximum(layering.surface, rows.min()) if is_ground else np.full(layering.surface.shape, rows.min())

        def described(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            """Their columns, how far they are lowered, and whether they float."""
            points = np.nan_to_num(points)
            columns = frame.in_columns(domain.grid, points)
            level = map_coordinates(top, columns, order=1, mode="nearest")
            above = np.maximum(level - frame.depth(points), 0)
            is_afloat = has_water & (np.minimum(above, level) > _AFLOAT * domain.cell[1])
            return columns, np.where(is_afloat, 0, above), is_afloat

        ends, (wave, *numbers) = [described(x) for x in (survey.sources, survey.receivers)], survey.arrivals.T
        keys = np.column_stack([survey.branch, *(end[2][k] for end, k in zip(ends, numbers))])
        distinct, route_of = np.unique(keys, axis=0, return_inverse=True)
        routes = []
        for route, (branch, *afloat) in enumerate(distinct):
            used, pairs = zip(*(np.unique(k[route_of == route], return_inverse=True) for k in numbers))
            both = (_End(k.astype(np.int32), end[1][k], end[0][:, k], bool(x)) for k, end, x in zip(used, ends, afloat))  # type: ignore[arg-type]
            number = layering.number(survey.branches[branch].interface)
            routes.append(_Route(*both, np.column_stack(pairs).astype(np.int32), survey.branches[branch], number))  # type: ignore[arg-type, call-arg]

        # Near the surface, rays are steep.
        on_land = np.where(wave > 0, domain.profile.vp_vs, 1) / domain.profile.speeds[0]
        delays = sum(
            end[1][k] * np.where(has_water & (frame.depth(points) >= 0), layering.in_water or 0, on_land)
            for end, k, points in zip(ends, numbers, survey.ends)
        )
        deepest = layering.interfaces[-1]
        floor = np.minimum(deepest.datum + (1 + _UNDER_MOHO) * deepest.depth, rows.max())
        offset = domain.chart.grid.axes[frame.vertical][0] - axes[frame.vertical][0]
        arrays = np.argsort(np.argsort(route_of, kind="stable")).astype(np.int32), delays, top, floor, np.array(offset)
        solver = (*solver, ("rows", _ROWS[domain.grid.ndim]))
        return LaterArrivals(tuple(routes), *arrays, domain.chart.grid, solver, frame.vertical, frame.down)  # type: ignore[arg-type]

    def travel_times(self, earth: Earth) -> tuple[Array, Status]:
        options = {"throw": False, **dict(self.solver)}
        found = [eikonal.phase_times(*self._posed(route, earth), pairs=route.pairs, **options) for route in self.routes]
        times, statuses = zip(*found)
        return jnp.concatenate(times)[self.order] + self.delays, functools.reduce(operator.and_, statuses)

    def roughly(self) -> "LaterArrivals":
        if dict(self.solver)["order"] == 1:
            return self
        return dataclasses.replace(self, solver=tuple((dict(self.solver) | {"order": 1}).items()))

    def rays(self, earth: Earth, domain: Domain, seed: int) -> Rays:
        random, found = np.random.default_rng(seed), []
        for number, route in enumerate(self.routes):
            pairs = random.permutation(np.asarray(route.pairs))[:_RAYS]
            counter, rays = RayCounter(domain, len(pairs), seed), np.asarray(_rays(self, number, earth, pairs))
            rays = rays[np.isfinite(rays).all((1, 2))]
            # Each leg repeats its last vertex. The counter wants all those repeats at the end.
            moves = (rays[:, 1:] != rays[:, :-1]).any(-1)
            vertices = np.sort(np.where(moves, np.arange(moves.shape[1]), moves.shape[1]))
            rays = np.take_along_axis(rays, np.pad(vertices, [(0, 0), (0, 1)], "edge")[..., None], 1)
            counter.add(rays, np.sort(moves)[:, ::-1])
            traced = counter.result()
            found.append(Rays(traced.coverage * len(route.pairs) / len(pairs), traced.sample[:: len(self.routes)], 0.0))
        return Rays(sum(x.coverage for x in found), [ray for x in found for ray in x.sample], 0.0)  # type: ignore[arg-type]

    def compile_rays(self, earth: Earth) -> None:
        for number, route in enumerate(self.routes):
            _rays.lower(self, number, earth, np.asarray(route.pairs)[:_RAYS]).compile()

    def _posed(self, route: _Route, earth: Earth) -> tuple[Any, ...]:
        """The first arguments of `eikonal.phase_times`."""
        strata, wave, kind = earth.strata, route.branch.wave, route.branch.kind
        assert strata is not None
        interface, has_water = strata.depths[route.interface], route.sources.is_afloat or route.receivers.is_afloat
        rows = self.down * (self.grid.axes[self.vertical][[0, -1]] - self.offset)
        floor = jnp.minimum(jnp.maximum(self.floor, self.top + 1.2 * (interface - self.top)), rows.max())
        depths = [jnp.minimum(self.top, jnp.maximum(rows.min(), 0))] * has_water + [
            self.top,
            jnp.maximum(interface, self.top),
            floor,
        ]
        boundaries = jnp.stack([self.down * depth.squeeze(self.vertical) + self.offset for depth in depths])

        crust = eikonal.Leg(int(has_water), strata.above(wave, route.interface))
        legs = [crust] * min(LEGS[kind], 2)
        if kind == "head":
            legs.insert(1, eikonal.Leg(has_water + 1, strata.below(wave, route.interface)))
        water = [eikonal.Leg(0, strata.in_water)]
        legs = water * route.sources.is_afloat + legs + water * route.receivers.is_afloat

        def placed(end: _End, points: Array) -> Array:
            """An end that the interface rises past stays just above it."""
            points = points[end.numbers]
            depth = self.down * (points[:, self.vertical] - self.offset) + end.lowered
            limit = jax.scipy.ndimage.map_coordinates(interface, list(end.columns), order=1, mode="nearest")
            return points.at[:, self.vertical].set(self.down * jnp.minimum(depth, limit) + self.offset)

        return (
            self.grid,
            boundaries,
            legs,
            placed(route.sources, earth.sources),
            placed(route.receivers, earth.receivers),
        )


@jax.jit(static_argnums=1)
def _rays(data: LaterArrivals, number: int, earth: Earth, pairs: Array) -> Array:
    options = {name: value for name, value in data.solver if name != "devices"}
    return eikonal.phase_rays(*data._posed(data.routes[number], earth), pairs=pairs, throw=False, **options)[0]
