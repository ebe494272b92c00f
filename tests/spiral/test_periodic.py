"""Periodic faces. The last node of a periodic axis repeats the first."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsolvers import Grid, spiral
from jaxsolvers.boundaries import Periodic, Wall

pytestmark = pytest.mark.brief

GRID = Grid((11, 37), spacing=(0.3, 0.25))  # Periods of 3 and 9. A kernel needs several tiles for it.
X, Y = np.meshgrid(*GRID.axes, indexing="ij")
STEPS, DT = 4, 0.005


@pytest.mark.parametrize(
    ("backend", "faces", "mode"),
    [
        ("xla", [Periodic(), Periodic()], np.sin(2 * np.pi * (X / 3 + 2 * Y / 9) + 1)),
        ("auto", [Wall(), Periodic()], np.cos(2 * np.pi * X / 3) * np.sin(4 * np.pi * Y / 9 + 1)),
        ("pallas", [Periodic(), Periodic()], np.sin(2 * np.pi * (X / 3 + 2 * Y / 9) + 1)),
    ],
    ids=["xla", "kernel", "pallas"],
)
def test_a_fourier_mode_decays_at_its_exact_rate_and_so_does_its_derivative(quick_jit, backend, faces, mode):
    def end(diffusivity):
        # With these parameters nothing reacts.
        reaction = spiral.Cardiac(m=0.0, eps=0.0)
        medium = spiral.Medium(GRID, reaction, diffusivity=diffusivity, faces=faces, laplacian="five-point")
        options = {"dt": DT, "steps": STEPS, "method": "euler", "backend": backend, "throw": False}
        return spiral.run(medium, np.array([mode, 0 * mode]), **options).state[0]

    rate = (2 * np.sin(np.pi / 10) / 0.3) ** 2 + (2 * np.sin(2 * np.pi / 36) / 0.25) ** 2  # Of second differences.
    growth = 1 - 0.8 * rate * DT
    np.testing.assert_allclose(quick_jit(end)(0.8), growth**STEPS * mode, atol=1e-13)
    if backend == "pallas":  # A kernel's derivative is that of plain JAX.
        slope = quick_jit(jax.grad(lambda diffusivity: jnp.sum(end(diffusivity) * mode)))(0.8)
        assert slope == pytest.approx(-STEPS * rate * DT * growth ** (STEPS - 1) * np.sum(mode**2), rel=1e-11)


def test_a_shifted_medium_has_the_shifted_waves_and_gradient(quick_jit):
    def shifted(fields, rows, columns):
        return fields[..., (np.arange(11) + rows) % 10, :][..., (np.arange(37) + columns) % 36]

    def loss(fields):
        u, v, a, diffusivity, angle, holes = fields
        fibres = {"diffusivity": diffusivity, "across": diffusivity / 3, "fibre_angle": 6 * angle}
        medium = spiral.Medium(GRID, spiral.Barkley(a=0.6 + a), tissue=holes > 0.1, faces=[Periodic()] * 2, **fibres)
        end = spiral.run(medium, jnp.stack([u, v]), dt=DT, steps=STEPS, method="euler", throw=False).state
        return jnp.sum(end[:, :-1, :-1] ** 3), end

    evolve = quick_jit(jax.grad(loss, has_aux=True))
    fields = np.random.default_rng(0).random((6, *GRID.shape))  # What they hold for the last nodes is ignored.
    (gradient, end), (moved_gradient, moved_end) = evolve(fields), evolve(shifted(fields, 3, 7))
    np.testing.assert_allclose(moved_end, shifted(end, 3, 7), atol=1e-13, equal_nan=False)
    np.testing.assert_allclose(moved_gradient[:, :-1, :-1], shifted(gradient, 3, 7)[:, :-1, :-1], atol=1e-12)
    np.testing.assert_array_equal(end, shifted(end, 0, 0))
    assert np.abs(gradient[:5]).max((1, 2)).min() > 1e-3
