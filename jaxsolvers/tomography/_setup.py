"""The parts of an inversion, assembled from its picks and options."""

import dataclasses

import numpy as np

from .. import eikonal
from .._exceptions import InputError
from ..formats import Picks
from ..formats.internal import are_surface_waves, with_kind
from ._data._branches import with_branches
from ._data._classes import Classes
from ._data._data_set import DataSet
from ._data._draped_arrivals import DrapedArrivals
from ._data._first_arrivals import FirstArrivals, Wave, plan_waves
from ._data._later_arrivals import LEGS, LaterArrivals
from ._data._surface_arrivals import SurfaceArrivals
from ._data._survey import Survey
from ._data._teleseisms import Teleseisms
from ._domain._around_sources import choose_domain
from ._domain._domain import Domain, surface_on
from ._domain._terrain import on_terrain
from ._domain._under_paths import checked_defaults, domain_of_maps, domain_under_paths
from ._domain._under_stations import domain_under_stations
from ._earth import Earth
from ._fit._objective import Objective
from ._frame import Frame
from ._locate import locate
from ._options import Options, refuse
from ._processes import placed
from ._surface_waves._columns import Columns
from ._surface_waves._profile import MeanSpeeds, ShearProfile
from ._teleseisms._upgoing import Upgoing
from ._unknowns._anisotropy import Anisotropy
from ._unknowns._hypocentres import Hypocentres
from ._unknowns._interfaces import Interfaces
from ._unknowns._origin_times import OriginTimes
from ._unknowns._path_errors import PathErrors
from ._unknowns._radial_anisotropy import RadialAnisotropy
from ._unknowns._rock_ties import RockTies
from ._unknowns._station_terms import StationTerms
from ._unknowns._teleseism_terms import TeleseismTerms
from ._unknowns._unknown import Unknown
from ._unknowns._velocity import Velocity
from ._unknowns._zones import features_for

_COST_IN_FIXED_ROCK = 0.25  # Its solves are made once, so it can afford more nodes.
_COST_OF_LEG = 6  # A solve between two interfaces, with its tensor and its mapping, against a plain one.
_NEED_DEPTH = (
    *("grid", "depth", "model", "widths", "inversion_grid", "layered", "depth_taper"),
    *("radial_anisotropy", "rock", "recover"),
)
_NEED_SOURCES = "order", "reference_station", "relocate", "fix_origin_times", "joint", "interface", "layers", "seafloor"


