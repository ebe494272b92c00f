"""The depth of each interface, and the speed of each layer against the smooth rock. They turn that rock into strata."""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from ... import inverse
from ...grid import Grid
from .._domain._domain import Domain
from .._earth import Earth
from .._options import Options
from .._strata._layering import Layering
from .._strata._strata import Strata
from ._unknown import Block, Unknown, Values

_WIDTHS = {"small": 2.5, "medium": 6, "large": 16}  # In cells.
# Deviations of logarithms: of the mean, and a first guess and a limit for those that are estimated.
# The start was fitted to the same picks, so they cannot tell how well it knows the means.
_OF_DEPTH, _OF_SPEED = (0.2, 0.06, 0.7), (0.1, 0.01, 0.2)
_RISE_ABOVE, _RISE_BELOW = "rise above the interfaces", "rise below the interfaces"
_SOFTNESS = 0.03  # Of its depth. An interface begins to give way when it comes this near to the one above.


class Interfaces(Unknown):
    def __init__(self, domain: Domain, layering: Layering, options: Options, *, of_first_arrivals: bool) -> None:
        """Layers that only first arrivals see have little variation within them, but for their own maps of speed."""
        columns = Grid(layering.surface.shape)
        priors = {size: inverse.GaussianPrior(columns, [width]) for size, width in _WIDTHS.items()}

        def blocks(quantity: str, sizes: list[str], mean: float, guess: float, widest: float) -> list[Block]:
            family, guess = quantity if options.smoothing is None else "", guess / math.sqrt(options.smoothing or 1)
            maps = (Block(f"{quantity}: {x}", math.prod(_shape(priors[x])), guess, family, widest) for x in sizes)
            return [Block(f"{quantity}: mean", 1, mean), *maps]

        names = tuple(layering.variable(number) for number in range(len(layering.interfaces)))
        self.blocks = [block for name in names for block in blocks(name, list(_WIDTHS), *_OF_DEPTH)]
        has_top_layer = of_first_arrivals and bool(names)
        for layer in range(0 if has_top_layer else 1, len(names) + 1):
            for wave in domain.velocities:
                self.blocks += blocks(_speed_name(wave, layer), ["medium", "large"], *_OF_SPEED)
        if has_top_layer:
            # Direct waves keep to the top of the soil, so they hardly show how much faster its bottom is.
            self.blocks += [Block(_RISE_ABOVE, 1, 0.08, is_assumed=True), Block(_RISE_BELOW, 1, 0.15)]

        rows = domain.frame.down * domain.grid.axes[domain.frame.vertical]
        starts = tuple((each.datum, each.depth, each.jump) for each in layering.interfaces)
        start = _Start(
            priors, starts, layering.surface, np.sort(rows)[-2], _without_rock(domain, layering, options), names
        )
        self.change = Partial(_change, jax.device_put(start))


class _Start(eqx.Module):
    priors: dict[str, Any]
    interfaces: tuple[tuple[Any, Any, Any], ...]  # The datum, the depth below it and the jump.
    surface: Any
    floor: Any  # No interface goes deeper.
    strata: Strata
    names: tuple[str, ...] = eqx.field(static=True)

    def field(self, quantity: str, values: Values) -> Any:
        total = values.get(f"{quantity}: mean", 0.0)
        for size, prior in self.priors.items():
            if (noise := values.get(f"{quantity}: {size}")) is not None:
                total += prior.field([noise.reshape(_shape(prior))])
        return total


def _shape(prior: Any) -> tuple[int, ...]:
    return jax.eval_shape(type(prior).zeros, prior)[0].shape


def _speed_name(wave: str, layer: int) -> str:
    return f"{wave} speed of layer {layer + 1}"


def _without_rock(domain: Domain, layering: Layering, options: Options) -> Strata:
    frame = domain.frame
    rows = np.pad(frame.down * domain.grid.axes[frame.vertical], 1, "reflect", reflect_type="odd")
    faces = (rows[1:] + rows[:-1]) / 2
    along = [-1 if axis == frame.vertical else 1 for axis in range(domain.grid.ndim)]
    top, bottom = (pick(faces[1:], faces[:-1]).reshape(along) for pick in (np.minimum, np.maximum))
    water: Any = None
    if layering.in_water is not None:
        water = np.clip((layering.surface - top) / (bottom - top), 0, 1) * (layering.surface > 0)
    fastest = options.bounds[1] if options.bounds else domain.defaults.fastest
    return Strata({}, (), {}, (top, bottom), np.array(1 / fastest), water, np.array(layering.in_water or 0.0))  # type: ignore[arg-type]


def _change(start: _Start, values: Values, earth: Earth) -> Earth:
    fixed, depths = start.strata, _depths(start, values)
    rise: Any = 0.0
    if _RISE_ABOVE in values:
        _, first, _ = start.interfaces[0]
        _, last, _ = start.interfaces[-1]
        rows = (fixed.edges[0] + fixed.edges[1]) / 2
        rise = values[_RISE_ABOVE] * jnp.clip((rows - start.surface) / first, 0, 1)
        rise += values[_RISE_BELOW] * jnp.log1p(jnp.maximum(rows - depths[-1], 0) / last)
    background, jumps = {}, {}
    for wave, slowness in earth.slowness.items():
        speeds = [start.field(_speed_name(wave, layer), values) for layer in range(len(depths) + 1)]
        is_ground = slowness < jnp.inf
        background[wave] = jnp.where(is_ground, jnp.where(is_ground, slowness, 1) * jnp.exp(-speeds[0] - rise), jnp.inf)
        jumps[wave] = tuple(
            jump + below - above for (*_, jump), above, below in zip(start.interfaces, speeds, speeds[1:])
        )
    strata = Strata(background, depths, jumps, fixed.edges, fixed.least, fixed.water, fixed.in_water)
    return earth._replace(slowness={wave: strata.whole(wave) for wave in background}, strata=strata)


def _depths(start: _Start, values: Values) -> tuple[Array, ...]:
    """Interfaces may touch, but never cross each other, the surface or the floor."""
    depths: list[Array] = []
    for name, (datum, below_datum, _) in zip(start.names, start.interfaces):
        above, margin = depths[-1] if depths else start.surface, _SOFTNESS * below_datum
        depth = datum + below_datum * jnp.exp(start.field(name, values))
        depth = start.floor - margin * jax.nn.softplus((start.floor - depth) / margin)
        depths.append(jnp.minimum(above + margin * jax.nn.softplus((depth - above) / margin), start.floor))
    return tuple(depths)
