"""What a wave travels through: the grid, the reaction, the diffusion and the boundaries."""

from typing import Any, Literal, get_args

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from ..._arguments import float_type, one_of, shaped, without_derivative
from ..._exceptions import InputError
from ..._status import Status, check, check_finite, is_traced
from ...boundaries import Dirichlet, Flux, Neumann, Periodic, Wall
from ...boundaries.internal import Condition, FacePairs, Faces, face_name, plane_faces, values_of
from ...grid import Grid
from ._inputs import check_grid, checked_mask
from ._reactions import Model, Reaction, TipLevels

Laplacian = Literal["five-point", "nine-point", "fourth-order"]


class Medium(eqx.Module):
    """A sheet in which u_t = div(D grad u) + f(u, v) and v_t = v_diffusion × div(D grad v) + g(u, v).

    Args:
        grid: Two axes of nodes. The outermost lie on the boundary.
        reaction: A model such as `Barkley()`, or any pointwise JAX function `(u, v) -> (f, g)`. A parameter of a
            model, or of your own equinox module, is a number or an array over the grid.
        diffusivity: D, or with `across` its value along the fibres, in the grid's length squared over the reaction's
            time. A number or an array of `grid.shape`, as are the next two.
        across: D across the fibres. Without it, diffusion is isotropic.
        fibre_angle: The fibres' direction, in radians anticlockwise from the x axis.
        v_diffusion: The diffusivity of v as a share of that of u. Without it, v does not diffuse.
        tissue: A boolean array. Where it is false u = v = 0, and nothing flows in or out.
        faces: The `(low, high)` conditions of each axis: `Wall()` for no flux, which is the default;
            `Dirichlet(value)`, which holds u and v at a value that broadcasts to `(2, nodes on the face)`; or
            `Periodic()`. On a periodic axis the last node is the first, and values given for it are ignored.
        laplacian: `"five-point"`; `"nine-point"`, whose leading error is the same in every direction; or
            `"fourth-order"`, for uniform isotropic diffusion with no `Dirichlet` face and no `tissue`.
        tip_levels: u and v at a tip, or `(u, None)` for the point on that level where u_t = 0. Models have their own.

    Raises:
        InputError: If an argument has a wrong shape or type, or the options cannot be combined.
    """

    grid: Grid
    reaction: Reaction
    diffusivity: Array
    across: Array | None
    fibre_angle: Array
    v_diffusion: Array | None
    tissue: Array | None
    faces: FacePairs
    laplacian: Laplacian = eqx.field(static=True)
    tip_levels: TipLevels | None

    def __init__(
        self,
        grid: Grid,
        reaction: Reaction,
        *,
        diffusivity: ArrayLike = 1.0,
        across: ArrayLike | None = None,
        fibre_angle: ArrayLike = 0.0,
        v_diffusion: ArrayLike | None = None,
        tissue: ArrayLike | None = None,
        faces: Faces | None = None,
        laplacian: Laplacian = "nine-point",
        tip_levels: tuple[ArrayLike, ArrayLike | None] | None = None,
    ) -> None:
        def real(name: str, value: Any, *shapes: tuple[int, ...]) -> Any:
            return None if value is None else 1.0 * shaped(name, value, (), *shapes)

        check_grid(grid)
        if not callable(reaction) or isinstance(reaction, type):
            raise InputError(f"reaction must be a model, such as Barkley(), or a function of (u, v), not {reaction!r}.")
        if isinstance(reaction, Model):
            for name, value in vars(reaction).items():
                shaped(f"The reaction's {name}", value, (), grid.shape)
        one_of("laplacian", laplacian, get_args(Laplacian))
        self.tip_levels = None
        if tip_levels is not None:
            if not isinstance(tip_levels, tuple | list) or len(tip_levels) != 2 or tip_levels[0] is None:
                raise InputError(f"tip_levels must be (u, v) or (u, None), not {tip_levels!r}.")
            self.tip_levels = real("tip_levels[0]", tip_levels[0]), real("tip_levels[1]", tip_levels[1])
        self.grid, self.reaction, self.laplacian = grid, reaction, laplacian
        self.faces = plane_faces(faces, _is_allowed, "Wall(), Periodic(), Neumann(0), Flux(0) or Dirichlet(value)")
        periodic = periodic_axes(self)
        self.diffusivity = _repeating(1.0 * shaped("diffusivity", diffusivity, (), grid.shape), periodic)
        self.across = _repeating(real("across", across, grid.shape), periodic)
        self.fibre_angle = _repeating(1.0 * shaped("fibre_angle", fibre_angle, (), grid.shape), periodic)
        if across is None and not is_traced(self.fibre_angle) and np.any(self.fibre_angle):
            raise InputError("fibre_angle has no effect without across, the diffusivity across the fibres.")
        self.v_diffusion = real("v_diffusion", v_diffusion)
        self.tissue = None if tissue is None else _repeating(checked_mask("tissue", tissue, grid), periodic)
        if laplacian == "fourth-order" and (reason := uneven_diffusion(self)):
            raise InputError(f"laplacian='fourth-order' cannot be used with {reason}.")


