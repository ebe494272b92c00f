"""The examples in the docstrings of the main functions print what they show."""

import doctest

import jax
import pytest

from jaxsolvers import darcy, dispersion, eikonal, formats, hydro, inverse, plot, spiral, tomography

WITH_EXAMPLES = [
    darcy.steady,
    dispersion.velocities,
    eikonal.reflection_times,
    eikonal.solve,
    eikonal.travel_times,
    formats.Picks,
    formats.check,
    formats.read_model,
    formats.read_picks,
    hydro.run,
    inverse.minimize,
    plot.map_view,
    spiral.run,
    tomography.invert,
]


@pytest.mark.brief
@pytest.mark.parametrize("function", WITH_EXAMPLES, ids=lambda f: f"{f.__module__.split('.')[1]}.{f.__name__}")
def test_example(function, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (example,) = doctest.DocTestFinder(recurse=False).find(function, globs={})
    with jax.enable_x64(False):
        failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed
