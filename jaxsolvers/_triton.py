"""All that is specific to Pallas's Triton lowering, which JAX has deprecated. Import this module lazily."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental import pallas as pl

with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)
    from jax.experimental.pallas import triton

    load, store = triton.load, triton.store
    atomic_add, atomic_xchg = triton.atomic_add, triton.atomic_xchg


def kernel_call(
    kernel: Callable[..., None],
    outputs: Sequence[Any],
    *,
    grid: tuple[int, ...],
    interpret: bool,
    name: str,
    aliases: dict[int, int] | None = None,
    warps: int = 1,
) -> Callable[..., Sequence[Array]]:
    """A launch of `kernel` that sees whole arrays. `outputs` gives shapes and dtypes; `aliases` maps inputs to them."""
    return pl.pallas_call(
        kernel,
        [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in outputs],
        grid=grid,
        interpret=interpret,
        name=name,
        input_output_aliases=aliases or {},
        compiler_params=triton.CompilerParams(num_warps=warps, num_stages=1),
    )


def where(condition: Array, a: Any, b: Any) -> Array:
    """`jnp.where`, safe for bare Python integers, which the lowering can cast to the condition's type."""
    return jnp.where(condition, np.int32(a) if type(a) is int else a, np.int32(b) if type(b) is int else b)
