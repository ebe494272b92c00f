"""The errors of hypocentres, origin times and station delays.

Each has two independent parts: what the picks' noise would leave in a known model, and the shift that the model's own
error brings about. The first is cheap to sample, and the posterior holds samples of the second.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ._posterior import Posterior

_DRAWS = 64
_POOLED = 3  # The mean over all events or stations counts as this many samples of each one's shift by the model.


class TermErrors:
    """Arrays of samples have a row for each, and a column for each term."""

    def __init__(self, posterior: Posterior, seed: int) -> None:
        problem = self._problem = posterior.problem
        random, self._scale = np.random.default_rng([seed, 2**31]), problem.scale[problem.is_term]
        self._pushes = np.array([problem.terms.T @ random.normal(size=problem.picks) for _ in range(_DRAWS)])
        self._pushes += random.normal(size=self._pushes.shape)
        self._by_noise = problem.terms_for(self._pushes.T).T * self._scale
        self._by_model = posterior.errors[:, problem.is_term].astype(float)

    def refer_to(self, delays: Sequence[str], reference: int, origins: str) -> None:
        """Measure all delays from this term of the first block of them. Origin times take up the difference."""
        for samples in (self._by_noise, self._by_model):
            level = samples[:, self._columns(delays)[reference, 0], None].copy()
            samples[:, self._columns(delays).ravel()] -= level
            samples[:, self._columns([origins]).ravel()] += level

    def covariances(self, names: Sequence[str], used: np.ndarray) -> np.ndarray:
        """Between these blocks, for each event. The part that its own picks decide is exact, and not sampled."""
        columns, normal = self._columns(names), self._problem.normal.tocsr()
        own = np.linalg.inv(np.array([[normal[a, b] for a in columns.T] for b in columns.T]).T)
        scale = self._scale[columns]
        by_others = self._by_noise[:, columns] - np.einsum("eab,keb->kea", own, self._pushes[:, columns]) * scale
        own *= scale[:, :, None] * scale[:, None]
        return own + _moments(by_others) + _pooled(self._by_model[:, columns], used)

    def deviations(self, names: Sequence[str], used: np.ndarray, less: sparse.csr_array | None = None) -> np.ndarray:
        """Of each term in these blocks, or of what it exceeds this weighted mean of others by."""
        by_noise, by_model = (samples[:, self._columns(names)] for samples in (self._by_noise, self._by_model))
        if less is not None:
            for sample in (*by_noise, *by_model):
                sample -= less @ sample
        variances = (_moments(by_noise) + _pooled(by_model, used)).diagonal(0, 1, 2)
        return np.sqrt(variances) * by_noise.any(0)  # The reference has none.

    def _columns(self, names: Sequence[str]) -> np.ndarray:
        column, slices = np.cumsum(self._problem.is_term) - 1, self._problem.point.objective.slices
        return np.column_stack([column[slices[name]] for name in names])


def _moments(samples: np.ndarray) -> np.ndarray:
    return np.einsum("kea,keb->eab", samples, samples) / max(len(samples), 1)


def _pooled(samples: np.ndarray, used: np.ndarray) -> np.ndarray:
    own = _moments(samples)
    return (len(samples) * own + _POOLED * own[used].mean(0)) / (len(samples) + _POOLED)
