"""The linearised equations of only those nodes that some picks depend on, for a CPU that will solve them many times.

A survey's rays fill a small part of each source's volume. Those nodes are listed once, each after its upwind
neighbours. A derivative then runs down the list, and its transpose runs back up it. Neighbours may depend on each
other, so both are repeated until they settle.

The lists have room for every node, but memory that is never touched costs nothing.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import linear_call

from ..._kernels import Buffer, Lanes, launch, loop
from .._stencil._upwind import total
from .._tiles._tiling import strides

_UNSEEN, _ON_STACK = np.int32(-1), np.int32(-2)
_MOST_PASSES = 10_000
_SOURCES_PER_SUM = 4  # They add to one volume in turn, so that the sum is the same on any number of cores.


class _Lists(NamedTuple):
    """Arrays with a row for each source, of which the first `length` entries are filled."""

    length: Any
    node: Any  # Its flat index in the grid.
    upwind: Sequence[Any]  # Per axis, its neighbour's place in the list,
    weights: Sequence[Any]  # and its derivative by that neighbour.
    partials: Sequence[Any]  # Its derivatives by each part of the medium and the source that varies.

    def of_source(self, source: Array, size: Array) -> "_Lists":
        rows = jax.tree.map(lambda column: column.after(source * size), self)
        return rows._replace(length=self.length.after(source))


class _Reads(NamedTuple):
    """What the picks read, in the order of their sources."""

    starts: Any  # Per source, its first entry; and then their number.
    places: Any


def changes_at(
    member: Array,
    nodes: Array,
    weights: Sequence[Array],
    partials: Sequence[Array],
    changes: Sequence[Array],
    tolerance: float,
) -> Array:
    """The change of tau at flat `nodes` of shape `(picks, corners)`, in the volumes of the picks' sources `member`.

    It is linear in the `changes`, which are each a volume for all sources or a number for each. The `weights` and
    `partials` are the volumes that `linearised` gives. NaN marks a source whose passes did not settle.
    """
    count, corners, dtype = len(weights[0]), nodes.shape[1], weights[0].dtype
    size, is_volume = math.prod(weights[0].shape[1:]), [change.ndim > 1 for change in changes]
    order = jnp.argsort(member)
    starts = corners * jnp.searchsorted(member[order], jnp.arange(count + 1)).astype(np.int32)
    lists, places = _listed(weights, partials, _Reads(starts, nodes[order]))
    places = places[member[:, None], nodes]
    per_node, limit = jax.ShapeDtypeStruct((count, size), dtype), dtype.type(tolerance)

    def outward(known: Any, changes: Sequence[Array]) -> Array:
        lists, member, places, _, _ = known
        inputs = lists, size, limit, *_by_kind(changes, is_volume)
        _, tau = launch(_outward, inputs, (per_node, per_node), programs=count, name="outward", lanes=1)
        return tau[member[:, None], places]

    def back(known: Any, cotangents: Array) -> list[Array]:
        lists, _, places, order, starts = known
        groups = -(-count // _SOURCES_PER_SUM)
        sums = [jnp.zeros((groups, size) if volume else count, dtype) for volume in is_volume]
        inputs = lists, size, limit, count, _Reads(starts, places[order]), cotangents[order]
        outputs = per_node, per_node, *_by_kind(sums, is_volume)
        *_, volumes, numbers = launch(_back, inputs, outputs, programs=groups, name="back", lanes=1)
        return [x if y is None else y.sum(0).reshape(shape) for x, y, shape in zip(numbers, volumes, shapes)]

    shapes = [change.shape for change in changes]
    return linear_call(outward, back, (lists, member, places, order, starts), list(changes))


def _by_kind(arrays: Sequence[Array], is_volume: Sequence[bool]) -> tuple[list[Array | None], list[Array | None]]:
    """The volumes, with None in place of the others; and the others."""
    volumes = [x if volume else None for x, volume in zip(arrays, is_volume)]
    return volumes, [None if volume else x for x, volume in zip(arrays, is_volume)]


def _listed(weights: Sequence[Array], partials: Sequence[Array], reads: _Reads) -> tuple[_Lists, Array]:
    """The lists, and each node's place in its own."""
    count, *shape = weights[0].shape
    size = math.prod(shape)
    integers, floats = (jax.ShapeDtypeStruct((count, size), dtype) for dtype in (np.int32, weights[0].dtype))
    columns = [integers] * len(weights), [floats] * len(weights), [floats] * len(partials)
    empty = _Lists(jax.ShapeDtypeStruct((count,), np.int32), integers, *columns)
    inputs = list(weights), list(partials), strides(tuple(shape)), size, reads
    outputs = empty, jnp.full((count, size), _UNSEEN), integers
    return launch(_list_nodes, inputs, outputs, programs=count, name="list_upwind_nodes", lanes=1)[:2]


