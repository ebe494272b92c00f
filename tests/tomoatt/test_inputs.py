import numpy as np
import pytest

from jaxsolvers import InputError, tomography
from jaxsolvers.cli import _tomoatt, main
from jaxsolvers.formats._tomoatt_volumes import read_volumes
from jaxsolvers.formats._tomoatt_yaml import read_settings
from jaxsolvers.tomoatt._smoothing import _padded


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"run_mode": 5}, r"line \d+: run_mode must be one of 0, 1"),
        ({"domain.n_rtp": [9, 11]}, "domain.n_rtp must be a list of 3"),
        ({"domain.n_rtp": [9, 11, 12]}, r"vel has shape \(9, 11, 11\)"),
        ({"domain.min_max_lat": None}, "domain.min_max_lat is missing"),
        ({"domain.min_max_dep": [1, 28]}, "src_rec.dat, line 2: station S0 lies outside"),
        ({"domain.min_max_dep": [-4, 5]}, "event E0 lies outside the domain. If it is teleseismic"),
        ({"domain.min_max_dep": [-4, 15], "have_tele_data": True}, "pairs a local and a teleseismic event"),
        ({"model.init_model_path": "absent.h5"}, "init_model_path names absent.h5"),
        ({"model.init_model_path": "src_rec.dat"}, "as HDF5"),
        ({"run_mode": 2, "source.swap_src_rec": False}, "swap_src_rec must be true"),
        ({"output_setting.output_final_model": "maybe"}, "must be true or false"),
        ({"run_mode": 2}, "relocation gives weight to none"),
        ({"run_mode": 1, "model_update.dep_inv": [3, 1]}, "dep_inv must be .* rising"),
        ({"run_mode": 1, "model_update.invgrid_ani": True}, "dep_inv_ani is missing"),
        ({"run_mode": 1, "model_update.update_slowness": False}, "nothing can change"),
    ],
)
def test_a_bad_project_is_refused_by_key_or_line(bench, changes, message):
    with pytest.raises(InputError, match=message):
        bench.run(changes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: " + "[" * 50 + "]" * 50, "limited to 16 levels"),
        ("#" * 1_000_001, "at most 1,000,000 bytes"),
        ("run_mode: 1\nrun_mode: 2", "already given on line 1"),
        ("domain: 3", "must hold keys"),
        ("a: [1\nb: 2", "line 2: this is not valid YAML"),
        ("", "holds no keys"),
    ],
    ids=range(6),
)
def test_bad_yaml_is_refused(tmp_path, text, message):
    (tmp_path / "input.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_settings(tmp_path / "input.yaml")


def test_a_number_needs_no_decimal_point(tmp_path):
    (tmp_path / "input.yaml").write_text("calculation: {convergence_tolerance: 1e-4}")
    assert read_settings(tmp_path / "input.yaml")["calculation.convergence_tolerance"] == 1e-4


def test_bad_models_are_refused(bench):
    bench.write_model(np.repeat([8.0, 6.0], [4, 5])[:, None, None])
    with pytest.raises(InputError, match="just below 12 km"):
        bench.run({})
    bench.write_model(np.nan)
    with pytest.raises(InputError, match=r"vel at index \(0, 0, 0\) is nan"):
        bench.run({})


def test_a_text_model_starts_at_the_deepest_level(tmp_path):
    (tmp_path / "model.txt").write_text("0.25 0.125 0 8\n0 0 0 6\n")
    assert read_volumes(tmp_path / "model.txt", (2, 1, 1), as_text=True)[:, 1].ravel().tolist() == [8, 0.125, 0.25]


def test_an_earlier_result_is_kept(bench, monkeypatch, capsys):
    monkeypatch.setattr(_tomoatt, "configure_jax", lambda: None)
    (bench.folder / "final_model.h5").write_text("earlier")
    with pytest.raises(SystemExit, match="2"):
        main(["tomoatt", str(bench.write_yaml({"output_setting.output_dir": str(bench.folder)}))])
    assert "--overwrite" in capsys.readouterr().err
    assert (bench.folder / "final_model.h5").read_text() == "earlier"


@pytest.mark.parametrize(
    ("key", "given", "name", "mode"),
    [
        ("source.src_rec_file", "src_rec.dat", "src_rec_file_forward.dat", 0),
        ("model.init_model_path", "model.h5", "final_model.h5", 1),
    ],
)
def test_an_input_named_in_the_settings_is_never_replaced(bench, monkeypatch, capsys, key, given, name, mode):
    monkeypatch.setattr(_tomoatt, "configure_jax", lambda: None)
    before = (bench.folder / given).rename(bench.folder / name).read_bytes()
    with pytest.raises(SystemExit, match="2"):
        main(
            ["tomoatt", str(bench.write_yaml({key: name, "run_mode": mode})), "--out", str(bench.folder), "--overwrite"]
        )
    assert "which is an input" in capsys.readouterr().err
    assert (bench.folder / name).read_bytes() == before


@pytest.mark.parametrize(("face", "added"), [(-7, [-14, -7]), (-1, [-4, -2]), (0, [-2]), (2, [])])
def test_two_inversion_nodes_lie_beyond_a_face(face, added):
    assert _padded(np.array([0.0, 2, 5]), face).tolist() == [*added, 0, 2, 5]


@pytest.mark.parametrize(("name", "under_the_moho"), [("ak135", 8.04), ("iasp91", 8.04), ("PREM", 8.10)])
def test_earth_models(name, under_the_moho):
    earth = tomography.earth_model(name)
    assert earth["depth"][-1] == 6371
    assert np.interp(40, earth["depth"], earth["velocity"]) == pytest.approx(under_the_moho, abs=0.005)
    assert np.interp(4000, earth["depth"], earth["velocity_s"]) == 0
    with pytest.raises(InputError, match="ak135, iasp91, prem"):
        tomography.earth_model("jb")
