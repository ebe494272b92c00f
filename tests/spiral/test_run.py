import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp

from jaxsolvers import Grid, boundaries, spiral
from jaxsolvers.spiral._equation._right_side import Equation
from jaxsolvers.spiral._equation._sheet import Sheet

TINY = Grid((3, 4))


def inert(u, v):
    return 0, 0


def rate(medium, u):
    """div(D grad u). A whole run would take several times as long to compile."""
    return Equation(medium, Sheet.of(medium.grid, None)).tendency((u, u))[0]


def test_each_method_has_its_order(quick_jit):
    orders, start = {"euler": 1, "midpoint": 2, "rk3": 3, "rk4": 4}, np.array([0.4, 0.1])
    medium = spiral.Medium(TINY, spiral.Cardiac(eps=0.3, gamma=0.05, v0=0.01), diffusivity=0)

    def model(_, state):
        u, v = state
        return u * (1 - u) * (u - 0.2) - u * v, 0.3 * ((u - 0.05) * (1.1 - u) - v - 0.01)

    def ends(method, state):
        run = jax.vmap(
            lambda dt: spiral.run(medium, state, dt=dt, steps=32, every=16, method=method, snapshots=True, throw=False)
        )
        snapshots = run(np.array([0.1, 0.05])).snapshots[..., 0, 0]
        return jnp.stack([snapshots[0, 1], snapshots[1, 2]])

    found = quick_jit(lambda state: {m: ends(m, state) for m in orders})(start[:, None, None] * np.ones(TINY.shape))
    truth = solve_ivp(model, (0, 1.6), start, method="DOP853", rtol=1e-13, atol=1e-15).y[:, -1]
    for method, order in orders.items():
        coarse, fine = np.linalg.norm(found[method] - truth, axis=1)
        assert np.log2(coarse / fine) == pytest.approx(order, abs=0.1)


def test_each_laplacian_has_its_order_up_to_the_faces(quick_jit):
    orders, grid = {"five-point": 2, "nine-point": 2, "fourth-order": 4}, Grid((41, 31), spacing=(0.05, 0.1))
    x, y = np.meshgrid(*grid.axes, indexing="ij")
    # Halving the wavenumber is halving the spacing.
    modes = np.array([np.cos(k * np.pi * x / 2) * np.cos(k * np.pi * y / 3) for k in (2, 1)])
    decays = 0.7 * np.pi**2 * (1 / 4 + 1 / 9) * np.array([4, 1])[:, None, None]
    media = {name: spiral.Medium(grid, inert, diffusivity=0.7, laplacian=name) for name in orders}
    found = quick_jit(jax.vmap(lambda u: {name: rate(media[name], u) for name in orders}))(modes)
    for name, order in orders.items():
        coarse, fine = np.abs(found[name] / decays + modes).max((1, 2))
        assert np.log2(coarse / fine) == pytest.approx(order, abs=0.05)


def test_a_spot_spreads_by_the_tensor_of_the_fibres(quick_jit):
    grid, angle = Grid((41, 35), spacing=(0.5, 0.6), origin=(-10, -10.2)), 0.5
    medium = spiral.Medium(grid, inert, diffusivity=1.0, across=0.2, fibre_angle=angle, v_diffusion=0.3)
    points = np.array(np.meshgrid(*grid.axes, indexing="ij"))
    start = np.array([np.exp(-(points**2).sum(0))] * 2)
    end = quick_jit(lambda state: spiral.run(medium, state, dt=0.05, steps=10, throw=False).state)(start)
    growth = np.einsum("ixy,jxy,fxy->fij", points, points, end - start) / start[0].sum()
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    tensor = turn @ np.diag([1.0, 0.2]) @ turn.T
    np.testing.assert_allclose(growth, [tensor, 0.3 * tensor], atol=1e-8)  # 2 D t, at t = 1/2.


@pytest.mark.parametrize("holes", [True, False])
def test_any_tissue_conserves_and_is_stable_up_to_the_quoted_step(holes, quick_jit):
    grid, rng = Grid((5, 6), spacing=(0.7, 1.0)), np.random.default_rng(0)

    @quick_jit
    def operator_and_status(along, across, angle, tissue, dt):
        options = {"diffusivity": along, "across": across, "fibre_angle": angle, "tissue": tissue if holes else None}
        medium = spiral.Medium(grid, inert, **options)
        operator = jax.vmap(lambda u: rate(medium, u * tissue))(np.eye(30).reshape(30, 5, 6)).reshape(30, 30).T
        return operator, spiral.run(medium, jnp.zeros((2, 5, 6)), dt=dt, steps=0, method="euler", throw=False).status.ok

    volumes = np.outer([0.5, 1, 1, 1, 0.5], [0.5, 1, 1, 1, 1, 0.5]).reshape(30, 1)
    for variation in np.linspace(0, 1, 20):
        fibres = [rng.uniform(0, top) * (1 - variation * rng.random(grid.shape)) for top in (1, 1, 6)]
        tissue = rng.random(grid.shape) > 0.25 * holes
        operator = np.asarray(operator_and_status(*fibres, tissue, 1.0)[0])
        np.testing.assert_allclose(volumes * operator, (volumes * operator).T, atol=1e-13)
        np.testing.assert_allclose(operator.sum(1), 0, atol=1e-13)
        decays = -np.linalg.eigvals(operator).real
        assert decays.min() > -1e-12
        assert not operator_and_status(*fibres, tissue, 2.001 / decays.max())[1]
        assert operator_and_status(*fibres, tissue, 0.4 / decays.max())[1]


