from hypothesis import given
from hypothesis import strategies as st

from sweeper.training.order import BatchOrder, part_of
from sweeper.training.process_group import ProcessGroup


@given(st.integers(1, 200), st.integers(1, 12), st.integers(2, 9))
def test_ranks_share_out_the_batches_of_one_process(count, batch_size, ranks):
    whole = [it.indices for it in BatchOrder(range(count), batch_size * ranks, 3)]
    orders = [
        BatchOrder(range(count), batch_size, 3, ProcessGroup(rank, ranks)) for rank in range(ranks)
    ]
    steps = list(zip(*orders, strict=True))
    assert len(steps) == len(whole) == len(orders[0])
    for wanted, step in zip(whole, steps, strict=True):
        weights = [it.last_weight if step is steps[-1] else 1 for it in orders]
        counted = [keys.indices for keys, weight in zip(step, weights, strict=True) if weight]
        assert [index for part in counted for index in part] == wanted
        assert abs(sum(weights) - ranks) < 1e-9
        assert min(len(keys.indices) for keys in step) >= min(2, batch_size, count)
    for rank, order in enumerate(orders):
        assert order.sample_count == sum(len(step[rank].indices) for step in steps)
        assert order.last_size == len(steps[-1][rank].indices)


@given(st.integers(0, 100), st.integers(1, 9))
def test_validation_parts_hold_each_sample_once(count, ranks):
    parts = [part_of(count, rank, ranks) for rank in range(ranks)]
    assert [index for part in parts for index in part] == list(range(count))
    assert len(parts[0]) == max(map(len, parts)) <= min(map(len, parts)) + 1
