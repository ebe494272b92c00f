"""How a job is run: the engine, its tiles, and the sharing of sources between batches and devices."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import PartitionSpec

from ..._arguments import one_of
from ..._backend import Backend, Engine, choose_engine
from ..._devices import SOURCES, checked_devices, source_mesh
from ..._loops import rematerialised
from .._inputs import AnyGrid
from .._metrics._geometry import geometry_of
from .._metrics._tensor import Tensor
from .._stencil._medium import Medium, Source
from .._tiles._kernel import KernelEngine
from .._tiles._lane_tiles import LaneTiles
from .._tiles._tiling import Relaxed, Tiling
from .._tiles._warp_tile import WarpTiles
from .._tiles._xla import XlaEngine
from ._fixed_point import Scheme, fixed_point
from ._second_order import second_order

# By the number of axes: the lattice of a warp's lanes, and how many nodes each lane holds along the first axis.
_WARP_LAYOUTS = {2: WarpTiles((2, 16), 4), 3: WarpTiles((1, 4, 8), 4)}
_FOR_A_TENSOR = WarpTiles((2, 4, 4), 2)  # Its nodes need twice the registers.
_QUICK_TO_COMPILE = WarpTiles((4, 8), 2)  # A small section takes longer to compile than to solve.
# Nodes, summed over sources, that one device works on at a time. A gradient holds about 10 numbers for each,
# and three times as many at second order.
NODES_FOR_VOLUMES = 2**27
_NODES_FOR_PICKS = {"cpu": 2**24, "other": 2**26}
_WIDTH_FOR_ORDER = {"native": 8, "pallas": 1000, "xla": 1000}
_CPU_TILES = {2: (8, 8), 3: (4, 4, 4)}


@dataclasses.dataclass(frozen=True)
class Plan:
    """The static part of a call."""

    grid: AnyGrid
    order: int
    engine: Engine
    devices: tuple[jax.Device, ...] | None

    @staticmethod
    def of(grid: AnyGrid, order: int, backend: Backend, devices: Sequence[jax.Device] | None) -> "Plan":
        one_of("order", order, (1, 2))
        engine = choose_engine(backend, devices, on_cpu="native")
        return Plan(grid, order, engine, None if devices is None else checked_devices(devices))

    @property
    def engine_for_results(self) -> Engine:
        """Only plain JAX can be given volumes that are spread over devices."""
        return self.engine if self.devices is None else "xla"

    @property
    def nodes_for_picks(self) -> int:
        return _NODES_FOR_PICKS.get(jax.default_backend(), _NODES_FOR_PICKS["other"]) // self.order

    def solve_all(self, medium: Medium, source: Source) -> Relaxed:
        """Solve for any number of sources."""

        def job(medium: Medium, numbers: Array, batch: Source) -> tuple[Relaxed, None]:
            return self.solve(medium, batch, len(numbers)), None

        if self.devices is None and len(source.slowness) * self.grid.size <= NODES_FOR_VOLUMES:
            return self.solve(medium, source, len(source.slowness))
        return self.over_sources(job, medium, source, NODES_FOR_VOLUMES)[0]

    def solve(self, medium: Medium, source: Source | None, count: int) -> Relaxed:
        """Solve for one batch of sources on one device."""
        scheme = self.scheme(medium, count)
        return fixed_point(scheme, medium, source, None) if self.order == 1 else second_order(scheme, medium, source)

    def scheme(self, medium: Medium, count: int) -> Scheme:
        tolerance = 1e-5 if medium.slowness.dtype == jnp.float32 else 1e-13
        engine = self._tile_engine(count, isinstance(medium.anisotropy, Tensor))
        # Ordering the tiles saves up to half of the visits but may double the levels, so it needs wide levels to pay.
        width = count * engine.tiling.per_source / sum(engine.tiling.counts)
        ordered = width > _WIDTH_FOR_ORDER[self.engine]
        shortcut = self.engine != "xla" and (self.grid.ndim == 3 or self.grid.size >= 2**16)
        return Scheme(geometry_of(self.grid), engine, tolerance, ordered, shortcut=shortcut)

    def _tile_engine(self, count: int, is_tilted: bool) -> KernelEngine | XlaEngine:
        shape = self.grid.shape
        if self.engine == "native":
            return KernelEngine(Tiling.of(shape, _CPU_TILES[len(shape)]), LaneTiles())
        if self.engine == "pallas":
            small_section = len(shape) == 2 and self.grid.size < 2**18
            layout = _QUICK_TO_COMPILE if small_section else _WARP_LAYOUTS[len(shape)]
            layout = _FOR_A_TENSOR if is_tilted and len(shape) == 3 else layout
            return KernelEngine(Tiling.of(shape, layout.tile), layout)
        tiling = Tiling.of(shape, (4,) * len(shape))
        if jax.default_backend() != "cpu":
            return XlaEngine(tiling, chunk=min(count * tiling.per_source, 8192))
        return XlaEngine(tiling, chunk=32 if len(shape) == 3 else 64)

    def over_sources(
        self, job: Callable[..., tuple[Any, Any]], shared: Any, sources: Any, most_nodes: int, *, small: bool = False
    ) -> tuple[Any, Any]:
        """Run `job(shared, numbers, batch of sources)` on all sources, with about `most_nodes` in memory at a time.

        The job returns a pytree with a row per source, and a pytree to be summed over the batches. Sources that
        only fill up the last batch repeat the last real one, and have numbers past the end. Every device gets
        the sums, and the rows too if they are `small`.
        """
        count = len(jax.tree.leaves(sources)[0])
        teams = len(self.devices or [None])
        batches = -(-count // (teams * max(most_nodes // self.grid.size, 1)))
        size = -(-count // (teams * batches))
        numbers = jnp.arange(teams * batches * size, dtype=jnp.int32).reshape(teams * batches, size)
        work = numbers, jax.tree.map(lambda x: x[jnp.minimum(numbers, count - 1)], sources)

        def on_one_device(shared: Any, work: Any) -> tuple[Any, Any]:
            first = jax.tree.map(lambda x: x[0], work)
            if batches == 1:
                return jax.tree.map(lambda x: x[None], job(shared, *first))

            # The gradient solves each batch again, instead of keeping every batch's volumes.
            def step(sums: Any, batch: Any) -> tuple[Any, Any]:
                rows, terms = rematerialised(job)(shared, *batch)
                return jax.tree.map(jnp.add, sums, terms), rows

            sums, rows = lax.scan(step, jax.tree.map(jnp.zeros_like, jax.eval_shape(job, shared, *first)[1]), work)
            return rows, jax.tree.map(lambda x: x[None], sums)

        run: Callable[..., Any] = on_one_device
        if self.devices is not None:
            mesh = source_mesh(self.devices)
            split = PartitionSpec(SOURCES)
            whole = PartitionSpec()

            def on_each_device(shared: Any, work: Any) -> tuple[Any, Any]:
                rows, sums = on_one_device(shared, work)
                return lax.all_gather(rows, SOURCES, tiled=True) if small else rows, lax.psum(sums, SOURCES)

            specs: dict[str, Any] = {"in_specs": (whole, split), "out_specs": (whole if small else split, whole)}
            run = jax.shard_map(on_each_device, mesh=mesh, check_vma=False, **specs)
        rows, sums = run(shared, work)

        def unstack(x: Array) -> Array:
            return x.reshape(numbers.size, *x.shape[2:])[:count]

        return jax.tree.map(unstack, rows), jax.tree.map(lambda x: x.sum(0, dtype=x.dtype), sums)
