import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from jaxsolvers import InputError, formats

from .samples import SAVED_AS

AXES = "depth", "latitude", "longitude"
VOLUME = xr.Dataset(
    {"velocity": (AXES, 5 + np.arange(36).reshape(3, 3, 4) / 8, {"units": "km/s"})},
    dict(zip(AXES, ([0.0, 5, 10], [0.0, 1, 2], [0.0, 30, 60, 90]))),
)


@pytest.mark.parametrize("change", SAVED_AS.values(), ids=SAVED_AS)
@pytest.mark.parametrize(
    "text",
    ["# top vp vp/vs\n0 5.0 2.0\n4.5 6.0 1.5\n", "vs density vp depth\n2.5 2.7 5 0\n2.5 2.7 5 4.5\n4 2.8 6 4.5\n"],
)
def test_tables(save, text, change):
    layers = formats.read_model(save("layers", change(text)))
    np.testing.assert_allclose(np.interp([1, 4.4, 4.6], layers["depth"], layers["velocity_s"]), [2.5, 2.5, 4])


def test_a_density_is_not_taken_for_a_velocity(save):
    assert list(formats.read_model(save("a", "depth vp rho\n0 5 2.7\n9 6 2.8\n"))) == ["velocity"]
    with pytest.raises(InputError, match="line 4: depths must not decrease"):
        formats.read_model(save("ramp", "Depth;Velocity\n0;500,5\n10;1500\n5;2000\n"))


def test_real_models(data):
    model = formats.read_model(data / "field/ak135/ak135.tvel")
    assert (model.sizes["depth"], model["velocity"][0], model["velocity_s"][0]) == (136, 5.8, 3.46)
    section = formats.read_model(data / "field/marmousi/marmousi.npy", spacing=10)["velocity"]
    assert section.sel(z=0).median() < 2000 < 3000 < section.sel(z=-2990).median()
    for folder in ("alaska_nonlinloc", "amatrice_hypodd", "calaveras_hypodd"):
        model = formats.read_model(data / "field" / folder / "model_1d.txt")
        assert 1.6 < float((model["velocity"] / model["velocity_s"]).median()) < 2


@pytest.mark.parametrize("suffix", [".nc", ".csv"])
def test_volumes_come_back_whole(tmp_path, suffix):
    model = VOLUME.where(VOLUME["velocity"] > 5)
    formats.write_model(model, tmp_path / f"a{suffix}")
    back = formats.read_model(tmp_path / f"a{suffix}")
    xr.testing.assert_equal(back, model)
    assert back["velocity"].attrs["units"] == "km/s"
    with pytest.raises(InputError, match="exists already"):
        formats.write_model(model, tmp_path / f"a{suffix}")


def test_models_carry_a_version(tmp_path):
    formats.write_model(VOLUME, tmp_path / "a.nc")
    assert formats.read_model(tmp_path / "a.nc").attrs == {"format_version": 1}
    VOLUME.assign_attrs(format_version=2).to_netcdf(tmp_path / "b.nc")
    with pytest.raises(InputError, match="format version 2"):
        formats.read_model(tmp_path / "b.nc")


def test_other_peoples_netcdf(tmp_path, save):
    VOLUME.rename(velocity="Vp", latitude="lat", longitude="lon").to_netcdf(tmp_path / "a.nc", engine="scipy")
    xr.testing.assert_equal(formats.read_model(tmp_path / "a.nc"), VOLUME)
    with pytest.raises(InputError, match="as NetCDF"):
        formats.read_model(save("cut.nc", (tmp_path / "a.nc").read_bytes()[:100]))
    with h5py.File(tmp_path / "huge.nc", "w") as file:
        file.create_dataset("velocity", (10**4,) * 3, "f4", chunks=True)
    with pytest.raises(InputError, match="8,000 GB"), pytest.warns(UserWarning, match="phony"):
        formats.read_model(tmp_path / "huge.nc")


def test_tomoatt_hdf5_takes_its_coordinates_from_the_yaml(tmp_path, save):
    with h5py.File(tmp_path / "model.h5", "w") as file:
        file["vel"], file["xi"], file["eta"] = VOLUME["velocity"].to_numpy()[::-1], *np.zeros((2, 3, 3, 4))
    with pytest.raises(InputError, match="--domain"):
        formats.read_model(tmp_path / "model.h5")
    save("a.yaml", "domain: {min_max_dep: [0, 10], min_max_lat: [0, 2], min_max_lon: [0, 90], n_rtp: [3, 3, 4]}")
    xr.testing.assert_allclose(formats.read_model(tmp_path / "model.h5")["velocity"], VOLUME["velocity"])


