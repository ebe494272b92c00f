import dataclasses

import numpy as np
import pytest
from matplotlib import pyplot as plt
from matplotlib.collections import LineCollection, PolyCollection
from numpy.testing import assert_allclose

from jaxsolvers import InputError, formats, plot
from jaxsolvers.formats._spreadsheet import write_csv

from . import made_up
from .made_up import BLOB, GEOGRAPHIC, SHIFT

XYZ, XZ = ("x", "y", "z"), ("x", "z")
RESULTS = {axes: made_up.result(axes) for axes in (GEOGRAPHIC, XYZ, XZ)}
volumes = pytest.mark.parametrize("axes", [GEOGRAPHIC, XYZ])


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def on_map(axes, east, north):
    """As the page has it: across, and up."""
    place = made_up.places(axes, east, north, 0.0)
    return (place["longitude"], place["latitude"]) if axes == GEOGRAPHIC else (place["x"], place["y"])


def end(axes, east, north):
    return on_map(axes, east, north)[:: -1 if axes == GEOGRAPHIC else 1]


def at(image, x, y):
    left, right, bottom, top = image.get_extent()
    rows, columns = image.get_array().shape[:2]
    return image.get_array()[int((y - bottom) / (top - bottom) * rows), int((x - left) / (right - left) * columns)]


def marks(ax, label):
    return np.vstack([np.zeros((0, 2)), *(x.get_offsets() for x in ax.collections if x.get_label() == label)])


def outline(ax):
    """The first event's, about its centre."""
    corners = next(x for x in ax.collections if type(x) is PolyCollection).get_paths()[0].vertices[:-1]
    return corners - corners.mean(0)


@volumes
def test_a_map_lies_between_the_levels(axes):
    _, given = plt.subplots()
    ax = plot.map_view(RESULTS[axes], 16.3, within=4.1, errors=True, colorbar=False, ax=given)
    assert ax is given and ax.figure.axes == [ax] and "16.3 km" in ax.get_title()
    assert at(ax.images[0], *on_map(axes, -20, 20)) == pytest.approx(5 + 1.63)
    # Of the two events below 12.2 km, one has no picks.
    assert_allclose(marks(ax, "events"), [on_map(axes, 9, 0)])
    assert len(marks(ax, "stations")) == 4
    km = np.subtract(on_map(axes, 1, 1), on_map(axes, 0, 0))
    assert ax.get_aspect() == pytest.approx(km[0] / km[1])
    assert_allclose(outline(ax).max(0) / km, [np.hypot(0.9 * np.cos(np.pi / 6), 0.5 / 2), 0.2], rtol=0.01)


@volumes
@pytest.mark.parametrize(("field", "relative"), [("velocity", False), ("velocity_s", True), ("vp_vs", False)])
def test_slow_rock_and_high_vp_vs_are_red(axes, field, relative):
    image = plot.map_view(RESULTS[axes], BLOB["depth"], field=field, relative=relative).images[0]
    blob, beside = (image.to_rgba(at(image, *on_map(axes, east, BLOB["north"]))) for east in (BLOB["east"], -12))
    assert blob[0] > 2 * blob[2] and beside[2] > 0.9 * beside[0]


