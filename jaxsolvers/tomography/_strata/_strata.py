"""Rock with sharp interfaces: a smooth background, whose speed jumps by a factor at each. Water may lie on top."""

import equinox as eqx
import jax.numpy as jnp
from jax import Array


class Strata(eqx.Module):
    """Depths are in the survey's frame. Maps have the grid's axes, with one node along the vertical."""

    background: dict[str, Array]  # Slowness by wave, with inf in the air.
    depths: tuple[Array, ...]  # A map for each interface, from the top down.
    jumps: dict[str, tuple[Array, ...]]  # By wave, maps of ln(speed below / speed above).
    edges: tuple[Array, Array]  # The top and the bottom of the rock that each row stands for.
    least: Array  # Slowness.
    water: Array | None  # Each node's share of it,
    in_water: Array  # and its slowness. S crosses it as P.

    def above(self, wave: str, interface: int) -> Array:
        """The slowness over an interface, carried on beneath it."""
        return self._with_jumps(wave, [self._share_below(depth) for depth in self.depths[:interface]])

    def below(self, wave: str, interface: int) -> Array:
        """The slowness under an interface, carried on above it."""
        deeper = [self._share_below(depth) for depth in self.depths[interface + 1 :]]
        return self._with_jumps(wave, [1.0] * (interface + 1) + deeper)

    def whole(self, wave: str) -> Array:
        """A node that an interface passes has the mean slowness of its cell, so times follow the depth smoothly."""
        rock = self.above(wave, len(self.depths))
        if self.water is None:
            return rock
        mixed = jnp.where(rock < jnp.inf, rock, 0) * (1 - self.water) + self.in_water * self.water
        return jnp.where(rock < jnp.inf, mixed, jnp.inf)

    def _share_below(self, depth: Array) -> Array:
        top, bottom = self.edges
        return jnp.clip((bottom - depth) / (bottom - top), 0, 1)

    def _with_jumps(self, wave: str, shares: list) -> Array:
        is_ground = self.background[wave] < jnp.inf
        slowness = jnp.where(is_ground, self.background[wave], 1)
        for jump, share in zip(self.jumps[wave], shares):
            slowness *= 1 + share * jnp.expm1(-jump)
        return jnp.where(is_ground, jnp.maximum(slowness, self.least), jnp.inf)
