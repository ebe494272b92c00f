"""The public way to turn a measured curve into a profile of Vs."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from jax.typing import ArrayLike

from ._fit import Problem, most_probable
from ._measured import Measured
from ._rock import Rock

if TYPE_CHECKING:
    import xarray


@dataclasses.dataclass(frozen=True, eq=False)
class Profile:
    """Layers that fit a measured curve. The last is the half-space.

    Attributes:
        depth: Of the top of each layer.
        vs: Its S speed.
        spread: The standard deviation of ln(vs), which is about its relative error.
        vp: Its P speed, which the data hardly constrain.
        density: As `rock` gives it, or else in units of the half-space's.
        periods: Of each measured point.
        measured: Its speed.
        predicted: The speed in these layers.
        errors: Its standard error, as used.
    """

    depth: np.ndarray
    vs: np.ndarray
    spread: np.ndarray
    vp: np.ndarray
    density: np.ndarray
    periods: np.ndarray
    measured: np.ndarray
    predicted: np.ndarray
    errors: np.ndarray

    @property
    def thickness(self) -> np.ndarray:
        """Of each layer but the half-space, as `velocities` takes it."""
        return np.diff(self.depth)

    def to_xarray(self) -> "xarray.Dataset":
        """The layers along `depth`, and the fit along `point`."""
        import xarray

        layers = {name: ("depth", getattr(self, name)) for name in ("vs", "spread", "vp", "density")}
        points = {name: ("point", getattr(self, name)) for name in ("measured", "predicted", "errors")}
        return xarray.Dataset(layers | points, {"depth": self.depth, "period": ("point", self.periods)})


def invert(
    periods: ArrayLike,
    speeds: ArrayLike,
    errors: ArrayLike | None = None,
    *,
    wave: str | Sequence[str] = "rayleigh",
    kind: str | Sequence[str] = "phase",
    mode: int | Sequence[int] = 0,
    rock: Rock | None = None,
    radius: float | None = None,
) -> Profile:
    """Find the Vs of layers, and its spread, from a measured curve. The layers and the start follow from the curve.

    Args:
        periods: Shape `(points,)`, in any order.
        speeds: The measured speed at each.
        errors: Standard errors of the speeds, which are enlarged if no profile fits them. By default they are
            estimated, as one share of each speed.
        wave: "rayleigh" or "love". To invert several curves together, give this, `kind` or `mode` for each point.
        kind: "phase" or "group".
        mode: 0 is the fundamental.
        rock: A function that gives vp and density from vs, such as `brocher`. By default Vp/Vs is unknown too, and
            the spread includes its effect.
        radius: That of the planet, to allow for its curvature.

    Returns:
        The profile, in the units of the periods and speeds.

    Raises:
        InputError: For shapes that do not fit, or values that are not positive.
        ConvergenceError: If no profile comes near the curve.
    """
    problem = Problem(Measured.of(periods, speeds, errors, wave=wave, kind=kind, mode=mode), rock, radius)
    fit, relative_errors, spread = most_probable(problem)
    _, vp, vs, density = (np.asarray(values, float) for values in problem.layers(fit.unknowns))
    data = problem.data
    points = data.periods, data.speeds, data.speeds * np.exp(-fit.residuals), data.speeds * relative_errors
    return Profile(problem.depth, vs, spread, vp, density, *points)
