import runpy
from pathlib import Path

import jax
import numpy as np
import pytest

from jaxsolvers import InputError
from jaxsolvers.indexing import Partition
from tests.indexing.compiled import needs_eight_devices, quick_jit

pytestmark = needs_eight_devices

COMBINE = {"add": np.add, "insert": lambda owner, ghost: owner, "min": np.minimum, "max": np.maximum}


def copies(partition):
    """Each ghost's place in a distributed vector, and its owner's."""
    for rank, ghosts in enumerate(partition.ghosts):
        for k, entry in enumerate(ghosts):
            owner = next(r for r, own in enumerate(partition.ranges) if entry in own)
            yield (rank, len(partition.ranges[rank]) + k), (owner, entry - partition.ranges[owner].start)


@pytest.mark.parametrize(
    ("sizes", "collective"),
    [([5], None), ([4, 3], "permute"), ([6, 0, 2], "permute"), ([3, 0, 5, 1, 4, 2, 0, 6], "all_to_all")],
)
def test_exchanges_and_their_derivatives_agree_with_loops(sizes, collective):
    rng = np.random.default_rng(len(sizes))
    partition = Partition(sizes, [rng.integers(0, sum(sizes), 9) for _ in sizes])

    @quick_jit
    def run(partition, x, weights):
        updated, back = jax.vjp(partition.update_ghosts, x)
        of_largest = jax.grad(lambda x: (partition.compress(x, "max") * weights).sum())(x)
        return updated, {name: partition.compress(x, name) for name in COMBINE}, back(x)[0], of_largest

    for _ in range(5):
        x, weights = rng.normal(size=(2, *partition.shape, 2))
        updated, compressed, pulled, of_largest = run(partition, x, weights)
        expected, combined = x.copy(), {name: x.copy() for name in COMBINE}
        for ghost, owner in copies(partition):
            expected[ghost] = x[owner]
            for name, y in combined.items():
                y[owner], y[ghost] = COMBINE[name](y[owner], x[ghost]), 0
        np.testing.assert_array_equal(updated, expected)
        for name in COMBINE:
            np.testing.assert_allclose(compressed[name], combined[name], atol=1e-14)
        np.testing.assert_allclose(pulled, combined["add"], atol=1e-14)
        for ghost, owner in copies(partition):
            weights[ghost], combined["max"][ghost] = weights[owner], combined["max"][owner]
        np.testing.assert_allclose(of_largest, weights * (x == combined["max"]), atol=1e-14)
    if collective:
        assert collective in run.lower(partition, x, weights).as_text()


def test_whole_and_local_numbering():
    partition = Partition([2, 0, 3], [[4, 1, 2, 4], [0], []])
    assert partition.ranges == (range(2), range(2, 2), range(2, 5)) and partition.shape == (3, 4)
    np.testing.assert_array_equal(partition.local_indices(0, [4, 0, 2]), [3, 0, 2])
    whole = np.arange(10.0, 15)
    rows = partition.update_ghosts(partition.distribute(whole))
    np.testing.assert_array_equal(rows, [[10, 11, 12, 14], [10, 0, 0, 0], [12, 13, 14, 0]])
    assert rows.sharding == partition.sharding
    counted = jax.vmap(
        lambda x: partition.collect(partition.compress(partition.update_ghosts(partition.distribute(x))))
    )
    np.testing.assert_array_equal(quick_jit(counted)(np.stack([whole, -whole]))[1], -whole * [2, 1, 2, 1, 2])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Partition([2, -1], [[], []]), "sizes must"),
        (lambda: Partition([2, 1], [[]]), "ghosts lists 1"),
        (lambda: Partition([1] * 9, [[]] * 9), "devices lists 8"),
        (lambda: Partition([2, 1], [[], [0, 3]]), r"ghosts\[1\]\[1\] is 3"),
        (lambda: Partition([2, 1], [[], [0]]).local_indices(1, [0, 1]), "holds 1, which rank 1"),
        (lambda: Partition([2], [[]]).distribute(np.ones(3)), "2 entries"),
        (lambda: Partition([2], [[]]).update_ghosts(np.ones(2)), r"starts with \(1, 2\)"),
        (lambda: Partition([2], [[]]).compress(np.ones((1, 2)), "mean"), "operation must"),
        (lambda: Partition([2], [[]]).compress(np.ones((1, 2), complex), "min"), "real numbers"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_the_mesh_example_integrates_the_square_of_a_gradient():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "mesh_laplacian.py"))
    np.testing.assert_allclose(example["main"](), 2 * np.pi, rtol=0.02)
