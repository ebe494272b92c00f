import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

from jaxsolvers import Grid, InputError, darcy
from jaxsolvers.boundaries import Dirichlet, Flux, Robin, Wall

# Two beds and the seal between them, which only the well crosses.
GRID = Grid((11, 11, 3), (2.0, 2.0, 3.0), (-10, -10, 1.5))
BEDS = np.broadcast_to([1.0, 0.0, 4.0], GRID.shape)


def thiem(rate=-2.0, position=(0.0, 0.0), radius=0.1, skin=0.0, screen=(0.0, 9.0)):
    """A well in the two beds, with Thiem's pressure for a rate of -2 on the sides."""
    side = 2 / (2 * np.pi * 15) * np.log(np.hypot(11, GRID.axes[0]))[:, None]
    well = darcy.Well(position, radius, rate=rate, skin=skin, screen=screen)
    return darcy.steady(GRID, BEDS, [Dirichlet(side), Dirichlet(side), Wall()], wells=[well])


def test_thiem():
    flow, slope = thiem(), 2 / (2 * np.pi * 15)
    assert_allclose(flow.well_pressures, slope * np.log(0.1), rtol=0.005)
    assert_allclose(flow.pressure[9, 8, ::2], slope * np.log(10), rtol=0.005)
    assert_allclose([flow.well_rates[0], flow.boundary_rates.sum()], -2)
    assert_allclose(thiem(skin=3.0).well_pressures - flow.well_pressures, -3 * slope)
    inflow = np.asarray(flow.fluxes[0][0]).sum(0)
    assert_allclose(inflow[2] / inflow[0], 4)
    upper_only = thiem(screen=(6.0, 20.0))
    assert abs(np.diff(upper_only.fluxes[0][..., 0], axis=0) + np.diff(upper_only.fluxes[1][..., 0])).max() < 1e-9


@pytest.mark.parametrize(
    ("well", "message"),
    [
        ({"position": (12.0, 0.0)}, r"wells\[0\] is at \(12, 0\), outside"),
        ({"radius": 1.0}, r"wells\[0\] is too wide"),
        ({"radius": -1.0}, "radius must be positive"),
        ({"screen": (3.5, 5.5)}, "no open permeable cell"),
        ({"screen": (10.0, 20.0)}, "screen must rise and overlap"),
        ({"rate": np.nan}, r"rate or pressure of wells\[0\] is nan"),
        ({"rate": None}, "either a rate or a pressure"),
        ({"position": (0.0, 0.0, 0.0)}, r"position must have the shape \(2,\)"),
    ],
)
def test_refusals(well, message):
    with pytest.raises(InputError, match=message):
        thiem(**well)


def test_a_position_says_that_it_has_no_derivative():
    with pytest.raises(InputError, match="no derivative by its position"):
        jax.grad(lambda x: thiem(position=(x, 0.0)).well_pressures[0])(0.5)


def test_theis_in_anisotropic_rock_and_a_well_held_at_a_pressure():
    # Stretching y by sqrt(kx / ky) makes the problem isotropic, with k = sqrt(kx ky) = 2.
    grid, rate, storage, time = Grid((61, 61), (2.0, 1.0), (-60, -30)), 3.0, 0.5, 20.0
    wells = [darcy.Well((0, 0), 0.05, rate=-rate), darcy.Well((-60, -30), 0.05, pressure=1e-6)]
    flow = darcy.transient(grid, (4.0, 1.0), [Wall()] * 2, 0.0, [time], storage=storage, substeps=25, wells=wells)

    def drawdown(x):
        return rate / (4 * np.pi * 2) * scipy.special.exp1(x**2 * storage / (4 * 4 * time))

    assert_allclose(-flow.pressure[0, 35:45, 30], drawdown(grid.axes[0][35:45]), rtol=0.01)
    assert_allclose(-flow.pressure[0, 30, 35:45], drawdown(grid.axes[0][35:45]), rtol=0.01)
    assert_allclose(-flow.well_pressures[0, 0], drawdown(0.05 * (1 + 2) / 2), rtol=0.003)
    index = 2 * np.pi * 2 / np.log(0.28 * np.sqrt(0.5 * 4 + 2) / (0.25**0.25 + 4**0.25) / 0.05)
    assert_allclose(flow.well_rates[0, 1], index * (1e-6 - flow.pressure[0, 0, 0]))
    assert abs(flow.imbalance[0]) < 1e-8 * rate


def test_derivatives_match_central_differences():
    grid, random = Grid((4, 3, 3), (1.0, 2.0, 0.5)), np.random.default_rng(0)
    inputs = {name: random.uniform(0.5, 2, grid.shape) for name in ("kx", "kz", "source")}
    inputs |= {"face": random.normal(size=(3, 3)), "leak": 0.7, "flux": 0.2, "held": 1.5, "viscosity": 1.2}
    inputs |= {"rate": -3.0, "pressure": 2.0, "skin": 0.5, "radius": 0.05}
    weights, fixed = random.normal(size=grid.shape), np.arange(grid.size).reshape(grid.shape) == 4

    def loss(x):
        faces = [(Dirichlet(x["face"]), Robin(x["leak"], 1.0)), (Flux(x["flux"]), Wall()), Wall()]
        wells = [
            darcy.Well((1, 2), x["radius"], rate=x["rate"]),
            darcy.Well((3, 4), 0.05, pressure=x["pressure"], skin=x["skin"]),
        ]
        options = {"source": x["source"], "viscosity": x["viscosity"], "fixed_pressure": x["held"]}
        flow = darcy.steady(grid, (x["kx"], x["kx"], x["kz"]), faces, wells=wells, fixed=fixed, throw=False, **options)
        return jnp.sum(weights * flow.pressure**2) + flow.well_pressures[0] * flow.well_rates[1]

    evaluate, inputs = jax.jit(jax.value_and_grad(loss)), jax.tree.map(np.asarray, inputs)
    gradient = evaluate(inputs)[1]
    for name, value in inputs.items():
        direction = random.normal(size=value.shape)
        up, down = (evaluate(inputs | {name: np.asarray(value + h * direction)})[0] for h in (1e-6, -1e-6))
        assert_allclose(np.vdot(gradient[name], direction), (up - down) / 2e-6, rtol=1e-5, err_msg=name)
