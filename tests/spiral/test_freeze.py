import dataclasses

import jax
import numpy as np
import pytest

from jaxsolvers import ConvergenceError, InputError, plot, spiral

SETTLED = 100  # The output of the laboratory run at which freezing starts.


@pytest.fixture(scope="module")
def freeze(medium, laboratory, long_jit):
    """A frozen run. One program serves every test."""

    @long_jit
    def program(eps, state):
        changed = spiral.Medium(medium.grid, spiral.FitzHughNagumo(eps=eps))
        return spiral.freeze(changed, state, dt=0.025, steps=1600, every=160, radius=7.0, snapshots=True, throw=False)

    return lambda eps=0.3, state=laboratory.snapshots[SETTLED]: jax.device_get(program(eps, state))


@pytest.fixture(scope="module")
def frozen(freeze):
    result = freeze()
    result.status.raise_if_failed()
    return result


def test_the_spiral_stands_still_and_turns_as_in_the_laboratory(frozen, laboratory):
    assert frozen.frequency == pytest.approx(-0.58118, rel=5e-3)  # From an independent program, on a finer grid.
    assert np.abs(np.diff(laboratory.snapshots[-2:], axis=0)).max() / 0.4 > 1000 * frozen.residual[-1]
    assert frozen.condition.max() < 100
    np.testing.assert_allclose(frozen.path, laboratory.tips.position[SETTLED::10, 0], atol=0.1)

    (c_x, c_y), middle = frozen.velocity[-1], [10.5, 15.2]
    core = middle + np.array([-c_y, c_x]) / frozen.frequency
    assert np.linalg.norm(frozen.tip[-1] - core) == pytest.approx(0.9834, rel=0.02)


def test_a_meandering_tip_is_rebuilt(freeze, run_in_laboratory, laboratory):
    frozen = freeze(0.22)
    flower = run_in_laboratory(0.22, laboratory.snapshots[SETTLED]).tips.position[:101:10, 0]
    assert frozen.status.ok
    assert np.ptp(frozen.angular_velocity[5:]) > 0.1 * abs(frozen.frequency)
    np.testing.assert_allclose(frozen.path, flower, atol=0.05 * np.ptp(flower, axis=0).max())


def test_a_state_without_a_spiral_has_no_tip_to_follow(freeze, laboratory):
    with pytest.raises(InputError, match="no tip to follow: the state holds no spiral"):
        freeze(state=np.ones_like(laboratory.state)).status.raise_if_failed()


@pytest.fixture(scope="module")
def freeze_briefly(medium, quick_jit):
    """In float32, by the orthogonality condition, in a given disc."""

    def program(devices):
        options = {"radius": 3.0, "template": "current", "steps": 20, "every": 10, "devices": devices, "throw": False}
        return quick_jit(
            lambda state, centre, dt, b: spiral.freeze(
                spiral.Medium(medium.grid, spiral.FitzHughNagumo(b=b)), state, centre=centre, dt=dt, **options
            )
        )

    programs = {False: program(None), True: program(jax.devices("cpu")[:3])}
    return lambda state, centre, dt=0.02, b=0.68, split=False: programs[split](np.float32(state), centre, dt, b)


def test_freezing_agrees_on_several_devices(freeze_briefly, laboratory):
    whole, split = (freeze_briefly(laboratory.state, laboratory.tips.position[-1, 0], split=s) for s in (False, True))
    assert split.status.ok
    assert split.state.dtype == split.path.dtype == np.float32
    assert whole.frequency == pytest.approx(-0.58118, rel=0.02)
    for name in ("state", "path", "velocity", "angular_velocity"):
        np.testing.assert_allclose(getattr(split, name), getattr(whole, name), atol=1e-4)


def test_the_frequency_has_a_gradient(medium, laboratory, quick_jit):
    @quick_jit
    @jax.value_and_grad
    def frequency(inputs):
        changed = spiral.Medium(medium.grid, spiral.FitzHughNagumo(eps=inputs["eps"]))
        return spiral.freeze(changed, inputs["state"], dt=0.02, steps=9, radius=4.0, throw=False).frequency

    inputs = {"eps": np.array(0.3), "state": laboratory.state}
    _, gradient = frequency(inputs)
    for name, value in inputs.items():
        change = 1e-6 * np.random.default_rng(0).normal(size=value.shape)
        up, down = (frequency(inputs | {name: np.asarray(value + step)})[0] for step in (change, -change))
        assert np.vdot(gradient[name], change) == pytest.approx(float(up - down) / 2, rel=1e-4), name


def test_what_cannot_be_frozen_is_named(freeze_briefly, medium, laboratory):
    x, y = np.meshgrid(*medium.grid.axes, indexing="ij")
    state, tip = laboratory.state, laboratory.tips.position[-1, 0]
    plane, ring = (np.array([np.sin(p), np.cos(p)]) for p in (x, ((x - tip[0]) ** 2 + (y - tip[1]) ** 2) / 9))
    for arguments, error, message in [
        ((0 * state, tip), InputError, "singular at time 0, with condition inf"),
        ((plane, tip), InputError, "singular"),
        ((ring, tip), InputError, "singular"),
        ((state, tip + 3), InputError, "no tip to follow in the disc at time 0"),
        ((state, tip + 20), InputError, "reaches outside the grid"),
        ((state, tip, 0.05), InputError, r"dt = 0\.05 is unstable in the moving frame .* needs dt ≤ 0\.0[34]"),
        ((state, tip, 0.002, 300.0), ConvergenceError, r"unstable in the moving frame by time 0\.02"),
    ]:
        failed = freeze_briefly(*arguments)
        assert np.isnan(failed.state).all() and np.isnan(failed.frequency)
        with pytest.raises(error, match=message):
            failed.status.raise_if_failed()


def test_datasets(frozen, laboratory):
    run, frame = laboratory.to_xarray(), frozen.to_xarray()
    np.testing.assert_array_equal(run.snapshots.isel(time=-1).sel(field="v"), run.v)
    np.testing.assert_array_equal(run.tip_position.sel(axis="y"), laboratory.tips.position[..., 1])
    assert frame.path.dims == ("time", "axis")
    assert frame.u.x[0] == -3


def test_pictures(frozen, laboratory, tmp_path):
    axes = plot.show(laboratory, field="v").axes[0]
    np.testing.assert_array_equal(axes.images[0].get_array(), laboratory.state[1].T)
    np.testing.assert_array_equal(axes.lines[0].get_xydata(), laboratory.tips.position[:, 0])

    # The laboratory's panel carries the frame's image to where the rebuilt path says that the tip is.
    axes = plot.show(frozen).axes[0]
    to_laboratory = axes.images[0].get_transform() - axes.transData
    np.testing.assert_allclose(to_laboratory.transform(frozen.tip[-1]), frozen.path[-1])

    plot.animate(dataclasses.replace(frozen, snapshots=frozen.snapshots[:2])).save(tmp_path / "a.gif", "pillow", dpi=30)
    assert (tmp_path / "a.gif").read_bytes().startswith(b"GIF")
    with pytest.raises(InputError, match="snapshots=True"):
        plot.animate(dataclasses.replace(frozen, snapshots=None))
    with pytest.raises(InputError, match="field must be one of"):
        plot.show(laboratory, field="apd")