@dataclasses.dataclass(frozen=True, eq=False)
class Setup:
    options: Options  # With `relocate`, `station_delays`, `maps` and `radial_anisotropy` decided.
    survey: Survey
    held_back: np.ndarray  # Per used pick. Their times have no say in any choice.
    domain: Domain
    waves: dict[str, Wave]
    classes: Classes
    fixed_rock: bool
    reference: int | None  # The receiver from whose delay the others are measured.
    surface_arrivals: SurfaceArrivals | None
    mean_speeds: MeanSpeeds | None  # Of those.
    upgoing: Upgoing | None  # Teleseisms.
    anisotropy: eikonal.Anisotropy | None = None  # These two are at the start.
    radial: np.ndarray | None = None

    @staticmethod
    def of(picks: Picks, options: Options, *, hold_back: bool, fixed_rock: bool = False) -> "Setup":
        picks = _as_events(picks) if options.relocate else picks
        located = locate(picks, model=options.model, hold_back=hold_back, seed=options.seed)
        placed_picks, terrain = on_terrain(_without_surface_waves(located) if fixed_rock else located, options)
        survey = Survey.of(*with_branches(placed_picks, options, fixed_rock), terrain)
        setup = Setup._of_survey(survey, options, hold_back, fixed_rock)
        if (beneath := _beneath_interfaces(survey, setup.domain)).any():
            table = survey.picks.table.copy()
            table.loc[survey.table.index[beneath], "fault"] = "starts or ends beneath its interface"
            survey = Survey.of(dataclasses.replace(survey.picks, table=table), survey.given_branches, terrain)
            setup = Setup._of_survey(survey, options, hold_back, fixed_rock)
        return setup

    @staticmethod
    def _of_survey(survey: Survey, options: Options, hold_back: bool, fixed_rock: bool) -> "Setup":
        options = _decided(options, survey)
        reference = _reference(survey, options)
        held_back = survey.split(options.seed) & hold_back
        waves = plan_waves(survey.part(survey.are("")), bool(options.relocate), True if fixed_rock else None)
        solves = sum(len(wave.starts) for wave in waves.values()) * (_COST_IN_FIXED_ROCK if fixed_rock else 1)
        solves += _COST_OF_LEG * _legs(survey)
        upgoing = Upgoing.of(survey.part(survey.is_teleseism), options.reference) if survey.is_teleseism.any() else None
        means = (
            MeanSpeeds.of(survey.surface, ~held_back[survey.on_surface[survey.first]]) if survey.surface_waves else None
        )
        domain, surface_arrivals = _domain(survey, options, ~held_back, solves, means, upgoing)
        classes = Classes.of(survey, domain.typical_time, options.error, options.errors or {})
        return Setup(
            options, survey, held_back, domain, waves, classes, fixed_rock, reference, surface_arrivals, means, upgoing
        )

    @property
    def solves(self) -> int:
        on_maps = 0 if self.surface_arrivals is None else self.surface_arrivals.paths.solves
        return sum(len(wave.starts) for wave in self.waves.values()) + on_maps + _legs(self.survey)

    @property
    def work(self) -> int:
        """That of a gradient: nodes times solves, and the points on surface waves' rays."""
        on_rays = 0 if self.surface_arrivals is None else self.surface_arrivals.paths.points
        return (
            self.domain.grid.size * (sum(len(wave.starts) for wave in self.waves.values()) + _legs(self.survey))
            + on_rays
        )

    def objective(self) -> Objective:
        options, survey, domain, start = self.options, self.survey, self.domain, self._start()
        unknowns: list[Unknown] = []
        if not self.fixed_rock:
            features = features_for(domain, options)
            unknowns.append(Velocity(domain, features, options))
            if domain.layering is not None:
                unknowns.append(
                    Interfaces(domain, domain.layering, options, of_first_arrivals=not survey.is_later.any())
                )
            if options.anisotropy:
                unknowns.append(Anisotropy(domain, features, options))
            if options.radial_anisotropy:
                unknowns.append(RadialAnisotropy(domain, features, options))
        maker = None if self.surface_arrivals is None else self.surface_arrivals.maker
        if isinstance(maker, Columns):
            unknowns.append(RockTies(maker, "P" in domain.velocities))
        if options.relocate:
            unknowns.append(Hypocentres(survey, domain, np.asarray(start.sources)))
        if _has_free_origins(survey, options):
            unknowns.append(OriginTimes(survey, domain))
        if options.station_delays:
            unknowns.append(StationTerms(survey, domain))
        if self.upgoing is not None:
            unknowns.append(TeleseismTerms(survey, domain, self.upgoing.times))
        if self.mean_speeds is not None:
            unknowns.append(PathErrors(survey, self.mean_speeds))

        solver = ("order", domain.order), ("backend", options.backend), ("devices", options.devices)
        data: list[DataSet] = []
        if self.waves:
            on_cells = FirstArrivals(domain.chart.grid, solver, self.waves)
            data.append(DrapedArrivals.of(on_cells, domain, start) if self._is_draped else on_cells)
        if domain.layering is not None and survey.is_later.any():
            data.append(LaterArrivals.of(survey.part(survey.is_later), domain, domain.layering, solver))
        if self.upgoing is not None:
            data.append(Teleseisms.of(self.upgoing, domain))
        if self.surface_arrivals is not None:
            data.append(self.surface_arrivals)
        if self.fixed_rock:
            data = [each.in_fixed_rock(placed(start, options.devices)) for each in data]
        return Objective.of(survey, start, unknowns, data, options.devices)

    @property
    def _is_draped(self) -> bool:
        """Rows that follow the terrain would blur an interface, and have no room for anisotropy."""
        domain = self.domain
        if self.survey.terrain is None or not domain.surface.has_air or domain.layering or self.options.anisotropy:
            return False
        return bool(np.ptp(surface_on(domain.frame, domain.surface, domain.grid)) > 0)

    def _start(self) -> Earth:
        survey, domain = self.survey, self.domain
        slowness = {wave: np.where(domain.ground, 1 / speed, np.inf) for wave, speed in domain.velocities.items()}
        points = (
            [self._on_grid(1, survey.sources), self._on_grid(2, survey.receivers)]
            if survey.is_local.any()
            else [None, None]
        )
        waves = len(survey.waves) + len(survey.surface_waves)
        delays = np.zeros(len(survey.sources)), np.zeros((waves, len(survey.receivers)))
        return Earth(slowness, self.anisotropy, points[0], points[1], *delays, self.radial)  # type: ignore[arg-type]

    def _on_grid(self, column: int, given: np.ndarray) -> np.ndarray:
        """Sources or receivers, as the solver of body waves takes them. Those that it does not use may be nowhere."""
        chart, numbers = self.domain.chart, self.survey.body.arrivals[:, column]
        low, high = np.array([(x[0], x[-1]) for x in chart.grid.axes]).T
        used = np.isin(np.arange(len(given)), numbers)
        return np.clip(chart.forward(np.where(used[:, None], given, given[numbers[0]])), low, high)


