"""The sparse factorisation of the terms' normal equations."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

_SYMMETRIC: dict[str, Any] = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}


def normal_matrix(columns: sparse.csr_array) -> sparse.csc_array:
    """Of least squares with a unit prior."""
    return sparse.csc_array(columns.T @ columns + sparse.eye_array(columns.shape[1]))


def elimination_order(columns: sparse.csr_array) -> np.ndarray:
    """One that keeps the factors sparse. It takes longer to find than a factorisation, and serves every round."""
    if columns.shape[1] == 0:
        return np.zeros(0, int)
    return np.argsort(splu(normal_matrix(columns), "MMD_AT_PLUS_A", **_SYMMETRIC).perm_c)


class Factors:
    def __init__(self, normal: sparse.csc_array, order: np.ndarray) -> None:
        self._order = order
        self._factors = splu(normal[order][:, order], "NATURAL", **_SYMMETRIC) if len(order) else None

    def solve(self, push: np.ndarray) -> np.ndarray:
        solution = np.empty_like(push)
        if self._factors is not None:
            solution[self._order] = self._factors.solve(push[self._order])
        return solution
