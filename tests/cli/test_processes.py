"""Two real processes on loopback, against one."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import xarray as xr


def start(picks, out, *flags, cores=None):
    words = [
        "invert",
        picks,
        "--out",
        out,
        "--spacing",
        2,
        "--order",
        1,
        "--steps",
        4,
        "--smoothing",
        1,
        "--error",
        0.002,
        *flags,
    ]
    # A shell ignores Ctrl-C for what it runs in the background, and so would this.
    program = "import os, signal, jaxsolvers.cli; signal.signal(signal.SIGINT, signal.default_int_handler); "
    if hasattr(os, "sched_setaffinity"):
        program += f"os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:{cores}]); "
    call = [sys.executable, "-c", program + "jaxsolvers.cli.main()", *map(str, words)]
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    environment["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # Compiling is most of so small a run.
    return subprocess.Popen(call, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def start_two(picks, out):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    return [start(picks, out, "--coordinator", address, "--processes", 2, "--process", k) for k in (0, 1)]


def wait_for(path, run):
    while not path.exists():
        assert run.poll() is None, run.stderr.read()
        time.sleep(0.005)


def kill_one(pair, victim, once_there_is):
    """The exit status of the other, and what it said."""
    wait_for(once_there_is, pair[0])
    pair[victim].kill()
    complaint = pair[1 - victim].communicate(timeout=200)[1]
    return pair[1 - victim].returncode, complaint


def test_two_processes_reach_the_model_of_one_though_each_is_killed(tmp_path):
    # Five shots do not divide between two. The times are those of v = 500 + 50 z, and later beyond x = 25 m.
    pairs = [(s, g) for s in range(0, 13, 3) for g in range(13) if g != s]
    times = [np.arcsinh(0.2 * abs(s - g)) / 25 * (1 + 0.1 * (s + g > 12)) for s, g in pairs]
    rows = [f"{4 * s},{4 * g},{t:.6f}" for (s, g), t in zip(pairs, times)]
    picks = tmp_path / "line.csv"
    picks.write_text("\n".join(["shot x,geophone x,time", *rows]))

    runs = [start(picks, tmp_path / "one")]
    try:
        # The lone process is stopped by Ctrl-C, and carries on with fewer cores.
        wait_for(tmp_path / "one.checkpoint/stage-01.npz", runs[0])
        runs[0].send_signal(signal.SIGINT)
        complaint = runs[0].communicate(timeout=200)[1]
        assert runs[0].returncode == 130 and "Traceback" not in complaint, complaint
        runs[0] = start(picks, tmp_path / "one", cores=1)

        for victim, stage in ((1, "stage-01.npz"), (0, "stage-02.npz")):
            runs += start_two(picks, tmp_path / "two")
            status, complaint = kill_one(runs[-2:], victim, tmp_path / "two.checkpoint" / stage)
            ours = status == 2 and "lost touch" in complaint
            # JAX's coordinator dies with process 0, and JAX may notice that first and end the other in its own words.
            assert ours or (victim == 0 and status != 0 and "distributed service" in complaint), complaint
            assert "Traceback" not in complaint
            assert not (tmp_path / "two").exists()

        runs += start_two(picks, tmp_path / "two")
        finishing = [runs[0], *runs[-2:]]
        said = [run.communicate(timeout=400) for run in finishing]
        assert [run.returncode for run in finishing] == [0, 0, 0], said
    finally:
        for run in runs:
            run.kill()
    assert "Carrying on" in said[0][0] and "Carrying on" in said[1][0] and "picks" not in said[2][0]
    one, two = (xr.load_dataset(tmp_path / name / "model.nc") for name in ("one", "two"))
    assert abs(one["velocity"] / one["start_velocity"] - 1).max() > 0.03
    np.testing.assert_allclose(two["velocity"], one["velocity"], rtol=2e-3)
    assert json.loads((tmp_path / "two/summary.json").read_text())["solves"] == 5
