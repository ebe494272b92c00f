"""Both sweeps of a factorised line solve, as one kernel for a GPU.

A line is shared between some lanes, each of which holds a stretch of it in registers. So it waits for memory only once.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ..._kernels import WARP, Buffer, Lanes, launch

_LONGEST_STRETCH = 12  # cells
LONGEST_LINE = WARP * _LONGEST_STRETCH


@jax.jit  # So that the solves of one level share a compilation.
def swept(lower: Array, inverse: Array, upper: Array, r: Array) -> Array:
    """The x with y[k] = inverse[k] r[k] + lower[k] y[k-1] and x[k] = y[k] + upper[k] x[k+1], for each column."""
    length, lines = r.shape
    stretches = 1 << (-(-length // _LONGEST_STRETCH) - 1).bit_length()
    kernel = _Sweeps(cells=-(-length // stretches), lines=WARP // stretches)
    inputs, x = (lower, inverse, upper, r, length, lines), jax.ShapeDtypeStruct(r.shape, r.dtype)
    return launch(kernel, inputs, x, programs=-(-lines // kernel.lines), name="sweep_lines")


@dataclasses.dataclass(frozen=True)
class _Sweeps:
    cells: int  # Of a lane.
    lines: int  # Of a program. Neighbouring lanes have neighbouring lines.

    def __call__(self, lanes: Lanes, inputs: Any, x: Buffer) -> None:
        *arrays, length, lines = inputs
        line = lanes.program * self.lines + (lanes.lane & (self.lines - 1))
        first = (lanes.lane >> (self.lines.bit_length() - 1)) * self.cells
        cells = [((first + k) * lines + line, (first + k < length) & (line < lines)) for k in range(self.cells)]
        lower, inverse, upper, r = ([lanes.load(array, *cell) for cell in cells] for array in arrays)
        y = self._recur(lanes, list(map(jnp.multiply, inverse, r)), lower, -1)
        for (index, exists), value in zip(cells, self._recur(lanes, y[::-1], upper[::-1], 1)[::-1]):
            lanes.store(x, index, value, exists)

    def _recur(self, lanes: Lanes, terms: Sequence[Array], weights: Sequence[Array], behind: int) -> list[Array]:
        """Each term plus its weight times the last result. `behind` is the way to the lanes that come earlier."""
        # What leaves a stretch is `end` + `gain` × what enters it. Each round joins two runs of stretches.
        end, gain = terms[0], weights[0]
        for term, weight in zip(terms[1:], weights[1:]):
            end, gain = term + weight * end, weight * gain
        hop = self.lines
        while hop < WARP:
            earlier_end, earlier_gain = (lanes.shift(x, behind * hop, WARP, 0) for x in (end, gain))
            end, gain, hop = end + gain * earlier_end, gain * earlier_gain, 2 * hop
        results = [lanes.shift(end, behind * self.lines, WARP, 0) if self.lines < WARP else jnp.zeros_like(end)]
        for term, weight in zip(terms, weights):
            results.append(term + weight * results[-1])
        return results[1:]
