"""Sedov's blast in the corner of a closed box, against its exact solution."""

import numpy as np
import pytest

from jaxsolvers import Grid, hydro
from tests.hydro.exact import sedov

CELLS = 64
GRID = Grid((CELLS, CELLS), spacing=1.0, origin=0.5)
RADII = np.hypot(*np.meshgrid(*GRID.axes)).ravel()


def test_the_reference_has_the_known_constant():
    assert sedov(1.0, 1.0)[0] == pytest.approx(1.004, abs=1e-3)


def test_the_blast_keeps_its_energy_and_converges_to_sedovs():
    energy = np.zeros(GRID.shape)
    energy[0, 0] = 1 / 4
    state, errors = hydro.initial_state(GRID, 1.0, energy), []
    # The solution is self-similar, so running four times as long is the same as halving the cells.
    for time in (12**2, 24**2, 48**2):
        state = hydro.run(state, end_time=time).state
        assert hydro.summarize(state).total_energy == pytest.approx(1 / 4, rel=1e-12)
        radius, exact = sedov(1.0, time)
        density = np.ravel(state.density)
        errors.append(np.abs(density - exact(RADII))[RADII / radius < 1.25].mean())
    assert errors[0] > errors[1] > errors[2] and errors[2] < 0.3  # Of a peak of 6, which is about a cell wide.
    # The density jumps from 1 to 6 at the front. Half way up, it is where it should be all the way round.
    angles = np.arctan2(*np.meshgrid(*GRID.axes)).ravel()
    for sector in range(6):
        front = RADII[(density > 3.5) & (angles // (np.pi / 12) == sector)].max()
        assert front == pytest.approx(radius, abs=1.5)
