import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsolvers import InputError
from jaxsolvers.indexing import ScatterPlan, _plain, gather, scatter_add, scatter_set
from tests.indexing.compiled import quick_jit

pytestmark = pytest.mark.brief


def by_loop(target, indices, values):
    gathered, added, written = np.zeros_like(values), target.copy(), target.copy()
    for i, (index, value) in enumerate(zip(indices.tolist(), values)):
        if 0 <= index < len(target):
            gathered[i] = target[index]
            added[index] += value
            written[index] = value
    return gathered, added, written


def all_three(target, indices, values, **options):
    return (
        gather(target, indices, **options),
        scatter_add(target, indices, values, **options),
        scatter_set(target, indices, values, **options),
    )


def whole_numbers(rng, shape, dtype=np.float64):
    """Their sums are exact in any order."""
    return rng.integers(-9, 10, shape).astype(dtype)


@pytest.fixture(params=["xla", "replicas", "pallas"])
def backend(request, monkeypatch):
    """Each way of running. Replicas are for large inputs on a GPU, so here any input is given them."""
    if request.param == "xla":
        return "xla"
    monkeypatch.setattr(_plain, "WORTH_A_LAUNCH", 0)
    if request.param == "replicas":
        monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    else:
        monkeypatch.setattr("jaxsolvers.indexing._kernels._CACHED", 4)  # So that small targets are done in parts too.
    return "auto" if request.param == "replicas" else "pallas"


@pytest.mark.parametrize(
    ("index_type", "dtype", "shape", "count"),
    [
        (np.int8, np.float32, (300,), 40),
        (np.uint8, np.float64, (5, 3), 700),
        (np.int32, np.float32, (300, 2, 2), 0),
        (np.uint64, np.float32, (9, 130), 7),
    ],
)
def test_agrees_with_a_loop(index_type, dtype, shape, count, backend):
    rng = np.random.default_rng(count)
    target, values = whole_numbers(rng, shape, dtype), whole_numbers(rng, (count, *shape[1:]), dtype)
    indices = rng.integers(0, min(12, shape[0]), count).astype(index_type)
    results = quick_jit(functools.partial(all_three, backend=backend))(target, indices, values)
    for result, expected in zip(results, by_loop(target, indices, values)):
        np.testing.assert_array_equal(result, expected, strict=True)


def test_any_pattern_of_repeats_and_padding(backend):
    run = quick_jit(functools.partial(all_three, check=False, backend=backend))
    for seed in range(40):
        rng = np.random.default_rng(seed)
        target, values = whole_numbers(rng, 11), whole_numbers(rng, 2100)
        pool = rng.choice([*range(-2, 13), 2**31 - 1, -(2**31), 2**29], rng.integers(1, 15))
        indices = rng.choice(pool, 2100).astype(np.int32)
        indices = np.sort(indices) if seed % 2 else indices
        for result, expected in zip(run(target, indices, values), by_loop(target, indices, values)):
            np.testing.assert_array_equal(result, expected)


def test_derivatives_are_the_copies_and_their_transposes(backend):
    rng = np.random.default_rng(0)
    indices = rng.integers(-1, 4, 700)
    target, values, to_gather, to_add, to_set = (whole_numbers(rng, (n, 2)) for n in (5, 700, 700, 5, 5))

    @quick_jit
    def derivatives(target, values):
        def run(target, values):
            return all_three(target, indices, values, check=False, backend=backend)

        start = jnp.ones_like(target), jnp.ones_like(values)
        return jax.jvp(run, start, (target, values))[1], jax.vjp(run, *start)[1]((to_gather, to_add, to_set))

    pushed, (of_target, of_values) = derivatives(target, values)
    for result, expected in zip(pushed, by_loop(target, indices, values)):
        np.testing.assert_array_equal(result, expected)
    expected = by_loop(to_add, indices, to_gather)[1] + by_loop(to_set, indices, 0 * values)[2]
    np.testing.assert_array_equal(of_target, expected)
    wins = np.array([index not in indices[i + 1 :] for i, index in enumerate(indices)])[:, None]
    expected = by_loop(to_add, indices, values)[0] + wins * by_loop(to_set, indices, values)[0]
    np.testing.assert_array_equal(of_values, expected)