def _list_nodes(lanes: Lanes, inputs: Any, outputs: tuple[_Lists, Buffer, Buffer]) -> None:
    """A depth-first search upwind, from each node that is read."""
    *volumes, hops, size, reads = inputs
    weights, partials, places, stack = jax.tree.map(lambda x: x.after(lanes.program * size), (*volumes, *outputs[1:]))
    lists = outputs[0].of_source(lanes.program, size)

    def upwind_of(node: Array) -> list[tuple[Array, Array]]:
        """Per axis, the neighbour and its weight. A node with none has itself."""
        found = []
        for volume, hop in zip(weights, hops):
            weight = lanes.load(volume, node)
            neighbour = node + jnp.where(weight > 0, -hop, 0) + jnp.where(weight < 0, hop, 0)
            found.append((jnp.clip(neighbour, 0, size - 1), jnp.abs(weight)))
        return found

    def visit_top(now: tuple[Array, Array]) -> tuple[Array, Array]:
        depth, length = now
        node = unseen = lanes.load(stack, depth - 1)
        for neighbour, _ in upwind_of(node):
            unseen = jnp.where(lanes.load(places, neighbour) == _UNSEEN, neighbour, unseen)
        is_done = unseen == node
        lanes.store(places, unseen, jnp.where(is_done, length, _ON_STACK))
        lanes.store(stack, depth, unseen, ~is_done)
        lanes.store(lists.node, length, node, is_done)
        return jnp.where(is_done, depth - 1, depth + 1), length + is_done.astype(np.int32)

    first, last = (lanes.load(reads.starts, lanes.program + k) for k in (0, 1))

    def search_from(read: Array, length: Array) -> Array:
        node = lanes.load(reads.places, first + read)
        is_new = lanes.load(places, node) == _UNSEEN
        lanes.store(places, node, _ON_STACK, is_new)
        lanes.store(stack, 0, node)
        return lax.while_loop(lambda now: now[0] > 0, visit_top, (is_new.astype(np.int32), length))[1]

    def fill(place: Array, _: None) -> None:
        node = lanes.load(lists.node, place)
        for (neighbour, weight), upwind, column in zip(upwind_of(node), lists.upwind, lists.weights):
            lanes.store(upwind, place, lanes.load(places, neighbour))
            lanes.store(column, place, weight)
        for volume, column in zip(partials, lists.partials):
            lanes.store(column, place, lanes.load(volume, node))

    length = loop(last - first, search_from, jnp.int32(0))
    lanes.store(lists.length, 0, length)
    loop(length, fill, None)


def _until_settled(one_pass: Any, tolerance: Array) -> Array:
    """A pass returns the size of what it changed. The result is 0 if that fell far enough, and else NaN."""
    first = one_pass()

    def is_moving(now: tuple[Array, Array]) -> Array:
        return (now[1] > tolerance * first) & (now[0] < _MOST_PASSES)

    _, last = lax.while_loop(is_moving, lambda now: (now[0] + 1, one_pass()), (jnp.int32(1), first))
    return jnp.where(last <= tolerance * first, 0 * first, np.nan)


def _outward(lanes: Lanes, inputs: Any, outputs: tuple[Buffer, Buffer]) -> None:
    lists, size, tolerance, volumes, numbers = inputs
    source, lists = lanes.program, lists.of_source(lanes.program, size)
    (right_side, tau), length = (x.after(source * size) for x in outputs), lanes.load(lists.length, 0)

    def set_up(place: Array, _: None) -> None:
        node = lanes.load(lists.node, place)
        changes = (lanes.load(x, source) if y is None else lanes.load(y, node) for x, y in zip(numbers, volumes))
        lanes.store(
            right_side, place, total(lanes.load(x, place) * change for x, change in zip(lists.partials, changes))
        )
        lanes.store(tau, place, 0)

    def update(place: Array, moved: Array) -> Array:
        new = lanes.load(right_side, place)
        for upwind, weights in zip(lists.upwind, lists.weights):
            new += lanes.load(weights, place) * lanes.load(tau, lanes.load(upwind, place))
        moved += jnp.abs(new - lanes.load(tau, place))
        lanes.store(tau, place, new)
        return moved

    loop(length, set_up, None)
    verdict = _until_settled(lambda: loop(length, update, jnp.zeros((), tau.dtype)), tolerance)
    loop(jnp.where(verdict == 0, 0, length), lambda place, _: lanes.store(tau, place, verdict), None)


def _back(lanes: Lanes, inputs: Any, outputs: Any) -> None:
    all_lists, size, tolerance, count, reads, cotangents = inputs
    # What has reached each node in all, and the part that it has yet to pass upwind.
    adjoint, pending, volumes = jax.tree.map(lambda x: x.after(lanes.program * size), outputs[:3])
    first_source = lanes.program * _SOURCES_PER_SUM

    def add(buffer: Buffer, index: Array, amount: Array) -> None:
        lanes.store(buffer, index, lanes.load(buffer, index) + amount)

    def of_source(number: Array, _: None) -> None:
        source = first_source + number
        lists = all_lists.of_source(source, size)
        length, (first, last) = lanes.load(lists.length, 0), (lanes.load(reads.starts, source + k) for k in (0, 1))

        def clear(place: Array, _: None) -> None:
            lanes.store(adjoint, place, 0)
            lanes.store(pending, place, 0)

        def inject(read: Array, _: None) -> None:
            add(pending, lanes.load(reads.places, first + read), lanes.load(cotangents, first + read))

        def pass_upwind(from_end: Array, moved: Array) -> Array:
            place = length - 1 - from_end
            amount = lanes.load(pending, place)
            lanes.store(pending, place, 0)
            add(adjoint, place, amount)
            for upwind, weights in zip(lists.upwind, lists.weights):
                add(pending, lanes.load(upwind, place), lanes.load(weights, place) * amount)
            return moved + jnp.abs(amount)

        def collect(place: Array, _: None) -> None:
            node, amount = lanes.load(lists.node, place), lanes.load(adjoint, place) + verdict
            for partials, volume, numbers in zip(lists.partials, volumes, outputs[3]):
                add(*((numbers, source) if volume is None else (volume, node)), lanes.load(partials, place) * amount)

        loop(length, clear, None)
        loop(last - first, inject, None)
        verdict = _until_settled(lambda: loop(length, pass_upwind, jnp.zeros((), adjoint.dtype)), tolerance)
        loop(length, collect, None)

    loop(jnp.minimum(_SOURCES_PER_SUM, count - first_source), of_source, None)
