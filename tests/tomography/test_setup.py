"""What is chosen, left out or refused before any fit."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

from benchmarks import known_earths
from jaxsolvers import Grid, InputError, formats, tomography
from jaxsolvers.tomography._frame import Geographic
from jaxsolvers.tomography._setup import Setup
from jaxsolvers.tomography._unknowns._velocity import bounds_for

AXES = ("depth", "latitude", "longitude")


def set_up(picks, **options):
    return Setup.of(picks, tomography.Options(**options), hold_back=False)


def line(time=lambda distance: np.minimum(distance / 500, 0.02 + distance / 2500), x=None):
    places = pd.DataFrame({"x": np.arange(0.0, 47, 2), "z": 0.0})
    source, receiver = np.nonzero(1 - np.eye(24)[::4])
    table = {"source": 4 * source, "receiver": receiver, "time": time(2.0 * np.abs(4 * source - receiver))}
    return formats.Picks(places, places if x is None else places.assign(x=x), table, ("x", "z"))


@pytest.mark.brief
@pytest.mark.parametrize(("order", "tolerance"), [(1, 0.02), (2, 0.005)])
def test_predictions_under_a_hill_match_fast_marching(order, tolerance):
    x = np.array([0.0, 7, 19, 30])
    hill = pd.DataFrame({"x": x, "z": [0, 1.5, 3, 0.5]})
    table = {"source": [0, 0, 0, 3, 3], "receiver": [1, 2, 3, 1, 2], "time": [0.013, 0.03, 0.04, 0.034, 0.02]}
    options = {"grid": Grid((35, 21), origin=(-2, -15)), "model": [(0, 500), (20, 2000)], "order": order}
    problem = tomography.problem(formats.Picks(hill, hill, table, ("x", "z")), **options)
    marched = [0.013681, 0.030425, 0.038224, 0.032791, 0.020402]  # eikonalfm's, with cells of 5 cm and of 2.5 cm.
    np.testing.assert_allclose(problem.predicted(problem.start), marched, rtol=tolerance)


@pytest.mark.brief
def test_distances_on_a_map_are_wgs84s():
    """At 35°, the ellipsoid's degrees are 110.941 km northwards and 91.288 km eastwards."""
    stations = pd.DataFrame([(0, 35.5, 10), (0, 35, 10.5)], columns=AXES, dtype=float)
    event = pd.DataFrame([(0.0, 34.5, 10), (0.0, 35, 9.5)], columns=AXES)
    picks = formats.Picks(event, stations, {"source": [0, 1], "receiver": [0, 1], "time": [18.5, 15.2]}, AXES, "km")
    problem = tomography.problem(picks, model=6.0, spacing=(12, 3))
    np.testing.assert_allclose(6 * problem.predicted(problem.start), [110.941, 91.288], rtol=2e-4)


def test_the_solvers_chart_keeps_lengths_and_can_be_undone():
    frame, random = Geographic(), np.random.default_rng(0)
    chart = frame.chart(frame.grid([np.arange(3.0), np.arange(50.0, 61), np.arange(175.0, 186)]))
    points = random.uniform((0, 50, 175), (2, 60, 185), (50, 3))
    near = points + random.normal(0, 0.01, points.shape)
    lengths = np.linalg.norm(
        (chart.forward(near) - chart.forward(points)) * chart.scales(chart.forward((points + near) / 2)), axis=1
    )
    np.testing.assert_allclose(lengths, frame.distance(points, near), rtol=5e-4)
    np.testing.assert_allclose(chart.back(chart.forward(points)), points, atol=1e-8)


def test_a_cluster_gets_fine_cells_in_a_wide_network():
    random, azimuth = np.random.default_rng(0), 2.4 * np.arange(60)
    stations = np.geomspace(3, 300, 60)[:, None] * np.c_[np.sin(azimuth), np.cos(azimuth), 0 * azimuth]
    events = random.uniform((-0.5, -3.5, -8), (0.5, 3.5, -3), (100, 3))
    source, receiver = np.indices((100, 60)).reshape(2, -1)
    table = {
        "source": source,
        "receiver": receiver,
        "time": np.linalg.norm(events[source] - stations[receiver], axis=1) / 6,
    }
    ends = [pd.DataFrame(known_earths.on_map(x), columns=AXES) for x in (events, stations)]
    ends[1]["depth"] = 0.0
    domain = set_up(formats.Picks(*ends, table, AXES, "km")).domain
    for axis in (1, 2):
        at_cluster = np.searchsorted(domain.grid.axes[axis], ends[0][AXES[axis]]) - 1
        assert domain.steps[axis][at_cluster].max() < 2 and domain.steps[axis].max() > 15
    assert domain.steps[0][0] < domain.steps[0][-1] / 2


