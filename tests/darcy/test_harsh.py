"""Sand and shale in blocks, sealed cells, flat cells and wells at random, in float32 with float64 switched off.

JAXSOLVERS_CASES multiplies the number of cases. Those of one grid share one compilation.
"""

import functools
import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
import scipy.special
from numpy.testing import assert_allclose

from jaxsolvers import Grid, InputError, darcy
from jaxsolvers.boundaries import Dirichlet, Periodic, Wall
from tests.darcy.direct import Direct

CASES = int(os.environ.get("JAXSOLVERS_CASES", "1"))
SECTION, BLOCK = Grid((20, 16), (10.0, 1.0)), Grid((13, 12, 6), (10.0, 10.0, 1.0))  # The block needs the multigrid.
RADIUS, VISCOSITY = 0.1, 1e-3


@pytest.fixture(autouse=True)
def without_float64():
    with jax.enable_x64(False):
        yield


def along_x(grid, low=2e5, high=1e5):
    return [(Dirichlet(low), Dirichlet(high))] + [Wall()] * (grid.ndim - 1)


@pytest.mark.parametrize("shale", [1e-17, 1e-19])
@pytest.mark.parametrize("is_sand", [lambda x: (abs(x - 20) >= 2) & (abs(x - 50) >= 1), lambda x: abs(x - 20) < 10])
def test_sand_between_beds_of_shale(is_sand, shale):
    grid = Grid((64, 64))
    k = np.where(is_sand(grid.axes[0]), 1e-11, shale)
    flow = darcy.steady(grid, np.tile(k[:, None], 64), along_x(grid))
    resistance = np.cumsum(1 / k)
    assert flow.pressure.dtype == np.float32
    assert_allclose(flow.pressure.T, np.tile(2e5 - 1e5 * (resistance - 0.5 / k) / resistance[-1], (64, 1)), atol=10)
    assert_allclose(flow.fluxes[0], 1e5 / resistance[-1], rtol=1e-3)
    assert_allclose(flow.boundary_rates[0], np.array([-64e5, 64e5]) / resistance[-1], rtol=1e-4)


def test_a_periodic_ring_of_sand_and_shale():
    k = np.where(np.arange(150) % 50 < 3, 1e-19, 1e-11)
    flow = darcy.steady(Grid(150), k, [Periodic(-1e5)])
    exact = -1e5 * (np.cumsum(1 / k) - 0.5 / k) / np.sum(1 / k)
    assert_allclose(flow.pressure, exact - exact.mean(), atol=10)
    assert_allclose(flow.fluxes[0], 1e5 / np.sum(1 / k), rtol=1e-3)


class Case:
    """Rock and two wells."""

    def __init__(self, grid, seed):
        self.random = random = np.random.default_rng(seed)
        self.grid, contrast = grid, [1e8, 1e4][seed % 2]
        blocks = np.ix_(*(np.cumsum(random.random(n) < 0.3) for n in grid.shape))
        # Two kinds of rock, or every grade between them.
        grades = random.random(np.add(grid.shape, 1))[blocks]
        grades = grades > random.uniform(0.2, 0.8) if seed % 4 < 2 else grades
        self.k = 1e-11 * contrast ** -grades.astype(float) * (random.random(grid.shape) > [0, 0.1, 0.3][seed % 3])
        self.positions = np.column_stack([random.uniform(*edges[[0, -1]], 2) for edges in grid.edges[:2]])
        self.columns = [tuple(at) for at in np.round(self.positions / grid.spacing[:2]).astype(int)]
        for column in self.columns:
            self.k[column] = np.maximum(self.k[column], 1e-11 / contrast)
        self.k = self.k.astype(np.float32)
        self.direct = self.direct_with(self.k.astype(float))

    def direct_with(self, k):
        return Direct(self.grid.spacing, k / VISCOSITY, self.columns, RADIUS)

    def pumped(self, rates, direct=None, sides=(2e5, 1e5)):
        direct = direct or self.direct
        inflow = np.zeros(len(direct.regions))
        inflow[direct.wells] = rates
        return direct.solve(direct.faces, sides, inflow)

    def rates(self):
        """Rates that move the wells' pressures as much as the faces do, or zero in a sealed region."""
        responses = [self.pumped(unit, sides=0)[0][well] for unit, well in zip(np.eye(2), self.direct.wells)]
        return np.float32([self.random.normal() * 1e5 / response if response else 0 for response in responses])


