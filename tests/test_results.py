"""What the results of all the solvers share. Each solver's own tests look at its pictures."""

import importlib

import jax
import numpy as np
import pytest

from jaxsolvers import Grid, InputError, Status, eikonal, hydro, plot, tomography

GRID = Grid((5, 4))


def times(*batch):
    x, y = np.meshgrid(*GRID.axes, indexing="ij")
    return eikonal.SweepSolution(GRID, np.broadcast_to(np.hypot(x, y), (*batch, 1, 5, 4)), np.ones(1), Status())


@pytest.mark.parametrize("solver", ["eikonal", "dispersion", "darcy", "hydro", "spiral", "tomography"])
def test_whatever_converts_to_xarray_can_be_shown(solver):
    module = importlib.import_module(f"jaxsolvers.{solver}")
    assert {name for name in module.__all__ if hasattr(getattr(module, name), "to_xarray")} == {*plot._RESULTS[solver]}


def test_travel_times_are_shown_on_their_grid():
    axes = plot.show(times()).axes[0]
    assert (axes.get_xlim(), axes.get_ylim()) == ((-0.5, 4.5), (-0.5, 3.5))


@pytest.mark.parametrize("thing", [np.ones(3), GRID, eikonal.Anisotropy(), hydro.Scheme(), tomography.Options()])
def test_nothing_else_is_shown(thing):
    with pytest.raises(InputError, match=f"result of a solver, not a {type(thing).__name__}"):
        plot.show(thing)


def test_a_batch_is_refused():
    gas = hydro.Result(hydro.initial_state(GRID, 1.0, 1.0), None, hydro.Scheme(), Status())
    assert gas.grid == GRID
    for batch in (times(2), jax.tree.map(lambda x: np.stack([x, x]), gas)):
        with pytest.raises(InputError, match="one result, not a batch"):
            plot.show(batch)
