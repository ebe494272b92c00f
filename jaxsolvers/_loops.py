"""Long loops whose gradients fit in memory."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

Body = Callable[[Any], tuple[Any, Any]]  # From a carry to the next, and a record.

# A gradient keeps only the function's input. In a loop, XLA cannot merge the two passes, so that needs no preventing.
rematerialised = functools.partial(jax.checkpoint, prevent_cse=False)


def checkpointed_scan(body: Body, carry: Any, count: int, segment: int, *, unroll: int = 1) -> tuple[Any, Any]:
    """Apply `body` `count` times. Return the last carry, and the stacked records.

    A gradient keeps the carry at the start of each segment of about `segment` turns, and what one segment needs.
    If `segment` is 0, the body has segments of its own.
    """
    if segment == 0 or count == 0:
        return _repeated(body, count, unroll)(carry)
    # A remainder, of the count or of the unrolling, has to be compiled apart.
    length = min(_lengths(count, segment), key=lambda n: (count % n > 0, n % unroll, abs(n - segment)))
    carry, records = _joined(_repeated(body, length, unroll), carry, count // length)
    if count % length:
        carry, rest = rematerialised(_repeated(body, count % length, unroll))(carry)
        records = jax.tree.map(lambda *parts: jnp.concatenate(parts), records, rest)
    return carry, records


def padded_checkpointed_scan(
    body: Body,
    carry: Any,
    count: int,
    segment: int,
    *,
    unfinished: Callable[[Any], Array] | None = None,
    record: Any = None,
) -> tuple[Any, Any]:
    """As `checkpointed_scan`, for a body that idles once its work is done.

    Spare turns fill the last segment, so it compiles once. A segment is skipped unless `unfinished(carry)`, if that is
    given. Its records are then zeros like `record`.
    """
    length = min(_lengths(count, segment), key=lambda n: (-count % n, abs(n - segment)))
    one_segment = _repeated(body, length)

    def segment_if_needed(carry: Any) -> tuple[Any, Any]:
        if unfinished is None:
            return one_segment(carry)
        blank = jax.tree.map(lambda x: jnp.zeros((length, *x.shape), x.dtype), record)
        return lax.cond(_any_in_batch(unfinished(carry)), one_segment, lambda carry: (carry, blank), carry)

    return _joined(segment_if_needed, carry, -(-count // length))


def rarely(is_needed: Array, rare: Callable[[Any], Any], usual: Callable[[Any], Any], carry: Any) -> Any:
    """`rare(carry)` if it is needed anywhere in a batch, or else `usual(carry)`. Elsewhere the two must agree."""
    # A gradient would otherwise set aside room for what both keep, at every call.
    return lax.cond(_any_in_batch(is_needed), rematerialised(rare), rematerialised(usual), carry)


def _lengths(count: int, segment: int) -> range:
    return range(min(segment // 2 + 1, count), min(2 * segment, count) + 1)


def _repeated(body: Body, count: int, unroll: int = 1) -> Body:
    return lambda carry: lax.scan(lambda carry, _: body(carry), carry, length=count, unroll=unroll)


def _joined(one_segment: Body, carry: Any, segments: int) -> tuple[Any, Any]:
    carry, records = _repeated(rematerialised(one_segment), segments)(carry)
    return carry, jax.tree.map(lambda x: x.reshape(segments * x.shape[1], *x.shape[2:]), records)


@jax.custom_batching.custom_vmap
def _any_in_batch(flag: Array) -> Array:
    """One flag for a whole batch. Under `vmap`, a branch on each member's own flag would never skip any work."""
    return flag


@_any_in_batch.def_vmap
def _any_in_batch_vmap(size: int, batched: Any, flags: Array) -> tuple[Array, bool]:
    return _any_in_batch(flags.any()), False
