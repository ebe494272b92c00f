"""The choice between a kernel and the plain JAX version that specifies it."""

import os
from collections.abc import Sequence
from typing import Literal

import jax

from ._devices import checked_devices
from ._exceptions import InputError
from ._memory import host_memory, require_memory

Backend = Literal["auto", "xla", "pallas", "native"]
Engine = Literal["xla", "pallas", "native"]

_AMPERE = 8.0


def choose_engine(backend: Backend, devices: Sequence[jax.Device] | None = None, *, on_cpu: Engine = "xla") -> Engine:
    """What will run. `on_cpu` is the solver's faster choice there.

    "pallas" means kernels as they are laid out for a GPU. A CPU can run those too, as native code with a warp's lanes.
    """
    if backend not in ("auto", "xla", "pallas", "native"):
        raise InputError(f"backend must be 'auto', 'xla', 'pallas' or 'native', not {backend!r}.")
    platform = jax.default_backend() if devices is None else checked_devices(devices)[0].platform
    possible: list[Engine] = ["xla"]
    if has_recent_gpu() and (devices is None or platform != "cpu"):
        possible = ["pallas", "xla"]
    elif platform == "cpu" and os.name == "posix":
        possible = [on_cpu, "native", "pallas", "xla"]
    if backend == "auto":
        return possible[0]
    if backend not in possible:
        needs = "an NVIDIA GPU of Ampere or later, or " * (backend == "pallas")
        raise InputError(f"backend={backend!r} needs {needs}a CPU under Linux or macOS. Pass backend='auto'.")
    return backend


def device_name(devices: Sequence[jax.Device] | None = None) -> str:
    """Such as "cpu" or "NVIDIA H200"."""
    return str((devices or jax.devices())[0].device_kind)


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
