import h5py
import numpy as np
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
