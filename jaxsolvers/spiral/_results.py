"""What runs return."""

from typing import TYPE_CHECKING, Any

import equinox as eqx
import numpy as np
from jax import Array

from .._arguments import refuse_batch
from .._exceptions import InputError
from .._status import Status
from ..grid import Grid
from ._records._paths import link_paths
from ._records._tips import Tips

if TYPE_CHECKING:
    import xarray


class Result(eqx.Module):
    """The outcome of `run`. Records have one row for each of `times`, and are None unless they were asked for.

    Attributes:
        grid: The medium's grid.
        tissue: The medium's mask, or None.
        state: u and v at the end, `(2, nx, ny)`.
        times: The start, and the time of every output.
        snapshots: The state at those times.
        tips: The tips at those times.
        traces: u and v at the electrodes, `(times, electrodes, 2)`.
        history: What `observe` returned.
        apd: At each node, the duration of the last complete action potential; NaN if there was none.
        alternans: Of the last two durations, that of the odd beat less that of the even one; NaN before two beats.
        status: Whether the run failed, and why.
    """

    grid: Grid
    tissue: Array | None
    state: Array
    times: Array
    snapshots: Array | None
    tips: Tips | None
    traces: Array | None
    history: Any
    apd: Array | None
    alternans: Array | None
    status: Status

    def tip_paths(self, *, longest_jump: float | None = None) -> list[np.ndarray]:
        """Join the tips of successive outputs into paths. Call this outside `jit`.

        Args:
            longest_jump: A tip continues the nearest path of its chirality within this distance: by default, a tenth of
                the grid's longer side.

        Returns:
            One array with rows of `(time, x, y)` for each tip, from its birth to its death.

        Raises:
            InputError: If the run tracked no tips, or the result is a batch.
        """
        if self.tips is None:
            raise InputError("This run tracked no tips. Pass tips=, the most to track at once.")
        refuse_batch("tip_paths", self.state.ndim != 3)
        side = max(float(np.ptp(axis)) for axis in self.grid.axes)
        return link_paths(np.asarray(self.times), self.tips, side / 10 if longest_jump is None else longest_jump)

    def to_xarray(self) -> "xarray.Dataset":
        """A dataset of the last `u` and `v` and of every record but `history`, with coordinates."""
        variables = {
            "tissue": ("x y", self.tissue),
            "apd": ("x y", self.apd),
            "alternans": ("x y", self.alternans),
            "traces": ("time electrode field", self.traces),
        }
        if self.tips is not None:
            variables |= {
                "tip_position": ("time tip axis", self.tips.position),
                "tip_chirality": ("time tip", self.tips.chirality),
                "tip_orientation": ("time tip", self.tips.orientation),
                "tip_count": ("time", self.tips.count),
            }
        return _dataset(self, variables)


class Frozen(eqx.Module):
    """The outcome of `freeze`. Records have one row for each of `times`.

    The point x of the frame lies at `middle + shift + R(angle) (x - middle)` in the laboratory, where `middle` is
    that of the grid and R turns anticlockwise.

    Attributes:
        grid: The medium's grid.
        state: u and v in the frame at the end, `(2, nx, ny)`.
        centre: Of the disc, in the frame.
        radius: Of the disc.
        times: The start, and the time of every output.
        velocity: That of the middle of the frame, along the frame's own axes: `(times, 2)`.
        angular_velocity: That of the frame; positive is anticlockwise.
        shift: How far the middle of the frame has moved, `(times, 2)`.
        angle: How far the frame has rotated.
        tip: The tip nearest the centre of the disc, in the frame: `(times, 2)`.
        path: The same tip in the laboratory.
        residual: The largest rate of change of u or v within the disc. It falls to zero if rotation is rigid.
        condition: The condition number of the 3 × 3 system, for rotation about the disc's centre, in radii.
        snapshots: The state in the frame at each time, or None.
        status: Whether freezing failed, and why.
    """

    grid: Grid
    state: Array
    centre: Array
    radius: Array
    times: Array
    velocity: Array
    angular_velocity: Array
    shift: Array
    angle: Array
    tip: Array
    path: Array
    residual: Array
    condition: Array
    snapshots: Array | None
    status: Status

    @property
    def frequency(self) -> Array:
        """The last angular velocity: the spiral's frequency, once `residual` has died away."""
        return self.angular_velocity[..., -1]

    def to_xarray(self) -> "xarray.Dataset":
        """A dataset of the last `u` and `v` and of every record, with coordinates."""
        variables = {
            name: ("time", getattr(self, name)) for name in ("angular_velocity", "angle", "residual", "condition")
        }
        variables |= {name: ("time axis", getattr(self, name)) for name in ("velocity", "shift", "tip", "path")}
        return _dataset(self, variables | {"centre": ("axis", self.centre), "radius": ("", self.radius)})


def _dataset(result: Result | Frozen, variables: dict[str, tuple[str, Array | None]]) -> "xarray.Dataset":
    import xarray

    refuse_batch("to_xarray", result.state.ndim != 3)
    u, v = np.asarray(result.state)
    variables = {"u": ("x y", u), "v": ("x y", v), "snapshots": ("time field x y", result.snapshots), **variables}
    arrays = {
        name: (axes.split(), np.asarray(values)) for name, (axes, values) in variables.items() if values is not None
    }
    x, y = result.grid.axes
    return xarray.Dataset(
        arrays, {"x": x, "y": y, "time": np.asarray(result.times), "field": ["u", "v"], "axis": ["x", "y"]}
    )
