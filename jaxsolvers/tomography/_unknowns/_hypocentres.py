"""How far each event lies from its stated place, as a length along each axis."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from .._data._survey import Survey
from .._domain._domain import Domain
from .._earth import Earth
from ._unknown import Block, Unknown, Values

_INSET = 1e-4  # Of the grid's side. On a face, rounding could put an event outside.


def block_name(axis: int) -> str:
    return f"hypocentres: axis {axis}"


class Hypocentres(Unknown):
    def __init__(self, survey: Survey, domain: Domain, start: np.ndarray) -> None:
        """`start` holds the events' places on the solver's grid."""
        frame, chart = domain.frame, domain.chart
        box = np.array([(x[0], x[-1]) for x in chart.grid.axes]).T
        box += _INSET * np.ptp(box, axis=0) * np.array([[1], [-1]])
        room, scales = box.copy(), chart.scales(start)
        if not domain.surface.is_surrounded:  # No event is above the highest sensor.
            highest = frame.depth(chart.forward(np.vstack(survey.places))).min()
            room[int(frame.down < 0), frame.vertical] = frame.down * highest
        low, high = (np.clip(room, *box)[:, None] - start) * scales
        if survey.terrain is not None:  # Nor is it above the ground over its stated place.
            cover = np.maximum(frame.depth(chart.back(start)) - survey.terrain(chart.back(start)), 0)
            upwards = (low if frame.down > 0 else high)[:, frame.vertical]
            np.clip(upwards, -cover, cover, out=upwards)
        distance = float(np.median(survey.body.distance))
        deviation = distance * max(2 * domain.misfit / domain.typical_time, 0.02)
        self.blocks = [
            Block(
                block_name(axis),
                len(start),
                deviation,
                "hypocentres",
                owner=np.where(survey.is_local, survey.arrivals[:, 1], -1),
                limits=(np.minimum(low[:, axis], 0), np.maximum(high[:, axis], 0)),
                stride=distance / 10,
            )
            for axis in range(len(frame.axes))
        ]
        self.change = Partial(_change, *jax.device_put((scales, box)))


def _change(scales: Array, box: Array, values: Values, earth: Earth) -> Earth:
    moved = earth.sources + jnp.stack([values[block_name(axis)] for axis in range(scales.shape[1])], -1) / scales
    # The fit keeps to the limits, but a user's optimiser need not. An event on a face keeps its slope.
    return earth._replace(sources=moved + jax.lax.stop_gradient(jnp.clip(moved, *box) - moved))
