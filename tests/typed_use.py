"""What a user's type checker must make of results with and without `throw`. mypy checks this file; nothing runs it."""

from typing import assert_type

from jax import Array

from jaxsolvers import Grid, Status, darcy, eikonal


def arrays_come_with_a_status_only_if_nothing_raises(grid: Grid, field: Array, points: Array, throw: bool) -> None:
    ends, legs = (points, points), [eikonal.Leg(0, field)]
    assert_type(eikonal.travel_times(grid, field, *ends, order=1), Array)
    assert_type(eikonal.travel_times(grid, field, *ends, throw=False), tuple[Array, Status])
    assert_type(eikonal.travel_times(grid, field, *ends, throw=throw), Array | tuple[Array, Status])
    assert_type(eikonal.reflection_times(grid, field, 30.0, *ends), Array)
    assert_type(eikonal.reflection_times(grid, field, 30.0, *ends, throw=False), tuple[Array, Status])
    assert_type(eikonal.phase_times(grid, field, legs, *ends, rows=8), Array)
    assert_type(eikonal.phase_times(grid, field, legs, *ends, throw=False), tuple[Array, Status])
    assert_type(eikonal.phase_rays(grid, field, legs, *ends), Array)
    assert_type(eikonal.phase_rays(grid, field, legs, *ends, throw=False), tuple[Array, Status])
    assert_type(darcy.effective_permeability(grid, field), Array)
    assert_type(darcy.effective_permeability(grid, field, throw=False), tuple[Array, Status])


def solutions_carry_their_own(grid: Grid, slowness: Array, points: Array) -> None:
    solution, swept = eikonal.solve(grid, slowness, points, throw=False), eikonal.sweep(grid, slowness, points)
    assert_type(solution.status, Status)
    assert_type(solution.at(points), Array)
    assert_type(solution.at(points, throw=False), tuple[Array, Status])
    assert_type(solution.rays(points), Array)
    assert_type(solution.rays(points, throw=False), tuple[Array, Status])
    assert_type(swept.at(points), Array)
    assert_type(swept.at(points, throw=False), tuple[Array, Status])
