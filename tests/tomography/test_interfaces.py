"""Interfaces, water and terrain, against exact flat layers and eikonalfm."""

import json
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.optimize import brentq
from scipy.spatial import ConvexHull

from benchmarks import layered_earths
from jaxsolvers import InputError, formats, plot, tomography
from jaxsolvers.tomography._setup import Setup

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CRUST, MANTLE, WATER = 6.2, 8.0, 1.5


@pytest.fixture(autouse=True)
def in_float32():
    with jax.enable_x64(False):
        yield


def through(offset, thicknesses, speeds):
    """The time of the ray that crosses these flat layers once each."""
    heights, slowness = np.array(thicknesses), 1 / np.array(speeds)
    p = brentq(lambda p: np.sum(heights * p / np.sqrt(slowness**2 - p**2)) - offset, 0, slowness.min() * (1 - 1e-12))
    return p * offset + np.sum(heights * np.sqrt(slowness**2 - p**2))


def line(phases=("Pg", "PmP", "Pn"), moho=lambda x: 30.0, water=0.0, instruments=(0.0, 240.0), **columns):
    """Shots at sea level, and instruments on the ground or the floor. Each path sees the Moho of its midpoint."""
    shots, rows = np.arange(10.0, 231, 5), []
    wet = ([water], [WATER]) if water else ([], [])
    for (source, x), (receiver, place) in ((a, b) for a in enumerate(shots) for b in enumerate(instruments)):
        offset, thickness = abs(x - place), moho((x + place) / 2) - water
        times = {"PmP": through(offset, [*wet[0], 2 * thickness], [*wet[1], CRUST])}
        times["Pg"] = offset / CRUST + water * np.sqrt(WATER**-2 - CRUST**-2)
        times["Pn"] = offset / MANTLE + sum(
            h * np.sqrt(v**-2 - MANTLE**-2) for h, v in ((water, WATER), (2 * thickness, CRUST))
        )
        is_seen = {"Pg": 0 < offset < 120, "PmP": 30 < offset < 160, "Pn": offset > 100}
        rows += [(source, receiver, phase, times[phase]) for phase in phases if is_seen[phase]]
    table = pd.DataFrame(rows, columns=["source", "receiver", "phase", "time"]).assign(**columns)
    return formats.Picks({"x": shots, "z": 0.0}, {"x": instruments, "z": -water}, table, ("x", "z"), "km")


def setup_of(picks, **options):
    return Setup.of(picks, tomography.Options(**options), hold_back=False)


FLOOR = [[-10, -4], [250, -4]]


def test_the_start_finds_the_moho_and_the_mantle_under_water():
    domain = setup_of(line(water=4.0), seafloor=FLOOR).domain
    (moho,) = domain.layering.interfaces
    np.testing.assert_allclose(moho.datum + moho.depth, 30, atol=1)
    np.testing.assert_allclose(domain.profile.velocity(26) * np.exp(moho.jump), MANTLE, rtol=0.015)


def test_the_start_follows_a_crust_that_thins_by_half():
    picks = line(("Pg", "PmP"), lambda x: 40 - x / 12, instruments=np.arange(0.0, 241, 40))
    domain = setup_of(picks).domain
    depth = np.interp([50, 190], domain.grid.axes[0], domain.layering.interfaces[0].depth.ravel())
    np.testing.assert_allclose(depth, [35.8, 24.2], atol=3)


@pytest.mark.brief
def test_head_waves_under_water_are_those_of_flat_layers_with_the_users_own_moho():
    """The model's jump must not count twice, and Pn is not the first arrival short of 150 km."""
    picks, model = line(["Pn"], water=4.0), [[0, CRUST], [26, CRUST], [26, MANTLE], [60, MANTLE]]
    problem = tomography.problem(picks, seafloor=FLOOR, model=model, interface=26, spacing=(4, 1), order=1)
    np.testing.assert_allclose(problem.predicted(problem.start), picks.table["time"], rtol=0.004)


def test_a_dipping_reflector_is_recovered_within_its_error_bars():
    x, (shot, geophone), dip = np.arange(0.0, 101, 5), np.nonzero(1 - np.eye(21)[::5]), np.radians(8)
    offset, normal = x[geophone] - x[5 * shot], (20 + x[5 * shot] * np.tan(dip)) * np.cos(dip)
    times = np.sqrt(offset**2 + 4 * normal**2 + 4 * normal * offset * np.sin(dip)) / CRUST
    table = {"source": 5 * shot, "receiver": geophone, "phase": "p1p", "time": times}
    table["time"] += np.random.default_rng(0).normal(0, 0.01, len(times))
    picks = formats.Picks(*[{"x": x, "z": 0.0}] * 2, table, ("x", "z"), "km")
    result = tomography.invert(picks, spacing=(2.5, 2), order=1, steps=8, spread=8)
    found = result.to_xarray().interp(x=np.arange(15.0, 81, 5))
    errors = np.abs(found["interface"] + 20 + found["x"] * np.tan(dip))
    assert errors.max() < 1 and (errors < 3 * found["spread_interface"]).all() and found["spread_interface"].max() < 2
    resolution = result.to_xarray()["resolution"].interp(x=30)
    assert resolution.interp(z=-15) > 0.3 > 0.05 > resolution.isel(z=0), "No ray goes under the reflector."
    assert result.summary["classes"]["P1P"]["rms"] < 0.02
    assert min(ray[:, 1].min() for ray in result.rays) == pytest.approx(-33, abs=2)


