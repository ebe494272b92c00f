"""Some unknowns and some data sets: predicted times as a function of one vector of parameters, and its derivatives."""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial
from scipy import sparse

from ..._interrupt import awaited
from ..._status import Status
from .._data._data_set import DataSet
from .._data._survey import Survey
from .._earth import Earth
from .._processes import Devices, agreed, placed
from .._unknowns._unknown import Block, Unknown, Values
from ._elimination import elimination_order


class Forward(eqx.Module):
    """The part that runs on the devices."""

    start: Earth
    changes: tuple[Partial, ...]
    data: tuple[DataSet, ...]
    arrivals: Array
    sizes: tuple[tuple[str, int], ...] = eqx.field(static=True)  # Of the blocks, in order.
    devices: Devices = eqx.field(static=True)

    def earth(self, parameters: Array) -> Earth:
        names, sizes = zip(*self.sizes)
        values = dict(zip(names, jnp.split(parameters, np.cumsum(sizes)[:-1])))
        return functools.reduce(lambda earth, change: change(values, earth), self.changes, self.start)

    def times(self, parameters: Array) -> tuple[Array, Status]:
        """Per arrival, with its delays."""
        earth, (wave, source, receiver) = self.earth(agreed(parameters, self.devices)), self.arrivals.T
        times, statuses = zip(*(data.travel_times(earth) for data in self.data))
        delays = earth.origin_delays[source] + earth.station_delays[wave, receiver] + earth.arrival_delays
        return agreed(jnp.concatenate(times) + delays, self.devices), functools.reduce(operator.and_, statuses)


@dataclasses.dataclass(frozen=True, eq=False)
class Objective:
    """Parameters are the blocks' values, end to end, in float64 on the host.

    The fit works on `rough` predictions, and corrects them once a round. Second-order times cost three times as much as
    first-order ones, and their limiters put kinks in the loss, among which rounding would choose.
    """

    survey: Survey
    unknowns: Sequence[Unknown]
    forward: Forward
    rough: Forward

    @staticmethod
    def of(
        survey: Survey, start: Earth, unknowns: Sequence[Unknown], data: Sequence[DataSet], devices: Devices
    ) -> "Objective":
        changes, arrivals = tuple(unknown.change for unknown in unknowns), survey.arrivals.astype(np.int32)
        sizes = tuple((block.name, block.size) for unknown in unknowns for block in unknown.blocks)
        forward = Forward(start, changes, tuple(data), arrivals, sizes, devices)  # type: ignore[arg-type]
        forward = placed(forward, devices)
        rough = tuple(each.roughly() for each in forward.data)
        is_same = all(map(operator.is_, rough, forward.data))
        return Objective(survey, unknowns, forward, forward if is_same else dataclasses.replace(forward, data=rough))

    @functools.cached_property
    def blocks(self) -> list[Block]:
        return [block for unknown in self.unknowns for block in unknown.blocks]

    @functools.cached_property
    def block_of(self) -> np.ndarray:
        """Each parameter's block."""
        return np.repeat(range(len(self.blocks)), [block.size for block in self.blocks])

    @functools.cached_property
    def slices(self) -> dict[str, slice]:
        ends = np.searchsorted(self.block_of, range(len(self.blocks) + 1))
        return {block.name: slice(*span) for block, span in zip(self.blocks, itertools.pairwise(ends))}

    @functools.cached_property
    def is_term(self) -> np.ndarray:
        return self.spread([block.owner is not None for block in self.blocks])

    @functools.cached_property
    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = (self.join({block.name: block.limits[k] for block in self.blocks}) for k in (0, 1))
        return low, high

    @functools.cached_property
    def elimination_order(self) -> np.ndarray:
        """Of the terms."""
        return elimination_order(self.columns_of_terms(lambda block: np.ones(len(self.survey.arrivals))))

    def columns_of_terms(self, slopes_of: Callable[[Block], np.ndarray]) -> sparse.csr_array:
        """With a row for each used pick, from each arrival's slope by its own term of a block."""
        columns = [sparse.csr_array((len(self.survey.arrivals), 0))]
        for block in self.blocks:
            if block.owner is not None:
                slopes, (rows,) = slopes_of(block), np.nonzero(block.owner >= 0)
                columns.append(sparse.csr_array((slopes[rows], (rows, block.owner[rows])), (len(slopes), block.size)))
        return self.survey.differences @ sparse.hstack(columns, "csr")

    def spread(self, per_block: Any) -> np.ndarray:
        """Per parameter."""
        return np.asarray(per_block)[self.block_of]

    def split(self, parameters: np.ndarray) -> Values:
        return {block.name: parameters[self.slices[block.name]] for block in self.blocks}

    def join(self, values: Values) -> np.ndarray:
        """Blocks that are not given are zero."""
        return np.concatenate([np.broadcast_to(values.get(b.name, 0.0), b.size) for b in self.blocks], dtype=float)

    def start(self) -> np.ndarray:
        return self.join({name: x for unknown in self.unknowns for name, x in unknown.start().items()})

    def earth(self, parameters: np.ndarray) -> Earth:
        return _earth(self.forward, self.on_device(parameters))

    def on_device(self, parameters: np.ndarray) -> Array:
        return placed(parameters, self.forward.devices)

    def predicted(self, parameters: np.ndarray) -> np.ndarray:
        """Per used pick. A solve that fails raises its error."""
        times, status = _predict(self.forward, self._without_delays(parameters))
        predicted = self._with_delays(times, parameters)
        if not np.isfinite(predicted).all():
            status.raise_if_failed()
        return predicted

    def linearised(self, parameters: np.ndarray) -> "Linearised":
        """The rough predictions, which are NaN if a solve fails."""
        times, jacobian = _linearise(self.rough, self._without_delays(parameters))
        return Linearised(self, parameters, self._with_delays(times, parameters), jacobian)

    def programs(self) -> Iterator[jax.stages.Lowered]:
        """Those that a fit will run, the slowest to compile first."""
        parameters = self.on_device(self.start())
        linearise = _linearise.trace(self.rough, parameters)
        yield linearise.lower()
        if self.rough is not self.forward:
            yield _predict.lower(self.forward, parameters)
        if self.forward.devices is None:  # Otherwise the Jacobian's place on them is not known until it has run.
            times, jacobian = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), linearise.out_info)
            if not self.is_term.all():
                yield _transposed.lower(jacobian, len(parameters), times)
            yield _applied.lower(jacobian, parameters)

    def _without_delays(self, parameters: np.ndarray) -> Array:
        """They may be far larger than the times, so they are added in float64."""
        return self.on_device(np.where(self.spread([block.is_delay for block in self.blocks]), 0, parameters))

    def _with_delays(self, times: Array, parameters: np.ndarray) -> np.ndarray:
        total = np.array(awaited(times), float)
        for block in self.blocks:
            if block.is_delay:
                total += np.append(parameters[self.slices[block.name]], 0)[block.owner]
        return self.survey.combine(total)


