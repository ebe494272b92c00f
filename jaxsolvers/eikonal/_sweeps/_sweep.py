"""Travel times by the classic method: Lax-Friedrichs fast sweeping."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal, overload

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from ..._arguments import one_of, shaped, whole
from ..._backend import Backend, choose_engine
from ..._exceptions import ConvergenceError, InputError
from ..._status import Status, check, check_each, enforce, nan_if_failed
from ...grid import SphericalGrid
from ...indexing.internal import around, corners
from .._inputs import AnyGrid, Points, as_model, as_pairs, paired, scaled_medium
from .._metrics._geometry import geometry_of, node_indices
from .._metrics._tensor import TiltedAnisotropy
from .._solution import times_dataset
from .._solve import _solve, nonempty_sources
from .._solver._plan import Plan
from .._stencil._upwind import Anisotropy
from ._fixed_point import Scheme, cone_times, fixed_point
from ._iteration import Limits
from ._planes import Planes
from ._stencil import Cone, Equation, LaxFriedrichs

if TYPE_CHECKING:
    import xarray as xr

_RELATIVE_TOLERANCE = 1e-6
_FEWEST_NODES = 4  # A face is extrapolated from two inner nodes.
_NODES_AT_ONCE = 2**27  # Summed over sources.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class SweepSolution:
    """First-arrival times from each source, as `sweep` found them.

    Attributes:
        grid: Where they lie.
        times: Shape `(sources, *grid.shape)`.
        iterations: For each source, counting the last one, which only confirms.
        status: Whether the solve succeeded. It matters only with `throw=False`.
    """

    grid: AnyGrid = dataclasses.field(metadata={"static": True})
    times: Array
    iterations: Array
    status: Status = dataclasses.field(repr=False)

    @overload
    def at(self, points: ArrayLike, *, pairs: ArrayLike | None = ..., throw: Literal[True] = ...) -> Array: ...
    @overload
    def at(
        self, points: ArrayLike, *, pairs: ArrayLike | None = ..., throw: Literal[False]
    ) -> tuple[Array, Status]: ...
    @overload
    def at(self, points: ArrayLike, *, pairs: ArrayLike | None = ..., throw: bool) -> Array | tuple[Array, Status]: ...
    def at(
        self, points: ArrayLike, *, pairs: ArrayLike | None = None, throw: bool = True
    ) -> Array | tuple[Array, Status]:
        """The times at points, interpolated linearly.

        Args:
            points: Shape `(count, axes)`, in the grid's coordinates.
            pairs: Rows of (source, point) indices, to return those alone.
            throw: Whether a failure raises. If not, it makes all times NaN.

        Returns:
            Shape `(sources, count)`, or with `pairs`, `(len(pairs),)`. With `throw=False`, the pair of that and a
            `Status`.

        Raises:
            InputError: If a point is outside the grid.
        """
        ends = Points.of(self.grid, points, "points"), as_pairs(pairs)
        times, status = _read(self.grid, self.times, self.status, *ends)
        return enforce(status, times) if throw else (times, status)

    def to_xarray(self) -> "xr.Dataset":
        """A dataset with `times`, on the dimension `source` and the grid's coordinates."""
        return times_dataset(self.grid, self.times)


def sweep(
    grid: AnyGrid,
    slowness: ArrayLike,
    sources: ArrayLike,
    *,
    stencil: Literal["weno3", "first"] = "weno3",
    anisotropy: Anisotropy | None = None,
    tolerance: float | None = None,
    max_iterations: int = 500,
    backend: Backend = "auto",
    throw: bool = True,
) -> SweepSolution:
    """First-arrival times by Lax-Friedrichs fast sweeping, as TomoATT computes them. `solve` is faster.

    `grad` and `jvp` give the derivatives of the converged solution, for slowness, anisotropy and positions.

    Args:
        grid: A `Grid` of 2 or 3 axes, or a `SphericalGrid`, with at least 4 nodes along each axis.
        slowness: 1 / velocity at the nodes. It must be finite: there is no air. Its dtype is that of the result.
        sources: Shape `(count, axes)`, in the grid's coordinates.
        stencil: Third-order WENO differences, or first-order ones.
        anisotropy: Makes the speed depend on direction.
        tolerance: A source is done when an iteration of eight sweeps changes its times by less than this on
            average, in units of time. The default is about a millionth of its mean time.
        max_iterations: A source that needs more is an error.
        backend: "auto" picks "pallas" on a GPU that can run it, "native" on a CPU, and "xla" elsewhere.
        throw: Whether a bad value or no convergence raises. If not, the times are NaN and the solution's `status`
            says why; a derivative that does not converge is NaN too.

    Returns:
        The times, of shape `(count, *grid.shape)` and in the slowness's unit of time, and each source's iterations.

    Raises:
        InputError: For a wrong shape, a graded grid, a slowness that is not positive and finite, or a source outside
            the grid.
        ConvergenceError: If `max_iterations` are too few, or a sharp contrast gives a time that no path allows.
    """
    model = as_model(grid, slowness, anisotropy)
    if min(grid.shape) < _FEWEST_NODES:
        raise InputError(f"Sweeps need at least {_FEWEST_NODES} nodes along each axis, but the grid has {grid.shape}.")
    if isinstance(anisotropy, TiltedAnisotropy):
        raise InputError("Sweeps take no TiltedAnisotropy. eikonal.solve does.")
    if not grid.is_uniform:
        raise InputError("Sweeps need an evenly spaced grid. eikonal.solve takes a graded one.")
    one_of("stencil", stencil, ("weno3", "first"))
    if tolerance is not None:
        shaped("tolerance", tolerance, ())
    # The first sweep runs towards greater radius, which is against a spherical grid's first axis.
    mirror = 0b100 if isinstance(grid, SphericalGrid) else 0
    planes = Planes(grid.shape, mirror, choose_engine(backend, on_cpu="native"))
    scheme = Scheme(LaxFriedrichs(geometry_of(grid), stencil), planes, throw)
    upwind = Plan.of(grid, 1, "xla" if backend == "xla" else "auto", None)
    points = nonempty_sources(grid, sources)
    solution = _sweep(scheme, upwind, grid, *model, points, tolerance, whole("max_iterations", max_iterations, 1))
    return enforce(solution.status, solution) if throw else solution


