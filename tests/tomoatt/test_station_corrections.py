"""Delays at the stations, which TomoATT finds from the differences between their teleseismic times."""

import itertools

import numpy as np
import pytest

from jaxsolvers import formats

DELAYS = np.array([0.3, -0.1, 0.0, 0.2, -0.25, 0.05, -0.15, 0.1, -0.15])  # Differences cannot show their mean, 0.
FIRST, SECOND = np.array(list(itertools.combinations(range(9), 2))).T
KEYS = {
    "run_mode": 1,
    "have_tele_data": True,
    "output_setting": {"output_in_process": False, "output_in_process_data": False},
    "model_update.step_length": 0,
    "model_update.cs_dif_time.use_cs_time": True,
    "model_update.use_sta_correction": True,
    "model_update.step_length_sta_correction": 0.02,
}


def write_differences(bench, times):
    places = [f"{k} S{k} {north} {east} 0" for k, (_, north, east) in enumerate(bench.stations)]
    rows = [f"0 {places[a]} {places[b]} P,cs {time}" for a, b, time in zip(FIRST, SECOND, times)]
    (bench.folder / "src_rec.dat").write_text("\n".join([f"0 2020 1 1 0 0 0 32 103 20 6 {len(rows)} far", *rows]))


def predicted(out):
    return formats.read_picks(out / "src_rec_file_step_0000.dat").table["time"].to_numpy()


def corrections(path):
    return np.loadtxt(path, usecols=4)


@pytest.mark.brief
def test_corrections_find_the_delays_and_start_the_next_run(bench):
    write_differences(bench, np.zeros(len(FIRST)))
    observed = predicted(bench.run(KEYS)) + DELAYS[FIRST] - DELAYS[SECOND]
    write_differences(bench, observed)

    # With every pair of stations the gradient points straight at the delays, and 15 steps of 0.02 s reach the largest.
    out = bench.run({**KEYS, "model_update.max_iterations": 15})
    np.testing.assert_allclose(corrections(out / "station_correction_file_step_0001.dat"), DELAYS / 15, atol=1e-4)
    found = out / "station_correction_file_step_0015.dat"
    np.testing.assert_allclose(corrections(found), DELAYS, atol=2e-3)

    # The line of S2, whose delay is zero, is left out.
    found.write_text("".join(line for line in found.read_text().splitlines(True) if not line.startswith("S2")))
    again = bench.run({**KEYS, "model_update.initial_sta_correction_file": str(found)})
    np.testing.assert_allclose(predicted(again), observed, atol=4e-3)
    assert any("no correction for S2" in warning for warning in bench.warnings)
