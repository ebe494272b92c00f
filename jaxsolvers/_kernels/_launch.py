"""Launching a kernel from JAX. It is traced once, and lowered for the platform that the program is compiled for."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from .._backend import Engine
from ._language import Buffer, Lanes
from ._lowering import Traced

Kernel = Callable[[Lanes, Any, Any], None]

WARP = 32  # The lanes of a program on a GPU.


def lanes_for(engine: Engine, dtype: Any) -> int:
    """The lanes of a program: a warp's, or as many as suit this CPU."""
    if engine != "native":
        return WARP
    from ._native import Processor

    return Processor.host().vector_bytes // np.dtype(dtype).itemsize


def launch(
    kernel: Kernel,
    inputs: Any,
    outputs: Any,
    *,
    programs: int,
    name: str,
    lanes: int = WARP,
    fast_math: bool = False,
    registers: int | None = None,
) -> Any:
    """Run `kernel(lanes, inputs, outputs)` in each of so many programs, and return the outputs.

    It works under `jit` and `vmap`, and has no derivative.

    Args:
        kernel: See `_language`. Kernels that compare equal share a trace and their CPU code, whatever the shapes.
        inputs: A pytree. Each array reaches the kernel as a `Buffer`. Each Python integer or NumPy scalar reaches it
            as a value: a constant on a GPU, but on a CPU an argument, so that changing it compiles nothing.
        outputs: A pytree of arrays to change in place, and of `jax.ShapeDtypeStruct` for those to fill.
        programs: They run in any order, on all cores.
        name: For profilers.
        lanes: `WARP`, which runs anywhere, or on a CPU any smaller power of two.
        fast_math: Lets the `maximum` or `minimum` of NaN and a number be either, and lets a GPU's float32 roots and
            quotients be wrong in the last two bits.
        registers: The most that a GPU's lane may use. With fewer, more warps run at once, but values may spill.
    """
    given, input_tree = jax.tree.flatten(inputs)
    results, output_tree = jax.tree.flatten(outputs)
    given = [np.int32(x) if isinstance(x, int) else x for x in given]
    is_number = tuple(isinstance(x, np.generic) for x in given)
    is_filled = [isinstance(x, jax.ShapeDtypeStruct) for x in results]
    dtypes = tuple(tuple(np.dtype(x.dtype) for x in leaves) for leaves in (given, results))
    signature = _Signature(kernel, name, lanes, fast_math, registers, input_tree, output_tree, is_number, *dtypes)
    flat = _launch.bind(
        *(x for x, number in zip(given, is_number) if not number),
        *(x for x, filled in zip(results, is_filled) if not filled),
        signature=signature,
        numbers=tuple(x for x, number in zip(given, is_number) if number),
        programs=programs,
        shapes=tuple(tuple(x.shape) for x in results),
        in_place=tuple(number for number, filled in enumerate(is_filled) if not filled),
    )
    return jax.tree.unflatten(output_tree, flat)


@dataclasses.dataclass(frozen=True, repr=False)
class _Signature:
    """All that a trace depends on."""

    kernel: Kernel
    name: str
    lanes: int
    fast_math: bool
    registers: int | None
    input_tree: Any
    output_tree: Any
    is_number: tuple[bool, ...]
    inputs: tuple[np.dtype, ...]
    outputs: tuple[np.dtype, ...]

    def __repr__(self) -> str:
        return self.name


@functools.lru_cache(256)
def _trace(signature: _Signature) -> Traced:
    kinds = list(zip(signature.inputs, signature.is_number))
    arrays = tuple(dtype for dtype, is_number in kinds if not is_number)

    def flat_kernel(program: Array, *numbers: Array) -> None:
        buffers = (Buffer(number, dtype) for number, dtype in enumerate(arrays + signature.outputs))
        values = iter(numbers)
        inputs = [next(values if is_number else buffers) for is_number in signature.is_number]
        trees = jax.tree.unflatten(signature.input_tree, inputs), jax.tree.unflatten(signature.output_tree, buffers)
        signature.kernel(Lanes(signature.lanes, program), *trees)

    scalars = [np.dtype(np.int32), *(dtype for dtype, is_number in kinds if is_number)]
    jaxpr = jax.make_jaxpr(flat_kernel)(*(jax.ShapeDtypeStruct((), dtype) for dtype in scalars))
    return Traced(
        signature.name, jaxpr, signature.lanes, arrays, signature.outputs, signature.fast_math, signature.registers
    )


