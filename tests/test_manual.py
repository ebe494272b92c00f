"""The Python examples of the README and of each page of the manual run as they are printed."""

import re
from pathlib import Path

import jax
import numpy as np
import pytest
from matplotlib import pyplot as plt

from jaxsolvers import dispersion, formats

from .tomoatt.conftest import Bench

ROOT = Path(__file__).parents[1]
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text("utf-8")
]


def write_love_curve():
    periods, vs = np.geomspace(2, 60, 24), np.array([2.2, 3.5, 3.8, 4.5])
    with jax.enable_x64(False):
        vp, density = dispersion.brocher(vs)
        speeds = dispersion.velocities(periods, [2, 13, 20], vp, vs, density, wave="love").phase
    np.savetxt("love.txt", np.column_stack([periods, speeds * np.random.default_rng(0).normal(1, 0.01, 24)]))


def write_reservoir():
    rock = np.random.default_rng(0).lognormal(5, 1, (20, 60, 1)).astype(np.float32)
    np.savez("spe10_model2_perm.npz", kx=rock, cell_size_m=(18.0, 11.2, 1.0))


def write_tomoatt_project():
    project = Bench(Path())
    project.write_model()
    project.write_picks(np.full((10, 9), 4.0))
    project.write_yaml({"run_mode": 1, "model_update.max_iterations": 1}).rename("input_params.yaml")


# Small stand-ins for the files that a page starts from.
INPUTS = {
    "darcy": write_reservoir,
    "dispersion": write_love_curve,
    "eikonal": lambda: np.save("marmousi.npy", np.linspace([1500] * 1000, 1800, 8)),
    "later-arrivals": lambda: np.savetxt("moho.txt", [(0, 30), (80, 34), (200, 28)]),
    "tomoatt": write_tomoatt_project,
}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    x, (shot, geophone) = np.arange(0.0, 12, 2), np.nonzero(1 - np.eye(6)[::5])
    table = {"source": 5 * shot, "receiver": geophone, "time": np.arcsinh(np.abs(x[5 * shot] - x[geophone]) / 20) / 25}
    formats.write_picks(formats.Picks(*[{"x": x, "z": 0.0}] * 2, table, ("x", "z")), "line.sgt")
    if page.stem in INPUTS:
        INPUTS[page.stem]()

    names = {"__name__": "__main__"}
    with jax.enable_x64(False):
        for example in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
            exec(compile(example, page, "exec"), names)
    plt.close("all")
    assert not re.search(r"\bnan\b", capsys.readouterr().out)
    if page.stem == "building-blocks":
        speeds, true = names["speeds"], np.array([600, 2500])
        assert np.all(np.abs(speeds.mean(0) - true) < 4 * speeds.std(0)) and np.all(speeds.std(0) < 0.1 * true)
