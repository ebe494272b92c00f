"""Each operation of the kernel language against NumPy, on whatever device is at hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxsolvers._kernels import WARP, launch, loop, when

FLOATS = [np.float32, np.float64]
WIDTHS = [WARP, 8] if jax.default_backend() == "cpu" else [WARP]


def by_lane(function, *arrays, lanes=WARP):
    """The outputs of `function(lanes, *values)`, run with one lane for each element."""

    def kernel(lanes, inputs, outputs):
        at = lanes.program * lanes.count + lanes.lane
        for output, value in zip(outputs, function(lanes, *(lanes.load(x, at) for x in inputs))):
            lanes.store(output, at, value)

    outputs = [jax.ShapeDtypeStruct(arrays[0].shape, arrays[0].dtype)] * function.results
    return launch(kernel, arrays, outputs, programs=arrays[0].size // lanes, lanes=lanes, name="by_lane")


def returns(count):
    return lambda function: setattr(function, "results", count) or function


def arithmetic(x, y):
    whole = (8 * x).astype(np.int32)
    return [
        x * y + 2 - x / y,
        jnp.where((x > y) & ~(x == 0) | (y <= -1), -x, jnp.abs(y)),
        jnp.sqrt(x * x) + lax.rsqrt(1 + y**2) + x**3 + y**-2,
        jnp.sin(x) + jnp.cos(y) + jnp.exp(x) + jnp.log(jnp.abs(y)) + jnp.arctan2(x, y),
        jnp.floor(x) + jnp.ceil(y) + jnp.sign(x) + jnp.clip(x, -0.5, 0.5),
        jnp.maximum(x, y),
        jnp.minimum(y, x),
        jnp.isfinite(x) + 2 * jnp.isnan(x),
        jnp.where(jnp.isfinite(x), whole // 3 + whole % 5 + (abs(whole) << 2) + (whole >> 1 ^ 5), 0),
    ]


@pytest.mark.parametrize("dtype", FLOATS)
def test_arithmetic_is_that_of_jax(dtype):
    x, y = np.random.default_rng(0).normal(size=(2, 96)).astype(dtype)
    x[:3] = np.nan, np.inf, 0
    expected = arithmetic(jnp.asarray(x), jnp.asarray(y))
    found = by_lane(returns(len(expected))(lambda _, x, y: arithmetic(x, y)), x, y)
    np.testing.assert_allclose(found, np.array(expected, dtype), rtol=300 * np.finfo(dtype).eps)


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("dtype", [*FLOATS, np.int32])
def test_operations_between_lanes(dtype, width):
    @returns(8)
    def between(lanes, x):
        shifted = lanes.shift(x, 1, 4, -7), lanes.shift(x, -2, 8, 2 * x)
        return *shifted, lanes.first(x), *(lanes.reduce(how, x) for how in ("add", "max", "min")), *lanes.rank(x > 0)

    x = np.random.default_rng(1).integers(-50, 50, (5, width)).astype(dtype)
    lane = np.arange(width)
    expected = [
        np.where(lane % 4 < 3, np.roll(x, -1, 1), -7),
        np.where(lane % 8 >= 2, np.roll(x, 2, 1), 2 * x),
        x[:, :1],
        *(how(x, 1, keepdims=True) for how in (np.sum, np.max, np.min)),
        np.cumsum(x > 0, 1) - (x > 0),
        (x > 0).sum(1, keepdims=True),
    ]
    np.testing.assert_array_equal(by_lane(between, x, lanes=width), np.broadcast_arrays(*expected))


def test_loops_and_branches():
    @returns(2)
    def collatz(lanes, x):
        def step(carry):
            x, steps = carry
            return jnp.where(x == 1, x, jnp.where(x & 1, 3 * x + 1, x >> 1)), steps + (x != 1)

        steps = lax.while_loop(lambda carry: lanes.any(carry[0] != 1), step, (x, jnp.int32(0)))[1]
        return steps, lax.cond(
            lanes.program == 0, lambda: loop(4, lambda i, sum: sum + i * x, 0 * x), lambda: np.int32(9)
        )

    x = np.arange(1, 65, dtype=np.int32)
    steps, sums = by_lane(collatz, x)
    assert steps[:7].tolist() == [0, 1, 7, 2, 5, 8, 16] and steps[26] == 111
    np.testing.assert_array_equal(sums, np.where(x <= 32, 6 * x, 9))


def histogram(lanes, inputs, outputs):
    values, bins, count, weight = inputs
    at = lanes.program * lanes.count + lanes.lane
    slot = lanes.load(bins, at, at < count, -1)
    lanes.atomic("add", outputs["sums"], slot, weight * lanes.load(values, count - 1 - at, slot >= 0), slot >= 0)
    lanes.atomic("max", outputs["last"], slot, at, slot >= 0)
    lanes.store(outputs["reversed"], count - 1 - at, slot, at < count)
    when(lanes.program == 0, lambda: lanes.store(outputs["sums"], 7, weight))


def counted(values, bins):
    outputs = {"sums": jnp.ones(8, values.dtype), "last": jnp.full(8, -1, np.int32)}
    outputs["reversed"] = jax.ShapeDtypeStruct(bins.shape, np.int32)
    inputs = values, bins, len(bins), values.dtype.type(0.5)
    return launch(histogram, inputs, outputs, programs=-(-len(bins) // WARP), name="histogram")


@pytest.mark.parametrize("dtype", FLOATS)
def test_masks_and_atomics_under_vmap(dtype):
    rng = np.random.default_rng(2)
    values, bins = rng.integers(0, 9, (2, 1001)).astype(dtype), rng.integers(-1, 7, (3, 1001), np.int32)
    found = jax.vmap(jax.vmap(counted, (None, 1)), (0, None))(values, bins.T)
    for i, j in np.ndindex(2, 3):
        sums = 1 + 0.5 * np.bincount(bins[j] + 1, values[i, ::-1])[1:]
        np.testing.assert_array_equal(found["sums"][i, j], [*sums, 0.5])
        np.testing.assert_array_equal(found["last"][i, j, :7], [np.flatnonzero(bins[j] == k)[-1] for k in range(7)])
        np.testing.assert_array_equal(found["reversed"][i, j], bins[j, ::-1])


def test_programs_can_wait_for_each_other():
    def relay(lanes, _, outputs):
        counters, sums = outputs
        turn = lanes.first(lanes.atomic("add", counters, 0, 1, lanes.lane == 0))
        lanes.wait(counters, 1, turn)
        lanes.store(sums, lanes.lane, lanes.load(sums, lanes.lane) + turn * lanes.lane)
        lanes.signal(counters, 1, 1)

    outputs = jnp.zeros(2, np.int32), jnp.zeros(WARP, np.int32)
    np.testing.assert_array_equal(launch(relay, (), outputs, programs=500, name="relay")[1], 124750 * np.arange(WARP))


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="only the CPU's lowering knows what is uniform")
def test_a_branch_on_one_lane_is_refused():
    with pytest.raises(TypeError, match="may differ between lanes"):
        by_lane(returns(1)(lambda _, x: [lax.cond(x > 0, lambda: x, lambda: -x)]), np.ones(WARP))


def test_lowers_for_a_gpu(lower_for_cuda):
    x = np.ones(64, np.float32)
    assert "mosaic_gpu" in lower_for_cuda(counted, x, np.ones(64, np.int32))
    assert "mosaic_gpu" in lower_for_cuda(lambda x: by_lane(returns(9)(lambda _, x: arithmetic(x, x)), x), x)


def test_what_is_changed_in_place_keeps_the_rest_when_a_loop_stacks_it():
    def kernel(lanes, _, values):
        lanes.store(values, lanes.lane, -1, lanes.lane < 5)

    def marked(values):
        return launch(kernel, (), values, programs=1, name="mark")

    def twice(values, _):
        between = marked(values + 1)
        return marked(between), between

    rows = np.arange(3.0 * WARP).reshape(3, WARP)
    mapped, scanned = jax.jit(lambda rows: (lax.map(marked, rows), lax.scan(twice, rows[0], length=3)[1]))(rows)
    np.testing.assert_array_equal(mapped, np.where(np.arange(WARP) < 5, -1, rows))
    np.testing.assert_array_equal(scanned, np.where(np.arange(WARP) < 5, -1, rows[0] + [[1], [2], [3]]))
