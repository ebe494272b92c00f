"""The choice between a Pallas kernel and the plain JAX version that specifies it."""

import functools
import importlib
import os
import warnings
from collections.abc import Sequence
from typing import Any, Literal

import jax

from ._devices import checked_devices
from ._exceptions import InputError
from ._memory import host_memory, require_memory

Backend = Literal["auto", "xla", "pallas"]
Engine = Literal["xla", "triton", "interpreter"]

_AMPERE = 8.0
_NO_TRITON = "This JAX has no Triton lowering for Pallas; 0.12.1 is the last that has. `jaxsolvers[cuda]` installs it."


def choose_engine(backend: Backend, devices: Sequence[Any] | None = None) -> Engine:
    """What will run. Without a GPU, a forced `"pallas"` runs the kernel in Pallas's slow interpreter."""
    if backend not in ("auto", "xla", "pallas"):
        raise InputError(f"backend must be 'auto', 'xla' or 'pallas', not {backend!r}.")
    on_gpu = has_recent_gpu() and (devices is None or checked_devices(devices)[0].platform != "cpu")
    if backend == "pallas":
        if not has_triton():
            raise InputError(f"backend='pallas' cannot run. {_NO_TRITON}")
        return "triton" if on_gpu else "interpreter"
    if backend == "xla" or not on_gpu:
        return "xla"
    if not has_triton():
        _warn_once()
    return "triton" if has_triton() else "xla"


def has_recent_gpu() -> bool:
    device = jax.devices()[0]
    return "cuda" in str(device).lower() and float(device.compute_capability) >= _AMPERE


def device_memory() -> int:
    """In bytes."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit") or host_memory()


def check_memory(needed: float, what: str, advice: str) -> None:
    """Refuse a job of this many bytes that one device cannot hold, before the system kills the program for it."""
    if needed > 1e9:
        require_memory(needed, device_memory(), what, advice)


def cpu_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def has_triton() -> bool:
    try:
        importlib.import_module("._triton", __package__)
    except ImportError:
        return False
    return True


@functools.cache
def _warn_once() -> None:
    warnings.warn(f"Using plain JAX, which is slower on a GPU. {_NO_TRITON}", stacklevel=2)