def broken_wave(medium: Medium, *, at: ArrayLike | None = None) -> Array:
    """A state that curls into a clockwise spiral: excited above the point `at`, and refractory to the left of it.

    Args:
        medium: Its reaction must be one of the package's models.
        at: `(x, y)` in the grid's coordinates; by default its middle. There is no derivative by it.

    Returns:
        u and v, `(2, nx, ny)`.

    Raises:
        InputError: If the reaction is your own, or `at` is not a point or is being differentiated.
    """
    if not isinstance(medium, Medium) or not isinstance(medium.reaction, Model):
        raise InputError("broken_wave needs a Medium whose reaction is Barkley, FitzHughNagumo or Cardiac.")
    x, y = medium.grid.axes
    reason = "A wave is broken between two nodes, so there is no derivative by `at`."
    point = middle(medium.grid) if at is None else without_derivative(shaped("at", at, (2,)), reason)
    (u_rest, u_peak), (v_rest, v_peak) = medium.reaction._rest_and_peak
    # Rounding must not decide the side of a line of nodes that passes through the point.
    margin = 1e-3 * min(medium.grid.spacing)
    u = jnp.where(y[None, :] > point[1] + margin, u_peak, u_rest)
    v = jnp.where(x[:, None] < point[0] - margin, v_peak, v_rest)
    return jnp.stack(jnp.broadcast_arrays(u, v)).astype(float_type(u, v))


def periodic_axes(medium: Medium) -> tuple[bool, bool]:
    x, y = (isinstance(low, Periodic) for low, _ in medium.faces)
    return x, y


def _repeating(values: Any, periodic: tuple[bool, bool]) -> Any:
    """An array over the grid, with the first node's value at the last on each periodic axis. Anything else is kept."""
    for axis, count in enumerate(np.shape(values)):
        if periodic[axis]:
            values = values.take(np.arange(count) % (count - 1), axis)
    return values


def middle(grid: Grid) -> np.ndarray:
    return np.array(grid.origin) + np.array(grid.spacing) * (np.array(grid.shape) - 1) / 2


def checked_state(medium: Medium, state: ArrayLike) -> Array:
    if not isinstance(medium, Medium):
        raise InputError(f"medium must be a spiral.Medium, not a {type(medium).__name__}.")
    return shaped("state", state, (2, *medium.grid.shape))


def levels_of_tips(medium: Medium) -> TipLevels:
    levels = medium.tip_levels or getattr(medium.reaction, "tip_levels", None)
    if levels is None:
        raise InputError("To find tips with a reaction of your own, give the Medium its tip_levels.")
    return levels


def uneven_diffusion(medium: Medium) -> str | None:
    """Whatever keeps diffusion from being the same at every node and in every direction, if anything does."""
    reasons = {
        "anisotropic diffusion (across)": medium.across is not None,
        "a diffusivity that varies": np.ndim(medium.diffusivity) > 0,
        "a tissue mask": medium.tissue is not None,
        "Dirichlet faces": any(isinstance(face, Dirichlet) for pair in medium.faces for face in pair),
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


def unevenness(medium: Medium) -> str | None:
    """The same for the whole medium, with its reaction."""
    return uneven_diffusion(medium) or ("a reaction whose parameters vary" if _varies(medium) else None)


def _varies(medium: Medium) -> bool:
    """Whether the reaction holds an array over the grid, even in a closure. It then has many rates for one point."""
    if isinstance(medium.reaction, Model):
        return any(np.ndim(parameter) for parameter in jax.tree.leaves(medium.reaction))

    def rates(shape: tuple[int, ...]) -> list[Any]:
        field = jax.ShapeDtypeStruct(shape, float_type())
        return jax.eval_shape(lambda u, v: list(medium.reaction(u, v)), field, field)

    try:
        return any(rate.size > 1 for rate in rates((1, 1)))
    except (TypeError, ValueError):
        rates(medium.grid.shape)  # A reaction that fails on the whole grid too raises its own error.
        return True


def check_medium(medium: Medium) -> Status:
    status = check_finite("fibre_angle", medium.fibre_angle)
    for name in ("diffusivity", "across", "v_diffusion"):
        if (value := getattr(medium, name)) is not None:
            status &= check_finite(name, value, signed=False)
    for axis, pair in enumerate(medium.faces):
        for side, face in enumerate(pair):
            if isinstance(face, Neumann | Flux):
                message = f"In faces, the {type(face).__name__} value on {face_name(axis, side)} must be 0."
                status &= check(jnp.any(jnp.asarray(values_of(face)[0]) != 0), message)
    return status


def _is_allowed(face: Condition) -> bool:
    steady_flux = isinstance(face, Neumann | Flux) and not callable(values_of(face)[0])
    return steady_flux or isinstance(face, Wall | Dirichlet) or (isinstance(face, Periodic) and face.jump is None)
