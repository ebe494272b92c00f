"""The examples in the docstrings of the main functions print what they show."""

import doctest

import jax
import pytest

from jaxsolvers import darcy, eikonal, hydro, spiral

WITH_EXAMPLES = [
    darcy.steady,
    eikonal.reflection_times,
    eikonal.solve,
    eikonal.travel_times,
    hydro.run,
    spiral.run,
]


@pytest.mark.brief
@pytest.mark.parametrize("function", WITH_EXAMPLES, ids=lambda f: f"{f.__module__.split('.')[1]}.{f.__name__}")
def test_example(function):
    (example,) = doctest.DocTestFinder().find(function, globs={})
    with jax.enable_x64(False):
        failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed
