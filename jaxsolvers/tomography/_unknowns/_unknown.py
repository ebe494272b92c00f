"""What a kind of parameter must provide."""

import abc
import dataclasses
import math
from typing import Any

import numpy as np
from jax.tree_util import Partial

Values = dict[str, Any]  # From the names of blocks to their parameters.


@dataclasses.dataclass(frozen=True, eq=False)
class Block:
    """Parameters that share a Gaussian prior about zero.

    Most blocks are fields, which any time may depend on. In a block of terms, such as the events' depths, each arrival
    depends on one parameter alone. Their Jacobian is sparse, so the fit eliminates them exactly.

    Attributes:
        name: Unique among an inversion's blocks.
        size: How many parameters it has.
        deviation: The prior's standard deviation, or a first guess at it.
        family: If not empty, the deviation is estimated. Those of one family lean on each other's estimates.
        widest: The limit of that estimate.
        owner: For terms, the parameter that each arrival depends on, or -1.
        is_delay: Whether each term simply adds to its arrivals' times.
        is_free: Whether there is no prior, so that `deviation` is only a typical size.
        is_assumed: Whether the fit leaves it at zero. The twin surveys still draw it, so it adds to the errors.
        limits: The least and the greatest value of each term.
        stride: The longest step for which times are about linear in a term.
    """

    name: str
    size: int
    deviation: float
    family: str = ""
    widest: float = math.inf
    owner: np.ndarray | None = None
    is_delay: bool = False
    is_free: bool = False
    is_assumed: bool = False
    limits: tuple[Any, Any] = (-math.inf, math.inf)
    stride: float = math.inf


class Unknown(abc.ABC):
    """One kind of parameter."""

    blocks: list[Block]
    change: Partial  # From the values of all blocks and an `Earth`, to that Earth with this unknown's change.

    def start(self) -> Values:
        """Of the blocks whose fit does not start from zero."""
        return {}

    def noise(self, values: Values) -> np.ndarray | float:
        """Per arrival, what it adds to the time that is not to be reported as a prediction."""
        return 0.0
