import warnings

import jax
import pytest

from jaxsolvers import InputError, _backend


def test_without_triton_auto_warns_once_and_pallas_is_refused(monkeypatch):
    monkeypatch.setattr(_backend, "has_recent_gpu", lambda: True)
    monkeypatch.setattr(_backend, "has_triton", lambda: False)
    _backend._warn_once.cache_clear()
    with warnings.catch_warnings(record=True, action="always") as said:
        assert [_backend.choose_engine(name) for name in ("auto", "auto", "xla")] == ["xla"] * 3
    assert len(said) == 1 and "0.12.1" in str(said[0].message)
    with pytest.raises(InputError, match="no Triton lowering"):
        _backend.choose_engine("pallas")


def test_auto_runs_plain_jax_on_cpu_devices_beside_a_gpu(monkeypatch):
    monkeypatch.setattr(_backend, "has_recent_gpu", lambda: True)
    monkeypatch.setattr(_backend, "has_triton", lambda: True)
    assert _backend.choose_engine("auto") == "triton"
    assert _backend.choose_engine("auto", jax.devices("cpu")) == "xla"