@pytest.mark.parametrize("field", ["velocity", "vp_vs"])
def test_colours_are_even_in_cielab(field):
    rgb = plot.section(RESULTS[XZ], field=field).images[0].cmap(np.linspace(0, 1, 17))[:, :3]
    linear = np.where(rgb < 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    to_xyz = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
    lightness = 116 * np.cbrt(linear @ to_xyz[1]) - 16
    steps = np.diff(lightness) * np.repeat([1, -1], 8)
    assert steps.min() > 0.75 * steps.max() and abs(lightness[0] - lightness[-1]) < 4


def test_each_field_fades_by_its_own_resolution_or_else_by_coverage():
    def veil(model, field, easts):
        image = plot.map_view(model, 5, field=field).images[1]
        return [int(at(image, *on_map(XYZ, east, 0))[3]) for east in easts]

    model = RESULTS[XYZ].to_xarray()
    clear, half, grey = veil(model, "velocity", [20, 33, 39.9])
    assert clear == 0 and grey > 220 and 80 < half < 150
    assert veil(model, "velocity_s", [5, 25]) == [0, 224] and veil(model, "vp_vs", [20]) == [0]
    assert veil(model[["velocity", "coverage"]], "velocity", [25, 38]) == [0, 224]
    assert (
        len(plot.map_view(model, 5, field="resolution").images) == len(plot.map_view(model, 5, fade=False).images) == 1
    )


@volumes
def test_a_section_has_its_events_projected_on_it(axes):
    """It runs north-east through the middle of the events, which run east."""
    ax = plot.section(RESULTS[axes], end(axes, -20, -20), end(axes, 20, 20), within=2.5, errors=True)
    east, down = np.arange(-3.0, 4), 1 if axes == GEOGRAPHIC else -1
    assert_allclose(marks(ax, "events"), np.column_stack([(40 + east) / np.sqrt(2), down * (8 + east / 2)]), atol=0.1)
    assert ax.get_xlim()[1] == pytest.approx(40 * np.sqrt(2), rel=1e-3) and ax.yaxis_inverted() == (down == 1)
    assert at(ax.images[0], 2, down * 15) == pytest.approx(6.5, abs=0.01)
    corners = outline(ax)
    assert corners[:, 1].max() == pytest.approx(np.hypot(0.9 / 2, 0.5 * np.cos(np.pi / 6)), rel=0.01)
    assert down * corners[corners[:, 0].argmax(), 1] > 0.1  # The major axis plunges east.


def test_the_air_and_what_lies_beyond_the_model_are_blank():
    model = RESULTS[XYZ].to_xarray()
    ax = plot.section(model.where(model["z"] < -3), end(XYZ, -60, 0), end(XYZ, 0, 0), limits=(4, 7), cmap="gray")
    image = ax.images[0]
    assert [at(image, *place) is np.ma.masked for place in ((10, -10), (30, 0), (30, -10))] == [True, True, False]
    assert (image.get_clim(), image.cmap.name) == ((4, 7), "gray")


@volumes
def test_hypocentres_before_and_after(axes):
    before, after = plot.hypocentres(RESULTS[axes])
    east = np.arange(-10.0, 10)
    assert_allclose(marks(after, "after"), np.column_stack(on_map(axes, east, 0 * east)))
    was = on_map(axes, east - SHIFT["shift_east"], 0 * east - SHIFT["shift_north"])
    assert_allclose(marks(before, "before"), np.column_stack(was), atol=1e-4, rtol=0)
    assert (before.get_xlim(), before.get_ylim()) == (after.get_xlim(), after.get_ylim())

    ax = plot.hypocentres(RESULTS[axes].catalogue, end(axes, -30, 0), end(axes, 30, 0), ax=plt.subplots()[1])
    moves = np.diff(next(x for x in ax.collections if type(x) is LineCollection).get_segments(), axis=1)[:, 0]
    assert_allclose(moves, [(2, 1 if axes == GEOGRAPHIC else -1)] * 20, atol=0.01)


def test_a_line_is_its_own_section():
    ax = plot.section(RESULTS[XZ], errors=True)
    assert_allclose(marks(ax, "events")[0], (490, -3))
    assert at(ax.images[0], 510, -8) == pytest.approx(
        RESULTS[XZ].to_xarray()["velocity"].interp(x=510, z=-8).item(), abs=0.01
    )
    assert_allclose(marks(plot.hypocentres(RESULTS[XZ])[0], "before")[0], (488, -2))


@volumes
def test_stored_files_give_the_same_figure(axes, tmp_path):
    result = RESULTS[axes]
    formats.write_model(result, tmp_path / "model.nc")
    write_csv(result.catalogue[:-1], tmp_path / "catalogue.csv")
    write_csv(result.picks.receivers.assign(delay_p=[0.1, 0.2, np.nan, 0.1]), tmp_path / "station_delays.csv")
    ends = end(axes, -30, 0), end(axes, 30, 0)
    fresh, stored = (plot.section(x, *ends, errors=True) for x in (result, tmp_path))
    apart = plot.section(tmp_path / "model.nc", *ends, events=tmp_path / "catalogue.csv", errors=True)
    for ax in (stored, apart):
        assert_allclose(ax.images[0].get_array(), fresh.images[0].get_array())
        assert_allclose(marks(ax, "events"), marks(fresh, "events"))
        assert_allclose(outline(ax), outline(fresh), atol=1e-9)
    assert [len(marks(ax, "stations")) for ax in (fresh, stored, apart)] == [2, 1, 0]
    assert len(marks(plot.hypocentres(tmp_path / "catalogue.csv")[1], "after")) == 20


def test_a_recovered_checkerboard_has_the_scale_of_the_true_one():
    model = RESULTS[XZ].to_xarray()
    true = 0.05 * np.sign(model["vp_vs"] - 1.76)
    model = model.assign(checkerboard_true_vp_vs=true, checkerboard_recovered_vp_vs=true / 10)
    image = plot.section(model, field="checkerboard_recovered_vp_vs").images[0]
    assert image.get_clim() == (-0.05, 0.05) and image.to_rgba(0.05)[0] > 2 * image.to_rgba(0.05)[2]


def test_fast_axes_and_the_overview():
    model = RESULTS[XYZ].to_xarray()
    model = model.assign(xi=0 * model["vp_vs"], eta=0 * model["vp_vs"] + 0.02)
    bars = plot.map_view(model, 5, fast_axes=True).collections[0]
    assert_allclose(bars.U, bars.V)  # To the north-east.
    figure = plot.show(dataclasses.replace(RESULTS[XYZ], _model=model))
    assert sum(bool(ax.images) for ax in figure.axes) == 5 and "2.0%" in figure.axes[0].texts[0].get_text()


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda x: plot.map_view(x, 25), "depth must be a number within the model, from -1 to 20"),
        (lambda x: plot.map_view(x, 5, field="vq"), "field must be one of 'velocity'"),
        (lambda x: plot.map_view(x, 5, within=-1), "within must be"),
        (lambda x: plot.map_view(x, 5, limits=(2, 1)), "limits must be"),
        (lambda x: plot.map_view(x, 5, cmap="rainbows"), "cmap must be"),
        (lambda x: plot.map_view(x, 5, ax="left"), "ax must be"),
        (lambda x: plot.map_view(x, 5, fast_axes=True), "needs a model with xi and eta"),
        (lambda x: plot.map_view(x, 5, field="coverage", relative=True), "positive throughout"),
        (lambda x: plot.map_view(x, 5, events=RESULTS[XYZ].catalogue), "events needs the columns depth"),
        (lambda x: plot.map_view(x.to_xarray(), 5, errors=True), "errors needs events with ellipsoids"),
        (lambda x: plot.map_view(x.catalogue, 5), "no model"),
        (lambda x: plot.map_view(x.velocity, 5), "not a ndarray"),
        (lambda x: plot.map_view(RESULTS[XZ], 5), "2-D model has no map"),
        (lambda x: plot.section(x), r"start must be \(latitude, longitude\)"),
        (lambda x: plot.section(x, (180, 60), (180, 61)), r"start must be \(latitude, longitude\)"),
        (lambda x: plot.section(x, (60, 180), (60, -180)), "two places"),
        (lambda x: plot.section(x, (10, 20), (11, 20)), "misses the model, which spans latitude 59.6"),
        (lambda x: plot.section(RESULTS[XZ], (0, 0), (1, 0)), "its own section"),
        (lambda x: plot.hypocentres(x.to_xarray()), "no relocated events"),
        (lambda x: plot.hypocentres(x, within=2), "within is for a section"),
    ],
)
def test_refusals_name_the_argument_and_leave_no_figure(draw, message):
    with pytest.raises(InputError, match=message):
        draw(RESULTS[GEOGRAPHIC])
    assert plt.get_fignums() == []
