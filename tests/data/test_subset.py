from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from sweeper.config.plan import Portions, kept_in_all
from sweeper.data.index import DataIndex, Item
from sweeper.data.subset import confirming_part, search_part


def data_with(counts):
    def items(split):
        return [
            Item(f"{split}/{label}/{index}", str(label), "")
            for label, count in enumerate(counts)
            for index in range(count)
        ]

    return DataIndex("", items("train"), items("val"))


@given(
    st.lists(st.integers(1, 60), min_size=1, max_size=5), st.floats(0.001, 1), st.integers(1, 20)
)
def test_a_part_keeps_every_class_and_holds_out_only_unseen_items(counts, share, floor):
    data, portions = (
        data_with(counts),
        Portions(train=share, train_floor=floor, val=0.5, held_out=0.3),
    )
    search, confirming = search_part(data, portions, 0), confirming_part(data, portions, 0)
    assert search.classes == confirming.classes == data.classes
    assert len(search.train) == kept_in_all(counts, share, floor)
    kept = search.label_counts("train")
    assert all(kept[str(label)] >= min(floor, count) for label, count in enumerate(counts))
    assert search.train == confirming.train
    assert not set(search.val) & set(confirming.val)


def test_a_part_is_stratified_and_depends_on_the_seed_alone():
    data, portions = data_with([100, 300]), Portions(train=0.1)
    part = search_part(data, portions, 0).train
    assert Counter(item.label for item in part) == {"0": 10, "1": 30}
    backwards = DataIndex("", data.train[::-1], data.val)
    assert search_part(backwards, portions, 0).train == part[::-1]
    assert search_part(data, portions, 1).train != part
