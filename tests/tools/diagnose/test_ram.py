"""Pinned batches and open videos in the forecast of host RAM."""

import itertools
from collections import Counter, deque
from dataclasses import replace

import pytest

from sweeper.base.record import updated
from sweeper.state.profile import LoaderFacts, RamFacts
from sweeper.tools.diagnose.ram import RamModel

MIB, GIB = 2**20, 2**30
CLIP = (32 * 224 * 224 * 3, 8)  # its pixels and its label


def model_of(train=CLIP, val=CLIP, samples=10_000, val_samples=1000):
    facts = RamFacts(
        peak_bytes=2 * GIB,
        batch_size=32,
        step_bytes_per_sample=sum(train),
        sample_bytes=sum(train),
        worker_bytes=16 * MIB,
        forked_bytes=0,
        list_bytes=0,
        train=LoaderFacts(tensor_bytes=train),
        val=LoaderFacts(tensor_bytes=val),
    )
    return RamModel(facts, 2, 2, samples, val_samples, is_pinned=True)


def allocated_bytes(passes, batch_size, alive):
    """Plays passes through the rules of torch's CachingHostAllocator.h, with a full queue."""
    free, total = Counter(), 0
    for tensors, samples in passes:
        batches = deque()
        for start in range(0, samples, batch_size):
            if len(batches) == alive:
                free.update(batches.popleft())
            batches.append([])
            for sample_bytes in tensors:
                size = min(batch_size, samples - start) * sample_bytes
                block = next(2**power for power in itertools.count() if 2**power >= size)
                total += 0 if free[block] else block
                free[block] = max(0, free[block] - 1)
                batches[-1].append(block)
        free.update(itertools.chain(*batches))
    return total


@pytest.mark.parametrize("workers", [0, 2, 16])
@pytest.mark.parametrize("val", [CLIP, (3 * CLIP[0], 8), (CLIP[0], CLIP[0] // 3)])
def test_pinned_ram_is_what_the_allocator_comes_to_hold(workers, val):
    for batch_size, samples in itertools.product((1, 7, 55, 56, 64), (40, 200, 3000)):
        model = model_of(val=val, samples=samples, val_samples=samples // 3)
        passes = [(CLIP, samples), (val, samples // 3)] * 2
        expected = allocated_bytes(passes, batch_size, alive=2 * workers + 3)
        assert model.pinned_bytes(workers, batch_size) == expected


def test_long_clips_for_sixteen_workers_do_not_fit_a_machine_of_32_gigabytes():
    model = model_of()
    unpinned = replace(model, is_pinned=False).peak_bytes(16, 64)
    # 294 MiB a batch, so 35 blocks of 512; and the last batches, of 16 and 40 clips.
    assert (model.peak_bytes(16, 64) - unpinned) // MIB == 35 * 512 + 128 + 256
    assert (round(unpinned / GIB), round(model.peak_bytes(16, 64) / GIB)) == (12, 30)


@pytest.mark.parametrize(
    ("workers", "loaders", "expected_mib"), [(8, 2, 8 * 400), (8, 1, 8 * 300), (0, 1, 400)]
)
def test_each_process_that_decodes_keeps_its_own_videos_open(workers, loaders, expected_mib):
    plain = replace(model_of(), loaders=loaders)
    train = updated(plain.facts.train, open_video_bytes=300 * MIB)
    val = updated(plain.facts.val, open_video_bytes=100 * MIB)
    model = replace(plain, facts=updated(plain.facts, train=train, val=val))
    assert model.peak_bytes(workers, 8) - plain.peak_bytes(workers, 8) == expected_mib * MIB
