"""Most cases share one shape of grid, and so one compiled solver."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxsolvers import ConvergenceError, Grid, InputError, darcy, plot
from jaxsolvers.boundaries import Dirichlet, Flux, Neumann, Periodic, Robin, Wall

SHAPE = (6, 9)
_random = np.random.default_rng(0)
GRID = Grid.from_edges(*(np.cumsum(_random.uniform(0.5, 2, n + 1)) for n in SHAPE))
X, Z = np.meshgrid(*GRID.axes, indexing="ij")
VOLUMES = np.outer(*GRID.widths)
ROCK = np.exp(2 * _random.normal(size=SHAPE))
DRIVEN = [(Dirichlet(1.0), Dirichlet(0.0)), Wall()]
CLOSED = [Wall(), Wall()]
NONE = np.zeros(SHAPE, bool)


def steady(permeability, faces, *, source=0.0, active=~NONE, fixed=NONE, **options):
    full = np.zeros(SHAPE)
    return darcy.steady(GRID, full + permeability, faces, source=full + source, active=active, fixed=fixed, **options)


def cell(*index):
    mask = NONE.copy()
    mask[index] = True
    return mask


def effective(permeability, axis):
    return darcy.effective_permeability(GRID, permeability, axis, active=~NONE)


def test_layers_give_the_arithmetic_and_harmonic_means():
    k, d = ROCK[0], GRID.widths[1]
    assert_allclose(effective(np.tile(k, (6, 1)), 0), np.average(k, weights=d), rtol=1e-13)
    assert_allclose(effective(np.tile(k, (6, 1)), 1), 1 / np.average(1 / k, weights=d), rtol=1e-13)
    resistance = np.cumsum(ROCK[:, 0] ** -1 * GRID.widths[0])
    exact = 1 - (resistance - GRID.widths[0] / ROCK[:, 0] / 2) / resistance[-1]
    assert_allclose(steady(ROCK[:, :1], DRIVEN).pressure, np.tile(exact[:, None], 9), atol=1e-12)


@pytest.mark.parametrize("seed", range(10))
def test_random_rock_is_bounded_and_conserves_mass(seed):
    random = np.random.default_rng(seed)
    k, source = np.exp(3 * random.normal(size=SHAPE)), random.normal(size=SHAPE)
    assert 1 / np.average(1 / k, weights=VOLUMES) < effective(k, seed % 2) < np.average(k, weights=VOLUMES)
    pressure = np.asarray(steady(k, DRIVEN).pressure)
    assert 0 < pressure.min() < pressure.max() < 1
    flow = steady(k, DRIVEN, source=source)
    divergence = np.diff(flow.fluxes[0], axis=0) / GRID.widths[0][:, None] + np.diff(flow.fluxes[1]) / GRID.widths[1]
    assert_allclose(divergence, source, atol=1e-7)
    assert_allclose([flow.boundary_rates.sum(), flow.source_rate], (source * VOLUMES).sum(), rtol=1e-7)
    assert abs(flow.imbalance) < 1e-7


def test_every_kind_of_face_holds_a_linear_pressure_under_gravity():
    k, mu, rho, g, slope, c = (2.0, 0.5), 3.0, 2.0, np.array([0.3, -1.0]), np.array([0.7, -0.4]), 1.5
    (x0, x1), (z0, _) = (edges[[0, -1]] for edges in GRID.edges)
    x, z = GRID.axes
    q = -np.array(k) / mu * (slope - rho * g)
    faces = [
        (Dirichlet(slope[0] * x0 + slope[1] * z), Robin(c, slope[0] * x1 + slope[1] * z - q[0] / c)),
        (Flux(np.full_like(x + z0, -q[1])), Neumann(slope[1])),
    ]
    flow = darcy.steady(GRID, k, faces, viscosity=mu, gravity=g, density=rho, active=~NONE, fixed=NONE)
    assert_allclose(flow.pressure, slope[0] * X + slope[1] * Z, atol=1e-12)
    assert_allclose(np.array(flow.velocity), np.broadcast_to(q[:, None, None], (2, *SHAPE)), atol=1e-12)


def test_hydrostatic_rest():
    flow = steady(ROCK * 1e-12, [Wall(), (Wall(), Dirichlet(1e5))], gravity=(0, -9.81), density=1e3, viscosity=1e-3)
    assert_allclose(flow.pressure, 1e5 + 9810 * (GRID.edges[1][-1] - Z), rtol=1e-14)
    assert max(np.abs(flux).max() for flux in flow.fluxes) < 1e-14 * ROCK.max() * 1e-9 * 9810


def test_a_closed_box_has_zero_mean_and_ignores_the_datum():
    source = np.sin(X + Z) - np.average(np.sin(X + Z), weights=VOLUMES)
    closed = np.asarray(steady(ROCK, CLOSED, source=source).pressure)
    assert abs(np.average(closed, weights=VOLUMES)) < 1e-12
    pinned = steady(ROCK, CLOSED, source=source, fixed=cell(2, 3), fixed_pressure=1e7)
    assert_allclose(pinned.pressure, closed - closed[2, 3] + 1e7, rtol=1e-14)
    assert abs(pinned.fixed_rate) < 1e-10


def test_fixed_and_inactive_cells():
    row = np.indices(SHAPE)[1]
    flow = steady(
        np.where(row > 6, np.nan, 2.0),
        [Wall(), (Dirichlet(0.0), Flux(5.0))],
        active=row <= 6,
        fixed=row == 4,
        fixed_pressure=3.0,
    )
    height = Z - GRID.edges[1][0]
    assert_allclose(flow.pressure, np.where(row > 6, 0, 3 * np.minimum(height / height[0, 4], 1)), atol=1e-12)
    assert_allclose([flow.fixed_rate, flow.boundary_rates[1, 0]], 6 / height[0, 4] * GRID.widths[0].sum())


def test_each_sealed_pocket_is_its_own_closed_box():
    k, source = np.ones(SHAPE), np.zeros(SHAPE)
    k[1:5, 1:5], k[2:4, 2] = 0, 1
    source[2:4, 2] = np.array([1, -1]) / VOLUMES[2:4, 2]
    flow = steady(k, DRIVEN, source=source)
    assert_allclose(flow.fluxes[0][3, 2] * GRID.widths[1][2], 1)
    assert abs(np.sum((flow.pressure * VOLUMES)[2:4, 2])) < 1e-12
    with pytest.raises(InputError, match=r"cell \(2, 2\) is closed.* net inflow of 2"):
        steady(k, DRIVEN, source=np.abs(source))


def test_manufactured_solution_converges_at_second_order():
    def error(n):
        grid = Grid((n, n), 1 / n, 0.5 / n)
        x, y = np.meshgrid(*grid.axes, indexing="ij")
        source = np.exp(x) * (2 * np.pi**2 * np.sin(np.pi * x) - np.pi * np.cos(np.pi * x)) * np.sin(np.pi * y)
        solve = jax.jit(lambda k, s: darcy.steady(grid, k, [Dirichlet(0.0)] * 2, source=s, throw=False).pressure)
        return np.sqrt(np.mean((np.asarray(solve(np.exp(x), source)) - np.sin(np.pi * x) * np.sin(np.pi * y)) ** 2))

    assert np.log2(error(16) / error(32)) == pytest.approx(2, abs=0.02)


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-10), (np.float32, 1e-5)])
def test_tiny_coefficients(dtype, rtol):
    grid, k = Grid(10, 0.1, 0.05), np.repeat([1e-12, 1e-18], 5)
    tiny, scaled = (darcy.steady(grid, (k * scale).astype(dtype), DRIVEN[:1]) for scale in (1, 1e12))
    assert tiny.pressure.dtype == tiny.fluxes[0].dtype == dtype
    assert_allclose(tiny.fluxes[0], 2e-18 / (1 + 1e-6), rtol=rtol)
    assert_allclose(tiny.pressure, scaled.pressure, rtol=rtol)


def spoiled(value):
    return np.where(cell(1, 2), value, ROCK)


@pytest.mark.parametrize(
    ("permeability", "faces", "options", "message"),
    [
        (spoiled(-1), DRIVEN, {}, r"permeability must be finite and not negative, but is -1 at index \(1, 2\)"),
        (spoiled(np.nan), DRIVEN, {}, r"permeability .* nan at index \(1, 2\)"),
        (ROCK, DRIVEN, {"source": spoiled(np.inf)}, r"source must be finite, but is inf at index \(1, 2\)"),
        (ROCK, DRIVEN, {"viscosity": 0.0}, "viscosity must be positive, not 0"),
        (ROCK, [(Dirichlet(1.0), Dirichlet(np.nan)), Wall()], {}, "high face of axis 0 must be finite"),
        (ROCK, [Wall(), (Wall(), Periodic())], {}, "high face of axis 1 is periodic but has no partner"),
        (ROCK, CLOSED, {"source": 2 / VOLUMES.sum()}, "closed.* net inflow of 2"),
        (ROCK, [Wall()], {}, "each of the grid's 2 axes"),
        (ROCK, DRIVEN, {"active": ROCK}, "active must be a mask"),
        (ROCK, DRIVEN, {"fixed": NONE.T}, r"fixed must .* shape \(6, 9\), not \(9, 6\)"),
        (ROCK, DRIVEN, {"gravity": (0, -1)}, "density must be given together"),
        (ROCK, DRIVEN, {"gravity": 9.8, "density": 1.0}, "gravity must be a vector with 2 components"),
        (ROCK, DRIVEN, {"fixed": None, "fixed_pressure": 1.0}, "fixed_pressure has no effect without"),
        (ROCK, DRIVEN, {"rtol": 0.0}, "rtol must lie between"),
    ],
)
def test_refusals(permeability, faces, options, message):
    with pytest.raises(InputError, match=message):
        steady(permeability, faces, **options)


def test_a_solve_that_does_not_converge_says_so():
    with pytest.raises(ConvergenceError, match=r"did not converge.* after 1 iterations"):
        steady(ROCK, DRIVEN, rtol=1e-30, max_iterations=1)


def test_a_failed_result_is_nan():
    flow = steady(spoiled(-1), DRIVEN, throw=False)
    k, status = darcy.effective_permeability(GRID, spoiled(-1), active=~NONE, throw=False)
    assert not flow.status.ok and not status.ok
    assert all(np.isnan(x).all() for x in (flow.pressure, *flow.fluxes, flow.boundary_rates, flow.imbalance, k))


def test_sensitivities_of_the_effective_permeability():
    @jax.jit
    def scaled(k, factor):
        return jax.value_and_grad(lambda k: factor * darcy.effective_permeability(GRID, k))(k)

    value, gradient = map(np.asarray, scaled(ROCK, 1.0))
    assert gradient.min() >= 0
    assert_allclose(np.sum(ROCK * gradient), value, rtol=1e-10)
    assert_allclose(scaled(ROCK, 1e-13)[1], 1e-13 * gradient, rtol=1e-8)
    assert_allclose(scaled(ROCK, 0.0)[1], 0)
    with pytest.raises(Exception, match=r"permeability .* -1 at index \(1, 2\)"):
        jax.block_until_ready(scaled(spoiled(-1), 1.0))


def test_plot_shows_the_pressure():
    flow = steady(ROCK, DRIVEN)
    assert_allclose(plot.show(flow).axes[0].collections[0].get_array(), jnp.transpose(flow.pressure))


def test_wells_under_gravity_leave_a_closed_box_at_rest():
    grid = Grid((4, 3, 5), spacing=(10.0, 10.0, 2.0))
    wells = [darcy.Well((0.0, 0.0), 0.1, pressure=2e5), darcy.Well((30.0, 20.0), 0.1, rate=0.0)]
    flow = darcy.steady(grid, 1e-12, [Wall()] * 3, viscosity=1e-3, gravity=(0, 0, -10.0), density=1e3, wells=wells)
    np.testing.assert_allclose(flow.pressure, np.broadcast_to(2e5 + 1e4 * (4 - grid.axes[2]), grid.shape), rtol=1e-7)
    np.testing.assert_allclose(flow.well_pressures, 2e5, rtol=1e-7)
    np.testing.assert_allclose(flow.well_rates, 0, atol=1e-10)


def test_gravity_drives_a_uniform_flow_round_a_periodic_axis():
    flow = darcy.steady(Grid(6), 2.0, [(Periodic(), Periodic())], viscosity=4.0, gravity=(-10.0,), density=3.0)
    np.testing.assert_allclose(flow.fluxes[0], -15)
    np.testing.assert_allclose(flow.pressure, 0, atol=1e-9)
