"""A function of one node, applied to every node of a stack of volumes: in plain JAX, or as one kernel.

XLA would split such a function into a pass for each result, and repeat most of the arithmetic in each. The kernel is a
JAX primitive whose derivative and transpose are kernels of the same kind, so it can be differentiated to any order.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, Primitive, jaxpr_as_fun
from jax.interpreters import ad, batching, mlir

from ..._backend import Engine
from ..._kernels import Buffer, Lanes, lanes_for, launch, loop
from ..._loops import rematerialised
from .._metrics._geometry import Geometry, as_host_numbers, node_indices
from .._metrics._grading import index_like, node_index
from .._stencil._upwind import total
from ._tiling import strides
from ._volumes import for_each_source, neighbours_of, per_volume

Hop = tuple[int, int]  # An axis, and a number of nodes along it.
Stencil = Mapping[Hop, Array]
CENTRE = 0, 0

# An array has a volume for each source, one volume for them all, or a number for each. A result of the last two kinds
# is summed to fit.
Kind = Literal["each", "shared", "source"]

_SOURCES_PER_PROGRAM = 32
_NODES_PER_PROGRAM_ON_CPU = 2**11


@dataclasses.dataclass(frozen=True)
class Around:
    """Volumes that are read up to `reach` nodes away along each axis, and are `beyond` outside the grid."""

    volumes: Array
    reach: int
    beyond: float

    @property
    def hops(self) -> tuple[Hop, ...]:
        steps = [step for step in range(-self.reach, self.reach + 1) if step]
        return CENTRE, *((axis, step) for axis in range(self.volumes.ndim - 1) for step in steps)


def over_nodes(
    function: Callable[..., Any], engine: Engine, geometry: Geometry, *arguments: Any, static: tuple[Any, ...] = ()
) -> Any:
    """`function(*static, geometry, index, *arguments)` at each node for each source, as a pytree of stacks.

    The arguments are pytrees of stacks of volumes, of arrays with a number for each source, and of `Around`, which the
    function gets as a `Stencil`.
    """
    leaves, structure = jax.tree.flatten(arguments)
    arrays = [x.volumes if isinstance(x, Around) else x for x in leaves]
    reads = tuple(_Read(x.hops, x.beyond) if isinstance(x, Around) else _Read() for x in leaves)
    if engine == "xla":
        return _in_plain_jax(function, static, structure, reads, geometry, arrays)
    index = [index_like(geometry.grading, 0.0)] * len(geometry.shape)
    numbers, layout = jax.tree.flatten(as_host_numbers((_ungraded(geometry), index), arrays[0].dtype))
    jaxpr, results = _traced(function, static, structure, reads, layout, _dtypes(numbers), arrays[0].dtype)
    job = _Job(jaxpr, reads, ("each",) * results.num_leaves, function.__name__.strip("_"))
    return jax.tree.unflatten(results, _nodewise.bind(*arrays, job=job, engine=engine, geometry=geometry))


class _Read(NamedTuple):
    hops: tuple[Hop, ...] = (CENTRE,)
    beyond: float = 0.0


class _Job(NamedTuple):
    jaxpr: ClosedJaxpr  # Of scalars: the geometry's numbers and the index, as one group, and then every read.
    reads: tuple[_Read, ...]
    results: tuple[Kind, ...]
    name: str

    def __repr__(self) -> str:
        return self.name

    def apply(self, fixed: Sequence[Array], values: Sequence[Sequence[Array]]) -> list[Array]:
        return jaxpr_as_fun(self.jaxpr)(*fixed, *(x for read in values for x in read))

    def avals(self) -> tuple[list[Any], list[list[Any]]]:
        count = len(self.jaxpr.in_avals) - sum(len(read.hops) for read in self.reads)
        return self.jaxpr.in_avals[:count], [[self.jaxpr.in_avals[-1]] * len(read.hops) for read in self.reads]


def _ungraded(geometry: Geometry) -> Geometry:
    """Its numbers alone. A function of scalars learns of the grading through its index."""
    return dataclasses.replace(geometry, grading=None)


def _dtypes(numbers: Sequence[Any]) -> tuple[np.dtype, ...]:
    return tuple(x.dtype for x in numbers)


def _as_arguments(structure: Any, reads: Sequence[_Read], values: Sequence[Sequence[Array]]) -> Any:
    leaves = [dict(zip(read.hops, x)) if len(read.hops) > 1 else x[0] for read, x in zip(reads, values)]
    return jax.tree.unflatten(structure, leaves)


@functools.partial(rematerialised, static_argnums=(0, 1, 2, 3, 4))
def _in_plain_jax(
    function: Any, static: Any, structure: Any, reads: Sequence[_Read], geometry: Geometry, arrays: Sequence[Array]
) -> Any:
    shape = max(map(len, arrays)), *geometry.shape

    def values(array: Array, read: _Read) -> list[Array]:
        if len(read.hops) == 1:
            return [per_volume(array, len(geometry.shape)) if array.ndim == 1 else for_each_source(array, shape)]
        neighbour = neighbours_of(array, max(step for _, step in read.hops), read.beyond)
        return [array, *(_cut_derivative(neighbour(*hop)) for hop in read.hops[1:])]

    arguments = _as_arguments(structure, reads, list(map(values, arrays, reads)))
    results = function(*static, geometry, node_indices(geometry, arrays[0].dtype), *arguments)
    return jax.tree.map(lambda x: jnp.broadcast_to(x, shape), results)


@jax.custom_jvp
def _cut_derivative(x: Array) -> Array:
    """The identity, but its derivative passes through memory.

    Fused, a gradient would hold a copy of the whole function for each neighbour, and take minutes to compile.
    """
    return x


_cut_derivative.defjvps(lambda tangent, *_: lax.optimization_barrier(tangent))


@functools.lru_cache(128)
def _traced(
    function: Any, static: Any, structure: Any, reads: Sequence[_Read], layout: Any, numbers: Any, dtype: np.dtype
) -> tuple[ClosedJaxpr, Any]:
    def at_a_node(geometry: Geometry, index: Sequence[Array], values: Sequence[Sequence[Array]]) -> Any:
        return function(*static, geometry, index, *_as_arguments(structure, reads, values))

    scalar = jax.ShapeDtypeStruct((), dtype)
    geometry, index = jax.tree.unflatten(layout, [jax.ShapeDtypeStruct((), number) for number in numbers])
    values = [[scalar] * len(read.hops) for read in reads]
    jaxpr, results = jax.make_jaxpr(at_a_node, return_shape=True)(geometry, index, values)
    return jaxpr, jax.tree.structure(results)


# The kernel


@dataclasses.dataclass(frozen=True)
class _Kernel:
    """A program takes some consecutive nodes, in `steps` vectors, for each of a group of sources in turn."""

    job: _Job
    per_source: tuple[bool, ...]  # Of each argument, whether it is a number for each source.
    steps: int

    def __call__(self, lanes: Lanes, inputs: Any, outputs: Sequence[Buffer]) -> None:
        geometry, arrays, array_strides, count, group_size, chunks = inputs
        group = lax.div(lanes.program, chunks)
        chunk = lax.rem(lanes.program, chunks)
        size = math.prod(geometry.shape)
        start = chunk * (self.steps * lanes.count)
        first = group * group_size
        steps = 1 if self.steps == 1 else jnp.minimum(self.steps, lax.div(size - start - 1, np.int32(lanes.count)) + 1)
        corner = [lax.rem(lax.div(start, jnp.int32(s)), n) for s, n in zip(strides(geometry.shape), geometry.shape)]

        def at_source(number: Array, _: None) -> None:
            source = first + number
            own = [array.after(source * stride) for array, stride in zip(arrays, array_strides)]

            def at_step(step: Array, sums: list[Array]) -> list[Array]:
                further = step * lanes.count + lanes.lane
                node = start + further
                index, exists = _carried(corner, further, geometry.shape), node < size
                values = [
                    self._read(lanes, geometry, node, index, *each)
                    for each in zip(own, self.job.reads, self.per_source)
                ]
                places = [
                    node_index(geometry.grading, axis, i, geometry.shape[axis], own[0].dtype, lanes.load)
                    for axis, i in enumerate(index)
                ]
                results = self.job.apply(jax.tree.leaves((_ungraded(geometry), places)), values)
                for kind, output, result in zip(self.job.results, outputs, results):
                    if kind == "each":
                        lanes.store(output, source * size + node, result, exists)
                    elif kind == "shared":
                        so_far = lanes.load(output, group * size + node, exists & (number > 0))
                        lanes.store(output, group * size + node, so_far + result, exists)
                return [sum + jnp.where(exists, term, 0) for sum, term in zip(sums, self._by_source(results))]

            by_source = self._by_source(outputs)
            for output, sum in zip(by_source, loop(steps, at_step, [jnp.zeros((), x.dtype) for x in by_source])):
                lanes.store(output, source * chunks + chunk, lanes.reduce("add", sum))

        loop(jnp.minimum(group_size, count - first), at_source, None)

    def _by_source(self, results: Sequence[Any]) -> list[Any]:
        return [result for result, kind in zip(results, self.job.results) if kind == "source"]

    @staticmethod
    def _read(
        lanes: Lanes, geometry: Geometry, node: Array, index: list[Array], array: Buffer, read: _Read, per_source: bool
    ) -> list[Array]:
        if per_source:
            return [lanes.load(array, 0)]
        values = []
        for axis, step in read.hops:
            inside = node < math.prod(geometry.shape)
            if step:
                inside &= index[axis] >= -step if step < 0 else index[axis] < geometry.shape[axis] - step
            values.append(lanes.load(array, node + step * strides(geometry.shape)[axis], inside, read.beyond))
        return values


def _carried(corner: Sequence[Array], further: Array, shape: Sequence[Any]) -> list[Array]:
    """The index of the node so much further on. No CPU can divide vectors of integers, but the carries are small."""
    index, carry = [], further
    for at, n in zip(reversed(corner[1:]), reversed(shape[1:])):
        moved = at + carry
        # Counted from the row's end, the quotient is exact in float32 however long the row.
        beyond = (moved - n).astype(np.float32) + np.float32(0.5)
        carry = jnp.where(moved < n, 0, 1 + (beyond * (1 / n.astype(np.float32))).astype(np.int32))
        index.append(moved - carry * n)
    return [corner[0] + carry, *reversed(index)]


def _launch(*arrays: Array, job: _Job, engine: Engine, geometry: Geometry) -> list[Array]:
    count = max(map(len, arrays))
    size = math.prod(geometry.shape)
    dtype = arrays[0].dtype
    lanes = lanes_for(engine, dtype)
    steps = _NODES_PER_PROGRAM_ON_CPU // lanes if engine == "native" else 1
    groups, chunks = -(-count // _SOURCES_PER_PROGRAM), -(-size // (steps * lanes))
    shapes = {"each": (count, *geometry.shape), "shared": (groups, *geometry.shape), "source": (count, chunks)}
    array_strides = [0 if len(x) == 1 else math.prod(x.shape[1:]) for x in arrays]
    outputs = launch(
        _Kernel(job, tuple(x.ndim == 1 for x in arrays), steps),
        (as_host_numbers(geometry, dtype), arrays, array_strides, count, -(-count // groups), chunks),
        [jax.ShapeDtypeStruct(shapes[kind], dtype) for kind in job.results],
        programs=groups * chunks,
        name=job.name,
        lanes=lanes,
        fast_math=True,
    )
    finish = {"each": lambda x: x, "shared": lambda x: x.sum(0, keepdims=True), "source": lambda x: x.sum(1)}
    return [finish[kind](x) for kind, x in zip(job.results, outputs)]


# Its rules


def _results(*arrays: Any, job: _Job, engine: Engine, geometry: Geometry) -> list[Any]:
    count = max(x.shape[0] for x in arrays)
    shapes = {"each": (count, *geometry.shape), "shared": (1, *geometry.shape), "source": (count,)}
    return [jax.core.ShapedArray(shapes[kind], arrays[0].dtype) for kind in job.results]


@functools.lru_cache(128)
def _tangent_job(job: _Job, varies: tuple[bool, ...]) -> _Job:
    """It reads the arguments, and then the tangents of those that vary."""
    chosen = [number for number, is_varying in enumerate(varies) if is_varying]

    def tangent(fixed: Any, values: Any, changes: Any) -> Any:
        def of_chosen(*varying: Any) -> Any:
            return job.apply(fixed, _replaced(values, chosen, varying))

        return jax.jvp(of_chosen, [values[number] for number in chosen], changes)[1]

    fixed, values = job.avals()
    jaxpr = jax.make_jaxpr(tangent)(fixed, values, [values[number] for number in chosen])
    reads = job.reads + tuple(_Read(job.reads[number].hops) for number in chosen)
    return _Job(jaxpr, reads, job.results, f"{job.name}_tangent")


@functools.lru_cache(128)
def _transposed_job(job: _Job, kinds: tuple[Kind | None, ...]) -> _Job:
    """It reads the arguments that have no kind, then the cotangents, and has a result for each hop of the rest."""
    linear = [number for number, kind in enumerate(kinds) if kind]
    known = [number for number, kind in enumerate(kinds) if not kind]

    def transposed(fixed: Any, given: Any, cotangents: Any) -> Any:
        zeros = jax.tree.map(lambda aval: jnp.zeros((), aval.dtype), values)

        def of_linear(*varying: Any) -> Any:
            return job.apply(fixed, _replaced(_replaced(zeros, known, given), linear, varying))

        return jax.vjp(of_linear, *(zeros[number] for number in linear))[1](cotangents)

    fixed, values = job.avals()
    jaxpr = jax.make_jaxpr(transposed)(fixed, [values[number] for number in known], values[0][:1] * len(job.results))
    reads = tuple(job.reads[number] for number in known) + (_Read(),) * len(job.results)
    results: list[Any] = []
    for number in linear:
        hops = job.reads[number].hops
        results += [kinds[number]] if hops == (CENTRE,) else ["each"] * len(hops)
    return _Job(jaxpr, reads, tuple(results), f"{job.name}_transposed")


@functools.lru_cache(128)
def _gathering_job(job: _Job, hops: tuple[Hop, ...], kind: Kind) -> _Job:
    """Adds up, at each node, the cotangents of the reads that were made of it."""
    fixed, values = job.avals()
    jaxpr = jax.make_jaxpr(lambda fixed, terms: total(terms))(fixed, values[0][:1] * len(hops))
    return _Job(jaxpr, tuple(_Read(((axis, -step),)) for axis, step in hops), (kind,), "gather_cotangents")


def _replaced(values: Sequence[Any], numbers: Sequence[int], new: Sequence[Any]) -> list[Any]:
    by_number = dict(zip(numbers, new))
    return [by_number.get(number, value) for number, value in enumerate(values)]


def _jvp(arrays: Sequence[Array], tangents: Sequence[Any], *, job: _Job, **options: Any) -> tuple[Any, Any]:
    changes = [tangent for tangent in tangents if type(tangent) is not ad.Zero]
    tangent_job = _tangent_job(job, tuple(type(tangent) is not ad.Zero for tangent in tangents))
    return _nodewise.bind(*arrays, job=job, **options), _nodewise.bind(*arrays, *changes, job=tangent_job, **options)


def _transpose(cotangents: Sequence[Any], *arrays: Any, job: _Job, **options: Any) -> list[Any]:
    def kind_of(array: Any) -> Kind | None:
        if not ad.is_undefined_primal(array):
            return None
        return "source" if array.aval.ndim == 1 else "each" if array.aval.shape[0] == count else "shared"

    count = max((x.aval if ad.is_undefined_primal(x) else x).shape[0] for x in arrays)
    kinds = tuple(map(kind_of, arrays))
    known = [array for array, kind in zip(arrays, kinds) if not kind]
    cotangents = [ad.instantiate_zeros(x) for x in cotangents]
    by_hop = iter(_nodewise.bind(*known, *cotangents, job=_transposed_job(job, kinds), **options))

    def gathered(read: _Read, kind: Kind) -> Array:
        terms = [next(by_hop) for _ in read.hops]
        if read.hops == (CENTRE,):
            return terms[0]
        return _nodewise.bind(*terms, job=_gathering_job(job, read.hops, kind), **options)[0]

    return [kind and gathered(read, kind) for read, kind in zip(job.reads, kinds)]


def _batched(arrays: Sequence[Array], axes: Sequence[int | None], **options: Any) -> tuple[Any, list[int]]:
    """One member at a time, so that none of the volumes that they share is copied."""
    chosen = [number for number, axis in enumerate(axes) if axis is not None]
    members = [jnp.moveaxis(arrays[number], axes[number] or 0, 0) for number in chosen]
    results = lax.map(lambda member: _nodewise.bind(*_replaced(arrays, chosen, member), **options), members)
    return results, [0] * len(results)


_nodewise = Primitive("jaxsolvers_nodewise")
_nodewise.multiple_results = True
_nodewise.def_abstract_eval(_results)
_nodewise.def_impl(jax.jit(_launch, static_argnames=("job", "engine", "geometry")))
mlir.register_lowering(_nodewise, mlir.lower_fun(_launch))
ad.primitive_jvps[_nodewise] = _jvp
ad.primitive_transposes[_nodewise] = _transpose
batching.primitive_batchers[_nodewise] = _batched