def test_the_start_levels_off_at_the_bedrocks_speed():
    setup = set_up(line())
    start = setup.domain.velocities["P"][setup.domain.ground]
    assert start.max() == pytest.approx(2500, rel=0.25) and start.min() == pytest.approx(500, rel=0.25)
    assert bounds_for(setup.domain, setup.options)[1] == pytest.approx(6500, rel=1e-3)


def test_radar_gets_a_start_and_bounds_of_its_own(data):
    columns = "sx,sdepth,rx,rdepth,time/ns,error"
    setup = set_up(formats.read_picks(data / "field/arrenaes_crosshole/AM13_data.eas", columns=columns))
    assert 0.12 < setup.domain.velocities["P"].mean() < 0.16 and setup.domain.ground.all()
    assert bounds_for(setup.domain, setup.options)[1] == pytest.approx(0.3, rel=0.01)


@pytest.mark.parametrize(
    ("picks", "options", "cause"),
    [
        (line(lambda distance: distance / 0.5), {}, r"typical speed is 0\.5 m/s"),
        (line(lambda distance: distance / 0.5), {"bounds": (100, 5000)}, "Give the bounds in m/s"),
        (line(x=np.r_[0:20:2, 20_000, 22:47:2]), {}, r"receiver 11 at \[20000"),
    ],
)
def test_a_unit_or_a_position_that_cannot_be_right_is_refused(picks, options, cause):
    with pytest.raises(InputError, match=cause):
        tomography.invert(picks, **options)


def test_a_crustal_phase_behind_the_head_wave_is_left_out():
    event, stations = pd.DataFrame([(10.0, 0, 0)], columns=AXES), pd.DataFrame([(0, 0, 2.7), (0, 0.5, 0)], columns=AXES)
    table = {"source": 0, "receiver": [0, 0, 1], "time": [43.0, 50, 9.5], "phase": ["Pn", "Pg", "Pg"]}
    assert set_up(formats.Picks(event, stations, table, AXES, "km")).survey.fault.tolist() == [
        "",
        "not the first arrival",
        "",
    ]


def test_the_top_of_a_well_is_not_the_ground():
    shots, well = (
        pd.DataFrame({"x": [20.0, 40, 60, 80], "z": 0.0}),
        pd.DataFrame({"x": 0.0, "z": -np.arange(30.0, 80, 5)}),
    )
    source, receiver = np.indices((4, 10)).reshape(2, -1)
    time = np.hypot(shots["x"].to_numpy()[source], well["z"].to_numpy()[receiver]) / 2000
    domain = set_up(
        formats.Picks(shots, well, {"source": source, "receiver": receiver, "time": time}, ("x", "z"))
    ).domain
    assert domain.ground[:, domain.grid.axes[1] <= 0].all()


def test_water_has_no_shear_speed_and_is_accepted():
    events = pd.DataFrame([(8.0, 46, 8), (9.0, 46.05, 8.1)], columns=AXES)
    stations = pd.DataFrame([(3, 46.15, 8), (3, 45.9, 8.2)], columns=AXES)
    table = {"source": [0, 0, 1, 1], "receiver": [0, 1, 0, 1], "time": [2.9, 5.8, 2.5, 5.5], "phase": list("PSPS")}
    picks = formats.Picks(events, stations, table, AXES, "km")
    domain = set_up(picks, model=[(0, 1.5, 0), (3, 1.5, 0), (3, 6, 3.5)]).domain
    assert (domain.velocities["S"][domain.depth >= 3] == 3.5).all()


def test_a_time_of_zero_changes_neither_the_grid_nor_the_split():
    random = np.random.default_rng(0)
    ends = [
        pd.DataFrame(random.uniform((a, 40, 10), (b, 40.5, 10.5), (n, 3)), columns=AXES)
        for a, b, n in ((3, 9, 20), (0, 0, 9))
    ]
    source, receiver = np.indices((20, 9)).reshape(2, -1)
    time = Geographic().distance(ends[0].to_numpy()[source], ends[1].to_numpy()[receiver]) / 6
    picks = formats.Picks(*ends, {"source": source, "receiver": receiver, "time": time}, AXES, "km")
    early = dataclasses.replace(picks, table=picks.table.assign(time=time - time[0]))
    one, other = (Setup.of(x, tomography.Options(depth=20), hold_back=True) for x in (picks, early))
    assert one.domain.grid == other.domain.grid and np.array_equal(one.held_back[1:], other.held_back)
