"""Recover Barkley's a and b from noisy snapshots of a spiral."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxsolvers import Grid, inverse, spiral

grid = Grid((81, 81), spacing=0.2, origin=-8.0)
truth, guess = np.array([0.8, 0.05]), np.array([0.65, 0.08])


def snapshots(a_and_b: jax.Array, start: jax.Array) -> jax.Array:
    """Six states over about half a turn. Over many turns a wrong guess would slip a whole wave, and fit again."""
    medium = spiral.Medium(grid, spiral.Barkley(a=a_and_b[0], b=a_and_b[1]))
    return spiral.run(medium, start, dt=0.01, steps=200, every=40, snapshots=True, throw=False).snapshots


def misfit(parameters: jax.Array, start: jax.Array, observed: jax.Array) -> jax.Array:
    return jnp.mean((snapshots(guess * jnp.exp(0.2 * parameters), start)[1:] - observed[1:]) ** 2)


medium = spiral.Medium(grid, spiral.Barkley(*truth))
settled = spiral.run(medium, spiral.broken_wave(medium), dt=0.01, steps=1500).state
clean = snapshots(truth, settled)

# Noise in the start shifts the whole spiral a little, which a fit of a and b alone cannot undo.
for noise, start_is_known in ((0.05, True), (0.02, False), (0.05, False)):
    observed = clean + noise * np.random.default_rng(0).standard_normal(clean.shape)
    start = settled if start_is_known else observed[0]
    fit = inverse.minimize(misfit, jnp.zeros(2), args=(start, observed), steps=40, rtol=1e-4)
    print(f"Noise of {noise} on u and v, from {'the true start' if start_is_known else 'the first noisy snapshot'}:")
    for name, true, first, found in zip("ab", truth, guess, guess * np.exp(0.2 * fit.parameters)):
        print(f"  {name}: true {true}, first guess {first}, found {found:.5f}, off by {abs(found / true - 1):.2%}")