def test_the_grid_holds_the_rays_that_dive_under_the_last_interface():
    """Under 2 m of soil the speed is 1,200 + 150 × depth, so the longest ray turns 34 m down."""
    x, (shot, geophone) = np.arange(0.0, 81, 2), np.nonzero(1 - np.eye(41)[::5])
    offset = np.abs(x[5 * shot] - x[geophone])
    times = np.minimum(offset / 400, 0.0096 + np.arcsinh(offset / 16) / 75)
    picks = formats.Picks(
        *[{"x": x, "z": 0.0}] * 2, {"source": 5 * shot, "receiver": geophone, "time": times}, ("x", "z")
    )
    assert setup_of(picks, layers=2).domain.grid.axes[1].min() < -34


def test_the_command_finds_bedrock_from_first_arrivals(tmp_path):
    formats.write_picks(formats.Picks(*layered_earths.soil_line(geophones=32, cell=0.1)), tmp_path / "line.sgt")
    (tmp_path / "ground.csv").write_text("Distance along the line\nx (m);Elevation (m)\n0;100\n70,5;100\n")
    flags = ["--layers", "2", "--order", "1", "--surface", tmp_path / "ground.csv", "--out", tmp_path / "out"]
    assert subprocess.run([sys.executable, "-m", "jaxsolvers", "invert", tmp_path / "line.sgt", *flags]).returncode == 0
    model, x = formats.read_model(tmp_path / "out/model.nc"), np.arange(8.0, 55)
    assert np.abs(100 - model["interface"].interp(x=x) - layered_earths.bedrock(x)).max() < 0.3
    assert model["velocity"].interp(x=30, z=[98, 92]).to_numpy() == pytest.approx([475, 2600], rel=0.08)
    assert model["resolution"].interp(x=30, z=98) > 0.3, "The soil's speed is known, so it is not drawn grey."
    assert not json.loads((tmp_path / "out/summary.json").read_text())["warnings"]
    (drawn,) = plot.section(model).lines
    assert np.nanmax(drawn.get_ydata()) == pytest.approx(float(model["interface"].max()), abs=0.01)
    formats.write_model(model, tmp_path / "model.vtk")
    assert b"z_less_interface" in (tmp_path / "model.vtk").read_bytes()


def test_a_map_shows_the_interface_and_its_trace():
    model = xr.Dataset(coords={"depth": np.r_[0:50:5.0], "latitude": np.r_[40:42:9j], "longitude": np.r_[10:12:9j]})
    model["interface"] = 20 + 10 * (model.longitude - 10) + 0 * model.latitude
    model["velocity"] = 6.0 + 2 * (model.depth > model.interface)
    image = plot.interface_map(model).images[0].get_array()
    assert image[:, [0, -1]].mean(0).tolist() == pytest.approx([20, 40], abs=0.1)
    (trace,) = plot.map_view(model, 25).collections[0].get_paths()
    np.testing.assert_allclose(trace.vertices[:, 0], 10.5, atol=0.01)


@pytest.mark.parametrize(
    ("phases", "options", "classes"),
    [
        (("Pg", "PmP", "Pn"), {}, {"Pg", "PmP", "Pn"}),
        (("Pg", "Pn"), {}, {"Pg", "Pn"}),
        (("Pg",), {}, {"P"}),
        (("Pg", "PmP", "Pn"), {"layers": 1}, {"P"}),
    ],
)
def test_phases_call_for_a_moho_and_the_rest_are_counted(phases, options, classes):
    setup = setup_of(line(phases), **options)
    assert set(setup.classes.names) == classes and (setup.domain.layering is None) == (classes == {"P"})
    left_out = set(setup.survey.fault) - {""}
    assert left_out == ({"not the first arrival", "a reflection, with no interface to model it"} if options else set())


def test_a_source_under_its_interface_is_counted():
    picks = line()
    picks.sources.loc[20, "z"] = -45.0
    fault = setup_of(picks, interface=30).survey.fault
    assert ((fault == "starts or ends beneath its interface") == (picks.table["source"] == 20)).all()


