"""Long loops whose gradients fit in memory."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

Body = Callable[[Any], tuple[Any, Any]]  # From a carry to the next, and a record.

# A gradient keeps only the function's input. In a loop, XLA cannot merge the two passes, so that needs no preventing.
forgetful = functools.partial(jax.checkpoint, prevent_cse=False)


def in_legs(body: Body, carry: Any, count: int, leg: int, *, unroll: int = 1) -> tuple[Any, Any]:
    """Apply `body` `count` times. Return the last carry, and the stacked records.

    A gradient keeps the carry at the start of each leg of about `leg` turns, and what one leg needs. If `leg` is 0, the
    body has legs of its own.
    """
    if leg == 0 or count == 0:
        return _repeated(body, count, unroll)(carry)
    # A remainder, of the count or of the unrolling, has to be compiled apart.
    length = min(_lengths(count, leg), key=lambda n: (count % n > 0, n % unroll, abs(n - leg)))
    carry, records = _joined(_repeated(body, length, unroll), carry, count // length)
    if count % length:
        carry, rest = forgetful(_repeated(body, count % length, unroll))(carry)
        records = jax.tree.map(lambda *parts: jnp.concatenate(parts), records, rest)
    return carry, records


def in_equal_legs(
    body: Body,
    carry: Any,
    count: int,
    leg: int,
    *,
    unfinished: Callable[[Any], Array] | None = None,
    record: Any = None,
) -> tuple[Any, Any]:
    """As `in_legs`, for a body that idles once its work is done. Spare turns fill the last leg, so it compiles once.

    A leg is skipped unless `unfinished(carry)`, if that is given. Its records are then zeros like `record`.
    """
    length = min(_lengths(count, leg), key=lambda n: (-count % n, abs(n - leg)))
    one_leg = _repeated(body, length)

    def leg_if_needed(carry: Any) -> tuple[Any, Any]:
        if unfinished is None:
            return one_leg(carry)
        blank = jax.tree.map(lambda x: jnp.zeros((length, *x.shape), x.dtype), record)
        return lax.cond(_any_in_batch(unfinished(carry)), one_leg, lambda carry: (carry, blank), carry)

    return _joined(leg_if_needed, carry, -(-count // length))


def rarely(is_needed: Array, rare: Callable[[Any], Any], usual: Callable[[Any], Any], carry: Any) -> Any:
    """`rare(carry)` if it is needed anywhere in a batch, or else `usual(carry)`. Elsewhere the two must agree."""
    # A gradient would otherwise set aside room for what both keep, at every call.
    return lax.cond(_any_in_batch(is_needed), forgetful(rare), forgetful(usual), carry)


def _lengths(count: int, leg: int) -> range:
    return range(min(leg // 2 + 1, count), min(2 * leg, count) + 1)


def _repeated(body: Body, count: int, unroll: int = 1) -> Body:
    return lambda carry: lax.scan(lambda carry, _: body(carry), carry, length=count, unroll=unroll)


def _joined(one_leg: Body, carry: Any, legs: int) -> tuple[Any, Any]:
    carry, records = _repeated(forgetful(one_leg), legs)(carry)
    return carry, jax.tree.map(lambda x: x.reshape(legs * x.shape[1], *x.shape[2:]), records)


@jax.custom_batching.custom_vmap
def _any_in_batch(flag: Array) -> Array:
    """One flag for a whole batch. Under `vmap`, a branch on each member's own flag would never skip any work."""
    return flag


@_any_in_batch.def_vmap
def _any_in_batch_vmap(size: int, batched: Any, flags: Array) -> tuple[Array, bool]:
    return _any_in_batch(flags.any()), False
