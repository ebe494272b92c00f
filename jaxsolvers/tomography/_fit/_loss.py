"""The loss: a robust misfit of the picks, and the priors."""

import dataclasses
from typing import Any

import numpy as np

_CORNER = 1.5  # In standard errors: where the misfit turns from quadratic to linear.
_WILD = 8.0  # The misfit beyond which it grows only as a logarithm, so that a wild pick's pull fades to nothing.


def misfit(residual: Any, numpy: Any = np) -> Any:
    """Of residuals in standard errors. `numpy` may be JAX's."""
    pseudo_huber = residual**2 / (1 + numpy.sqrt(1 + (residual / _CORNER) ** 2))
    return _WILD * numpy.log1p(pseudo_huber / _WILD)


def robust_weight(residual: np.ndarray) -> np.ndarray:
    """The misfit's slope over the residual, with which least squares minimise it."""
    return np.exp(-misfit(residual) / _WILD) / np.hypot(1, residual / _CORNER)


@dataclasses.dataclass(frozen=True, eq=False)
class Loss:
    error: np.ndarray  # These two are per pick.
    weight: np.ndarray  # 0 for those that are kept out.
    deviation: np.ndarray  # These two are per parameter.
    is_free: np.ndarray

    def __call__(self, parameters: np.ndarray, residual: np.ndarray) -> float:
        prior = np.sum((parameters / self.deviation)[~self.is_free] ** 2) / 2
        return float(np.sum(self.weight * misfit(residual / self.error)) + prior)

    def precision(self, residual: np.ndarray) -> np.ndarray:
        """Each pick's weight in the linearised problem."""
        return self.weight * robust_weight(residual / self.error) / self.error**2

    def pull(self, parameters: np.ndarray) -> np.ndarray:
        """The gradient of the priors."""
        return np.where(self.is_free, 0, parameters / self.deviation**2)
