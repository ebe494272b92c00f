"""The linearised problem, as least squares in units of the picks' errors and the priors' deviations.

Terms are eliminated by a sparse factorisation, so a hypocentre never trades off against the rock for want of
iterations. The fields are found in a Krylov subspace that all right-hand sides share and extend, kept orthogonal so
that rounding is not magnified.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ._loss import Loss
from ._objective import Linearised

_FREE = 1e3  # A term with no prior is damped towards its present value, with this many times its typical size.
_HELD = 1e-3
_BYTES_FOR_BASIS = 2**30
_SETTLED = 1e-3  # Of what a right-hand side has gained so far.
_WINDOW = 4


class LinearProblem:
    """Minimise |J step - data|² + |step - prior|². A right-hand side holds the data, and then the prior."""

    def __init__(self, point: Linearised, loss: Loss, held: np.ndarray | bool = False) -> None:
        """The `held` terms barely move."""
        self.point, self.loss, self.is_term = point, loss, point.objective.is_term
        self.root_precision = np.sqrt(loss.precision(point.residual))
        self.picks = len(self.root_precision)
        self.scale = loss.deviation * np.where(loss.is_free, _FREE, 1) * np.where(held, _HELD, 1)
        self.terms = sparse.csr_array(point.of_terms * self.root_precision[:, None] * self.scale[self.is_term])
        self._factors = None
        if self.is_term.any():
            normal = sparse.csc_array(self.terms.T @ self.terms + sparse.eye_array(self.terms.shape[1]))
            self._factors = splu(normal, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})

    def for_step(self) -> np.ndarray:
        """The right-hand side whose solution is the Gauss-Newton step."""
        prior = -self.loss.pull(self.point.parameters) * self.scale
        return np.concatenate([self.root_precision * self.point.residual, prior])

    def data_of(self, step: np.ndarray, with_fields: bool) -> np.ndarray:
        """What a step does to the picks, in their errors."""
        if with_fields:
            return self.root_precision * self.point.times(step * self.scale)
        return self.terms @ step[self.is_term]

    def solve(self, sides: list[np.ndarray], steps: int, watch: Callable[[], None]) -> list[np.ndarray]:
        """What is left of each side after at most so many Krylov steps. The solution is what its prior has lost."""
        left = [self._without_terms(side) for side in sides]
        if self.is_term.all() or not steps:
            return left
        room = min(steps * len(sides), max(_BYTES_FOR_BASIS // (4 * len(left[0])), 8))
        basis, count = np.zeros((room, len(left[0])), np.float32), 0
        gains: list[list[float]] = [[] for _ in sides]
        for _ in range(steps):
            for k, gained in enumerate(gains):
                if len(gained) > _WINDOW and sum(gained[-_WINDOW:]) < _SETTLED * min(sum(gained), left[k] @ left[k]):
                    continue
                image, known = self._descent(left[k]), basis[:count]
                size = np.linalg.norm(image)
                image -= (known @ image.astype(np.float32)) @ known
                if not np.linalg.norm(image) > 1e-6 * size:
                    gained.append(0)
                    continue
                image /= np.linalg.norm(image)
                basis[count % room], count = image, count + 1
                gained.append((image @ left[k]) ** 2)
                for side in left:
                    side -= (image @ side) * image
            watch()
        return left

    def _descent(self, left: np.ndarray) -> np.ndarray:
        """The data and prior of the fields' steepest descent, with the terms following."""
        gradient = self.scale * self.point.gradient(self.root_precision * left[: self.picks]) + left[self.picks :]
        step = np.where(self.is_term, 0, gradient)
        step /= np.abs(step).max() or 1
        return self._without_terms(np.concatenate([self.data_of(step, True), step]))

    def _without_terms(self, side: np.ndarray) -> np.ndarray:
        data, prior = side[: self.picks], side[self.picks :].copy()
        if self._factors is None:
            return side.copy()
        step = self._factors.solve(self.terms.T @ data + prior[self.is_term])
        prior[self.is_term] -= step
        return np.concatenate([data - self.terms @ step, prior])