@dataclasses.dataclass(frozen=True, eq=False)
class Linearised:
    """The used picks' predicted times at some parameters, and the exact Jacobian of the rough ones."""

    objective: Objective
    parameters: np.ndarray
    predicted: np.ndarray
    _jacobian: Partial

    @property
    def residual(self) -> np.ndarray:
        return self.objective.survey.observed - self.predicted

    def times(self, step: np.ndarray) -> np.ndarray:
        """The Jacobian's product with a step."""
        return self.objective.survey.combine(self._arrivals(step))

    def gradient(self, per_pick: np.ndarray) -> np.ndarray:
        """Its transpose's product, by the adjoint."""
        objective = self.objective
        per_arrival = placed(objective.survey.differences.T @ per_pick, objective.forward.devices)
        return np.asarray(awaited(_transposed(self._jacobian, len(self.parameters), per_arrival)), float)

    @functools.cached_property
    def of_terms(self) -> sparse.csr_array:
        """Its columns for the terms."""
        objective = self.objective

        def slopes_of(block: Block) -> np.ndarray:
            if block.is_delay:
                return np.ones(len(objective.survey.arrivals))
            # Each arrival depends on one term, so moving them all together gives every slope.
            return self._arrivals(objective.join({block.name: 1}))

        return objective.columns_of_terms(slopes_of)

    def _arrivals(self, step: np.ndarray) -> np.ndarray:
        return np.asarray(awaited(_applied(self._jacobian, self.objective.on_device(step))), float)


@jax.jit
def _predict(forward: Forward, parameters: Array) -> tuple[Array, Status]:
    return forward.times(parameters)


_earth = jax.jit(Forward.earth)


@jax.jit
def _linearise(forward: Forward, parameters: Array) -> tuple[Array, Partial]:
    forward = dataclasses.replace(forward, data=tuple(each.for_steps() for each in forward.data))
    return jax.linearize(lambda x: forward.times(x)[0], parameters)  # type: ignore[return-value]


@jax.jit
def _applied(jacobian: Partial, step: Array) -> Array:
    return jacobian(step)


@functools.partial(jax.jit, static_argnums=1)
def _transposed(jacobian: Partial, size: int, per_arrival: Array) -> Array:
    return jax.linear_transpose(jacobian, jax.ShapeDtypeStruct((size,), per_arrival.dtype))(per_arrival)[0]
