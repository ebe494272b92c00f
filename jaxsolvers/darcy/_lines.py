"""Exact solves along many lines of cells at once. Arrays are (position along the line, line)."""

import functools
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from ._layers import shift

# On a CPU, sweeping all lines together runs several times faster than LAPACK, but takes longer to compile.
_SWEEP_FROM = 20_000  # cells


def batches_can_hang() -> bool:
    """Whether this is traced for CPU devices that run side by side.

    LAPACK hands a batch to a pool of threads and waits for it. That is for ever, if the devices occupy all of them.
    """
    return jax.default_backend() == "cpu" and bool(jax.sharding.get_abstract_mesh().manual_axes)


class Lines(eqx.Module):
    """The equations `leak[k] x[k] + link[k] (x[k] - x[k+1]) + link[k-1] (x[k] - x[k-1]) = r[k]`, ready to solve.

    On periodic lines the last link joins the ends. Otherwise it must be zero.
    """

    _bands: tuple[Array, Array, Array]
    _ring: tuple[Array, Array] | None
    _swept: bool = eqx.field(static=True)

    def __init__(self, leak: Array, link: Array, periodic: bool) -> None:
        closing = link[-1]
        if periodic:
            # Sherman-Morrison: a ring is an open line that leaks at both ends, less a term of rank one.
            ends = jnp.zeros_like(link[:, :1]).at[0].add(1).at[-1].add(1)
            leak, link = leak + 2 * closing * ends, link.at[-1].set(0)
        before = shift(link, 0, -1, periodic=False)
        # A few roundings' worth of leak keeps every pivot positive. Padding has no links, and solves x = r.
        diagonal = (leak + link + before) * (1 + 4 * jnp.finfo(leak.dtype).eps)
        diagonal = jnp.where(diagonal > 0, diagonal, 1)
        self._swept = batches_can_hang() or (jax.default_backend() == "cpu" and leak.size >= _SWEEP_FROM)
        if self._swept:
            inverse = 1 / _recur(lambda pivot, d, t: d - t * (t / pivot), diagonal, before)
            self._bands = before * inverse, inverse, link * inverse
        else:
            self._bands = -before.T, diagonal.T, -link.T
        self._ring = None
        if periodic:
            response = self.solve(closing * ends)
            self._ring = response, 1 / jnp.maximum(1 - response[0] - response[-1], jnp.finfo(leak.dtype).eps)

    def solve(self, r: Array) -> Array:
        """The x for this r."""
        if self._swept:
            lower, inverse, upper = self._bands
            x = _recur(lambda last, y, weight: y + weight * last, r * inverse, lower)
            x = _recur(lambda last, y, weight: y + weight * last, x, upper, backwards=True)
        else:
            x = _tridiagonal(*self._bands, r.T).T
        return x if self._ring is None else x + self._ring[0] * (self._ring[1] * (x[0] + x[-1]))


def _recur(rule: Callable[[Array, Array, Array], Array], x: Array, weights: Array, backwards: bool = False) -> Array:
    """Replace each row after the first by `rule(the row before, the row, its weights)`."""
    # Updating in place takes a third of the time of `lax.scan`, which fills a second array.
    row = functools.partial(lax.dynamic_index_in_dim, allow_negative_indices=False)

    def update(i: Array, x: Array) -> Array:
        k, last = (len(x) - 1 - i, len(x) - i) if backwards else (i, i - 1)
        new = rule(row(x, last), row(x, k), row(weights, k))
        return lax.dynamic_update_index_in_dim(x, new, k, 0, allow_negative_indices=False)

    return lax.fori_loop(1, len(x), update, x)


@jax.custom_batching.custom_vmap
def _tridiagonal(lower: Array, diagonal: Array, upper: Array, r: Array) -> Array:
    return lax.linalg.tridiagonal_solve(lower, diagonal, upper, r[..., None])[..., 0]


@_tridiagonal.def_vmap
def _(size: int, batched: list[bool], *arrays: Array) -> tuple[Array, bool]:
    # JAX would make a batch of right-hand sides into columns, which a GPU then solves one line at a time.
    return _tridiagonal(*(x if b else lax.broadcast(x, (size,)) for x, b in zip(arrays, batched))), True
