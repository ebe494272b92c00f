"""Each notebook runs at its small size, and is stored with its pictures."""

import json
import re
from pathlib import Path

import jax
import pytest
from matplotlib import pyplot as plt

NOTEBOOKS = sorted(Path(__file__).parents[1].glob("notebooks/*.ipynb"))


@pytest.mark.brief
@pytest.mark.filterwarnings("ignore::UserWarning")  # Of outliers, and that no window can be opened.
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook(path, capsys):
    cells = [cell for cell in json.loads(path.read_text("utf-8"))["cells"] if cell["cell_type"] == "code"]
    assert any("image/png" in output.get("data", {}) for cell in cells for output in cell["outputs"])

    sources, names = ["".join(cell["source"]) for cell in cells], {"__name__": "__main__"}
    assert sources[0].startswith("small = False")
    with jax.enable_x64(any("jax_enable_x64" in source for source in sources)):
        for source in [sources[0].replace("False", "True", 1), *sources[1:]]:
            exec(compile(source, path, "exec"), names)
    assert plt.get_fignums()
    plt.close("all")
    printed = capsys.readouterr().out.split("<xarray.Dataset>")
    assert len(printed) == 2 and not re.search(r"\bnan\b|Traceback", printed[0])
