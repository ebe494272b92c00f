"""Compiling on another core, during the fit, the programs that come after it. They are a quarter of a short run."""

import contextlib
import dataclasses
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np

from ..inverse._minimize import lower_gradient
from ._account import events_and_slopes
from ._coverage import batches, rays_to
from ._forward import Forward, Parameters, all_ends, solver_for
from ._loss import Target, loss
from ._processes import spans_processes
from ._setup import Setup


@contextlib.contextmanager
def compiling_ahead(setup: Setup, target: Target) -> Iterator[None]:
    """Compile what `build_result` will need while the block runs, which fits targets of this one's shape."""
    forward, zeros, float64 = setup.forward, setup.zeros(), jax.dtypes.canonicalize_dtype(float) == np.float64
    if spans_processes(forward.devices):  # They must compile in the same order.
        yield
        return

    def compile_the_rest() -> None:
        with jax.enable_x64(float64):
            _compile(forward, zeros)

    # Python traces in one thread at a time. So the loss goes first, and the rest is traced while XLA compiles that.
    lower_gradient(loss, zeros, args=(forward, target), has_aux=True)
    # A failure there is of no concern: the same call is made again, where it can be reported.
    with ThreadPoolExecutor(1) as beside:
        beside.submit(compile_the_rest)
        yield


def _compile(forward: Forward, parameters: Parameters) -> None:
    (group, width), (starts, ends) = batches(forward), jax.device_get(all_ends(forward, parameters))[0]
    arguments = forward.solve_arguments(parameters, 0, np.resize(starts, (group, forward.grid.ndim)))
    solve = solver_for(forward.devices)
    solve.lower(*arguments).compile()
    solution = solve.eval_shape(*arguments)
    rays_to.lower(solution, ends, np.zeros((width, 2), np.int32)).compile()
    if forward.hypocentres is not None and forward.can_keep_fields and group == forward.most_solves:
        solved = dataclasses.replace(forward, solved=(solution,) * len(forward.waves))
        events_and_slopes.lower(solved, parameters).compile()