def test_vtk_of_a_sphere_is_earth_centred(tmp_path):
    formats.write_model(VOLUME, tmp_path / "a.vtk")
    heading, rest = (tmp_path / "a.vtk").read_bytes().split(b"POINTS 36 double\n")
    points = np.frombuffer(rest, ">f8", 108).reshape(4, 3, 3, 3)
    assert b"DIMENSIONS 3 3 4" in heading
    np.testing.assert_allclose([points[0, 0, 0], points[3, 0, 2]], [(6371, 0, 0), (0, 6361, 0)], atol=1e-9)
    values = np.frombuffer(rest.split(b"velocity 1 36 double\n")[1], ">f8", 36)
    np.testing.assert_array_equal(values.reshape(4, 3, 3).T, VOLUME["velocity"])


def test_only_a_dataset_or_a_result_is_written(tmp_path):
    with pytest.raises(InputError, match="model must be an xarray Dataset"):
        formats.write_model(np.ones((2, 2)), tmp_path / "a.nc")


@pytest.mark.parametrize(
    ("name", "text", "depth", "vp", "vs", "units"),
    [
        (
            "a",
            "thickness,vp,vs\n2,4.5,2.5\n8,6,3.5\n0,8,4.5\n",
            [0, 2, 2, 10, 10],
            [4.5, 4.5, 6, 6, 8],
            [2.5, 2.5, 3.5, 3.5, 4.5],
            None,
        ),
        ("a", "depth (ft),vp (ft/sec)\n0,1640\n13,6560\n", [0, 13], [1640, 6560], None, ("ft", "ft/s")),
        ("a", "Depth (m),P-wave velocity (m s-1),Vs [km/s]\n0,4500,2\n", [0], [4500], [2000], ("m", "m/s")),
        ("a", "z vp\n-30 6\n0 4\n", [0, 30], [4, 6], None, None),
        ("a", "Velocity model\n0 5\n9 6\n", [0, 9], [5, 6], None, None),
        ("a", "# final iteration, fixed Vp/Vs ratio\n0 5.8 3.35\n9 6 3.5\n", [0, 9], [5.8, 6], [3.35, 3.5], None),
        (
            "a.tvel",
            "P, top\nS, vp/vs ratio\n0 5.8 3.35 2.7\n9 6 3.5 2.8\n",
            [0, 9],
            [5.8, 6],
            [3.35, 3.5],
            ("km", "km/s"),
        ),
        (
            "a",
            "0 5 3 2.6 9 9\n9 6 3.5\nmantle\n9 8 4.5 3.3 // Moho\n",
            [0, 9, 9],
            [5, 6, 8],
            [3, 3.5, 4.5],
            ("km", "km/s"),
        ),
        ("a", "# Vp and Vs against depth\n0 5.8 3.35\n", [0], [5.8], [3.35], None),
        ("a", "# Depth and velocity\n0 5.8 3.35\n", [0], [5.8], [3.35], None),
        ("a", "Velocity vs depth\n9 5.8 3.35\n", [9], [5.8], [3.35], None),
        ("a", "Depth (km bsl),vp,vs (km/s)\n0,5.8,3.35\n", [0], [5.8], [3.35], ("km", "km/s")),
        ("growclust", "0.0 5.3 0.0\n1.0 5.65 0.0\n", [0, 1], [5.3, 5.65], None, None),
        ("growclust", "0 1.5 0\n1 4 2.5\n2 6.928 0\n", [0, 1, 2], [1.5, 4, 6.928], [0, 2.5, 4], None),
    ],
    ids=range(14),
)
def test_profiles(save, name, text, depth, vp, vs, units):
    model = formats.read_model(save(name, text))
    assert (model["depth"].values.tolist(), model["velocity"].values.tolist()) == (depth, vp)
    assert (model["velocity_s"].values.tolist() if "velocity_s" in model else None) == (vs and pytest.approx(vs))
    assert tuple(model[x].attrs.get("units") for x in ("depth", "velocity")) == (units or (None, None))


@pytest.mark.parametrize(
    ("text", "cause", "columns"),
    [
        ("Tiefe,vp,vs\n0,5,3\n", "none of Tiefe, vp, vs is a depth", "depth=Tiefe"),
        ("# bottom vp vs\n0 5 3\n", "none of bottom, vp, vs is a depth", "depth,vp,vs"),
        ("Tiefe;Druck;Scher\n0;5;3\n", "is a P velocity", "depth,vp,vs"),
        ("depth,vp (knots),vs\n0,5,3\n", "'knots' in the column", "vp/km/s=2"),
        ("depth,vp,Vs final\n0,5,3\n", "'Vs final' is not understood", "vs=Vs final"),
        ("# Layer tops and their speeds\n0 5 3\n", "speaks of 'Layer tops'", "top,vp,vs"),
        ("0 5 1.6666666667\n", "looks like Vp/Vs", "depth,vp,vp/vs"),
        ("depth,vp,S\n0,5,3\n", "'S' is not understood", "vs=S"),
    ],
    ids=range(8),
)
def test_what_is_half_understood_is_refused_with_the_way_out(save, text, cause, columns):
    with pytest.raises(InputError, match=f"{cause}.*--model-columns"):
        formats.read_model(save("a", text))
    assert formats.read_model(save("a", text), columns=columns)["velocity_s"].values == pytest.approx([3])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("4.5 1\n5.8 8\n6.5 20\n", "first column looks like a velocity"),
        ("0;4,5;2,6\n8 5.8 3.3\n20 6.5 3.7\n30 7 4\n", "line 1: this line is laid out unlike"),
        ("# Depths in feet\ndepth,vp\n0,1640\n", "line 1: this speaks of feet"),
        ("depth (m);vp (m/s)\n0;800\n20;4.500\n", "line 3: a velocity of 4.500 is too slow"),
        ("x,y,elevation,vp\n0,0,0,5\n0,0,-1,6\n", "'z=elevation'"),
    ],
)
def test_a_model_is_not_read_by_a_guess(save, text, cause):
    with pytest.raises(InputError, match=cause):
        formats.read_model(save("a", text))