@functools.partial(jax.jit, static_argnums=0)
def steady(grid, k, positions, rates, sides):
    wells = [darcy.Well(position, RADIUS, rate=rate) for position, rate in zip(positions, rates)]
    return darcy.steady(grid, k, along_x(grid, *sides), viscosity=VISCOSITY, wells=wells, throw=False)


def solved(case, rates, sides=(2e5, 1e5), scale=1.0):
    flow = steady(case.grid, case.k * np.float32(scale), case.positions, np.float32(rates), np.float32(sides))
    flow.status.raise_if_failed()
    return jax.tree.map(np.asarray, flow)


# In the later seeds, the multigrid alone misjudges a lens of sand, or cells that are joined only sideways.
@pytest.mark.parametrize("seed", sorted({*range(12 * CASES), 68, 212, 512, 749, 1064}))
@pytest.mark.parametrize("grid", [SECTION, BLOCK], ids=["section", "block"])
def test_steady_flow(grid, seed):
    case = Case(grid, seed)
    direct, rates = case.direct, case.rates()
    flow, (pressure, outflow) = solved(case, rates), case.pumped(rates)
    assert_allclose(flow.pressure.ravel(), pressure[: grid.size], atol=2e-4 * np.abs(pressure).max())
    assert_allclose(flow.well_pressures, pressure[direct.wells], atol=2e-4 * np.abs(pressure).max())
    # Where nothing flows, the measure is what the shale would let through one face.
    through = np.abs(outflow).sum() + 1e5 * direct.conductance.min()
    assert_allclose(flow.boundary_rates[0], -outflow[direct.faces], atol=2e-4 * through)
    assert abs(flow.imbalance) < 2e-4 * through

    # Without pumping, no pressure lies outside those of the faces.
    is_open = direct.reaches(direct.faces)
    assert_allclose(solved(case, 0 * rates).pressure.ravel()[is_open[: grid.size]], 1.5e5, atol=0.5e5 + 20)

    # Rock and rates that are scaled alike give the same pressure.
    assert_allclose(solved(case, 3e4 * rates, scale=3e4).pressure, flow.pressure, atol=2e-4 * np.abs(pressure).max())

    if is_open[direct.wells].all():  # The pump and the gauge may swap places.
        responses = np.array([solved(case, unit, sides=(0, 0)).well_pressures for unit in np.eye(2)])
        assert_allclose(responses[0, 1], responses[1, 0], atol=2e-4 * responses.max())
    else:
        with pytest.raises(InputError, match=r"is closed.* net inflow"):
            solved(case, [1e-6, 1e-6])


def test_float64_where_short_rounds_would_stall():
    case = Case(BLOCK, 468)
    rates = case.rates().astype(float)
    with jax.enable_x64(True):
        flow = steady(BLOCK, case.k.astype(float), case.positions, rates, np.array([2e5, 1e5]))
    pressure = case.pumped(rates)[0]
    assert_allclose(np.ravel(flow.pressure), pressure[: BLOCK.size], atol=1e-6 * np.abs(pressure).max())


@jax.jit
def gradients(k, positions, rates, sides, weights):
    """Of a weighted sum of the pressures, and of the flow out through the high face, by ln k and by the sides."""

    def measures(log_scale, sides):
        flow = steady(SECTION, k * jnp.exp(log_scale), positions, rates, sides)
        return jnp.stack([jnp.sum(weights * flow.pressure), flow.boundary_rates[0, 1]])

    return jax.jacrev(measures, (0, 1))(jnp.zeros_like(k), sides)


