"""Telling the user what a command runs on, and why it leaves a GPU idle."""

import importlib.metadata
import os
import re
import subprocess
from collections.abc import Sequence

import jax

from .._backend import Engine, cpu_cores, device_name, has_recent_gpu
from ._output import warn

_SECONDS_FOR_THE_DRIVER = 10


def announce(engine: Engine, devices: Sequence[jax.Device] | None) -> None:
    """Print the device and the backend, and warn of a GPU that could do more."""
    name, platform = device_name(devices), jax.default_backend()
    if platform == "cpu":
        cores, processes = cpu_cores(), jax.process_count()
        name += f", {cores} core{'s' * (cores > 1)}" + f" in the first of {processes} processes" * (processes > 1)
    elif devices is not None:
        name = f"{len(devices)} x {name}"
    print(f"Device: {name}. Backend: {engine}.", flush=True)
    if platform == "cpu" and (card := _nvidia_card()):
        warn(f"This machine has a GPU, {card}, but it is not used. {_why_unused()}")
    elif platform == "gpu" and not has_recent_gpu():
        warn("The kernels need an NVIDIA GPU of Ampere or later, so this one runs plain JAX, which is slower.")


def _nvidia_card() -> str | None:
    """The first card that the driver lists. JAX cannot see any without its plugin."""
    try:
        listed = subprocess.run(["nvidia-smi", "-L"], capture_output=True, timeout=_SECONDS_FOR_THE_DRIVER).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    card = re.search(r"^GPU \d+: ([^(\n]+)", listed.decode(errors="replace"), re.MULTILINE)
    return card[1].strip() if card else None


def _why_unused() -> str:
    if jax.config.values["jax_platforms"] == "cpu":
        return "JAX_PLATFORMS or --backend asks for the CPU."
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides it."
    if not any("cuda" in plugin.name for plugin in importlib.metadata.entry_points(group="jax_plugins")):
        return "Install jaxsolvers with its `cuda` extra, or with `cuda12` for an older driver or card."
    return "JAX could not start it. For an older driver or card, install the `cuda12` extra in place of `cuda`."
