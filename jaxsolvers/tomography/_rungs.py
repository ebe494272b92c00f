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
    scores: list[float] = dataclasses.field(default_factory=list)
    hopes: list[float] = dataclasses.field(default_factory=list)

    def add(self, smoothing: float, score: float, hope: float = 1.0) -> None:
        """`hope` is that of the rung from which this one was reached."""
        self.smoothings.append(smoothing)
        self.scores.append(score)
        self.hopes.append(hope)

    @property
    def hope(self) -> float:
        """How far to count what lies beyond the last rung: not at all if that is a tolerance worse than the best."""
        weights = self.weights
        behind = np.log(weights.max()) - np.log(max(weights[-1], 1e-300))
        return self.hopes[-1] * float(np.clip(2 - behind, 0, 1))

    @property
    def hope_of_stiffer(self) -> float:
        """How far to count rungs above the first: not at all if a freer one has beaten it by a tolerance.

        They carry on from the first, so where fits stop short they gain by their further steps alone.
        """
        gain = np.log(self.scores[0] / min(self.scores)) / self.tolerance
        return float(np.clip(2 - 2 * gain, 0, 1))

    @property
    def weights(self) -> np.ndarray:
        costs = 2 * (np.log(self.scores) / self.tolerance - np.log(self.smoothings) / np.log(_FREER))
        weights = np.array(self.hopes) * np.exp(costs.min() - costs)
        return weights / weights.sum()

    @property
    def smoothing(self) -> float:
        return float(np.exp(self.weights @ np.log(self.smoothings)))
