"""The verdict of `sweeper scale`, from throughputs that are made up."""

import pytest

from sweeper.config.price import parse_prices
from sweeper.state.profile import Throughput
from sweeper.tools.scale.analysis import Scaling, ScalingRun, UntimedCount, ram_growth, scaling_rows
from sweeper.tools.scale.document import scaling_document
from sweeper.tools.scale.plot import draw_scaling
from sweeper.tools.scale.words import table

SAMPLES, GIB = 7344, 2**30


def run(per_s, first_s=1.0, wait=0.0, sync=0.0, ram=None, vram=None):
    times_s = (first_s, *[SAMPLES / per_s] * 3)
    shares = {"data_wait_fraction": wait, "sync_fraction": sync}
    return ScalingRun(Throughput(samples=SAMPLES, epoch_times_s=times_s, **shares), ram, vram)


def scaling(runs, **facts):
    return Scaling(scaling_rows({ranks: [it] for ranks, it in runs.items()}), "GPU", "", **facts)


@pytest.mark.parametrize("first_s", [0.1, 41.4, 10_000])
def test_the_first_epoch_plays_no_part(first_s):
    found = scaling(
        {1: run(48, 153), 8: run(306, first_s, sync=0.15)}, epochs=80, prices=parse_prices("$3.06")
    )
    document = scaling_document(found)
    assert document["verdict"].startswith(
        "8 GPUs are worth it: 8 are 6.4× as fast as 1, which is 80% efficiency."
    )
    assert "3h24m and costs $10.40 on 1, or 32m and costs $13.06 on 8" in document["verdict"]
    assert [row["samples_per_s"] for row in document["rows"]] == pytest.approx([48, 306])
    assert table(found)[2][:5] == ("8", "306", "24.0s", "6.4×", "80%")
    assert draw_scaling(found).startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("runs", "untimed", "worth", "limit"),
    [
        ({2: run(195), 4: run(380)}, [], 4, None),
        ({2: run(190), 4: run(200, wait=0.45, sync=0.03)}, [], 2, "loader"),
        ({2: run(120, sync=0.38), 4: run(200, sync=0.4)}, [], 1, "sync"),
        ({2: run(110, sync=0.02)}, [], 1, "contention"),
        ({2: run(195)}, [UntimedCount(4, "host_ram", "")], 2, "host_ram"),
    ],
)
def test_how_many_are_worth_it_and_what_stops_them(runs, untimed, worth, limit):
    document = scaling_document(scaling({1: run(100)} | runs, untimed=untimed))
    assert (document["recommended_ranks"], document["limit"]) == (worth, limit)


def test_a_wait_that_one_gpu_has_too_is_not_blamed_on_scaling():
    found = scaling({1: run(100, wait=0.5), 2: run(130, wait=0.33, sync=0.3)})
    assert found.verdict.limit == "sync"
    assert "Even with 1, 50% of the time" in scaling_document(found)["verdict"]


def test_the_median_run_stands_and_counts_need_not_start_at_one():
    rows = scaling_rows({4: [run(50), run(300), run(310)], 2: [run(200), run(20)]})
    assert (rows[1].speedup, rows[1].efficiency) == pytest.approx((1.5, 0.75))


def test_gpu_memory_is_told_apart_from_host_ram():
    runs = {1: run(1, ram=5 * GIB, vram=9 * GIB), 2: run(2, ram=8 * GIB, vram=10 * GIB)}
    growth = ram_growth(scaling(runs).rows, GIB)
    document = scaling_document(scaling(runs, ram=growth, ram_limit_bytes=16 * GIB))
    assert [row["peak_vram_bytes"] for row in document["rows"]] == [9 * GIB, 10 * GIB]
    assert "3.0GiB of host RAM, so 16.0GiB holds 4 ranks. GPU memory" in document["verdict"]
    assert document["verdict"].endswith("10.0GiB a GPU.")


def test_ram_is_forecast_without_counting_shared_pages_twice():
    one = {1: [run(1, ram=5 * GIB)]}
    assert ram_growth(scaling_rows(one), GIB).at(2) == 9 * GIB
    growth = ram_growth(scaling_rows(one | {2: [run(2, ram=8 * GIB)]}), GIB)
    assert (growth.at(8), growth.most_ranks(16 * GIB)) == (26 * GIB, 4)
