import h5py
import numpy as np
import pytest

from jaxsolvers import formats
from jaxsolvers._earth import in_space
from jaxsolvers.tomoatt import run

AXES = ["depth", "latitude", "longitude"]
RELOCATING = {"relocation.abs_time.use_abs_time": True, "relocation.step_length": 0.05}


def objectives(out, stage):
    rows = [line.split(",") for line in (out / "objective_function.txt").read_text().splitlines()[1:]]
    return np.array([float(row[2]) for row in rows if row[1].strip() == stage])


def velocity(out):
    with h5py.File(out / "final_model.h5") as file:
        return file["vel"][...]


def mean_error(path, truth):
    found = formats.read_picks(path).sources[AXES].to_numpy()
    return np.linalg.norm(in_space(found) - in_space(truth), axis=1).mean()


def test_a_uniform_model_gives_chord_times_in_every_type_of_row(bench):
    chords = np.linalg.norm(in_space(bench.events)[:, None] - in_space(bench.stations), axis=-1) / 6
    bench.write_picks(chords)
    out = bench.run({"parallel.n_sims": 4, "run_mod": 1})
    given, written = map(formats.read_picks, (bench.folder / "src_rec.dat", out / "src_rec_file_forward.dat"))
    np.testing.assert_allclose(written.table["time"], given.table["time"], atol=1e-3)
    columns = ["source", "receiver", "other_source", "other_receiver", "weight", "phase"]
    assert written.table[columns].equals(given.table[columns])
    assert (out / "src_rec_file_forward.dat").read_text().splitlines()[10].split()[:2] == ["7", "50"]
    assert "Is it run_mode?" in bench.warnings[0] and "parallel.n_sims" in bench.warnings[-1]
    with h5py.File(out / "out_data_sim_group_0.h5") as file:
        field = file["src_S4/time_field_inv_0000"][...].reshape(bench.shape)
    assert np.unravel_index(field.argmin(), field.shape) == (7, 5, 5)


@pytest.mark.parametrize(
    "changes",
    [
        {"model_update.optim_method_0.Kdensity_coe": 0.3, "model_update.trapezoid": [1.5, 5, 20]},
        {"model_update.optim_method_0.step_method": 0, "model_update.cs_dif_time.use_cs_time": True},
        {"model_update.optim_method": 1, "model_update.smoothing.smooth_method": 1},
        {"model_update.optim_method": 2, "model_update.abs_time.residual_weight": [0.05, 0.2, 1, 0.5]},
        {"run_mode": 4},
    ],
    ids=["density", "decay", "backtracking", "lbfgs", "layered"],
)
def test_each_optimiser_finds_a_faster_model(bench, changes):
    bench.write_picks(bench.observe(6.18))
    bench.write_model(6.0)
    out = bench.run({"run_mode": 1, "model_update.max_iterations": 8, **changes})
    history = objectives(out, "1d inversion" if "run_mode" in changes else "model update")
    assert history.min() < 0.1 * history[0]
    assert velocity(out)[4:7, 3:8, 3:8].mean() == pytest.approx(6.18, abs=0.08)
    assert (np.ptp(velocity(out)[5]) == 0) == ("run_mode" in changes)


def test_the_first_step_has_its_length_its_taper_and_its_weights(bench):
    times = bench.observe(6.18)
    residuals = bench.observe(6.0) - times
    bench.write_picks(times)
    changes = {"run_mode": 1, "model_update.depth_taper": [4, 12], "model_update.global_weight.abs_time_weight": 3}
    out = bench.run(changes)
    assert objectives(out, "model update")[0] == pytest.approx(3 * (residuals**2).sum(), rel=1e-3)
    change = 1 - 6 / velocity(out)
    assert np.abs(change[-3:]).max() < 1e-12
    assert change[1:-1, 1:-1, 1:-1].max() == pytest.approx(0.01)

    def kernel(ramps):
        with h5py.File(bench.run({**changes, **ramps, "output_setting.output_kernel": True}) / name) as file:
            return file["model/Ks_inv_0000"][...]

    name, plain = "out_data_sim_group_0.h5", {}
    ramps = {
        "model_update.abs_time.distance_weight": [500, 600, 0.5, 0],
        "model_update.abs_time.residual_weight": [0, 0, 1, 0.2],
    }
    np.testing.assert_allclose(kernel(ramps), 0.1 * kernel(plain), atol=1e-4 * kernel(plain).max())


def test_teleseismic_differences_are_tomoatts(data, tmp_path):
    run(data / "tomoatt/teleseismic/teleseismic.yaml", tmp_path, warn=print, report=print)
    files = tmp_path / "src_rec_file_forward.dat", data / "tomoatt/teleseismic/times_upwind.dat"
    ours, theirs = (formats.read_picks(file).table.query("other_source >= 0")["time"] for file in files)
    assert len(ours) > 10 and np.sqrt(np.mean((ours - theirs) ** 2)) < 0.008


def test_relocation_finds_the_events_and_their_origins(bench):
    bench.write_picks(bench.observe(6.0) + 0.2, bench.events + np.array([1.5, 0.015, -0.02]))
    # Steepest descent is slow to tell depth from origin time, unless the scales match their sensitivities.
    scales = {"relocation.rescaling_dep_lat_lon_ortime": [10, 10, 10, 1], "relocation.tol_gradient": 1e-5}
    out = bench.run({"run_mode": 2, "relocation.max_iterations": 1000, **scales, **RELOCATING})
    assert mean_error(out / "src_rec_file_reloc_1000.dat", bench.events) < 0.05
    predicted, observed = (formats.read_picks(out / f"src_rec_file_reloc_1000{end}.dat") for end in ("", "_obs"))
    np.testing.assert_allclose(predicted.table["time"], observed.table["time"], atol=0.01)
    assert str(observed.sources["origin_time"].median()) == "2020-01-01 01:00:00.100000"


def test_relocation_keeps_to_its_limits(bench):
    start = bench.events + np.array([3, 0, 0])
    bench.write_picks(bench.observe(6.0), start)
    limits = {"relocation.max_change_dep_lat_lon_ortime": [1, 0, 0, 0], "relocation.max_iterations": 20}
    out = bench.run({"run_mode": 2, **limits, **RELOCATING})
    found = formats.read_picks(out / "src_rec_file_reloc_0020.dat").sources[AXES].to_numpy()
    np.testing.assert_allclose(found, start - np.array([1, 0, 0]), atol=1e-4)


@pytest.mark.parametrize(("strategy", "last"), [(0, "0010_reloc_0050"), (1, "0030_reloc_0030")])
def test_joint_inversion_improves_events_and_fit(bench, strategy, last):
    start = bench.events + np.array([0, 0.02, -0.02])
    bench.write_picks(bench.observe(6.06), start)
    bench.write_model(6.0)
    rounds = {"inv_mode": strategy, "inv_mode_0": {"relocation_N_iter": 5}, "inv_mode_1": {"max_loop": 30}}
    out = bench.run({"run_mode": 3, "inversion_strategy": rounds, "model_update.step_length": 0.002, **RELOCATING})
    assert objectives(out, "relocation")[-1] < 0.05 * objectives(out, "model update")[0]
    assert mean_error(out / f"src_rec_file_inv_{last}_obs.dat", bench.events) < 1