def test_fixed_faces_follow_an_exact_solution(quick_jit):
    grid = Grid((6, 5), spacing=(0.2, 0.25))
    x, y = np.meshgrid(*grid.axes, indexing="ij")
    shape = np.array([x**2 + y**2, -(x**2) - y**2])  # The heat equation raises these by 4 t and -4 t.
    rise = np.array([[4.0], [-4.0]])
    sides = [boundaries.Dirichlet(lambda t, face=face: face + rise * t) for face in (shape[:, -1], shape[:, :, -1])]
    faces = [(boundaries.Neumann(0.0), sides[0]), (boundaries.Wall(), sides[1])]
    medium = spiral.Medium(grid, inert, v_diffusion=1.0, faces=faces)
    options = {"every": 10, "electrodes": [(0.4, 0.5), (0.5, 1.0)], "observe": lambda state: state[1].max()}
    run = quick_jit(lambda state: spiral.run(medium, state, dt=0.01, steps=30, start_time=1, throw=False, **options))
    result = run(shape + rise[..., None])
    assert result.status.ok
    np.testing.assert_allclose(result.state, shape + 1.3 * rise[..., None], atol=1e-12)
    np.testing.assert_allclose(result.times, [1, 1.1, 1.2, 1.3])
    np.testing.assert_allclose(result.history, -4 * result.times)
    np.testing.assert_allclose(result.traces[..., 0], 4 * result.times[:, None] + np.array([[0.41, 1.26]]))


def test_pacing_block_and_the_durations_of_action_potentials(quick_jit):
    """With u' = -u + I, each beat's crossings of a level are known. An extra pulse lengthens the second beat."""
    paced, extra, cut = np.zeros((3, *TINY.shape), bool)
    paced[0, :3], extra[0, 1], cut[0, 2] = True, True, True
    stimuli = [
        spiral.Pulse(paced, strength=2.0, start=0.503, duration=1.0, period=20.0),
        spiral.Pulse(extra, strength=2.0, start=21.503, duration=0.5),
        spiral.Block(cut, time=42.0),
    ]
    medium = spiral.Medium(TINY, lambda u, v: (-u, u), diffusivity=0)
    options = {"stimuli": stimuli, "apd_level": 0.15, "throw": False}
    result = quick_jit(lambda state: spiral.run(medium, state, dt=0.01, steps=6001, **options))(np.zeros((2, 3, 4)))
    onset = -np.log(1 - 0.15 / 2)
    short, long = (length + np.log(2 * (1 - np.exp(-length)) / 0.15) - onset for length in (1, 1.5))
    blocked = 42 - 40.503 - onset
    np.testing.assert_allclose(result.apd[0], [short, short, blocked, np.nan], atol=1e-4)
    np.testing.assert_allclose(result.alternans[0, :2], [0, short - long], atol=1e-4)
    np.testing.assert_allclose(result.state[1, 0, [0, 1, 3]], [6, 7, 0], atol=1e-6)  # v has summed all of the charge.


def test_the_kernel_and_its_derivative_match_plain_jax(quick_jit):
    grid = Grid((11, 35), spacing=(0.3, 0.25))
    state = np.random.default_rng(0).random((2, *grid.shape), np.float32)

    def end(a, backend):
        medium = spiral.Medium(grid, spiral.Barkley(a=a), v_diffusion=0.5)
        return spiral.run(medium, state, dt=0.005, steps=3, method="euler", backend=backend, throw=False).state

    plain, kernel = quick_jit(lambda a: [jax.jvp(lambda a, b=b: end(a, b), (a,), (a,)) for b in ("xla", "pallas")])(0.8)
    assert kernel[0].dtype == plain[0].dtype == np.float32
    np.testing.assert_allclose(kernel, plain, atol=1e-6)
    # A derivative takes its value from plain JAX too.
    for value in quick_jit(lambda a: [end(a, backend) for backend in ("auto", "pallas")])(0.8):
        np.testing.assert_allclose(value, plain[0], atol=1e-6)


def test_a_gradient_is_right_and_keeps_few_states(medium, laboratory, long_jit):
    def misfit(parameters):
        guess = spiral.Medium(medium.grid, spiral.FitzHughNagumo(a=parameters[0]), diffusivity=parameters[1])
        end = spiral.run(guess, laboratory.state, dt=0.02, steps=400, method="euler", throw=False).state
        return jnp.mean((end - laboratory.state) ** 2)

    parameters = np.array([0.5, 1.0])
    program = long_jit(jax.value_and_grad(misfit)).lower(parameters).compile()
    differences = [(program(parameters + d)[0] - program(parameters - d)[0]) / 2e-6 for d in 1e-6 * np.eye(2)]
    np.testing.assert_allclose(program(parameters)[1], differences, rtol=1e-6)
    assert program.memory_analysis().temp_size_in_bytes < 3.5 * np.sqrt(400) * laboratory.state.nbytes
