"""The parts of an inversion, assembled from its picks and options."""

import dataclasses

import numpy as np

from .. import eikonal
from .._exceptions import InputError
from ..formats import Picks
from ..formats._picks._picks import with_kind
from ._data._branches import without_later_branches
from ._data._classes import Classes
from ._data._data_set import DataSet
from ._data._first_arrivals import FirstArrivals, Wave, plan_waves
from ._data._survey import Survey
from ._domain._domain import Domain, choose_domain
from ._earth import Earth
from ._fit._objective import Objective
from ._frame import Frame
from ._locate import locate
from ._options import Options, refuse
from ._processes import placed
from ._unknowns._anisotropy import Anisotropy
from ._unknowns._features import Features
from ._unknowns._hypocentres import Hypocentres
from ._unknowns._origin_times import OriginTimes
from ._unknowns._station_terms import StationTerms
from ._unknowns._unknown import Unknown
from ._unknowns._velocity import Velocity

_COST_IN_FIXED_ROCK = 0.25  # Its solves are made once, so it can afford more nodes.


@dataclasses.dataclass(frozen=True, eq=False)
class Setup:
    options: Options  # With `relocate` and `station_delays` decided.
    survey: Survey
    held_back: np.ndarray  # Per used pick. Their times have no say in any choice.
    domain: Domain
    waves: dict[str, Wave]
    classes: Classes
    fixed_rock: bool
    reference: int | None  # The receiver from whose delay the others are measured.
    anisotropy: eikonal.Anisotropy | None = None  # At the start.

    @staticmethod
    def of(picks: Picks, options: Options, *, hold_back: bool, fixed_rock: bool = False) -> "Setup":
        picks = _as_events(picks) if options.relocate else picks
        located = locate(picks, model=options.model, hold_back=hold_back, seed=options.seed)
        survey = Survey.of(without_later_branches(located))
        options = _decided(options, survey)
        reference = _reference(survey, options)
        held_back = survey.split(options.seed) & hold_back
        waves = plan_waves(survey, bool(options.relocate), True if fixed_rock else None)
        solves = sum(len(wave.starts) for wave in waves.values()) * (_COST_IN_FIXED_ROCK if fixed_rock else 1)
        domain = choose_domain(survey, options, ~held_back, solves, _has_free_origins(survey, options))
        classes = Classes.of(survey, domain.typical_time, options.error, options.errors or {})
        return Setup(options, survey, held_back, domain, waves, classes, fixed_rock, reference)

    @property
    def solves(self) -> int:
        return sum(len(wave.starts) for wave in self.waves.values())

    def objective(self) -> Objective:
        options, survey, domain, start = self.options, self.survey, self.domain, self._start()
        unknowns: list[Unknown] = []
        if not self.fixed_rock:
            features = Features.of(domain, options)
            unknowns.append(Velocity(domain, features, options))
            if options.anisotropy:
                unknowns.append(Anisotropy(domain, features, options))
        if options.relocate:
            unknowns.append(Hypocentres(survey, domain, np.asarray(start.sources)))
        if _has_free_origins(survey, options):
            unknowns.append(OriginTimes(survey, domain))
        if options.station_delays:
            unknowns.append(StationTerms(survey, domain))

        solver = ("order", domain.order), ("backend", options.backend), ("devices", options.devices)
        data: list[DataSet] = [FirstArrivals(domain.chart.grid, solver, self.waves)]
        if self.fixed_rock:
            data = [each.in_fixed_rock(placed(start, options.devices)) for each in data]
        return Objective.of(survey, start, unknowns, data, options.devices)

    def _start(self) -> Earth:
        survey, domain = self.survey, self.domain
        slowness = {wave: np.where(domain.ground, 1 / speed, np.inf) for wave, speed in domain.velocities.items()}
        low, high = np.array([(x[0], x[-1]) for x in domain.chart.grid.axes]).T
        points = []
        for column, given in ((1, survey.sources), (2, survey.receivers)):
            # Those that no pick uses may be anywhere, or nowhere.
            used = np.isin(np.arange(len(given)), survey.arrivals[:, column])
            stand_in = given[survey.arrivals[0, column]]
            points.append(np.clip(domain.chart.forward(np.where(used[:, None], given, stand_in)), low, high))
        delays = np.zeros(len(survey.sources)), np.zeros((len(survey.waves), len(survey.receivers)))
        return Earth(slowness, self.anisotropy, points[0], points[1], *delays)  # type: ignore[arg-type]


def _as_events(picks: Picks) -> Picks:
    """Sources that are to be relocated are events, unless they are called shots or stand among the receivers."""
    if not isinstance(picks, Picks) or picks.has_events or "kind" in picks.sources:
        return picks
    sources, receivers = (
        Frame.of(picks.axes).depth(x[list(picks.axes)].to_numpy(float)) for x in (picks.sources, picks.receivers)
    )
    return picks if np.isin(sources, receivers).all() else with_kind(picks, "event")


def _decided(options: Options, survey: Survey) -> Options:
    if not survey.has_events:
        if options.relocate:
            raise InputError(
                "relocate is for earthquakes, but these are shots. If not, give --sources events or sources.kind."
            )
        refuse(options, ("joint", "fix_origin_times"), "on shots at known positions")
    relocate = survey.has_events and options.relocate is not False
    return dataclasses.replace(options, relocate=relocate, station_delays=options.station_delays is not False)


def _reference(survey: Survey, options: Options) -> int | None:
    """A layered model's is by default the station with the most arrivals of the first wave."""
    if not (options.station_delays and _has_free_origins(survey, options)):
        refuse(options, ("reference_station",), "unless station delays and events' origin times are fitted")
        return None
    wave, _, receiver = survey.arrivals.T
    counts = np.bincount(receiver[wave == 0], minlength=len(survey.receivers))
    if options.reference_station is not None:
        counts *= survey.picks.receivers["name"].to_numpy(str) == str(options.reference_station)
        if not counts.any():
            raise InputError(f"reference_station {options.reference_station!r} has no used {survey.waves[0]} pick.")
    return int(counts.argmax()) if options.layered or options.reference_station is not None else None


def _has_free_origins(survey: Survey, options: Options) -> bool:
    return survey.has_events and not options.fix_origin_times
