"""A CloverLeaf problem, and the state and the scheme that it stands for."""

import dataclasses
import math
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from ...hydro import Scheme, State

# The final kinetic energy of CloverLeaf's test problems, and of three that its C++ port adds.
KNOWN_KINETIC_ENERGY = {
    1: 1.82280367310258,
    2: 1.19316898756307,
    3: 2.58984003503994,
    4: 0.307475452287895,
    5: 4.85350315783719,
    168: 0.02465082,
    287: 0.6062609,
    487: 0.6088288,
}


@dataclasses.dataclass(frozen=True)
class Region:
    """One `state` line of a deck, in the deck's units.

    Attributes:
        density: Of the gas in the region.
        energy: Its specific internal energy.
        xvel: Its velocity along x.
        yvel: Its velocity along y.
        geometry: "rectangle", "circle" or "point"; or None for the background, which fills the box.
        xmin: A rectangle's left side, or the x of a circle's centre or of a point.
        xmax: A rectangle's right side.
        ymin: A rectangle's lower side, or the y of a circle's centre or of a point.
        ymax: A rectangle's upper side.
        radius: A circle's.
    """

    density: float = 0.0
    energy: float = 0.0
    xvel: float = 0.0
    yvel: float = 0.0
    geometry: str | None = None
    xmin: float = math.nan
    xmax: float = math.nan
    ymin: float = math.nan
    ymax: float = math.nan
    radius: float = math.nan


@dataclasses.dataclass(frozen=True)
class Deck:
    """A CloverLeaf problem, as `read_deck` gives it. The attributes are the deck's keywords.

    Attributes:
        states: The regions, background first. Each is painted over those before it.
        x_cells: How many cells lie between `xmin` and `xmax`.
        y_cells: How many lie between `ymin` and `ymax`.
        xmin: The box's left wall.
        ymin: Its lower wall.
        xmax: Its right wall.
        ymax: Its upper wall.
        initial_timestep: The step before the first, from which that may rise.
        max_timestep: The longest step.
        timestep_rise: The factor by which a step may exceed the one before.
        end_time: The run stops at this time or at `end_step`, whichever comes first.
        end_step: The most steps.
        summary_frequency: The steps between summaries of mass and energy, or 0 for none.
        visit_frequency: The steps between files of the fields, or 0 for none.
        test_problem: The number of a problem whose final kinetic energy is known, or 0.
    """

    states: tuple[Region, ...]
    x_cells: int = 10
    y_cells: int = 10
    xmin: float = 0.0
    ymin: float = 0.0
    xmax: float = 100.0
    ymax: float = 100.0
    initial_timestep: float = 0.1
    max_timestep: float = 1.0
    timestep_rise: float = 1.5
    end_time: float = 10.0
    end_step: int = 640_000
    summary_frequency: int = 10
    visit_frequency: int = 0
    test_problem: int = 0

    @property
    def scheme(self) -> "Scheme":
        """The scheme that gives CloverLeaf's numbers, quirks included."""
        from ...hydro import Scheme

        return Scheme(
            max_dt=self.max_timestep,
            min_dt=1e-7,
            dt_rise=self.timestep_rise,
            conserve_energy=False,
            cloverleaf_walls=True,
            cloverleaf_viscosity=True,
            overshoot=True,
            stop_early=True,
        )

    def initial_state(self) -> "State":
        """Return the regions painted on the mesh. The state is in float64 if JAX's 64-bit mode is on."""
        from ...grid import Grid
        from ...hydro import initial_state

        nx, ny = self.x_cells, self.y_cells
        dx, dy = (self.xmax - self.xmin) / nx, (self.ymax - self.ymin) / ny
        # These nodes include a ring of cells outside the box, which CloverLeaf lets paint the nodes on the wall.
        x, y = self.xmin + dx * np.arange(-1, nx + 2)[:, None], self.ymin + dy * np.arange(-1, ny + 2)
        density, energy, u, v = (np.empty(shape) for shape in [(nx, ny)] * 2 + [(nx + 1, ny + 1)] * 2)
        for region in self.states:
            covered = _covered(region, x, y, dx, dy)
            cells = covered[1:-1, 1:-1]
            nodes = covered[1:, 1:] | covered[1:, :-1] | covered[:-1, 1:] | covered[:-1, :-1]
            density[cells], energy[cells] = region.density, region.energy
            u[nodes], v[nodes] = region.xvel, region.yvel
        grid = Grid((nx, ny), spacing=(dx, dy), origin=(self.xmin + dx / 2, self.ymin + dy / 2))
        return initial_state(grid, density, energy, u, v, dt=self.initial_timestep)


def _covered(region: Region, x: np.ndarray, y: np.ndarray, dx: float, dy: float) -> np.ndarray:
    # CloverLeaf moves bounds inwards by a hundredth of a cell, and with them the centre of a circle and a point.
    x0, x1, y0, y1 = region.xmin + dx / 100, region.xmax - dx / 100, region.ymin + dy / 100, region.ymax - dy / 100
    if region.geometry == "rectangle":
        return ((x[1:] >= x0) & (x[:-1] < x1)) & ((y[1:] >= y0) & (y[:-1] < y1))
    if region.geometry == "circle":
        return np.sqrt(((x[1:] + x[:-1]) / 2 - x0) ** 2 + ((y[1:] + y[:-1]) / 2 - y0) ** 2) <= region.radius
    if region.geometry == "point":
        return (x[:-1] == x0) & (y[:-1] == y0)
    return np.ones((len(x) - 1, len(y) - 1), bool)
