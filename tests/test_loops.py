import jax
import numpy as np
import pytest

from jaxsolvers._loops import checkpointed_scan, padded_checkpointed_scan

pytestmark = pytest.mark.brief


@pytest.mark.parametrize(("count", "segment"), [(0, 3), (2, 5), (7, 0), (11, 3)])
def test_legs_take_every_turn_once(count, segment):
    last, records = checkpointed_scan(lambda k: (k + 1, k), 0, count, segment, unroll=2)
    assert (last, records.tolist()) == (count, list(range(count)))


def test_padded_segments_skip_only_what_no_member_of_a_batch_needs():
    def count_to(end):
        return padded_checkpointed_scan(
            lambda k: (k + (k < end), k + 1), 0, 11, 3, unfinished=lambda k: k < end, record=end
        )

    last, records = jax.vmap(count_to)(np.array([2, 5]))
    assert last.tolist() == [2, 5]
    assert records[1].tolist() == [1, 2, 3, 4, 5, 6, *[0] * 6]
