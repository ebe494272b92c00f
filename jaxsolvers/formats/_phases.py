"""The names of crustal phases, and which picks are teleseisms."""

import re

import numpy as np
import pandas as pd

from .._earth import KM_PER_DEGREE, epicentral_distance
from ._picks import GEOGRAPHIC, Picks
from ._text import per_distinct

_TELESEISMIC = 25 * KM_PER_DEGREE  # Beyond the upper mantle's triplications.
_WITH_RESIDUAL = 10 * KM_PER_DEGREE  # Nearer than this, a wave does not come up from the mantle.
_REFLECTION = re.compile(r"([PS])(M|[1-9])\1")


def reflections(table: pd.DataFrame) -> np.ndarray:
    """Per pick, a name such as "PmP" or "S2S", from the Moho or a numbered reflector; or ""."""

    def name(phase: str) -> str:
        found = _REFLECTION.fullmatch(phase.strip().upper())
        return found[1] + found[2].lower() + found[1] if found else ""

    return per_distinct(table["phase"].astype(str).fillna("").to_numpy(object), name)


def are_residuals(table: pd.DataFrame) -> np.ndarray:
    """Per pick, whether its time counts from the arrival in a reference Earth."""
    return table["is_residual"].eq(True).to_numpy(bool) if "is_residual" in table else np.zeros(len(table), bool)


def are_teleseisms(picks: Picks) -> np.ndarray:
    """Per pick, whether it is a body wave from over 25° from all its source's stations; or 10°, if a residual."""
    table = picks.table
    if picks.axes != GEOGRAPHIC or table.empty:
        return np.zeros(len(table), bool)
    sources, receivers = (frame[list(GEOGRAPHIC)].to_numpy(float) for frame in (picks.sources, picks.receivers))
    source, receiver = table["source"].to_numpy(), table["receiver"].to_numpy()
    # One pick of each source settles that most are near, which spares measuring all their paths.
    sample = np.zeros(len(sources), int)
    sample[source] = receiver
    is_far = ~(epicentral_distance(sources, receivers[sample]) <= _WITH_RESIDUAL) & np.isfinite(sources).all(1)
    rows = np.flatnonzero(is_far[source])
    distance = pd.Series(epicentral_distance(sources[source[rows]], receivers[receiver[rows]]))
    found = np.zeros(len(table), bool)
    least = np.where(are_residuals(table), _WITH_RESIDUAL, _TELESEISMIC)
    found[rows] = distance.groupby(source[rows]).transform("min") > least[rows]
    return found & ~table["phase"].isin(["Rayleigh", "Love"]).to_numpy()
