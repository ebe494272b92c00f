"""The twelve integrals that fix the motion of a spiral's frame."""

import functools
from collections.abc import Sequence
from typing import Literal, overload

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from ..._arguments import float_type, shaped
from ..._backend import Backend, Engine, choose_engine
from ..._status import Status, enforce, is_traced, nan_if_failed
from ...grid import Grid
from .._equation._inputs import check_grid
from .._equation._reactions import Pair
from .._equation._sheet import Neighbours, Sheet, coordinates, windows
from ._disc import check_disc, disc_weights, refuse_bad_disc
from ._integrals_kernel import integrate

CROSS = [(0, 0), *((step, 0) for step in (-2, -1, 1, 2)), *((0, step) for step in (-2, -1, 1, 2))]


@overload
def moment_integrals(
    grid: Grid,
    template: ArrayLike,
    state: ArrayLike,
    tendency: ArrayLike,
    *,
    centre: ArrayLike | Sequence[ArrayLike],
    radius: ArrayLike,
    backend: Backend = ...,
    throw: Literal[True] = ...,
) -> tuple[Array, Array]: ...
@overload
def moment_integrals(
    grid: Grid,
    template: ArrayLike,
    state: ArrayLike,
    tendency: ArrayLike,
    *,
    centre: ArrayLike | Sequence[ArrayLike],
    radius: ArrayLike,
    backend: Backend = ...,
    throw: Literal[False],
) -> tuple[tuple[Array, Array], Status]: ...
@overload
def moment_integrals(
    grid: Grid,
    template: ArrayLike,
    state: ArrayLike,
    tendency: ArrayLike,
    *,
    centre: ArrayLike | Sequence[ArrayLike],
    radius: ArrayLike,
    backend: Backend = ...,
    throw: bool,
) -> tuple[Array, Array] | tuple[tuple[Array, Array], Status]: ...
def moment_integrals(
    grid: Grid,
    template: ArrayLike,
    state: ArrayLike,
    tendency: ArrayLike,
    *,
    centre: ArrayLike | Sequence[ArrayLike],
    radius: ArrayLike,
    backend: Backend = "auto",
    throw: bool = True,
) -> tuple[Array, Array] | tuple[tuple[Array, Array], Status]:
    """M[i, j] = ⟨Tᵢ template, Tⱼ state⟩ and b[i] = ⟨Tᵢ template, tendency⟩, to second order.

    The generators T are ∂/∂x, ∂/∂y and x ∂/∂y - y ∂/∂x, with x and y measured from the middle of the grid. The inner
    product sums over u and v and integrates over a disc. Each node is weighted by the exact share of its cell that
    the disc covers, so the result is differentiable in the centre and the radius as well as in the fields.

    Args:
        grid: Two axes of nodes.
        template: The reference u and v, `(2, nx, ny)`.
        state: u and v, of the same shape.
        tendency: Their rates of change, of the same shape.
        centre: `(x, y)` of the disc, in the grid's coordinates.
        radius: Of the disc, which must lie within the grid.
        backend: `"auto"` runs the `"pallas"` kernel on a recent GPU, and `"xla"` elsewhere. On a CPU, the `"native"`
            kernel is no faster.
        throw: Whether a disc outside the grid raises. If not, it gives NaN.

    Returns:
        `(M, b)`, of shapes (3, 3) and (3,). With `throw=False`, `((M, b), status)`.

    Raises:
        InputError: If a shape is wrong, or the disc is empty or reaches outside the grid.
    """
    check_grid(grid)
    shape = 2, *grid.shape
    engine = choose_engine(backend)
    fields = shaped("template", template, shape), shaped("state", state, shape), shaped("tendency", tendency, shape)
    disc = shaped("centre", centre, (2,)), shaped("radius", radius, ())
    if is_traced(disc) or not throw:
        disc_array = jnp.append(*disc)
        integrals = _moment_integrals(grid, engine, *fields, disc_array)
        status = check_disc(grid, disc_array)
        return enforce(status, integrals) if throw else (nan_if_failed(status, integrals), status)
    x, y = disc[0].tolist()
    r = disc[1].item()
    refuse_bad_disc(grid, x, y, r)
    return _moment_integrals(grid, engine, *fields, np.array([x, y, r], float))