def _domain(
    survey: Survey,
    options: Options,
    fitted: np.ndarray,
    solves: float,
    means: MeanSpeeds | None,
    upgoing: Upgoing | None,
) -> tuple[Domain, SurfaceArrivals | None]:
    """The one that all the picks share, and the surface waves in it."""
    free_origins = _has_free_origins(survey, options)
    if means is None and upgoing is not None and not survey.is_local.any():
        return domain_under_stations(upgoing, options), None
    if means is None:
        return choose_domain(survey, options, fitted, solves, free_origins, None, upgoing), None
    surface = survey.surface
    defaults = checked_defaults(surface, means, options)
    shear = None if options.maps else ShearProfile.of(surface, means, options)
    if shear is None:
        domain = domain_of_maps(surface, means, defaults, options)
    elif survey.waves:
        domain = choose_domain(survey, options, fitted, solves, free_origins, shear, upgoing)
    else:
        domain = domain_under_paths(surface, shear, defaults, options)
    return domain, SurfaceArrivals.of(surface, domain, means, shear, options)


def _legs(survey: Survey) -> int:
    """The solves that its later arrivals take."""
    total = 0
    for number, branch in enumerate(survey.branches):
        ends = survey.arrivals[survey.branch == number, 1:].T
        total += min(len(np.unique(x)) for x in ends) * LEGS.get(branch.kind, 0)
    return total


def _beneath_interfaces(survey: Survey, domain: Domain) -> np.ndarray:
    """Per used pick, whether it is a later arrival with an end under the interface that it should meet from above."""
    if domain.layering is None or not survey.is_later.any():
        return np.zeros(len(survey.first), bool)
    depths = {each.name: np.median(each.depth) for each in domain.layering.interfaces}
    limit = np.array([depths.get(branch.interface, np.inf) for branch in survey.branches])[survey.branch]
    deepest = np.max([survey.frame.depth(x) - domain.surface.level(x) for x in survey.ends], 0)
    beneath = np.append(deepest > limit, False)
    return beneath[survey.first] | beneath[survey.second]


def _without_surface_waves(picks: Picks) -> Picks:
    fault = picks.table["fault"].mask(are_surface_waves(picks.table), "a surface wave, which locates no event")
    return dataclasses.replace(picks, table=picks.table.assign(fault=fault))


def _as_events(picks: Picks) -> Picks:
    """Sources that are to be relocated are events, unless they are called shots or stand among the receivers."""
    if not isinstance(picks, Picks) or picks.has_events or "kind" in picks.sources:
        return picks
    sources, receivers = (
        Frame.of(picks.axes).depth(x[list(picks.axes)].to_numpy(float)) for x in (picks.sources, picks.receivers)
    )
    return picks if np.isin(sources, receivers).all() else with_kind(picks, "event")


def _decided(options: Options, survey: Survey) -> Options:
    if not survey.surface_waves:
        refuse(options, ("maps", "radial_anisotropy", "rock"), "without surface waves")
    else:
        options = _decided_for_surface_waves(options, survey)
    if not survey.is_local.any():
        if survey.waves and survey.surface_waves:
            raise InputError("Teleseisms and surface waves can be inverted together only with local body waves too.")
        unused = [*_NEED_SOURCES, "surface" if survey.waves else "station_delays"]
        alone = "on teleseisms alone" if survey.waves else "on surface waves alone"
        refuse(options, [name for name in unused if getattr(options, name) is not False], alone)
        has_delays = bool(survey.waves) and options.station_delays is not False
        return dataclasses.replace(options, relocate=False, station_delays=has_delays)
    if not survey.has_events:
        if options.relocate:
            raise InputError(
                "relocate is for earthquakes, but these are shots. If not, give --sources events or sources.kind."
            )
        refuse(options, ("joint", "fix_origin_times"), "on shots at known positions")
    relocate = survey.has_events and options.relocate is not False
    return dataclasses.replace(options, relocate=relocate, station_delays=options.station_delays is not False)


def _decided_for_surface_waves(options: Options, survey: Survey) -> Options:
    names, periods = ({getattr(wave, field) for wave in survey.surface_waves} for field in ("name", "period"))
    if options.seafloor is not None:
        raise InputError("seafloor is for body waves alone, since surface waves are modelled with no water.")
    if options.maps and survey.waves:
        raise InputError("maps is for surface waves alone. Leave it out, or select the phases Rayleigh and Love.")
    if options.maps or (options.maps is None and len(periods) == 1 and not survey.waves):
        refuse(
            options, _NEED_DEPTH, "on maps, which have no depth" + " (and one period gives a map)" * (not options.maps)
        )
        return dataclasses.replace(options, maps=True)
    if options.radial_anisotropy and len(names) < 2:
        raise InputError(
            f"radial_anisotropy needs both Rayleigh and Love waves, but there are only {min(names)} waves."
        )
    if options.anisotropy and "Rayleigh" not in names and not survey.waves:
        raise InputError("anisotropy at depth needs Rayleigh waves, since Love waves hardly feel it. Use maps.")
    radial = len(names) == 2 and options.radial_anisotropy is not False
    return dataclasses.replace(options, maps=False, radial_anisotropy=radial)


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
    return bool(survey.is_local.any()) and survey.has_events and not options.fix_origin_times
