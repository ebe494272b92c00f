"""Recover the energy and position of a blast from the pressure at five gauges."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxsolvers import Grid, hydro, inverse

jax.config.update("jax_enable_x64", True)

CELLS = 64
grid = Grid((CELLS, CELLS), spacing=1 / CELLS, origin=0.5 / CELLS)
x, y = np.meshgrid(*grid.axes, indexing="ij")
gauges = tuple((CELLS * np.array([(0.15, 0.2), (0.85, 0.15), (0.8, 0.85), (0.2, 0.8), (0.5, 0.1)]).T).astype(int))
times = np.linspace(0, 0.5, 101)
gas = hydro.IdealGas(1.4)
guess = np.array([np.log(0.1), 0.5, 0.5])


def pressures(blast: jax.Array) -> jax.Array:
    """What each gauge reads at each time, for a blast (log energy, x, y)."""
    # A smooth charge has a derivative with respect to its position. Which cells a sharp one covers has none.
    charge = jnp.exp(-((x - blast[1]) ** 2 + (y - blast[2]) ** 2) / (2 * 0.05**2))
    start = hydro.initial_state(grid, 1.0, 1 + jnp.exp(blast[0]) * charge / charge.mean())

    def read_gauges(state: hydro.State) -> tuple[jax.Array, jax.Array]:
        return state.time, gas(state.density[gauges], state.energy[gauges])

    result = hydro.run(start, hydro.Scheme(eos=gas), end_time=times[-1], steps=250, observe=read_gauges)
    step_times, readings = result.history
    return jax.vmap(lambda reading: jnp.interp(times, step_times, reading), in_axes=1)(readings)


def blast_of(parameters: jax.Array) -> jax.Array:
    """Keep the search inside the box, at energies that the 250 steps can follow."""
    return inverse.bounded(
        guess, parameters * np.array([1, 0.1, 0.1]), np.array([np.log(0.02), 0, 0]), np.array([0, 1, 1])
    )


def misfit(parameters: jax.Array, observed: jax.Array) -> jax.Array:
    # Comparing impulses, the integrals of pressure, leads to the answer even when the shocks do not yet overlap.
    return jnp.mean(jnp.cumsum(pressures(blast_of(parameters)) - observed, axis=1) ** 2)


truth = jnp.array([np.log(0.3), 0.37, 0.58])
clean = jax.jit(pressures)(truth)
observed = clean * (1 + 0.005 * np.random.default_rng(0).standard_normal(clean.shape))
fit = inverse.minimize(misfit, jnp.zeros(3), args=(observed,), steps=40, rtol=1e-4)

print(f"{len(fit.losses) - 1} steps of L-BFGS, with 0.5 % noise on the gauges")
rows = (np.array([np.exp(blast[0]), *blast[1:]]) for blast in (truth, guess, blast_of(fit.parameters)))
for name, true, first, found in zip(("energy", "x", "y"), *rows):
    print(f"{name:>6}: true {true:.4f}, first guess {first:.4f}, found {found:.4f}, off by {abs(found / true - 1):.2%}")
