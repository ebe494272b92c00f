"""The surface waves of a survey. Each has a map of speed to itself."""

from typing import NamedTuple

import numpy as np
import pandas as pd

_MOST_PERIODS = 200
_ROUNDING = 0.005  # Of ln(period), if there are more than that.


class SurfaceWave(NamedTuple):
    """One branch of the dispersion curves, at one period."""

    name: str
    mode: int
    kind: str  # "phase" or "group".
    period: float

    @property
    def branch(self) -> tuple[str, int, str]:
        return self[:3]


def surface_waves_of(table: pd.DataFrame) -> tuple[tuple[SurfaceWave, ...], np.ndarray]:
    """The distinct waves among these picks, branch by branch with rising periods, and each pick's number among them."""
    if table.empty:
        return (), np.zeros(0, int)
    period = table["period"].to_numpy(float)
    if len(np.unique(period)) > _MOST_PERIODS:
        period = np.exp(_ROUNDING * np.round(np.log(period) / _ROUNDING))
    groups = table.groupby([table["phase"] == "Love", "mode", table["kind"] == "group", period])
    waves = tuple(
        SurfaceWave("Love" if is_love else "Rayleigh", int(mode), "group" if is_group else "phase", float(period))
        for is_love, mode, is_group, period in groups.size().index
    )
    return waves, groups.ngroup().to_numpy()


def branch_names(waves: tuple[SurfaceWave, ...]) -> list[str]:
    """Per wave: "Rayleigh" or "Love", with its kind and its mode only where those tell two branches apart."""
    names = []
    for wave in waves:
        kin = [other for other in waves if other.name == wave.name]
        kind = " group" * (wave.kind == "group" and any(other.kind == "phase" for other in kin))
        mode = f" mode {wave.mode}" * (wave.mode > min(other.mode for other in kin))
        names.append(wave.name + kind + mode)
    return names