@pytest.mark.parametrize("seed", range(12 * CASES))
def test_gradients(seed):
    case = Case(SECTION, seed)
    rates, sides = case.rates(), np.array([2e5, 1e5])
    weights, direction = case.random.normal(size=(2, *SECTION.shape))
    by_rock, by_sides = map(np.asarray, gradients(case.k, case.positions, rates, sides, weights))

    def measures(step, rates=rates, sides=sides):
        pressure, outflow = case.pumped(rates, case.direct_with(case.k * np.exp(step * direction)), sides)
        return np.array([weights.ravel() @ pressure[: SECTION.size], -outflow[-1]])

    # The sizes of what is measured.
    sizes = np.array([1e5 * np.linalg.norm(weights), np.abs(case.pumped(rates)[1]).sum()])
    sizes[1] += 1e5 * case.direct.conductance.min()
    difference = (measures(1e-3) - measures(-1e-3)) / 2e-3
    assert_allclose(np.sum(by_rock * direction, (1, 2)) / sizes, difference / sizes, atol=1e-3, rtol=1e-3)
    by_side = np.transpose([measures(0, 0 * rates, unit) for unit in np.eye(2)])
    assert_allclose(1e5 * by_sides / sizes[:, None], 1e5 * by_side / sizes[:, None], atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("seed", range(6 * CASES))
def test_a_doublet_in_a_closed_box(seed):
    case = Case(SECTION, seed)
    direct, source = case.direct, np.zeros(SECTION.size, np.float32)
    # Sources in one body of rock, whose sum is zero only to rounding.
    region = np.bincount(direct.regions[: SECTION.size]).argmax()
    k = np.where(direct.regions[: SECTION.size].reshape(SECTION.shape) == region, case.k, 0)
    closed = Direct(SECTION.spacing, np.pad(k.astype(float), ((1, 1), (0, 0))) / VISCOSITY, [], RADIUS)
    regions = closed.regions[16 : 16 + SECTION.size]
    cells = np.flatnonzero(regions == np.bincount(regions).argmax())
    first, second = case.random.choice(cells, 2, replace=False)
    source[[first, second]] = 1e-7, -1e-7
    flow = darcy.steady(SECTION, k, [Wall()] * 2, viscosity=VISCOSITY, source=source.reshape(SECTION.shape))
    pressure = closed.solve([16 + first], 0, np.pad(source * closed.volume, (16, 18)))[0][16 + cells]
    assert_allclose(flow.pressure.ravel()[cells], pressure - pressure.mean(), atol=2e-4 * np.ptp(pressure))


@jax.jit
def transient(k, storage, positions, rates, switches, times):
    def rate(number, time):
        return jnp.where((time >= switches[number, 0]) & (time < switches[number, 1]), rates[number], 0)

    wells = [darcy.Well(positions[n], RADIUS, rate=functools.partial(rate, n)) for n in range(2)]
    options = {"storage": storage, "viscosity": VISCOSITY, "wells": wells, "throw": False}
    return darcy.transient(SECTION, k, along_x(SECTION, 1e5, 1e5), 1e5, times, **options)


@pytest.mark.parametrize("seed", range(2 * CASES))
def test_pulses_of_pumping(seed):
    case = Case(SECTION, seed)
    direct, random, size = case.direct, case.random, SECTION.size
    storage = np.float32(10 ** random.uniform(-10, -8, SECTION.shape))
    span = 10 ** random.uniform(2, 7)
    times = np.float32(span * np.sort(random.uniform(0.1, 1, 3)))
    starts = times[-1] * random.uniform(0, 0.9, 2)
    switches = np.float32(np.column_stack([starts, starts + span * 10 ** random.uniform(-4, 0, 2)]))

    # The exact solution, mode by mode. Each well has one cell, which takes all of its rate.
    bare = Direct(SECTION.spacing, case.k.astype(float) / VISCOSITY, [], RADIUS)
    capacity = storage.ravel().astype(float) * direct.volume
    decay, modes = scipy.linalg.eigh(bare.matrix[:size, :size].toarray(), np.diag(capacity))
    durations = np.maximum(times.astype(float)[:, None, None] - switches, 0)[..., None]
    growth = durations * scipy.special.exprel(-decay * durations)
    at_wells = modes[[np.ravel_multi_index(column, SECTION.shape) for column in case.columns]]
    responses = ((growth[:, :, 0] - growth[:, :, 1]) * at_wells) @ modes.T
    lengths = np.minimum(switches[:, 1:], times[-1]).astype(float) - switches[:, :1]
    peaks = np.sum(at_wells**2 * lengths * scipy.special.exprel(-decay * lengths), 1)
    rates = np.float32(random.choice([-1e5, 1e5], 2) / peaks)
    exact = np.einsum("twc,w->tc", responses, rates)

    flow = transient(case.k, storage, case.positions, rates, switches, times)
    flow.status.raise_if_failed()
    assert_allclose(flow.pressure.reshape(3, -1) - 1e5, exact, atol=1e-3 * max(np.abs(exact).max(), 1e4))
    through = np.abs(rates).sum()
    assert np.abs(flow.imbalance).max() < 2e-4 * through