@functools.partial(jax.jit, static_argnums=(0, 1))
def _sweep(
    scheme: Scheme,
    upwind: Plan,
    grid: AnyGrid,
    slowness: Array,
    anisotropy: Anisotropy | None,
    sources: Points,
    tolerance: float | Array | None,
    max_iterations: Array,
) -> SweepSolution:
    message = "slowness at index {index} is inf. Sweeps cannot go round air; eikonal.solve can."
    medium, scale, valid = scaled_medium(slowness, anisotropy)
    position, placed = sources.locate(grid, scale.dtype)
    status = check_each(slowness == jnp.inf, slowness, message) & valid & placed
    if tolerance is not None:
        status &= check(~jnp.greater(tolerance, 0), "tolerance must be positive, not {value}.", value=tolerance)
    geometry = scheme.equations.geometry
    equation = Equation.of(geometry, medium)
    unit = scale * geometry.unit
    accepted = status.ok

    def solve(position: Array) -> tuple[Array, ...]:
        cone = Cone.of(geometry, equation, position)
        times = cone_times(geometry, cone)
        goal = _RELATIVE_TOLERANCE * times.mean(0) if tolerance is None else jnp.full(len(position), tolerance / unit)
        # Refused input is not worth more than one iteration.
        goal = lax.stop_gradient(jnp.where(accepted, goal, jnp.inf).astype(times.dtype))
        tau, iterations, change = fixed_point(scheme, equation, cone, Limits(goal, max_iterations))
        return (unit * times * tau).T.reshape(-1, *grid.shape), iterations, change, goal

    times, iterations, change, goal = _in_batches(solve, position, max(1, _NODES_AT_ONCE // grid.size))
    first = jnp.argmin(change < goal)
    status &= check(
        ~(change < goal)[first],
        "The times from source {index} did not settle: iteration {iterations} changed them by {change} on average, "
        "and the tolerance is {tolerance}. Raise max_iterations or tolerance.",
        error=ConvergenceError,
        index=first,
        iterations=iterations[first],
        change=unit * change[first],
        tolerance=unit * goal[first],
    )
    status &= _check_possible(upwind, *lax.stop_gradient((times, slowness, anisotropy, sources)))
    return SweepSolution(grid, nan_if_failed(status, times), iterations, status)


def _check_possible(
    plan: Plan, times: Array, slowness: Array, anisotropy: Anisotropy | None, sources: Points
) -> Status:
    """WENO's differences and the held nodes are not monotone, so across a sharp contrast they can settle on any time.

    No path beats one on which every node is as fast as its fastest neighbour.
    """
    geometry, axes = geometry_of(plan.grid), slowness.ndim
    times, slowness = lax.optimization_barrier((times, slowness))  # After the sweeps, it can reuse their memory.
    fastest = lax.reduce_window(slowness.astype(times.dtype), jnp.inf, lax.min, (3,) * axes, (1,) * axes, "SAME")
    earliest = _solve(plan, fastest, anisotropy, sources).times
    longest_step = functools.reduce(jnp.maximum, geometry.steps(node_indices(geometry, times.dtype)))
    # Both solvers' own errors are well within this.
    too_early = times < 0.85 * earliest - fastest * longest_step * geometry.unit
    message = (
        "The swept time at index {index} is {value}, which is earlier than any path allows: "
        "the model is too rough for sweeps. Use eikonal.solve, the upwind stencil."
    )
    return check_each(too_early, times, message, error=ConvergenceError)


def _in_batches(solve: Callable[[Array], Sequence[Array]], position: Array, most: int) -> Sequence[Array]:
    """Equal batches share one compiled solve, so the last source is repeated to fill them."""
    count = len(position)
    batches = -(-count // most)
    if batches == 1:
        return solve(position)
    filled = jnp.pad(position, ((0, -count % batches), (0, 0)), mode="edge")
    results = lax.map(solve, filled.reshape(batches, -1, position.shape[1]))
    return [x.reshape(-1, *x.shape[2:])[:count] for x in results]


@jax.jit
def _read(grid: AnyGrid, times: Array, solved: Status, points: Points, pairs: Array | None) -> tuple[Array, Status]:
    position, inside = points.locate(grid, times.dtype)
    member, point, listed = paired(pairs, len(times), len(position))
    nodes, weights = corners(grid.shape, position[point])
    status = solved & inside & listed
    return nan_if_failed(status, (around(times, member, nodes) * weights).sum(-1)), status
