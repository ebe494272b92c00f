"""First arrivals under given terrain, solved on rows that follow it, so that the ground is no staircase of cells."""

import functools
import itertools
import math
import operator

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.ndimage import map_coordinates

from ... import eikonal
from ..._status import Status
from .._domain._domain import Domain, surface_on
from .._earth import Earth
from ._data_set import DataSet, Rays
from ._first_arrivals import FirstArrivals

_MOST_ROWS = 2  # Times the grid's own.


class DrapedArrivals(DataSet):
    """They cost five times as much as those on the grid's own cells, which therefore give the steps and the rays."""

    on_cells: FirstArrivals
    boundaries: Array  # The terrain and the grid's floor. These three are in the solver's coordinates.
    sources: Array
    receivers: Array
    rows: int = eqx.field(static=True)

    @staticmethod
    def of(on_cells: FirstArrivals, domain: Domain, start: Earth) -> "DrapedArrivals":
        """The sources are shots, which do not move."""
        frame, chart = domain.frame, domain.chart
        depths = frame.down * domain.grid.axes[frame.vertical]
        sensors = chart.back(np.vstack([start.sources, start.receivers]))
        top, columns = surface_on(frame, domain.surface, domain.grid), frame.in_columns(domain.grid, sensors)

        # A sensor that stands above the terrain shows that the ground is that much higher round it.
        above, rise = map_coordinates(top, columns, order=1, mode="nearest") - frame.depth(sensors), np.zeros(top.shape)
        for corner in itertools.product(*zip(np.floor(columns).astype(int), np.ceil(columns).astype(int))):
            np.maximum.at(rise, corner, above)
        top = np.clip(top - rise, depths.min(), np.sort(depths)[-2])
        level = map_coordinates(top, columns, order=1, mode="nearest")
        sensors[:, frame.vertical] = frame.down * np.maximum(frame.depth(sensors), level)

        offset = chart.grid.axes[frame.vertical][0] - domain.grid.axes[frame.vertical][0]
        boundaries = frame.down * np.stack([top, np.full(top.shape, depths.max())]).squeeze(1 + frame.vertical) + offset
        rows = min(math.ceil((depths.max() - top.min()) / domain.cell[1]) + 1, _MOST_ROWS * len(depths))
        sources, receivers = np.split(chart.forward(sensors), [len(start.sources)])
        return DrapedArrivals(on_cells, boundaries, sources, receivers, rows)  # type: ignore[arg-type]

    def travel_times(self, earth: Earth) -> tuple[Array, Status]:
        options, found = {"rows": self.rows, "throw": False, **dict(self.on_cells.solver)}, []
        for name, wave in sorted(self.on_cells.waves.items()):
            legs, ends = [eikonal.Leg(0, earth.slowness[name])], wave.ends(self.sources, self.receivers)
            found.append(
                eikonal.phase_times(self.on_cells.grid, self.boundaries, legs, *ends, pairs=wave.pairs, **options)
            )
        times, statuses = zip(*found)
        return jnp.concatenate(times), functools.reduce(operator.and_, statuses)

    def roughly(self) -> FirstArrivals:
        return self.on_cells.roughly()

    def rays(self, earth: Earth, domain: Domain, seed: int) -> Rays:
        return self.on_cells.rays(earth, domain, seed)
