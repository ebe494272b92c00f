import jax
import pytest


@pytest.fixture(autouse=True)
def compile_quickly():
    """These problems are so small that optimising their machine code would take most of the time."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", jax.default_backend() == "cpu")
    yield
    jax.config.update("jax_disable_most_optimizations", before)
