"""Sand settles in water: a small particle code that calls `darcy.advance_fluid` at every step.

The suspension falls at the speed at which the rising water just carries its weight, and a bed grows from the floor.

    python examples/settling_grains.py [picture.png]
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np

from jaxsolvers import Grid, boundaries, darcy, plot

jax.config.update("jax_enable_x64", True)

RADIUS, SAND, WATER, VISCOSITY = 1e-4, 2650.0, 1000.0, 1e-3  # SI units
GRAVITY = np.array([0.0, 0.0, -9.81])
MASS = SAND * 4 / 3 * np.pi * RADIUS**3
STIFFNESS, DAMPING, DT = 1.0, 5e-5, 2e-5  # Soft contacts, so that the step can be long.
CELL = 5 * RADIUS

grid = Grid((2, 2, 8), CELL, CELL / 2)
faces = [boundaries.Periodic(), boundaries.Periodic(), (boundaries.Wall(), boundaries.Dirichlet(0.0))]


def contact_forces(x: jax.Array, v: jax.Array) -> jax.Array:
    """Damped springs between grains that overlap, and against the floor."""
    apart = x[:, None] - x
    apart -= np.array([2 * CELL, 2 * CELL, 0]) * jnp.round(apart / (2 * CELL))
    distance = jnp.sqrt(jnp.sum(apart**2, -1, keepdims=True) + np.eye(len(x))[..., None])
    between = STIFFNESS * (2 * RADIUS - distance) * apart / distance - DAMPING * (v[:, None] - v)
    floor = jnp.where(x[:, 2] < RADIUS, STIFFNESS * (RADIUS - x[:, 2]) - DAMPING * v[:, 2], 0)
    return jnp.where(distance < 2 * RADIUS, between, 0).sum(1).at[:, 2].add(floor)


def fluid_step(x: jax.Array, v: jax.Array, pressure: jax.Array) -> darcy.FluidStep:
    return darcy.advance_fluid(
        grid,
        faces,
        pressure,
        x,
        v,
        RADIUS,
        DT,
        compressibility=4.5e-10,
        viscosity=VISCOSITY,
        gravity=GRAVITY,
        density=WATER,
        porosity_limits=(0.1, 0.9),  # The water above the sand has no porosity that Kozeny-Carman could use.
    )


@jax.jit
def run(state: tuple[jax.Array, ...]) -> tuple[tuple[jax.Array, ...], darcy.FluidStep]:
    """Take 250 steps, and return the last of the fluid's."""

    def step(state: tuple[jax.Array, ...], _: None) -> tuple[tuple[jax.Array, ...], darcy.FluidStep]:
        x, v, pressure = state
        fluid = fluid_step(x, v, pressure)
        return (
            x + v * DT,
            v + (GRAVITY + (fluid.forces + contact_forces(x + v * DT, v)) / MASS) * DT,
            fluid.pressure,
        ), fluid

    state, history = jax.lax.scan(step, state, length=250)
    return state, jax.tree.map(lambda values: values[-1], history)


lattice = (np.indices((4, 4, 16)).reshape(3, -1).T + 0.5) * CELL / 2
positions = lattice + np.random.default_rng(0).uniform(-0.1, 0.1, lattice.shape) * RADIUS
porosity = darcy.porosity(grid, faces, positions, RADIUS).mean()
speed = darcy.kozeny_carman(porosity, 2 * RADIUS) * (SAND - WATER) * 9.81 / VISCOSITY
print(f"At a porosity of {porosity:.3f}, the suspension should fall at {1e3 * speed:.1f} mm/s.")

state = positions, np.zeros_like(positions), np.zeros(grid.shape)
for frame in range(1, 6):
    state, fluid = run(state)
    middle = np.abs(lattice[:, 2] - 4.5 * CELL) < CELL
    fall, floor_pressure = -state[1][middle, 2].mean(), fluid.pressure[..., 0].mean()
    print(
        f"t = {1e3 * 250 * DT * frame:2.0f} ms: falling at {1e3 * fall:.1f} mm/s; {floor_pressure:.1f} Pa at the floor"
    )
if len(sys.argv) > 1:
    plot.show(fluid, axis=1).savefig(sys.argv[1])
