"""Reference models of the whole Earth."""

from pathlib import Path

import xarray as xr

from .._exceptions import InputError
from ..formats import read_model

EARTH_MODELS = ("ak135", "iasp91", "prem")


def earth_model(name: str) -> xr.Dataset:
    """A 1-D reference model, as `formats.read_model` returns a table: `velocity` and `velocity_s` against `depth`.

    Speeds are in km/s and linear between rows. Depths are in km, and a repeated one is a jump.

    Args:
        name: In any letter case, "ak135" (Kennett, Engdahl and Buland, 1995), "iasp91" (Kennett and Engdahl, 1991)
            or "prem" (Dziewonski and Anderson, 1981).

    Raises:
        InputError: For any other name.
    """
    if str(name).lower() not in EARTH_MODELS:
        raise InputError(f"name must be one of {', '.join(EARTH_MODELS)}, not {name!r}.")
    return read_model(Path(__file__).parent / "earth_models" / f"{name.lower()}.txt")
