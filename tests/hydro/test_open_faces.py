"""Gas that enters and leaves the box, against exact solutions. The tubes share one compiled run."""

import numpy as np
import pytest

from jaxsolvers import Grid, hydro
from jaxsolvers.boundaries import Wall
from tests.hydro.exact import riemann_density

pytestmark = pytest.mark.brief

CELLS = 200
TUBE = Grid((CELLS, 1), spacing=1 / CELLS, origin=0.5 / CELLS)
X, NODES = TUBE.axes[0][:, None], TUBE.edges[0][:, None]
AMBIENT = 1.0, 0.0, 1 / 1.4  # Density, velocity and pressure. The speed of sound is 1.


def flow(inside, entering, time):
    """The density, velocity and pressure in a tube that gas enters on the left, and may leave on the right."""
    (density, velocity, pressure), (new_density, new_velocity, new_pressure) = inside, entering
    inflow = hydro.Inflow(new_density, new_pressure / (0.4 * new_density), x_velocity=new_velocity)
    start = hydro.initial_state(TUBE, density, pressure / (0.4 * density), velocity)
    end = hydro.run(start, hydro.Scheme(faces=[(inflow, hydro.Outflow()), Wall()]), end_time=time).state
    return np.asarray(end.density), np.asarray(end.x_velocity), 0.4 * np.asarray(end.density * end.energy)


def behind_shock(mach):
    """By the Rankine-Hugoniot conditions, for a shock that runs into ambient gas."""
    density = 6 * mach**2 / (mach**2 + 5)
    return density, mach * (1 - 1 / density), (7 * mach**2 - 1) / 6 / 1.4


@pytest.mark.parametrize("mach", [1.2, 2, 10])  # Behind the last, the flow is supersonic.
def test_a_shock_enters_crosses_and_leaves(mach):
    shocked = behind_shock(mach)
    density, _, _ = flow(AMBIENT, shocked, 0.5 / mach)
    assert X[density > (1 + shocked[0]) / 2].max() == pytest.approx(0.5, abs=1.5 / CELLS)
    assert density.mean() == pytest.approx(1 + shocked[0] * shocked[1] * 0.5 / mach, rel=1e-13)

    _, velocity, pressure = flow(AMBIENT, shocked, 1.5 / mach)
    assert np.abs(velocity - shocked[1]).mean() < 0.01 * shocked[1]
    assert np.abs(pressure - shocked[2]).mean() < 0.01 * (shocked[2] - AMBIENT[2])


def test_sods_waves_leave_as_if_the_tube_went_on():
    left, right = (1.0, 0.0, 1.0), (0.125, 0.0, 0.1)
    inside = np.where(X < 0.7, left[0], right[0]), 0.0, np.where(X < 0.7, left[2], right[2])
    density, _, _ = flow(inside, left, 0.5)  # The shock leaves at 0.17, and the contact at 0.32.
    assert np.abs(density - riemann_density(left, right, (X - 0.7) / 0.5)).max() < 0.015


@pytest.mark.parametrize("wind", [0.0, 0.5, -0.5])
def test_sound_leaves_with_a_faint_echo(wind):
    def echo(width):
        in_cells, on_nodes = (1e-6 * np.exp(-(((x - 1 + 4 * width) / width) ** 2)) for x in (X, NODES))
        inside = 1 + in_cells, wind + on_nodes, AMBIENT[2] + in_cells
        return np.abs(flow(inside, (1.0, wind, AMBIENT[2]), 8 * width / (1 + wind))[1] - wind).max() / 1e-6

    assert echo(0.05) < 0.03
    if wind <= 0:  # Otherwise it levels off at 2 %.
        assert np.log2(echo(0.025) / echo(0.05)) == pytest.approx(1, abs=0.15)


def test_other_gas_at_the_same_pressure_flushes_the_tube():
    for time, front in ((1.0, 0.5), (3.0, 1.5)):
        density, velocity, pressure = flow((1.0, 0.5, 1.0), (4.0, 0.5, 1.0), time)
        assert np.abs(density - np.where(front > X, 4, 1))[np.abs(X - front) > 0.05].max() < 0.03
        assert np.abs(velocity - 0.5).max() < 0.01 and np.abs(pressure - 1).max() < 0.01


def test_a_stream_that_strikes_a_wall_makes_an_oblique_shock():
    """At Mach 2.9, a shock at 29° to the stream turns it by 10.94°, and compresses it 1.7 times."""
    grid, mach, shock_angle = Grid((48, 24), spacing=1.0, origin=0.5), 2.9, np.radians(29)
    density, _, pressure = behind_shock(mach * np.sin(shock_angle))
    slope = np.tan(shock_angle) / density  # Of the shock, over the wall.
    turn = shock_angle - np.arctan(slope)
    gas = 1.0, 1 / 0.56, mach * np.cos(turn), -mach * np.sin(turn)
    scheme = hydro.Scheme(faces=[(hydro.Inflow(*gas), hydro.Outflow()), (Wall(), hydro.Inflow(*gas))])
    end = hydro.run(hydro.initial_state(grid, *gas), scheme, end_time=50.0).state

    x, y = np.meshgrid(*grid.axes, indexing="ij")
    behind, ahead = y < slope * x - 4, y > slope * x + 4
    assert np.abs(0.4 * end.density * end.energy / pressure - 1)[behind].mean() < 0.01
    assert np.abs(end.density - 1)[ahead].max() < 1e-3
