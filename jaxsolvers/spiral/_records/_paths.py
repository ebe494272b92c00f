"""The paths of tips through time."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from ..._arguments import float_type, shaped
from ..._exceptions import InputError
from ..._status import Status, check, check_each, enforce, nan_if_failed
from ._tips import Tips


class Rotation(eqx.Module):
    """Steady motion round a circle.

    Attributes:
        centre: `(x, y)`.
        radius: For a tip's path, the radius of the core.
        frequency: In radians per unit time; positive is anticlockwise.
        status: Whether the path could be fitted.
    """

    centre: Array
    radius: Array
    frequency: Array
    status: Status


def fit_rotation(times: ArrayLike, path: ArrayLike, *, throw: bool = True) -> Rotation:
    """Fit a circle to the points of a path, and a line to their angle about its centre.

    Args:
        times: Three or more, in rising order.
        path: The points at those times, `(len(times), 2)`. They must be less than half a turn apart.
        throw: Whether a path that cannot be fitted raises. If not, the result is NaN, and its `status` says why.

    Returns:
        A `Rotation`, in the units of `path` and `times`.

    Raises:
        InputError: If a shape is wrong, the times do not rise, a point is NaN, or the path is straight.
    """
    times = shaped("times", times)
    if np.ndim(times) != 1 or np.size(times) < 3:
        raise InputError(f"times must list at least 3 times, but its shape is {np.shape(times)}.")
    fit = _fit_rotation(times, shaped("path", path, (np.size(times), 2)))
    return enforce(fit.status, fit) if throw else fit


@eqx.filter_jit
def _fit_rotation(times: Array, path: Array) -> Rotation:
    path = path.astype(float_type(path))
    lag = (times - times.mean()).astype(path.dtype)
    x, y = (path - path.mean(0)).T
    # The circle x² + y² = 2 a x + 2 b y + c is linear in a, b and c.
    xx = (x * x).sum()
    xy = (x * y).sum()
    yy = (y * y).sum()
    squares = (x * x + y * y) / 2
    determinant = xx * yy - xy**2
    x_moment = (x * squares).sum()
    y_moment = (y * squares).sum()
    a = (yy * x_moment - xy * y_moment) / determinant
    b = (xx * y_moment - xy * x_moment) / determinant
    angle = jnp.unwrap(jnp.arctan2(y - b, x - a))
    status = check_each(~jnp.isfinite(path).all(1), path, "path has no tip at index {index}: it holds {value}.")
    straight = ~(determinant > 10 * jnp.finfo(path.dtype).eps * (xx + yy) ** 2)
    status &= check(straight, "path is straight or a single point, so no circle fits it.")
    status &= check(~jnp.all(jnp.diff(times) > 0), "times must rise.")
    frequency = (lag * (angle - angle.mean())).sum() / (lag * lag).sum()
    centre = path.mean(0) + jnp.stack([a, b])
    radius = jnp.hypot(x - a, y - b).mean()
    return nan_if_failed(status, Rotation(centre, radius, frequency, status))


def link_paths(times: np.ndarray, tips: Tips, longest_jump: float) -> list[np.ndarray]:
    """Join each tip to the nearest of its chirality at the output before. A path has rows of `(time, x, y)`."""
    paths: list[list[list[float]]] = []
    ends: dict[int, int] = {}  # The chirality of each path that reached the last output.
    for time, positions, chiralities in zip(times, np.asarray(tips.position), np.asarray(tips.chirality)):
        jumps = sorted(
            (float(np.hypot(*(positions[slot] - paths[number][-1][1:]))), int(slot), number)
            for number, chirality in ends.items()
            for slot in np.flatnonzero(chiralities == chirality)
        )
        owners: dict[int, int] = {}
        for jump, slot, number in jumps:
            if jump <= longest_jump and slot not in owners and number not in owners.values():
                owners[slot] = number
        for slot in np.flatnonzero(chiralities).tolist():
            if slot not in owners:
                owners[slot] = len(paths)
                paths.append([])
            paths[owners[slot]].append([time, *positions[slot]])
        ends = {number: chiralities[slot] for slot, number in owners.items()}
    return [np.array(path) for path in paths]
