"""The choice of smoothing from a ladder of trials, as a continuous function of their scores.

To pick the one best rung, or to stop at the first that fails a test, would let rounding choose between models that
differ by a tenth. So every rung gets a weight, which fades to nothing before the search can stop short of it.
"""

import dataclasses

import numpy as np

_FREER = 7.0  # A smoothing this many times weaker must lower the score by one tolerance to be as good.


@dataclasses.dataclass
class Rungs:
    """The trials so far. A score is a misfit of picks that were not fitted, and `tolerance` its relative error."""

    tolerance: float
    smoothings: list[float] = dataclasses.field(default_factory=list)
    costs: list[float] = dataclasses.field(default_factory=list)  # In halves of a tolerance.
    hopes: list[float] = dataclasses.field(default_factory=list)

    def add(self, smoothing: float, score: float, hope: float = 1.0) -> None:
        """`hope` is that of the rung from which this one was reached."""
        self.smoothings.append(smoothing)
        self.costs.append(2 * (np.log(score) / self.tolerance - np.log(smoothing) / np.log(_FREER)))
        self.hopes.append(hope)

    def hope(self, rung: int) -> float:
        """How far to count what lies beyond a rung: not at all if that is a tolerance worse than the best."""
        weights = self.weights
        behind = np.log(weights.max()) - np.log(max(weights[rung], 1e-300))
        return self.hopes[rung] * float(np.clip(2 - behind, 0, 1))

    @property
    def weights(self) -> np.ndarray:
        weights = np.array(self.hopes) * np.exp(min(self.costs) - np.array(self.costs))
        return weights / weights.sum()

    @property
    def smoothing(self) -> float:
        return float(np.exp(self.weights @ np.log(self.smoothings)))