def _lowered(platform: str, *arrays: Array, signature: _Signature, shapes: Any, **options: Any) -> list[Array]:
    if platform == "cpu":
        from . import _native

        # Flattening an array that is changed in place would make XLA copy it, twice.
        return list(_native.call(_trace(signature), arrays, shapes, **options))
    from ._mosaic import call

    results = call(_trace(signature), [x.ravel() for x in arrays], [math.prod(shape) for shape in shapes], **options)
    return [x.reshape(shape) for x, shape in zip(results, shapes)]


@dataclasses.dataclass(frozen=True)
class _ForEachMember:
    """A kernel under `vmap`: each member of the batch has its own programs, and its own stretch of each buffer."""

    kernel: Kernel

    def __call__(self, lanes: Lanes, arguments: Any, outputs: Any) -> None:
        inputs, programs, strides = arguments
        member = lax.div(lanes.program, programs)
        lanes.program = lax.rem(lanes.program, programs)
        remaining = iter(strides)

        def own(x: Any) -> Any:
            return x.after(member * next(remaining)) if isinstance(x, Buffer) else x

        self.kernel(lanes, *jax.tree.map(own, (inputs, outputs)))


def _batched(arrays: Sequence[Array], axes: Sequence[int | None], **options: Any) -> tuple[list[Array], list[int]]:
    signature, programs, shapes, in_place = (options[key] for key in ("signature", "programs", "shapes", "in_place"))
    members = next(x.shape[axis] for x, axis in zip(arrays, axes) if axis is not None)
    read_only = len(arrays) - len(in_place)
    is_shared = [axis is None and number < read_only for number, axis in enumerate(axes)]

    def stacked(x: Array, axis: int | None) -> Array:
        return lax.broadcast(x, (members,)) if axis is None else jnp.moveaxis(x, axis, 0)

    arrays = [x if shared else stacked(x, axis) for x, axis, shared in zip(arrays, axes, is_shared)]
    strides = [0 if shared else math.prod(x.shape[1:]) for x, shared in zip(arrays[:read_only], is_shared)]
    strides += [math.prod(shape) for shape in shapes]
    if members * max(programs, *strides) >= 2**31:  # Too many to number.

        def one(member: Array) -> list[Array]:
            return _launch.bind(*(x if shared else x[member] for x, shared in zip(arrays, is_shared)), **options)

        return lax.map(one, jnp.arange(members)), [0] * len(shapes)

    numbers, buffers = iter(options["numbers"]), iter(arrays)
    inputs = [next(numbers if is_number else buffers) for is_number in signature.is_number]
    outputs = [
        next(buffers) if number in in_place else jax.ShapeDtypeStruct((members, *shape), dtype)
        for number, (shape, dtype) in enumerate(zip(shapes, signature.outputs))
    ]
    results = launch(
        _ForEachMember(signature.kernel),
        (jax.tree.unflatten(signature.input_tree, inputs), programs, strides),
        jax.tree.unflatten(signature.output_tree, outputs),
        programs=members * programs,
        name=signature.name,
        lanes=signature.lanes,
        fast_math=signature.fast_math,
        registers=signature.registers,
    )
    return jax.tree.leaves(results), [0] * len(shapes)


def _results(*_: Any, signature: _Signature, shapes: Any, **options: Any) -> list[Any]:
    return [jax.core.ShapedArray(shape, dtype) for shape, dtype in zip(shapes, signature.outputs)]


def _at_once(*arrays: Array, **options: Any) -> list[Array]:
    with jax.disable_jit(False):
        return _compiled(tuple(options.items()), *arrays)


@functools.partial(jax.jit, static_argnums=0)
def _compiled(options: tuple[tuple[str, Any], ...], *arrays: Array) -> list[Array]:
    return _launch.bind(*arrays, **dict(options))


_launch = Primitive("jaxsolvers_launch")
_launch.multiple_results = True
_launch.def_abstract_eval(_results)
_launch.def_impl(_at_once)
batching.primitive_batchers[_launch] = _batched
for _platform in ("cpu", "cuda"):
    mlir.register_lowering(_launch, mlir.lower_fun(functools.partial(_lowered, _platform)), platform=_platform)