@pytest.mark.parametrize(("said", "depth", "vp"), [("depth=z (m)", [0, 900], [5, 4]), ("z=z (m)", [-900, 0], [4, 5])])
def test_z_on_a_map_could_point_either_way(save, said, depth, vp):
    path = save("a", "lon,lat,z (m),vp\n8,46,0,5\n8,46,900,4\n")
    with pytest.raises(InputError, match="could be a depth or a height"):
        formats.read_model(path)
    model = formats.read_model(path, columns=said)
    assert (model["depth"].values.tolist(), model["depth"].attrs["units"]) == (depth, "m")
    assert model["velocity"].values.ravel().tolist() == vp


def test_a_profile_behind_a_cover_sheet(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"Site": ["Year", "Line"], "North": [2024, 3]}).to_excel(book, sheet_name="Cover", index=False)
        pd.DataFrame({"depth": [0, 5], "vp": [500, 1500]}).to_excel(book, sheet_name="Model", index=False)
    assert formats.read_model(tmp_path / "a.xlsx")["velocity"].values.tolist() == [500, 1500]


def test_the_cf_conventions(tmp_path):
    def read(model, **options):
        model.to_netcdf(tmp_path / "a.nc")
        return formats.read_model(tmp_path / "a.nc", **options)

    theirs = VOLUME.rename(velocity="vp", depth="level", latitude="j").copy(deep=True)
    theirs = theirs.assign_coords(level=("level", [0, -5000, -10_000], {"units": "meters", "positive": "up"}))
    theirs["vp"].attrs["units"], theirs["j"].attrs["units"] = "km.s-1", "degrees_north"
    for model in (read(theirs), read(theirs.sortby("level"))):
        xr.testing.assert_equal(model, VOLUME.assign_coords(depth=[0, 5000, 10_000]))
        assert (model["depth"].units, model["velocity"].units) == ("m", "km/s")
    theirs["vp"].attrs["units"] = "%"
    with pytest.raises(InputError, match=r"'%' is no unit of velocity.*--model-columns"):
        read(theirs)
    assert read(theirs, columns="vp/m/s=vp")["velocity"].units == "m/s"
    section = xr.Dataset({"v": (("z", "x"), [[1.0], [2]])}, {"x": [0], "z": ("z", [0, 5], {"positive": "down"})})
    assert read(section)["velocity"].sel(z=-5).item() == 2


def test_tomodd(save):
    vp = 4 + np.arange(24).reshape(2, 3, 4) / 8

    def text(east="100 101 102 103", second=1.6):
        rows = [" ".join(map(str, row)) for row in (*vp.reshape(-1, 4), *np.full((6, 4), second))]
        return "\n".join(["0.1 4 3 2", east, "-1 0 1", "0 10", *rows])

    model = formats.read_model(save("MOD", text()))
    assert model.sel(longitude=101, latitude=1, depth=10).to_array().values.tolist() == [vp[1, 2, 1], vp[1, 2, 1] / 1.6]
    for wrong, cause in (
        (text()[:-4], "need 24 values"),
        (text("-50 0 5 50"), "may be in km"),
        (text(second=3), "be Vp/Vs"),
    ):
        with pytest.raises(InputError, match=cause):
            formats.read_model(save("MOD", wrong))
    model = formats.read_model(save("MOD", text("-50 0 5 50", 3)), columns="x,y,depth,vp,vs")
    assert model.sel(x=0, y=1, z=-10).to_array().values.tolist() == [vp[1, 2, 1], 3]


def test_real_models_of_other_programs(data):
    model = formats.read_model(data / "files/MOD")
    assert dict(model.sizes) == {"depth": 11, "latitude": 14, "longitude": 12}
    assert model.isel(depth=-1, latitude=0, longitude=0).to_array().values.tolist() == [9, 9 / 1.731]
    model = formats.read_model(data / "files/mymodel.nd")
    assert model["velocity_s"].sel(depth=31).values.tolist() == [4, 4.49094]
    assert list(formats.read_model(data / "files/vzmodel.txt")) == ["velocity"]


def test_terrain_with_no_height_at_all_is_refused(save):
    with pytest.raises(InputError, match="gives no z at any"):
        formats.read_terrain(save("a.csv", "x,y,elevation\n0,0,\n10,0,\n"))
