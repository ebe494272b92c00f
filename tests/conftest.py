"""Tests run with float64 available, and pass float32 arrays where they mean float32."""

import gc
import os
from pathlib import Path

import jax
import matplotlib
import pytest
from matplotlib import pyplot as plt

from jaxsolvers import _backend

# Test workers and the commands that they start share one GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
if jax.__version_info__ < (0, 11):
    # XLA's older code generator compiles a third sooner, and compiling is most of what the tests do.
    sooner = "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
    os.environ["XLA_FLAGS"] = f"{sooner} {os.environ.get('XLA_FLAGS', '')}"
# Searching traces for garbage, and noting where each operation came from, would take a tenth of the time.
gc.set_threshold(100_000)
jax.config.update("jax_traceback_in_locations_limit", 0)
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_num_cpu_devices", 8)  # For the tests that spread work over devices.
matplotlib.use("agg")


@pytest.fixture(autouse=True, scope="module")
def forget_compiled_programs():
    """Each holds memory maps, of which a process may have only so many."""
    yield
    jax.clear_caches()
    plt.close("all")


def pytest_runtest_setup(item):
    """Tests marked `brief` compile in half the time, to code that is ten times as slow."""
    brief = item.get_closest_marker("brief") is not None and jax.default_backend() == "cpu"
    jax.config.update("jax_disable_most_optimizations", brief)


@pytest.fixture(autouse=True, scope="session")
def private_compilation_cache(tmp_path_factory):
    """Commands must not fill the user's own cache."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def data():
    """Other people's data, which the repository does not hold."""
    folder = Path(os.environ.get("JAXSOLVERS_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the reference data are not in ../shared/data or $JAXSOLVERS_DATA")
    return folder


@pytest.fixture
def lower_for_cuda(monkeypatch):
    """A function that lowers `f(*args)` for an H100, with or without one, and returns the program's text."""
    monkeypatch.setattr(_backend, "has_recent_gpu", lambda: True)

    def lower(f, *args):
        fields = {"device_kind": "NVIDIA H100 80GB HBM3", "num_cores": None, "platform": "cuda"}
        known = jax.sharding.AbstractDevice.__dataclass_fields__
        device = jax.sharding.AbstractDevice(**{name: value for name, value in fields.items() if name in known})
        with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), (), abstract_device=device)):
            return jax.jit(f).trace(*args).lower(lowering_platforms=("cuda",)).as_text()

    return lower
