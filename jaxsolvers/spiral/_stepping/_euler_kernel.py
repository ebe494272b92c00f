"""An Euler step of a uniform medium as one kernel, which reads and writes each field once.

There are no ghosts: a read beyond a face is sent to the node that it mirrors or repeats.
"""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

from ..._backend import Engine
from ..._kernels import Buffer, Lanes, lanes_for, launch
from .._equation._reactions import Pair
from .._equation._right_side import Equation, rates
from .._equation._sheet import Neighbours, Offset

# A lane computes a column of nodes, which share most of their loads.
_HEIGHT = 8


def euler_step(equation: Equation, state: Pair, dt: Array, engine: Engine) -> Pair:
    """The state one step later. Derivatives come from the same arithmetic in plain JAX."""
    medium, sheet, offsets = equation.medium, equation.sheet, equation.offsets
    leaves, structure = jax.tree.flatten((dt, medium.reaction, equation.conductances, medium.v_diffusion))

    def update(numbers: list[Array], u: Neighbours, v: Neighbours) -> Pair:
        dt, reaction, conductances, v_diffusion = jax.tree.unflatten(structure, numbers)
        u_t, v_t = rates(reaction, conductances, v_diffusion, u, v)
        return u[0, 0] + dt * u_t, v[0, 0] + dt * v_t

    @jax.custom_jvp
    def step(numbers: Array, u: Array, v: Array) -> Pair:
        return _launch(update, offsets, sheet.periodic, medium.v_diffusion is not None, numbers, u, v, engine)

    def plain_step(numbers: Array, u: Array, v: Array) -> Pair:
        return update(list(numbers), sheet.neighbours(u, offsets), sheet.neighbours(v, offsets))

    step.defjvp(functools.partial(jax.jvp, plain_step))
    return step(jnp.array(leaves, dt.dtype), *state)


def _launch(
    update: Callable[..., Pair],
    offsets: list[Offset],
    periodic: tuple[bool, bool],
    v_diffuses: bool,
    numbers: Array,
    u: Array,
    v: Array,
    engine: Engine,
) -> Pair:
    nx, ny = u.shape
    row_image, column_image = (_wrapped if is_ring else mirrored for is_ring in periodic)
    lane_count = lanes_for(engine, u.dtype)
    reach = max(abs(j) for _, j in offsets)
    across = -(-ny // lane_count)
    count = len(numbers)

    def kernel(lanes: Lanes, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        row = lax.div(lanes.program, jnp.int32(across)) * _HEIGHT
        first = lax.rem(lanes.program, jnp.int32(across)) * lanes.count
        step = functools.partial(step_tile, lanes, inputs, outputs, row, first + lanes.lane)
        if engine != "native":
            return step(False)
        # Checking that each read is of a plain row is most of a CPU's work.
        lax.cond((first >= reach) & (first + lanes.count + reach <= ny), lambda: step(True), lambda: step(False))

    def step_tile(
        lanes: Lanes, inputs: Sequence[Buffer], outputs: Sequence[Buffer], row: Array, column: Array, is_inner: bool
    ) -> None:
        values = [lanes.load(inputs[0], k) for k in range(count)]
        row_start = functools.cache(lambda i: row_image(row + i, nx) * ny)
        within_row = functools.cache(lambda j: column + j if is_inner else column_image(column + j, ny))
        load = lanes.load if is_inner else lanes.load_row

        def reader(field: Buffer) -> Callable[[int, int], Array]:
            return functools.cache(lambda i, j: load(field, row_start(i) + within_row(j)))

        read_u, read_v = map(reader, inputs[1:])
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
            for output, value in zip(outputs, pair):
                lanes.store(output, (row + down) * ny + column, value, (row + down < nx) & (is_inner or column < ny))

    outputs, programs = (jax.ShapeDtypeStruct(u.shape, u.dtype),) * 2, across * -(-nx // _HEIGHT)
    return launch(kernel, (numbers, u, v), outputs, programs=programs, name="euler_step", lanes=lane_count)


def _wrapped(index: Array, count: int) -> Array:
    """The node that stands for this index on a periodic axis. Lanes far beyond the grid read the last."""
    period = count - 1
    return jnp.where(index < 0, index + period, jnp.minimum(jnp.where(index > period, index - period, index), period))


def mirrored(index: Array, count: int) -> Array:
    """The node that stands for this index. Lanes far beyond the grid read node 0, and store nothing."""
    return jnp.maximum(jnp.minimum(jnp.abs(index), 2 * (count - 1) - index), 0)