@pytest.mark.parametrize("form", ["grid", "rows", "scattered"])
def test_terrain_in_any_form_and_unit_is_the_ground(form):
    random, posts = np.random.default_rng(0), np.arange(-10, 131.0, 2)
    grid = xr.DataArray(layered_earths.hill(posts[:, None], posts), {"x": posts, "y": posts}, name="z")
    x, y = random.uniform(-10, 130, (2, 8000))
    terrain = {
        "grid": (-100 * grid).rename("depth").assign_attrs(units="cm").transpose(),
        "rows": grid.to_dataframe().reset_index(),
        "scattered": np.column_stack([x, y, layered_earths.hill(x, y)]),
    }[form]
    # The sensors stand round the foot of the hill, so they say nothing of it.
    angle, (shot, geophone) = np.linspace(0, 6, 12), np.triu_indices(12, 1)
    ends = pd.DataFrame({"x": 60 + 55 * np.cos(angle), "y": 60 + 55 * np.sin(angle)})
    ends["z"] = layered_earths.hill(ends["x"], ends["y"])
    times = np.linalg.norm(ends.to_numpy()[shot] - ends.to_numpy()[geophone], axis=1) / 1500
    picks = formats.Picks(ends, ends, {"source": shot, "receiver": geophone, "time": times}, ("x", "y", "z"))
    domain = setup_of(picks, surface=terrain, spacing=4).domain
    x, y, z = np.ix_(*domain.grid.axes)
    assert np.abs(domain.depth - (layered_earths.hill(x, y) - z))[2:-2, 2:-2].max() < 0.3
    assert z.max() > 24 and domain.ground[domain.depth > 0].all() and not domain.ground[domain.depth < -8].any()


def valley(x):
    return -12 * np.exp(-(((x - 50) / 14) ** 2))


def along_the_valley(one, other):
    """The length of the shortest path under it, which is a side of the ground's convex hull."""
    x = np.linspace(one, other, 400)
    outline = np.vstack([np.column_stack([x, valley(x)]), [[one, 50], [other, 50]]])
    return ConvexHull(outline).area - (other - one) - (100 - valley(one) - valley(other))


@pytest.mark.brief
@pytest.mark.parametrize(("is_given", "milliseconds"), [(True, 0.2), (False, 0.65)])
def test_the_slopes_of_a_valley_are_no_staircase(is_given, milliseconds):
    x, posts = np.arange(0, 101, 4.0), np.linspace(-5, 105, 551)
    (shot, geophone), ends = np.triu_indices(len(x), 1), {"x": x, "z": valley(x)}
    times = np.array([along_the_valley(x[a], x[b]) for a, b in zip(shot, geophone)]) / 1000
    picks = formats.Picks(ends, ends, {"source": shot, "receiver": geophone, "time": times}, ("x", "z"))
    surface = np.column_stack([posts, valley(posts)]) if is_given else None
    problem = tomography.problem(picks, surface=surface, model=[[0, 1000], [50, 1000]], depth=15)
    np.testing.assert_allclose(problem.predicted(problem.start), times, atol=milliseconds / 1000)


@pytest.mark.brief
def test_shots_on_a_map_run_along_a_slope_though_some_stand_above_it():
    """A plane that rises by 1 in 3 to the north, under rock of 2 km/s."""
    north, east = np.indices((4, 4)).reshape(2, -1) * 0.2
    height = north / 3 + 0.008 * (north == 0.2)
    ends = {"depth": -height, "latitude": north / 110.574, "longitude": 100 + east / 111.319}
    shot, geophone = np.nonzero(np.abs(north[:, None] - north) > 0.3)
    places = np.column_stack([north, east, height])
    times = np.linalg.norm(places[shot] - places[geophone], axis=1) / 2
    table = {"source": shot, "receiver": geophone, "time": times}
    picks = formats.Picks(ends | {"kind": "shot"}, ends, table, ("depth", "latitude", "longitude"))
    corners = [[-y / 3, y / 110.574, 100 + x / 111.319] for y in (-1, 2) for x in (-1, 2)]
    problem = tomography.problem(picks, surface=corners, model=[[0, 2], [1, 2]], depth=0.2, spacing=0.04, order=1)
    np.testing.assert_allclose(problem.predicted(problem.start), times, rtol=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layers": 0}, "layers must be"),
        ({"layers": 3, "interface": 20}, "do not fit"),
        ({"interface": [20, 10]}, "rising depths"),
        ({"interface": 30, "depth": 20}, "Set a greater depth"),
        ({"interface": 30, "anisotropy": True}, "cannot be combined"),
        ({"water_speed": 1.5}, "no effect without seafloor"),
        ({"reference": "prem"}, "no effect without teleseisms"),
        ({"seafloor": [[0, 4], [240, 4]]}, "Is its height a depth"),
        ({"seafloor": [[0, -4000], [240e3, -4000]], "surface": FLOOR}, "either surface or seafloor"),
        ({"surface": [[0, -400], [240, -400]]}, "above the surface"),
        ({"seafloor": [[0, -4], [100, -4]]}, "lies outside"),
        ({"seafloor": [[0, 0, -4]]}, r"rows of \(x, z\)"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        setup_of(line(water=4.0), **options)