@pytest.mark.parametrize("axes", [(0, None, 0), (None, 0, None), (0, 0, 0)])
def test_kernels_under_vmap(axes):
    rng = np.random.default_rng(1)
    batch = whole_numbers(rng, (3, 6, 2)), rng.integers(-1, 8, (3, 9)), whole_numbers(rng, (3, 9, 2))
    run = quick_jit(jax.vmap(functools.partial(all_three, check=False, backend="pallas"), axes))
    results = run(*(x if axis == 0 else x[0] for x, axis in zip(batch, axes)))
    for member in range(3):
        for result, expected in zip(results, by_loop(*(x[member * (axis == 0)] for x, axis in zip(batch, axes)))):
            np.testing.assert_array_equal(result[member], expected)


@pytest.mark.parametrize("count", [0, 1, 300])
def test_a_plan_adds_in_pairs_and_so_gives_the_same_bits_anywhere(count):
    rng = np.random.default_rng(count)
    indices = np.minimum(rng.geometric(0.3, count) - 2, 11).reshape(-1, 1)
    target, values = rng.normal(size=(12, 2)).astype(np.float32), rng.normal(size=(count, 1, 2)).astype(np.float32)
    expected = target.copy()
    for entry in set(indices[indices >= 0]):
        terms = list(values[indices == entry])
        while len(terms) > 1:
            terms = [sum(terms[i : i + 2]) for i in range(0, len(terms), 2)]
        expected[entry] += terms[0]

    @quick_jit
    def forward_and_back(plan, values):
        result, back = jax.vjp(lambda values: scatter_add(target, plan, values), values)
        return result, back(target)[0]

    result, pulled = forward_and_back(ScatterPlan(indices, 12, check=False), values)
    np.testing.assert_array_equal(result, expected, strict=True)
    np.testing.assert_array_equal(pulled, target[indices] * (indices >= 0)[..., None])


@pytest.mark.parametrize("index", [-1, 4, 2**32 + 1])
def test_an_index_out_of_range_is_named(index):
    indices = np.array([0, index])
    with pytest.raises(InputError, match=rf"indices\[1\] is {index}"):
        gather(jnp.ones(4), indices)
    with pytest.raises(InputError, match=rf"indices\[1\] is {index}"):
        scatter_set(jnp.ones(4), jnp.asarray(indices), 0.0)
    with pytest.raises(InputError, match=rf"indices\[1\] is {index}"):
        ScatterPlan(indices, 4)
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
    with pytest.raises(InputError, match="cannot hold"):
        scatter_set(jnp.arange(3), [0], [0.5])
    with pytest.raises(InputError, match="float32 and float64"):
        gather(jnp.arange(3), [0], backend="pallas")
    with pytest.raises(InputError, match="backend"):
        gather(jnp.ones(3), [0], backend="cuda")
    with pytest.raises(InputError, match="4 entries"):
        scatter_add(jnp.ones(3), ScatterPlan([0], 4), 1.0)
    with pytest.raises(InputError, match="outside jit"):
        jax.jit(lambda indices: ScatterPlan(indices, 4))(np.arange(2))


@pytest.mark.parametrize(("dtype", "count"), [(jnp.bfloat16, 2**12), (jnp.float16, 2**12), (jnp.float32, 2**20)])
def test_a_long_sum_keeps_its_digits(dtype, count):
    """Added in turn in their own precision, these would be off by 1 % or more."""
    target, indices, term = jnp.zeros(1, dtype), np.zeros(count, np.int32), np.array(0.1, dtype)
    (transposed,) = jax.vjp(lambda x: gather(x, indices), target)[1](np.full(count, term))
    for total in (scatter_add(target, indices, term), transposed):
        assert total.dtype == dtype
        assert float(total[0]) == pytest.approx(count * float(term), rel=5e-4)


def test_integers_that_would_wrap_are_refused():
    wide = np.array([2**40 + 5, 3])
    with jax.enable_x64(True):
        assert gather(wide, [0]).tolist() == [2**40 + 5]
    with jax.enable_x64(False):
        assert gather(wide[1:], [0]).tolist() == [3]
        for call in (lambda: gather(wide, [0]), lambda: scatter_set(np.zeros(2, int), [0, 1], wide)):
            with pytest.raises(InputError, match="values holds integers that do not fit in int32"):
                call()
