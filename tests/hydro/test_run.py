"""What a run promises, on one small box so that it is compiled once."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsolvers import ConvergenceError, Grid, InputError, hydro, plot
from jaxsolvers._status import Status
from jaxsolvers.boundaries import Dirichlet, Periodic, Wall, fill_ghosts
from jaxsolvers.hydro._scheme import check_scheme, with_arrays

GRID = Grid((12, 9), spacing=(0.1, 0.15))
NODES = 13, 10


@pytest.fixture(scope="module", autouse=True)
def unoptimised():
    """On so few cells, optimising a program takes longer than running it."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


def stirred(seed=0):
    rng = np.random.default_rng(seed)
    return hydro.initial_state(GRID, *rng.uniform(0.5, 2, (2, *GRID.shape)), *rng.uniform(-0.5, 0.5, (2, *NODES)))


def assert_same(a, b, tolerance=0.0):
    for x, y in zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=True):
        np.testing.assert_allclose(x, y, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("seed", range(3))
def test_mirror_walls_let_nothing_through(seed):
    start = stirred(seed)
    end = hydro.run(start, steps=200).state
    np.testing.assert_allclose(np.sum(end.density), np.sum(start.density), rtol=1e-14)
    assert not np.asarray(end.x_velocity)[[0, -1]].any()
    assert not np.asarray(end.y_velocity)[:, [0, -1]].any()


def test_a_run_in_pieces_equals_a_run_in_one():
    middle = hydro.step(hydro.run(stirred(), steps=3).state).state
    assert_same(hydro.run(middle, steps=5).state, hydro.run(stirred(), steps=9).state)


def test_a_blast_runs_through_cold_gas():
    energy = np.zeros(GRID.shape)
    energy[1, 1] = 100
    end = hydro.run(hydro.initial_state(GRID, 1.0, energy), steps=200).state
    assert end.energy.min() > 0.1


def test_the_stages_make_up_a_step(quick_jit):
    def by_stages(state):
        (p, _), q, dt = hydro.equation_of_state(state), hydro.viscosity(state), hydro.timestep(state)
        half = hydro.pdv(state, p + q, dt / 2)
        stress = hydro.IdealGas()(half.density, half.energy) + q
        u, v = hydro.accelerate(state, stress, dt)
        density, energy, _ = hydro.pdv(state, stress, dt, new_velocity=(u, v))
        fluxes = hydro.volume_fluxes(state, dt, new_velocity=(u, v))
        state = dataclasses.replace(state, density=density, energy=energy, x_velocity=u, y_velocity=v)
        for axis in (0, 1):
            state, mass_flux = hydro.advect_cells(state, fluxes, axis=axis, first=axis == 0)
            state = hydro.advect_momentum(state, fluxes, mass_flux, axis=axis, first=axis == 0)
        return dataclasses.replace(state, time=dt, dt=dt, step=1)

    assert_same(quick_jit(by_stages)(stirred()), hydro.step(stirred()).state, 1e-13)


def test_a_batch_of_another_gas_in_other_units(quick_jit):
    length, density, speed = 1e-6, 1e-9, 1e-3
    grid = Grid(GRID.shape, np.multiply(GRID.spacing, length))

    def advance(state, gamma):
        # Where energy is counted from does not change the flow.
        scheme = hydro.Scheme(eos=lambda rho, e: (gamma - 1) * rho * (e + 5 * speed**2))
        velocity = speed * state.x_velocity, speed * state.y_velocity
        start = hydro.initial_state(grid, density * state.density, speed**2 * (state.energy - 5), *velocity)
        return hydro.run(start, scheme, steps=3).state

    gammas = np.array([1.4, 5 / 3])
    batch = quick_jit(jax.vmap(advance, (None, 0)))(stirred(), gammas)
    for k, gamma in enumerate(gammas):
        expected = hydro.run(stirred(), hydro.Scheme(eos=hydro.IdealGas(gamma)), steps=3).state
        np.testing.assert_allclose(batch.density[k] / density, expected.density, rtol=1e-11)
        np.testing.assert_allclose(batch.time[k] * speed / length, expected.time, rtol=1e-11)


def squeezed(x_rate, y_rate):
    """Gas at rest, except that cell (4, 3) changes its width and height at these relative rates."""
    u, v = np.zeros((2, *NODES))
    u[4:6, 3:5] = np.array([[-0.05], [0.05]]) * x_rate
    v[4:6, 3:5] = np.array([-0.075, 0.075]) * y_rate
    return hydro.initial_state(GRID, 1.0, 1.0, u, v)


@pytest.mark.parametrize(("rates", "words"), [((-0.6, -0.6), "negative volume"), ((-1.1, 0.5), "negative cell volume")])
def test_pdv_names_its_two_failures(rates, words):
    state = squeezed(*rates)
    with pytest.raises(ConvergenceError, match=rf"Step 1: {words} in cell \(4, 3\)"):
        hydro.pdv(state, np.ones(GRID.shape), 1.0)
    density, energy, status = hydro.pdv(state, np.ones(GRID.shape), 1.0, throw=False)
    assert not status.ok
    assert np.isnan(density).all() and np.isnan(energy).all()


def test_pdv_does_the_work_of_an_even_squeeze():
    density, energy, _ = hydro.pdv(squeezed(-0.1, -0.1), np.full(GRID.shape, 3.0), 1.0)
    assert (density[4, 3], energy[4, 3]) == pytest.approx((1 / 0.8, 1 + 3 * 0.2))


def test_a_failure_under_jit_names_the_step_and_is_nan(quick_jit):
    @quick_jit
    def advance(state, duration):
        result = hydro.run(state, hydro.Scheme(fixed_dt=1.0), steps=5, observe=lambda s: s.time, throw=False)
        return result, hydro.pdv(state, np.ones(GRID.shape), duration).density

    state = dataclasses.replace(squeezed(-2.4, -2.4), step=jnp.int32(7))
    result, _ = advance(state, 0.0)
    *numbers, step = jax.tree.leaves(result.state)
    assert step == 7 and all(np.isnan(x).all() for x in (*numbers, result.history))
    with pytest.raises(ConvergenceError, match=r"Step 8: negative volume in cell \(4, 3\)"):
        result.status.raise_if_failed()
    with pytest.raises(Exception, match=r"Step 8: negative volume in cell \(4, 3\)"):
        jax.block_until_ready(advance(state, 1.0))


def test_a_run_that_stops_short_of_its_end_time_fails():
    with pytest.raises(ConvergenceError, match=r"stopped short: its 5 steps reached time 0\.\d+, not end_time 1\."):
        hydro.run(stirred(), end_time=1.0, steps=5)
    result = hydro.run(stirred(), end_time=1.0, steps=5, throw=False)
    assert not result.status.ok and np.isnan(result.state.density).all()
    assert hydro.run(stirred(), end_time=1.0, steps=500).state.time == 1


def test_steps_that_add_up_to_the_end_time_reach_it():
    assert sum([0.01] * 10) < 0.1
    end = hydro.run(stirred(), hydro.Scheme(max_dt=0.01), end_time=0.1, steps=10).state
    assert end.time == pytest.approx(0.1)


@pytest.mark.parametrize("courant", [0.1, 0.7, 1.0])
def test_sound_crosses_the_courant_number_of_a_cell_in_a_step_and_stays_quiet(courant):
    noise = 1e-6 * np.random.default_rng(0).uniform(-1, 1, GRID.shape)
    start = hydro.initial_state(GRID, 1.0, (1 + noise) * 4 / 0.56)  # The speed of sound is 2.
    end = hydro.run(start, hydro.Scheme(courant=courant), steps=300).state
    assert end.time == pytest.approx(300 * courant * 0.1 / 2, rel=1e-4)
    assert np.abs(end.density - 1).max() < 1e-5


def test_a_small_courant_number_also_shortens_the_steps_of_fast_gas():
    full, half = (hydro.step(squeezed(-50, -50), hydro.Scheme(courant=c)).state.time for c in (0.7, 0.35))
    assert half == pytest.approx(full / 2)


def test_a_coarse_clock_keeps_pace_with_the_gas():
    # This clock ticks in 0.008, as a float32 one does at 65,000, so each step is rounded by up to a fifth.
    late, scheme = dataclasses.replace(stirred(), time=jnp.float64(2.0**45)), hydro.Scheme(max_dt=0.011)
    ends = [hydro.run(start, scheme, end_time=start.time + 0.25).state for start in (stirred(), late)]
    np.testing.assert_allclose(ends[1].density, ends[0].density, rtol=0.02)


def test_cool_gas_beside_hot_has_a_speed_of_sound():
    state = hydro.initial_state(GRID, np.float32(1), np.float32(1e-4), dt=0.07)  # The step of gas with an energy of 1.
    np.testing.assert_allclose(hydro.equation_of_state(state)[1], np.sqrt(0.56e-4), rtol=1e-6)


def test_a_time_step_that_is_too_short_or_has_no_limit_is_a_failure():
    with pytest.raises(ConvergenceError, match="Step 1: small timestep"):
        hydro.run(stirred(), hydro.Scheme(min_dt=1.0), steps=3)
    with pytest.raises(InputError, match="nothing limits the time step"):
        hydro.run(hydro.initial_state(GRID, 1.0, 0.0), steps=3)


@pytest.mark.parametrize(
    ("name", "value"), [("density", 0), ("density", np.nan), ("energy", -1), ("y_velocity", np.inf)]
)
def test_an_impossible_value_is_named_with_its_place(name, value):
    values = np.array(getattr(stirred(), name))
    values[2, 5] = value
    with pytest.raises(InputError, match=rf"{name} must be .* \(2, 5\)"):
        hydro.run(dataclasses.replace(stirred(), **{name: jnp.asarray(values)}), steps=1)


def with_inflow(*gas):
    """The checks that a run begins with. A whole run would have to be compiled."""
    scheme = hydro.Scheme(faces=[(hydro.Inflow(*gas), Wall()), Wall()])
    check_scheme(with_arrays(scheme, GRID, float)).raise_if_failed()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hydro.initial_state(GRID, np.ones((9, 12)), 1.0), r"density .* \(12, 9\) .* not \(9, 12\)"),
        (lambda: hydro.initial_state(GRID, 1.0, 1.0, np.ones((12, 9))), r"x_velocity .* \(13, 10\) .* corners"),
        (lambda: hydro.initial_state(Grid(5), 1.0, 1.0), "two axes"),
        (lambda: hydro.initial_state(Grid((10**6, 10**6)), 1.0, 1.0), "the limit is"),
        (lambda: hydro.Scheme(faces=[Wall(), Dirichlet(0)]), r"low face of axis 1 must be Wall\(\), Periodic"),
        (lambda: hydro.Scheme(faces=[Periodic(jump=1.0), Wall()]), "low face of axis 0 must be"),
        (lambda: hydro.Inflow(1.0, lambda time: time), "An Inflow's energy must hold real numbers"),
        (lambda: with_inflow(1.0, 1.0, np.ones(9)), r"x_velocity of the Inflow on the low face of axis 0 .* \(10,\)"),
        (
            lambda: with_inflow(np.arange(9.0), 1.0),
            "density of the Inflow .* must be positive and finite, but is 0 at 0",
        ),
        (lambda: with_inflow(1.0, -1.0), "energy of the Inflow .* real speed of sound, but is -1"),
        (lambda: fill_ghosts(np.ones(3), [hydro.Outflow()]), "must be a condition from jaxsolvers.boundaries"),
        (lambda: hydro.step(stirred(), hydro.Scheme(courant=1.5)), "courant must be at most 1, not 1.5"),
        (lambda: hydro.step(stirred(), hydro.Scheme(courant=0)), "courant must be above 0"),
        (lambda: hydro.run(stirred(), steps=1, observe="density"), "observe must be a function"),
        (lambda: hydro.run(stirred()), "Give steps, end_time or both"),
        (lambda: hydro.run(stirred(), steps=2.5), "steps must be a whole number"),
        (lambda: hydro.run(stirred(), end_time=1.0, observe=hydro.summarize), "observe needs steps"),
        (lambda: hydro.run(stirred(), end_time=np.nan), "end_time must be a number"),
        (lambda: hydro.run(stirred(), end_time=-1.0), "end_time is -1, but the state's time is already 0"),
        (lambda: check_scheme(hydro.Scheme(fixed_dt=0.02, max_dt=0.01)).raise_if_failed(), "above max_dt"),
        (lambda: hydro.step(stirred(), hydro.Scheme(max_dt=-1.0)), "max_dt must be above 0, not -1"),
        (lambda: hydro.step(stirred(), hydro.Scheme(eos=hydro.IdealGas(0.9))), "gamma must be above 1"),
        (lambda: hydro.step(stirred(), hydro.Scheme(eos=lambda rho, e: 1.0)), "one pressure for each cell"),
        (lambda: hydro.step(stirred(), hydro.Scheme(eos=jnp.multiply), backend="pallas"), "for an IdealGas"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_the_picture_shows_the_fields():
    result = hydro.step(stirred())
    panels = {axes.get_title(): axes for axes in plot.show(result, log=True).axes}
    np.testing.assert_array_equal(panels["density"].images[0].get_array(), np.asarray(result.state.density).T)
    assert panels["speed"].get_xlim() == pytest.approx((-0.05, 1.15))


def test_a_result_as_a_dataset():
    state = hydro.initial_state(Grid((3, 2), spacing=2.0), np.arange(1.0, 7).reshape(3, 2), 5.0, 0.25, time=1.5)
    data = hydro.Result(state, None, hydro.Scheme(), Status()).to_xarray()
    assert data["pressure"].sel(x=4, y=0) == pytest.approx(0.4 * 5 * 5)
    assert data["x_velocity"].sel(x_node=-1, y_node=3) == 0.25 and data["time"] == 1.5
