"""The linearised problem, as least squares in units of the picks' errors and the priors' deviations.

Terms are eliminated by a sparse factorisation, so a hypocentre never trades off against the rock for want of
iterations. The fields are found in a Krylov subspace that all right-hand sides share and extend, kept orthogonal so
that rounding is not magnified.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from ._elimination import Factors, normal_matrix
from ._loss import Loss
from ._objective import Linearised

_FREE = 1e3  # A term with no prior is damped towards its present value, with this many times its typical size.
_HELD = 1e-3
_BYTES_FOR_BASIS = 2**30
_SETTLED = 1e-3  # Of what a right-hand side has gained so far.
_WINDOW = 4


class LinearProblem:
    """Minimise |J step - data|² + |step - prior|². A right-hand side holds the data, and then the prior."""

    def __init__(self, point: Linearised, loss: Loss, held: np.ndarray | bool = False, damping: float = 1) -> None:
        """The `held` terms barely move, and the fields' priors resist a step `damping` times as hard."""
        self.point, self.loss, self.is_term = point, loss, point.objective.is_term
        self.root_precision = np.sqrt(loss.precision(point.residual))
        self.picks = len(self.root_precision)
        held = held | point.objective.spread([block.is_assumed for block in point.objective.blocks])
        self.scale = loss.deviation * np.where(loss.is_free, _FREE, 1) * np.where(held, _HELD, 1)
        self.scale[~self.is_term] /= np.sqrt(damping)
        self.terms = sparse.csr_array(point.of_terms * self.root_precision[:, None] * self.scale[self.is_term])
        self.normal = normal_matrix(self.terms)
        self._factors = Factors(self.normal, point.objective.elimination_order)

    def terms_for(self, push: np.ndarray) -> np.ndarray:
        """The solution of the terms' normal equations."""
        return self._factors.solve(push)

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
        subspace = _Subspace(left, steps)
        gains: list[list[float]] = [[] for _ in sides]
        for _ in range(steps):
            for side, gained in zip(left, gains):
                if len(gained) <= _WINDOW or sum(gained[-_WINDOW:]) >= _SETTLED * min(sum(gained), side @ side):
                    before = side @ side
                    subspace.extend(self._descent(side))
                    gained.append(before - side @ side)
            watch()
        return left

    def solve_closely(
        self, sides: list[np.ndarray], tolerance: float, most_steps: int, watch: Callable[[], None]
    ) -> tuple[list[np.ndarray], bool]:
        """The same, until the last few steps gain under a `tolerance` of the solutions' squares; and whether they did.

        Those gains estimate what is still to be gained (Hestenes and Stiefel, 1952). For a twin survey, that share is
        the one by which its errors' variance is too large.
        """
        left = [self._without_terms(side) for side in sides]
        subspace, squares = _Subspace(left, most_steps), [sum(side @ side for side in left)]
        for _ in range(most_steps):
            for side in left:
                subspace.extend(self._descent(side))
            watch()
            squares.append(sum(side @ side for side in left))
            size = sum(np.sum(side[self.picks :][~self.is_term] ** 2) for side in left)
            if len(squares) > _WINDOW and squares[-1 - _WINDOW] - squares[-1] <= tolerance * size:
                return left, True
        return left, False

    def _descent(self, left: np.ndarray) -> np.ndarray:
        """The data and prior of the fields' steepest descent, with the terms following."""
        gradient = self.scale * self.point.gradient(self.root_precision * left[: self.picks]) + left[self.picks :]
        step = np.where(self.is_term, 0, gradient)
        step /= np.abs(step).max() or 1
        return self._without_terms(np.concatenate([self.data_of(step, True), step]))

    def _without_terms(self, side: np.ndarray) -> np.ndarray:
        data, prior = side[: self.picks], side[self.picks :].copy()
        step = self.terms_for(self.terms.T @ data + prior[self.is_term])
        prior[self.is_term] -= step
        return np.concatenate([data - self.terms @ step, prior])


class _Subspace:
    """Orthonormal data and priors of the steps so far. The `sides` are kept orthogonal to them, in place."""

    def __init__(self, sides: list[np.ndarray], steps: int) -> None:
        room = min(steps * len(sides), max(_BYTES_FOR_BASIS // (4 * len(sides[0])), 8, 2 * len(sides)))
        self.sides, self.basis, self.count = sides, np.zeros((room, len(sides[0])), np.float32), 0

    def extend(self, image: np.ndarray) -> None:
        size, known = np.linalg.norm(image), self.basis[: self.count]
        image = image - (known @ image.astype(np.float32)) @ known
        if np.linalg.norm(image) > 1e-6 * size:
            image /= np.linalg.norm(image)
            self.basis[self.count % len(self.basis)], self.count = image, self.count + 1
            for side in self.sides:
                side -= (image @ side) * image
