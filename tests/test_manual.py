"""The Python examples of the README and of each page of the manual run as they are printed."""

import re
from pathlib import Path

import jax
import numpy as np
import pytest
from matplotlib import pyplot as plt

from jaxsolvers import formats

ROOT = Path(__file__).parents[1]
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    x, (shot, geophone) = np.arange(0.0, 12, 2), np.nonzero(1 - np.eye(6)[::5])
    table = {"source": 5 * shot, "receiver": geophone, "time": np.arcsinh(np.abs(x[5 * shot] - x[geophone]) / 20) / 25}
    formats.write_picks(formats.Picks(*[{"x": x, "z": 0.0}] * 2, table, ("x", "z")), "line.sgt")

    names = {"__name__": "__main__"}
    with jax.enable_x64(False):
        for example in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
            exec(compile(example, page, "exec"), names)
    plt.close("all")
    assert not re.search(r"\bnan\b", capsys.readouterr().out)
    if page.stem == "building-blocks":
        speeds, true = names["speeds"], np.array([600, 2500])
        assert np.all(np.abs(speeds.mean(0) - true) < 4 * speeds.std(0)) and np.all(speeds.std(0) < 0.1 * true)
