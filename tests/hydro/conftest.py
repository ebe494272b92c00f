"""The grids here are tiny, so nearly all of the time goes on compiling."""

import pytest

from tests.indexing import compiled


@pytest.fixture(scope="session")
def quick_jit():
    return compiled.quick_jit
