"""Exact solves along lines that run through all the devices' slabs. Arrays are (position along the line, line).

A line's last cell in each slab is a joint. Each device eliminates the cells between its joint and the one before,
which leaves a short line of joints. Those lines are dealt out among the devices, so that what each sends is two
layers of cells out and two back, however many devices there are.
"""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..indexing._halos import AXIS, Slabs
from ._lines import Lines, shift


class _Factors(NamedTuple):
    inner: Lines
    shapes: Array  # The solutions for a unit value at this slab's joint, and at the one before.
    joints: Lines


class SplitLines(eqx.Module):
    """The equations of `Lines`, split along the lines."""

    _factors: _Factors
    _slabs: Slabs = eqx.field(static=True)

    def __init__(self, leak: Array, link: Array, slabs: Slabs) -> None:
        def factorise(leak: Array, link: Array) -> _Factors:
            row, joint = _rows(slabs)
            incoming = slabs.send(jnp.where(row == joint, link, 0).sum(0), 1)
            ties = jnp.stack([jnp.where(row == joint - 1, link, 0), jnp.where((row == 0) & (row < joint), incoming, 0)])
            inner = Lines(jnp.where(row < joint, leak + ties.sum(0), 0), jnp.where(row < joint - 1, link, 0), False)
            shapes = lax.map(inner.solve, ties).at[0].add(row == joint)
            # Only sums of positive terms appear, so a small leak keeps its digits beside a large link.
            own, before, back = _deal(slabs, jnp.vstack([(shapes * leak).sum(1), incoming * shapes[0, 0]]))
            ring = slabs.periodic and slabs.used > 1
            return _Factors(inner, shapes, Lines(own + _next(slabs, before), shift(back, 0, 1, ring), ring))

        self._factors = slabs.map(factorise, slabs.spec(), slabs.spec())(slabs.split(leak), slabs.split(link))
        self._slabs = slabs

    def solve(self, r: Array) -> Array:
        """The x for this r."""
        slabs = self._slabs

        def solve(factors: _Factors, r: Array) -> Array:
            row, joint = _rows(slabs)
            own, before = _deal(slabs, (factors.shapes * r).sum(1))
            x = factors.joints.solve(own + _next(slabs, before))
            ends = _collect(slabs, jnp.stack([x, shift(x, 0, -1, slabs.periodic)]), r.shape[1])
            return factors.inner.solve(jnp.where(row < joint, r, 0)) + (factors.shapes * ends[:, None]).sum(0)

        return slabs.join(slabs.map(solve, slabs.spec(), slabs.spec())(self._factors, slabs.split(r)))


def lines_for(leak: Array, link: Array, periodic: bool, slabs: Slabs | None) -> Lines | SplitLines:
    return Lines(leak, link, periodic) if slabs is None else SplitLines(leak, link, slabs)


def shifted(x: Array, axis: int, step: int, periodic: bool, slabs: Slabs | None) -> Array:
    """`shift` by one cell, along an axis that may be split. Round a ring, XLA sometimes gathers the whole array."""
    if slabs is None or not periodic:
        return shift(x, axis, step, periodic)

    def on_slab(x: Array) -> Array:
        return lax.slice_in_dim(slabs.exchange(x, 1, axis), 1 + step, 1 + step + slabs.rows, axis=axis)

    return slabs.join(slabs.map(on_slab, slabs.spec(axis), slabs.spec(axis))(slabs.split(x, axis)), axis)


def _rows(slabs: Slabs) -> tuple[Array, Array]:
    """The numbers of a slab's rows, and of its joint."""
    return lax.iota(np.int32, slabs.rows)[:, None], slabs.count() - 1


def _next(slabs: Slabs, x: Array) -> Array:
    return shift(x, 0, 1, slabs.periodic)


def _deal(slabs: Slabs, layers: Array) -> Array:
    """From this slab's (layer, line) to all the slabs' (layer, slab, line), for this device's share of the lines."""
    count = len(slabs.devices)
    shares = jnp.pad(layers, ((0, 0), (0, -layers.shape[1] % count))).reshape(len(layers), count, -1)
    return lax.all_to_all(shares, AXIS, 1, 1, tiled=True)[:, : slabs.used]


def _collect(slabs: Slabs, shares: Array, lines: int) -> Array:
    """The inverse of `_deal`."""
    shares = jnp.pad(shares, ((0, 0), (0, len(slabs.devices) - slabs.used), (0, 0)))
    return lax.all_to_all(shares, AXIS, 1, 1, tiled=True).reshape(len(shares), -1)[:, :lines]
