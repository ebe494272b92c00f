"""The examples in the docstrings of the main solvers print what they show."""

import doctest

import jax
import pytest

from jaxsolvers import darcy, hydro, spiral


@pytest.mark.brief
@pytest.mark.parametrize("function", [darcy.steady, hydro.run, spiral.run], ids=lambda function: function.__module__)
def test_example(function):
    (example,) = doctest.DocTestFinder().find(function, globs={})
    with jax.enable_x64(False):
        failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed
