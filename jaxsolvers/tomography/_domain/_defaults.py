"""What suits soil and shallow rock, the crust, and radar; and which of them a survey is in."""

import dataclasses
import math

import numpy as np

from ...formats.internal import KILOMETRES, SECONDS
from .._data._survey import Survey, medians_by

USUAL_VP_VS = 1.73
USUAL_CRUST = 5.5, 0.03  # km/s at sea level, and per km.
_LEAST_CRUSTAL_REACH = 5.0  # km


@dataclasses.dataclass(frozen=True)
class Defaults:
    """Speeds are in km/s in the table below, and in the picks' units once `defaults_for` has chosen."""

    possible: tuple[float, float]  # Limits to a survey's typical speed.
    fastest: float  # Of any likely rock.
    slower: float  # The bounds are the start's least speed over this,
    faster: float  # and its greatest times this.
    order: int  # Of travel times in three dimensions. Steep gradients need the second.
    vp_vs_deviation: float  # Of ln(Vp/Vs) about its usual value.
    contrast: tuple[float, float]  # The most that the prior deviation of ln(speed) may be, in thin and thick features.


SOIL = Defaults((0.05, 9), fastest=6.5, slower=6, faster=3, order=2, vp_vs_deviation=0.5, contrast=(0.6, 0.6))
CRUST = Defaults((0.3, 14), fastest=8.7, slower=3, faster=1.6, order=1, vp_vs_deviation=0.1, contrast=(0.035, 0.15))
RADAR = Defaults((2e4, 3.3e5), fastest=3e5, slower=3, faster=3, order=2, vp_vs_deviation=0.1, contrast=(0.3, 0.3))
SHEAR = Defaults((0.02, 7), fastest=5.5, slower=4, faster=2.5, order=1, vp_vs_deviation=0.1, contrast=(0.3, 0.5))


def typical_speed(survey: Survey, fitted: np.ndarray, free_origins: bool) -> float | None:
    """Of the survey's first wave along straight lines, or None if the picks do not tell."""
    chosen = fitted & (survey.second < 0) & (survey.arrivals[survey.first, 0] == 0)
    if not chosen.any():
        return None
    distance, time = survey.distance[survey.first[chosen]], survey.observed[chosen]
    if free_origins:
        source = survey.arrivals[survey.first[chosen], 1]
        distance, time = (x - medians_by(source, x, len(survey.sources))[source] for x in (distance, time))
        telling = np.abs(distance) > max(np.median(np.abs(distance)), 0.02 * np.median(survey.distance))
        distance, time = distance[telling], time[telling]
    slowness = np.median(time / distance) if len(time) > 4 * free_origins else 0
    return float(1 / slowness) if slowness > 0 else None


def kilometres_a_second(survey: Survey) -> float | None:
    """1 km/s in the picks' units, if they are known."""
    length, time = survey.picks.length_unit, survey.picks.time_unit
    return SECONDS[time] / KILOMETRES[length] if length in KILOMETRES and time in SECONDS else None


def defaults_for_shear(survey: Survey) -> Defaults:
    """For surface waves alone, in soil or in the crust."""
    unit = kilometres_a_second(survey)
    if unit is None:
        return dataclasses.replace(SHEAR, possible=(0, math.inf), fastest=math.inf)
    possible = SHEAR.possible[0] * unit, SHEAR.possible[1] * unit
    return dataclasses.replace(SHEAR, possible=possible, fastest=SHEAR.fastest * unit)


def defaults_for(survey: Survey, speed: float | None) -> Defaults:
    unit = kilometres_a_second(survey)
    if unit is None:
        return dataclasses.replace(SOIL, possible=(0, math.inf), fastest=math.inf)
    km = KILOMETRES[survey.picks.length_unit]
    medium = CRUST if km * np.median(survey.distance) > _LEAST_CRUSTAL_REACH else SOIL
    if speed is not None and speed > RADAR.possible[0] * unit:
        medium = RADAR
    # The mantle gains about 0.004 km/s with each km.
    fastest = medium.fastest + 0.004 * km * np.ptp(survey.frame.depth(np.vstack(survey.places)))
    possible = medium.possible[0] * unit, medium.possible[1] * unit
    return dataclasses.replace(medium, possible=possible, fastest=max(fastest * unit, 1.15 * (speed or 0)))
