"""The small known Earths that have grids of their own. The others are among the lines, earthquakes and error bars."""

import jax
import numpy as np
import pytest

from benchmarks import known_earths
from jaxsolvers import SphericalGrid, formats, tomography

# Fine at the cluster, as the default grid is, but with a tenth of its nodes.
_STEPS = np.sinh(np.linspace(-3.3, 3.3, 19)) / np.sinh(3.3)
_GRADED = SphericalGrid.from_axes([-0.5, 1, 2.5, 4, 6, 8, 11, 15, 21], 43 + 0.75 * _STEPS, 1.02 * _STEPS)


@pytest.mark.filterwarnings("ignore:Outliers")
@pytest.mark.parametrize(
    ("name", "options", "most_error"),
    [("crosshole", {"spacing": 1.5}, 0.03), ("cluster", {"grid": _GRADED}, 0.04)],
)
def test_the_model_is_nearer_the_truth_than_its_start(name, options, most_error):
    survey = known_earths.SURVEYS[name](small=True)
    with jax.enable_x64(False):
        result = tomography.invert(formats.Picks(*survey.picks), order=1, steps=4, **options)
    model = result.to_xarray()
    error, at_start = (survey.errors(survey.sampled(model, field))[0] for field in ("velocity", "start_velocity"))
    assert error < most_error and error < 0.9 * at_start
