"""How the P speed and the density follow the S speed, which is nearly all that surface waves measure."""

import dataclasses
import math
import numbers
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from ... import dispersion
from ..._exceptions import InputError

_SHALLOW_VP_VS = 1.9
LEAST_VP_VS = 1.35
# Density goes as a power of Vs: in rock by Gardner's rule. Soil that is four times as fast is only a quarter denser.
_ROCK_EXPONENT, _SOIL_EXPONENT = 0.25, 0.15
_CRUSTAL_WAVELENGTH = 1.0  # km


class Doubt(NamedTuple):
    """Standard deviations about a tie."""

    vp_vs: float = 0.0  # Of ln(Vp/Vs - its least).
    density: float = 0.0  # Of the power of Vs that it follows.


_CERTAIN = Doubt()


@dataclasses.dataclass(frozen=True)
class Brocher:
    unit: float  # 1 km/s, in the picks' units.
    doubt: Doubt = _CERTAIN

    def __call__(self, vs: Array) -> tuple[Array, Array]:
        vp, density = dispersion.brocher(vs / self.unit)
        return self.unit * vp, density

    def __str__(self) -> str:
        return "Brocher's regressions"


@dataclasses.dataclass(frozen=True)
class FixedRatio:
    vp_vs: float
    density_exponent: float
    doubt: Doubt

    def __call__(self, vs: Array) -> tuple[Array, Array]:
        return self.vp_vs * vs, vs**self.density_exponent

    def __str__(self) -> str:
        return f"a Vp/Vs of {self.vp_vs:g} and a density that goes as Vs to the power {self.density_exponent:g}"


@dataclasses.dataclass(frozen=True, repr=False)
class UsersRock:
    function: Any
    doubt: Doubt = _CERTAIN

    def __call__(self, vs: Array) -> tuple[Array, Array]:
        vp, density = self.function(vs)
        return jnp.broadcast_to(vp, vs.shape), jnp.broadcast_to(density, vs.shape)

    def __str__(self) -> str:
        return "the given function"

    def __repr__(self) -> str:
        """A checkpoint knows it by this, so it holds values and no address."""
        return f"UsersRock({np.array2string(np.array(self(jnp.logspace(-1, 4, 11))), precision=4)})"


Rock = Brocher | FixedRatio | UsersRock


def checked_rock(given: Any) -> str | float | UsersRock:
    """The option `rock`."""
    if callable(given):
        return given if isinstance(given, UsersRock) else UsersRock(given)
    if isinstance(given, str) and given.lower() == "brocher":
        return "brocher"
    if isinstance(given, numbers.Real) and LEAST_VP_VS <= float(given) < math.inf:
        return float(given)
    raise InputError(
        f"rock must be 'brocher', a Vp/Vs of at least {LEAST_VP_VS}, or a function from vs to (vp, density), "
        f"not {given!r}."
    )


def choose_rock(given: Any, unit: float | None, kilometres: float) -> Rock:
    """`unit` is 1 km/s in the picks' units, if they are known, and `kilometres` the longest wavelength."""
    if isinstance(given, UsersRock):
        return given
    is_crust = unit is not None and kilometres > _CRUSTAL_WAVELENGTH
    if isinstance(given, float):
        return FixedRatio(given, _ROCK_EXPONENT if is_crust else _SOIL_EXPONENT, Doubt(density=0.1))
    if given is not None:
        if unit is None:
            raise InputError("rock='brocher' needs the picks' units of length and time. Give those, or a Vp/Vs.")
        return Brocher(unit)
    # The regressions would make all soil saturated, with a Vp/Vs of 4 to 10.
    if unit is not None and is_crust:
        return Brocher(unit, Doubt(vp_vs=0.12, density=0.05))
    return FixedRatio(_SHALLOW_VP_VS, _SOIL_EXPONENT, Doubt(vp_vs=0.6, density=0.1))
