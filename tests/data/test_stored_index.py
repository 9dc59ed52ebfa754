import tracemalloc

import pytest

from sweeper.data.index import DataIndex, Item
from sweeper.data.stored_index import load_index, store_index


def test_a_job_gets_every_item_and_holds_none(tmp_path):
    items = [Item(f"clip{number}", str(number % 3), "") for number in range(20_000)]
    path = store_index(DataIndex("layout", items[2:], items[:2]), tmp_path / "data.pickle")
    tracemalloc.start()
    data = load_index(path)
    assert data.classes == ["0", "1", "2"]
    assert all(found == item for found, item in zip(data.train, items[2:], strict=True))
    peak_bytes = tracemalloc.get_traced_memory()[1] - 8 * len(items)  # the slice above
    tracemalloc.stop()
    assert peak_bytes < 100_000
    assert (data.val[-1], data.val[:]) == (items[1], items[:2])
    with pytest.raises(IndexError):
        data.val[2]
