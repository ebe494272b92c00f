"""An Euler step of a uniform medium as one Pallas kernel, which reads and writes each field once.

There are no ghosts: a read beyond a face is sent to the node that it mirrors.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental import pallas as pl

from .. import _triton
from ._equation import Equation, rates
from ._reactions import Pair

# A thread computes a column of nodes, which share most of their loads.
_HEIGHT = 8
_THREADS = 256


def euler_step(equation: Equation, state: Pair, dt: Array, *, interpret: bool) -> Pair:
    """The state one step later. Derivatives come from the same arithmetic in plain JAX."""
    medium, sheet, offsets = equation.medium, equation.sheet, equation.offsets
    leaves, structure = jax.tree.flatten((dt, medium.reaction, equation.conductances, medium.v_diffusion))

    def update(numbers: list[Array], u: Any, v: Any) -> Pair:
        dt, reaction, conductances, v_diffusion = jax.tree.unflatten(structure, numbers)
        u_t, v_t = rates(reaction, conductances, v_diffusion, u, v)
        return u[0, 0] + dt * u_t, v[0, 0] + dt * v_t

    @jax.custom_jvp
    def step(numbers: Array, u: Array, v: Array) -> Pair:
        return _launch(update, offsets, medium.v_diffusion is not None, numbers, u, v, interpret)

    def plain_step(numbers: Array, u: Array, v: Array) -> Pair:
        return update(list(numbers), sheet.neighbours(u, offsets), sheet.neighbours(v, offsets))

    step.defjvp(functools.partial(jax.jvp, plain_step))
    return step(jnp.array(leaves, dt.dtype), *state)


def _launch(
    update: Callable[..., Pair],
    offsets: list[Any],
    v_diffuses: bool,
    numbers: Array,
    u: Array,
    v: Array,
    interpret: bool,
) -> Pair:
    nx, ny = u.shape
    threads = max(32, min(_THREADS, pl.next_power_of_2(ny)))

    def kernel(numbers_ref: Any, u_ref: Any, v_ref: Any, new_u_ref: Any, new_v_ref: Any) -> None:
        row = jnp.full(threads, pl.program_id(1) * _HEIGHT, np.int32)
        column = pl.program_id(0) * threads + lax.iota(np.int32, threads)
        values = [numbers_ref[k] for k in range(len(numbers))]

        def reader(ref: Any) -> Callable[[int, int], Array]:
            return functools.cache(lambda i, j: ref[mirrored(row + i, nx), mirrored(column + j, ny)])

        read_u, read_v = reader(u_ref), reader(v_ref)
        # Every load comes before the first store, which the compiler could not move a load across.
        results = [
            update(
                values,
                {(i, j): read_u(down + i, j) for i, j in offsets},
                {(i, j): read_v(down + i, j) for i, j in (offsets if v_diffuses else [(0, 0)])},
            )
            for down in range(_HEIGHT)
        ]
        for down, pair in enumerate(results):
            for ref, value in zip((new_u_ref, new_v_ref), pair):
                _triton.store(ref.at[row + down, column], value, mask=(row + down < nx) & (column < ny))

    tiles = pl.cdiv(ny, threads), pl.cdiv(nx, _HEIGHT)
    call = _triton.kernel_call(kernel, [u, v], grid=tiles, interpret=interpret, name="euler_step", warps=threads // 32)
    new_u, new_v = call(numbers, u, v)
    return new_u, new_v


def mirrored(index: Array, count: int) -> Array:
    """The node that stands for this index. Threads far beyond the grid read node 0, and store nothing."""
    return jnp.maximum(jnp.minimum(jnp.abs(index), 2 * (count - 1) - index), 0)
