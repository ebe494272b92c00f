"""What a command runs on, and what it says of that."""

import importlib.metadata
import os
import subprocess
import sys

import jax
import pytest

from jaxsolvers._backend import cpu_cores
from jaxsolvers.cli import _hardware

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs a shell script, and native kernels")


@pytest.fixture
def said(tmp_path, monkeypatch, capsys):
    """What is announced on a CPU, if the driver's tool prints this."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    monkeypatch.setattr(type(jax.config), "values", {"jax_platforms": None})

    def announce(listing):
        if listing is not None:
            (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{listing}'\n")
            (tmp_path / "nvidia-smi").chmod(0o755)
        _hardware.announce("native", jax.devices("cpu")[:1])
        return capsys.readouterr()

    return announce


@pytest.mark.parametrize("listing", [None, "No devices were found"])
def test_without_a_gpu_there_is_no_warning(said, listing):
    printed = said(listing)
    assert printed.out.startswith(f"Device: cpu, {cpu_cores()} core") and printed.out.endswith(". Backend: native.\n")
    assert printed.err == ""


def test_an_idle_gpu_is_named_with_the_reason(said, monkeypatch):
    card, plugins = "GPU 0: NVIDIA RTX A4000 (UUID: GPU-0)", []
    monkeypatch.setattr(importlib.metadata, "entry_points", lambda group: plugins)
    assert "a GPU, NVIDIA RTX A4000, but it is not used. Install jaxsolvers with its `cuda` extra" in said(card).err
    plugins.append(importlib.metadata.EntryPoint("xla_cuda13", "jax_plugins.xla_cuda13", "jax_plugins"))
    assert "JAX could not start it" in said(card).err
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "CUDA_VISIBLE_DEVICES hides it" in said(card).err
    jax.config.values["jax_platforms"] = "cpu"
    assert "asks for the CPU" in said(card).err


def test_an_old_gpu_is_said_to_run_plain_jax(said, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(_hardware, "has_recent_gpu", lambda: False)
    assert "Ampere or later" in said(None).err


@pytest.mark.parametrize(("backend", "devices"), [("auto", 1), ("xla", min(cpu_cores(), 16))])
def test_cores_are_devices_only_for_plain_jax(backend, devices):
    program = f"from jaxsolvers.cli._runtime import configure_jax; configure_jax({backend!r}); import jax; "
    done = subprocess.run([sys.executable, "-c", program + "print(len(jax.devices('cpu')))"], capture_output=True)
    assert int(done.stdout) == devices
