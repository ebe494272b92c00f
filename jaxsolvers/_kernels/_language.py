"""How a kernel is written: as a JAX function of scalars, from the view of one lane, as in CUDA.

A launch runs many programs. Each is a group of lanes that move in step: a warp on a GPU, a vector on a CPU. Arithmetic
is `jax.numpy` on scalars; memory and the other lanes are reached through `Lanes`. The conditions of `lax.cond` and
`lax.while_loop` must be uniform, which means equal in all lanes. Whatever differs between lanes is masked instead.

JAX does not know that a store has an effect, so do not put one under `jax.jit` or a derivative. Uniform integers must
not overflow.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import Primitive
from jax.typing import ArrayLike

Carry = TypeVar("Carry")

RUN = 4

lane_operation = Primitive("lane_operation")
lane_operation.def_abstract_eval(lambda *_, dtype, **options: jax.core.ShapedArray((), dtype))


def _operation(operation: str, dtype: Any, *operands: Any, **options: Any) -> Array:
    return lane_operation.bind(*operands, operation=operation, dtype=np.dtype(dtype), **options)


def _typed(x: ArrayLike, dtype: Any) -> Any:
    if not isinstance(x, Array):
        return np.asarray(x, dtype)
    return x if x.dtype == dtype else lax.convert_element_type(x, dtype)


@dataclasses.dataclass(frozen=True, eq=False)
class Buffer:
    """An argument or result of a kernel, flattened in C order. It holds float32, float64 or int32."""

    number: int
    dtype: np.dtype
    start: Array | None = None

    def after(self, elements: Array) -> "Buffer":
        """The rest of the buffer."""
        return dataclasses.replace(self, start=self.index(elements))

    def index(self, index: ArrayLike) -> Array:
        index = _typed(index, np.int32)
        return index if self.start is None else self.start + index


@dataclasses.dataclass(frozen=True)
class Scratch:
    """An array that is private to each lane, and lasts as long as the program. Its indices must be uniform."""

    number: int
    size: int
    dtype: np.dtype

    def read(self, index: ArrayLike) -> Array:
        return _operation("read_scratch", self.dtype, _typed(index, np.int32), scratch=self)

    def write(self, index: ArrayLike, value: ArrayLike) -> None:
        _operation("write_scratch", bool, _typed(index, np.int32), _typed(value, self.dtype), scratch=self)


class Lanes:
    """One program's lanes.

    Attributes:
        count: How many there are: a power of two, at most 32.
        lane: This lane's number.
        program: This program's number.
    """

    def __init__(self, count: int, program: Array) -> None:
        self.count, self.program = count, program
        self.lane = _operation("lane", np.int32)
        self._scratches = 0

    # Memory. Nothing checks an index, so every lane that is not masked must stay inside its buffer.

    def load(self, buffer: Buffer, index: ArrayLike, mask: ArrayLike = True, other: ArrayLike = 0) -> Array:
        """`buffer[index]`, or `other` if masked. On a CPU it is fastest if `index` is `lane` plus uniform terms."""
        operands = buffer.index(index), _typed(mask, bool), _typed(other, buffer.dtype)
        return _operation("load", buffer.dtype, *operands, buffer=buffer.number)

    def load_row(self, buffer: Buffer, index: Array) -> Array:
        """As `load`, for indices that are nearly always consecutive, as those that a wall mirrors are."""
        return _operation("load_row", buffer.dtype, buffer.index(index), buffer=buffer.number)

    def store(self, buffer: Buffer, index: ArrayLike, value: ArrayLike, mask: ArrayLike = True) -> None:
        operands = buffer.index(index), _typed(mask, bool), _typed(value, buffer.dtype)
        _operation("store", bool, *operands, buffer=buffer.number)

    def atomic(
        self, how: Literal["add", "max"], buffer: Buffer, index: ArrayLike, value: ArrayLike, mask: ArrayLike = True
    ) -> Array:
        """Each lane combines its value with `buffer[index]`, and gets what was there, or 0 if masked.

        "max" takes integers only.
        """
        operands = buffer.index(index), _typed(mask, bool), _typed(value, buffer.dtype)
        return _operation("atomic", buffer.dtype, *operands, buffer=buffer.number, how=how)

    # Memory that only a CPU has.

    def table(self, numbers: Sequence[int]) -> Callable[[Array], Array]:
        """A function that looks up these integers by a uniform index."""
        return lambda index: _operation("look_up", np.int32, index, numbers=tuple(map(int, numbers)))

    def load_run(self, buffer: Buffer, index: Array, mask: Array) -> list[Array]:
        """`RUN` consecutive elements from `index` on, or anything if masked. It costs little more than one `load`."""
        run = self.scratch(RUN, buffer.dtype)
        _operation("load_run", bool, buffer.index(index), mask, buffer=buffer.number, scratch=run)
        return [run.read(number) for number in range(RUN)]

    def store_run(self, buffer: Buffer, index: Array, values: Sequence[Array], mask: Array) -> None:
        _operation("store_run", bool, buffer.index(index), mask, *values, buffer=buffer.number)

    def scratch(self, size: int, dtype: Any) -> Scratch:
        self._scratches += 1
        return Scratch(self._scratches, size, np.dtype(dtype))

    # Between programs. They may run one after another, so only wait for work that another has already begun.

    def signal(self, counters: Buffer, index: ArrayLike, amount: ArrayLike) -> None:
        """Add to a counter, once for the whole program, after all its stores so far."""
        _operation("signal", bool, counters.index(index), _typed(amount, np.int32), buffer=counters.number)

    def wait(self, counters: Buffer, index: ArrayLike, least: ArrayLike) -> None:
        """Until the counter reaches `least`. The stores that came before its signals can then be loaded."""
        _operation("wait", bool, counters.index(index), _typed(least, np.int32), buffer=counters.number)

    # Between lanes. All results but those of `shift` and `rank` are uniform.

    def shift(self, x: Array, hop: int, group: int, beyond: ArrayLike) -> Array:
        """The value held `hop` lanes further on, or `beyond` if that lane is in another `group` of consecutive ones."""
        return _operation("shift", x.dtype, x, _typed(beyond, x.dtype), hop=hop, group=group)

    def first(self, x: Array) -> Array:
        """The value that lane 0 holds."""
        return _operation("first", x.dtype, x)

    def reduce(self, how: Literal["add", "max", "min", "or"], x: Array) -> Array:
        return _operation("reduce", x.dtype, x, how=how)

    def ballot(self, flag: Array) -> Array:
        """An integer with each lane's flag as its bit."""
        return _operation("ballot", np.int32, flag)

    def any(self, flag: Array) -> Array:
        return self.ballot(flag) != 0

    def rank(self, flag: Array) -> tuple[Array, Array]:
        """How many lanes before this one have the flag, and how many have it in all."""
        bits = self.ballot(flag)
        return lax.population_count(bits & ((np.int32(1) << self.lane) - 1)), lax.population_count(bits)


def loop(count: ArrayLike, body: Callable[[Array, Carry], Carry], carry: Carry) -> Carry:
    """As `lax.fori_loop` from 0, but always a plain loop over an int32."""
    start = jnp.int32(0), carry
    return lax.while_loop(lambda now: now[0] < count, lambda now: (now[0] + 1, body(*now)), start)[1]


def in_every_lane(flag: Array) -> Array:
    """For functions of scalars, which have no `Lanes`."""
    return _operation("ballot", np.int32, ~flag) == 0


def when(condition: Array, body: Callable[[], None]) -> None:
    lax.cond(condition, body, lambda: None)