@functools.partial(jax.jit, static_argnums=1)
def _moment_integrals(grid: Grid, engine: Engine, *arrays: Array) -> tuple[Array, Array]:
    dtype = float_type(*arrays[:3])
    arrays = tuple(array.astype(dtype) for array in arrays)
    table = (_plain_sums(grid, *arrays) if engine == "xla" else _kernel_sums(grid, engine, *arrays)).reshape(3, 4)
    return table[:, :3], table[:, 3]


def _plain_sums(grid: Grid, template: Array, state: Array, tendency: Array, disc: Array) -> Array:
    # Nothing is known of the boundary here, so the fields are extrapolated.
    extended = jnp.pad(jnp.concatenate([template, state]), ((0, 0), (2, 2), (2, 2)), "reflect", reflect_type="odd")
    near = [windows(field, 2, CROSS) for field in extended]
    return sums(_integrands(grid, Sheet(grid).indices(), list(disc), near[:2], near[2:], list(tendency)))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _kernel_sums(grid: Grid, engine: Engine, *arrays: Array) -> Array:
    return integrate(grid, _integrands, CROSS, *arrays, engine=engine)


_kernel_sums.defjvp(lambda grid, _, arrays, changes: jax.jvp(functools.partial(_plain_sums, grid), arrays, changes))


def _integrands(
    grid: Grid,
    nodes: Pair,
    disc: list[Array],
    template: list[Neighbours],
    state: list[Neighbours],
    tendency: list[Array],
) -> list[Array]:
    """What the nodes with these rows and columns add to each integral. Plain JAX and the kernel both call this."""
    x, y = coordinates(grid, nodes, disc[2].dtype)
    weights = disc_weights(grid, nodes, disc)
    tests = [[weights * motion for motion in generators(central_slopes(grid, near), x, y)] for near in template]
    trials = [[*generators(central_slopes(grid, near), x, y), rate] for near, rate in zip(state, tendency)]
    return products(tests, trials)


def central_slopes(grid: Grid, near: Neighbours) -> Pair:
    """∂/∂x and ∂/∂y to fourth order."""
    hx, hy = grid.spacing
    along_x = 8 * (near[1, 0] - near[-1, 0]) - (near[2, 0] - near[-2, 0])
    along_y = 8 * (near[0, 1] - near[0, -1]) - (near[0, 2] - near[0, -2])
    return along_x * (1 / (12 * hx)), along_y * (1 / (12 * hy))


def generators(slopes: Pair, x: Array, y: Array) -> list[Array]:
    """The two translations of a field, and its rotation about x = y = 0."""
    return [*slopes, x * slopes[1] - y * slopes[0]]


def products(tests: list[list[Array]], trials: list[list[Array]]) -> list[Array]:
    """tests[field][i] × trials[field][j], summed over u and v, for each i and j in turn."""
    return [p_u * q_u + p_v * q_v for p_u, p_v in zip(*tests) for q_u, q_v in zip(*trials)]


@jax.custom_jvp
def sums(terms: list[Array]) -> Array:
    """The sum of each array, all in one pass. Summing the rows first keeps rounding small."""
    zeros = [np.zeros((), term.dtype) for term in terms]
    return jnp.stack(lax.reduce(terms, zeros, lambda some, more: list(map(lax.add, some, more)), (1,))).sum(1)


# JAX cannot transpose a reduction of several arrays.
sums.defjvp(lambda terms, changes: (sums(*terms), jnp.stack(changes[0]).sum((1, 2))))
