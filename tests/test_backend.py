import types

import jax
import pytest

from jaxsolvers import InputError, _backend
from jaxsolvers._backend import choose_engine


def test_a_cpu_runs_any_backend_and_auto_is_the_solvers_choice():
    cpu = jax.devices("cpu")
    assert [choose_engine(name, cpu) for name in ("auto", "xla", "pallas", "native")] == [
        "xla",
        "xla",
        "pallas",
        "native",
    ]
    assert choose_engine("auto", cpu, on_cpu="native") == "native"
    with pytest.raises(InputError, match="backend must be"):
        choose_engine("cuda")


def test_auto_follows_the_devices_beside_a_gpu(monkeypatch):
    monkeypatch.setattr(_backend, "has_recent_gpu", lambda: True)
    assert choose_engine("auto", on_cpu="native") == "pallas"
    assert choose_engine("auto", jax.devices("cpu"), on_cpu="native") == "native"
    with pytest.raises(InputError, match="needs a CPU"):
        choose_engine("native")


@pytest.mark.parametrize(("platform", "system"), [("gpu", "posix"), ("tpu", "posix"), ("cpu", "nt")])
def test_elsewhere_auto_is_plain_jax_and_kernels_are_refused(monkeypatch, platform, system):
    monkeypatch.setattr(_backend, "has_recent_gpu", lambda: False)
    monkeypatch.setattr(jax, "default_backend", lambda: platform)
    monkeypatch.setattr(_backend, "os", types.SimpleNamespace(name=system))
    assert choose_engine("auto", on_cpu="native") == "xla"
    for name in ("pallas", "native"):
        with pytest.raises(InputError, match="Pass backend='auto'"):
            choose_engine(name)
