import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsolvers import InputError
from jaxsolvers.indexing import gather, scatter_add, scatter_set


@pytest.mark.parametrize(
    ("index_type", "components", "count"),
    [(np.int8, (), 40), (np.uint8, (3,), 40), (np.int32, (2, 2), 0), (np.uint64, (), 7), (np.int64, (2,), 40)],
)
@pytest.mark.parametrize("transform", [lambda f: f, jax.jit])
def test_agrees_with_a_loop(index_type, components, count, transform):
    rng = np.random.default_rng(count)
    target = rng.normal(size=(300, *components)).astype(np.float32)
    values = rng.normal(size=(count, *components)).astype(np.float32)
    indices = rng.integers(0, 12, count).astype(index_type)
    added, written = target.copy(), target.copy()
    for index, value in zip(indices, values):
        added[index] += value
        written[index] = value
    np.testing.assert_array_equal(transform(gather)(target, indices), target[indices], strict=True)
    np.testing.assert_array_equal(transform(scatter_set)(target, indices, values), written, strict=True)
    np.testing.assert_allclose(transform(scatter_add)(target, indices, values), added, atol=1e-5)


def test_transposes():
    indices, values, weights = jnp.array([2, 0, 2]), jnp.array([1.0, 2.0, 3.0]), jnp.array([10.0, 20.0, 30.0, 40.0])
    pulled = jax.grad(lambda v: gather(v, indices) @ values)(weights)
    np.testing.assert_array_equal(pulled, scatter_add(jnp.zeros(4), indices, values))
    of_target, of_values = jax.grad(lambda t, v: scatter_set(t, indices, v) @ weights, (0, 1))(weights, values)
    np.testing.assert_array_equal(of_target, [0, 20, 0, 40])
    np.testing.assert_array_equal(of_values, [0, 10, 30])


@pytest.mark.parametrize("index", [-1, 4, 2**32 + 1])
def test_an_index_out_of_range_is_named(index):
    indices = np.array([0, index])
    with pytest.raises(InputError, match=rf"indices\[1\] is {index}"):
        gather(jnp.ones(4), indices)
    with pytest.raises(Exception, match=rf"indices\[1\] is {index}"):
        jax.jit(scatter_add)(jnp.ones(4), indices, jnp.ones(2)).block_until_ready()


def test_unchecked_indices_are_padding():
    indices = jnp.array([1, 3, -1])
    np.testing.assert_array_equal(gather(jnp.arange(1.0, 4), indices, check=False), [2, 0, 0])
    np.testing.assert_array_equal(scatter_set(jnp.zeros(3), indices, 5.0, check=False), [0, 5, 0])


def test_wrong_kinds_of_argument():
    with pytest.raises(InputError, match="integers"):
        gather(jnp.ones(3), jnp.ones(2))
    with pytest.raises(InputError, match=r"\(2,\).*\(3,\)"):
        scatter_add(jnp.ones(3), jnp.array([0, 1]), jnp.ones(3))
