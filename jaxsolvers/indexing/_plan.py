"""Sums in a fixed order, for indices that are used many times."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from .._exceptions import InputError
from . import _plain
from ._indices import as_slots

_FUSED_ROUNDS = 4  # XLA would unroll every round into one expression, whose length doubles with each.


class ScatterPlan(eqx.Module):
    """Indices, sorted once on the host. Given to `scatter_add` in their place, it returns the same bits on every run.

    The values of each entry are added in pairs, then the pairs in pairs, and so on. It is a pytree.

    Args:
        indices: As for `scatter_add`, but not traced.
        size: The length of the target.
        check: Whether an index out of range is an error. If not, it is padding.
    """

    shape: tuple[int, ...] = eqx.field(static=True)
    size: int = eqx.field(static=True)
    _order: Array  # Each entry's values, padded to a power of two with -1; the longest first.
    _entries: Array  # In the order in which their sums are finished, which is the shortest first.
    _finished: tuple[int, ...] = eqx.field(static=True)  # How many need no round of additions, one round, ...

    def __init__(self, indices: ArrayLike, size: int, *, check: bool = True) -> None:
        if isinstance(indices, jax.core.Tracer):
            raise InputError("A ScatterPlan needs indices that are known: make it outside jit, and pass it in.")
        if not isinstance(size, int | np.integer) or not 0 <= size < 2**31:
            raise InputError(f"size must be a whole number below 2**31, not {size!r}.")
        self.shape, self.size = np.shape(indices), int(size)
        slots = np.ravel(as_slots(np.asarray(indices), self.size, check))
        kept = np.flatnonzero((slots >= 0) & (slots < size))
        by_entry = kept[np.argsort(slots[kept], kind="stable")]
        entries, starts, counts = np.unique(slots[by_entry], return_index=True, return_counts=True)
        rounds = np.ceil(np.log2(counts)).astype(np.int64)
        ranked = np.argsort(-rounds, kind="stable")
        places = np.empty_like(rounds)
        places[ranked] = np.cumsum(1 << rounds[ranked]) - (1 << rounds[ranked])
        order = np.full(np.sum(1 << rounds), -1, np.int32)
        order[np.arange(len(by_entry)) + np.repeat(places - starts, counts)] = by_entry
        self._order, self._entries = jnp.asarray(order), jnp.asarray(entries[np.argsort(rounds, kind="stable")])
        self._finished = tuple(np.bincount(rounds, minlength=1).tolist())


def planned_sums(plan: ScatterPlan, values: Array) -> tuple[Array, Array]:
    """The distinct entries that the plan names, and the sum of each one's values."""
    terms, sums = _plain.gather(values.reshape(-1, *values.shape[len(plan.shape) :]), plan._order, 1), []
    for done, count in enumerate(plan._finished):
        if done and done % _FUSED_ROUNDS == 0:
            terms = lax.optimization_barrier(terms)
        left = len(terms) - count
        sums.append(terms[left:])
        # XLA chooses the order of a reduction, but keeps that of additions.
        terms = lax.slice_in_dim(terms, 0, left, 2) + lax.slice_in_dim(terms, min(1, left), left, 2)
    return plan._entries, jnp.concatenate(sums)
