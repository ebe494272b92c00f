import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsolvers import InputError
from jaxsolvers._status import check_each, enforce


def total(x):
    return enforce(check_each(x < 0, x, "x at {index} is {value}"), x.sum())


GOOD, BAD = jnp.ones((2, 3)), jnp.ones((2, 3)).at[1, 2].set(-0.5)


def test_raises_at_once_when_known():
    with pytest.raises(InputError, match=r"x at \(1, 2\) is -0.5"):
        total(BAD)


@pytest.mark.parametrize(
    "f", [jax.jit(total), jax.jit(jax.grad(total)), lambda x: jax.vmap(total)(jnp.stack([GOOD, x]))]
)
def test_raises_when_traced(f):
    assert np.all(f(GOOD) > 0)
    with pytest.raises(Exception, match=r"x at \(1, 2\) is -0.5"):
        f(BAD).block_until_ready()
