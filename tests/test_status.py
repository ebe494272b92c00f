import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsolvers import InputError, raising
from jaxsolvers._status import check_each, enforce, failures_noted, nan_if_failed


def total(x):
    return enforce(check_each(x < 0, x, "x at {index} is {value}"), x.sum())


GOOD, BAD = jnp.ones((2, 3)), jnp.ones((2, 3)).at[1, 2].set(-0.5)


def test_raises_at_once_when_known():
    with pytest.raises(InputError, match=r"x at \(1, 2\) is -0.5"):
        total(BAD)


@pytest.mark.parametrize(
    "f", [jax.jit(total), jax.jit(jax.grad(total)), lambda x: jax.vmap(total)(jnp.stack([GOOD, x]))]
)
def test_raises_when_traced(f, caplog):
    assert np.all(raising(f)(GOOD) > 0)
    with pytest.raises(InputError, match=r"^x at \(1, 2\) is -0.5$"):
        raising(f)(BAD)
    assert caplog.messages == []
    with pytest.raises(Exception, match=r"x at \(1, 2\) is -0.5"):
        f(BAD).block_until_ready()
    assert caplog.messages[0] == "InputError: x at (1, 2) is -0.5"


def test_raising_reports_the_cause_and_not_what_an_optimiser_stepped_back_from():
    @raising
    def recovers():
        with failures_noted() as failures:
            jax.jit(total)(BAD).block_until_ready()
        return len(failures)

    assert recovers() == 1
    with pytest.raises(InputError, match="x at"):
        raising(lambda x: int(float(jax.jit(total)(x))))(BAD)
    with pytest.raises(ZeroDivisionError):
        raising(lambda: 1 / 0)()


def test_only_the_failed_member_of_a_batch_is_nan_and_so_is_its_gradient():
    def quiet(x):
        return nan_if_failed(check_each(x < 0, x, "x at {index} is {value}"), x.sum())

    values, gradients = jax.vmap(jax.value_and_grad(quiet))(jnp.stack([GOOD, BAD]))
    np.testing.assert_array_equal(values, [6, np.nan])
    np.testing.assert_array_equal(gradients, np.stack([GOOD, GOOD * np.nan]))


@pytest.mark.skipif(jax.device_count() < 2, reason="needs two devices")
@pytest.mark.parametrize("transform", [jax.jit, jax.vmap, lambda f: jax.jit(jax.grad(f))])
def test_every_device_raises_so_that_none_is_left_waiting(transform):
    spread = jax.NamedSharding(jax.sharding.Mesh(jax.devices()[:2], "rows"), jax.P("rows"))

    @jax.jit
    def solve(x):
        x = jax.lax.with_sharding_constraint(x, spread)
        return check_each(x < 0, x, "x at {index} is {value}"), x**2

    run = transform(lambda x: enforce(*solve(x)).sum())
    assert np.all(np.asarray(run(np.ones((4, 4)))) > 0)
    with pytest.raises(Exception, match="is -1"):
        jax.block_until_ready(run(-np.eye(4)))
