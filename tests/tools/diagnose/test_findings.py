"""From given measurements to words. The figures are made up, as no GPU is here."""

from dataclasses import replace

import pytest

from sweeper.base.record import updated
from sweeper.base.trend import growth_per_step
from sweeper.config.loading import Fetches, LoadCost
from sweeper.state.events import Usage
from sweeper.state.profile import (
    EpochTiming,
    LoaderFacts,
    Profile,
    RamFacts,
    SourceFacts,
    StageTimes,
    joined_s,
)
from sweeper.system.nvml import OtherUse
from sweeper.tools.diagnose import remedies, words
from sweeper.tools.diagnose.causes import causes
from sweeper.tools.diagnose.document import diagnosis_document
from sweeper.tools.diagnose.findings import Attempt, Findings, KnobChange, MachineFacts, Trace
from sweeper.tools.diagnose.ram import RamModel, ram_forecast
from sweeper.tools.watch.document import program_document
from sweeper.training.knobs import LOOP_KNOBS
from sweeper.training.task import Variations
from tests.tools.watch.test_verdict import watched

MIB, GIB = 2**20, 2**30
LOAD = LoadCost(
    samples=1, frames_decoded=32, read_s=0.05, decode_s=1.5, misses=Fetches(count=1, seconds=1.55)
)


def stage_times(samples, loader_s, floor_s):
    return StageTimes(samples=samples, load=LOAD, loader_s=loader_s, floor_s=floor_s, transfer_s=0)


def attempt(epoch_time_s, may_change_accuracy=False, purpose="remedy", **knobs):
    timings = [EpochTiming(epoch_time_s=epoch_time_s, val_time_s=epoch_time_s / 10)]
    return Attempt(KnobChange(knobs, may_change_accuracy, purpose), timings)


@pytest.fixture
def long_clips():
    ram = RamFacts(
        peak_bytes=2 * GIB,
        batch_size=32,
        step_bytes_per_sample=5 * MIB,
        sample_bytes=5 * MIB,
        worker_bytes=16 * MIB,
        forked_bytes=0,
        list_bytes=0,
    )
    profile = Profile(
        train=stage_times(10_000, loader_s=1900, floor_s=40),
        val=stage_times(1000, loader_s=190, floor_s=2),
        loader_cpu_share=0.99,
        warm_loader_s=1900,
        cold_loader_s=2000,
        cold_load=LOAD,
        steady_load=LOAD,
        ram=ram,
        source=SourceFacts(
            size=(1920, 1080), decoded_size=(256, 256), file_bytes=GIB, cold_share=0
        ),
    )
    return Findings(
        knobs={knob.name: knob.default for knob in LOOP_KNOBS} | {"workers": 8},
        machine=MachineFacts(
            "a GPU",
            True,
            8,
            True,
            16 * GIB,
            28 * GIB,
            True,
            24 * GIB,
            OtherUse((), 300 * MIB, 0.02),
        ),
        profile=profile,
        present=attempt(2000),
        trace=Trace(0.25, cpu=(1, 1), gpu=(0, 0, 0, 1)),
        usage=Usage(peak_ram_bytes=3 * GIB, peak_vram_bytes=6 * GIB),
        is_demo=False,
        attempts=[
            attempt(1000, True, rgb_seq_length=16),
            attempt(1990, workers=16),
            attempt(50, cache=True),
            attempt(2020, True, "larger_model", backbone="resnet50"),
        ],
    )


def test_a_starved_gpu_is_explained(long_clips):
    document = diagnosis_document(long_clips)
    assert (document["bottleneck"], document["floor_epoch_time_s"]) == ("decode", 40)
    helpful = document["remedies"]
    ranked = [(it["knobs"], it["speedup"], it["may_change_accuracy"]) for it in helpful]
    assert ranked == [({"cache": True}, 40, False), ({"rgb_seq_length": 16}, 2, True)]
    assert list(causes(long_clips)) == ["large_source", "repeated_decoding", "amp_off"]
    assert "32 times the pixels" in causes(long_clips)["large_source"]
    assert "320,000 frames" in causes(long_clips)["repeated_decoding"]
    assert "50.0× as fast" in words.verdict(long_clips)
    useless, more_gpus, free = words.other_advice(long_clips)
    assert "workers=16" in useless
    assert "GPUs will not help" in more_gpus
    assert free.startswith("Free while the loader is the bottleneck: --set backbone=resnet50")
    assert "GPU  25% busy  ▁▁▁█" in words.usage_lines(long_clips)


@pytest.mark.parametrize(
    ("machine", "kind", "figure"),
    [
        ({"ram_limit_bytes": 4 * GIB}, "too_much_ram", "4.9GiB of host RAM"),
        ({"others_cores": 5.0}, "cpu_shared", "5.0 of 8 cores"),
        ({"cores": 4}, "too_many_workers", "8 workers share 4 cores"),
        ({"cores": 32}, "idle_cores", "8 of the 32 cores"),
        ({"shared_memory_bytes": 64 * MIB}, "small_shm", "2.7GiB"),
        ({"other_gpu_use": OtherUse((4242,), GIB, 0.0)}, "gpu_shared", "process 4242"),
        ({"other_gpu_use": OtherUse((), GIB, 0.9)}, "gpu_shared", "90% busy"),
    ],
)
def test_what_is_wrong_with_the_machine_is_named(long_clips, machine, kind, figure):
    assert (
        figure in causes(replace(long_clips, machine=replace(long_clips.machine, **machine)))[kind]
    )


def test_a_fed_gpu_is_not_blamed_on_its_files(long_clips):
    profile = updated(long_clips.profile, train=stage_times(10_000, 100, 1950), cold_loader_s=110)
    fed = replace(long_clips, profile=profile, attempts=[])
    assert diagnosis_document(fed)["bottleneck"] == "compute"
    assert (list(causes(fed)), words.other_advice(fed)) == (["amp_off"], [])
    tried = [change for change, _ in remedies.ideas(fed, Variations())]
    assert (tried[0], {"cache": True} in tried) == ({"amp": True}, False)


def test_only_harmless_changes_that_helped_are_combined(long_clips):
    long_clips.attempts.append(attempt(1500, persistent_workers=True))
    assert remedies.combination(long_clips) == {"cache": True, "persistent_workers": True}


def test_the_largest_settings_that_fit_are_at_the_edge(long_clips):
    facts, model = ram_forecast(long_clips), RamModel.of(long_clips)
    assert facts["bytes_per_worker"] == (2 * 32 * 5 + 2 * 16) * MIB
    assert (facts["most_workers"], facts["most_ranks"]) == (75, 5)
    assert "further GPU needs nearly as much again, so at least 5 fit" in " ".join(
        words.ram_lines(long_clips)
    )
    batch_size = facts["largest_batch_size"]
    assert model.peak_bytes(8, batch_size) <= 28 * GIB < model.peak_bytes(8, batch_size + 1)


def test_a_set_that_is_prefetched_whole_gives_no_absurd_number_of_workers(long_clips):
    assert "workers=75" in (text := " ".join(words.ram_lines(long_clips)))
    assert "whole epoch" not in text
    profile = long_clips.profile
    train = updated(profile.train, samples=160)
    long_clips.profile = updated(profile, train=train)
    text = " ".join(words.ram_lines(long_clips))
    assert "a worker (less once they hold a whole epoch)" in text
    assert "any useful number of workers" in text


@pytest.mark.parametrize(
    ("held_mib", "expected"),
    [
        (lambda step: 500 + step + 30 * (step % 4 == 0), MIB),
        (lambda step: 500 + 30 * min(step, 15) + 30 * (step % 4 == 0), 0),
        (lambda step: 500 + 99 * (step > 50), 0),
    ],
)
def test_a_leak_is_told_from_warm_up_noise_and_a_single_jump(held_mib, expected):
    readings = [(step, held_mib(step) * MIB) for step in range(100)]
    assert (growth_per_step(readings), growth_per_step(readings[:5])) == (expected, None)


@pytest.mark.parametrize(
    ("workers", "shared_cores", "expected_s"),
    [(0, 4, 1550 + 400), (0, None, 1550 + 4), (4, None, 1550 + 4), (4, 4, 1550 + 400)],
)
def test_stages_overlap_only_where_they_can(workers, shared_cores, expected_s):
    assert joined_s(stage_times(1000, 1550, 400), 10, workers, shared_cores) == pytest.approx(
        expected_s
    )


def test_on_a_noisy_machine_a_small_gain_is_no_remedy(long_clips):
    long_clips.attempts.append(attempt(2000, amp=True))
    long_clips.present.timings += attempt(3000).timings
    assert [it.attempt.change.knobs for it in remedies.no_help(long_clips)] == [
        {"workers": 16},
        {"amp": True},
    ]
    assert "differed by 1.50×" in words.other_advice(long_clips)[0]


def test_a_task_and_a_watched_program_answer_under_the_same_keys(long_clips):
    task, program = diagnosis_document(long_clips), program_document(watched())
    assert task.keys() & program.keys() == {
        *("bottleneck", "verdict", "causes", "remedies", "advice", "ram"),
        *("epoch_time_s", "floor_epoch_time_s", "cpu_utilization", "gpu_utilization"),
        *("peak_ram_bytes", "peak_vram_bytes", "notes"),
        *("epoch_time_estimated", "val_time_s", "train", "val", "no_help", "not_measured"),
    }
    assert task["verdict"].startswith("The bottleneck is decoding")
    assert program["verdict"] == "The bottleneck is the model, on the CPU."
    assert task["train"]["sample_compute_s"] == pytest.approx(40 / 10_000)
    assert program["cpu_utilization"] == pytest.approx(1.4 / 4)


def test_pinned_batches_count_on_a_gpu_alone_and_are_named(long_clips):
    before, loader = ram_forecast(long_clips), LoaderFacts(tensor_bytes=(5 * MIB,))
    ram = updated(long_clips.profile.ram, train=loader, val=loader)
    long_clips.profile = updated(long_clips.profile, ram=ram)
    after = ram_forecast(long_clips)
    assert after["at_most_bytes"] - before["at_most_bytes"] == (19 * 256 + 128 + 64) * MIB
    assert after["most_workers"] == 29
    assert "Pinned batches take up to 4.9GiB" in " ".join(words.ram_lines(long_clips))
    unpinned = replace(long_clips, knobs=long_clips.knobs | {"pin_memory": False})
    on_cpu = replace(long_clips, machine=replace(long_clips.machine, has_gpu=False))
    assert ram_forecast(unpinned) == ram_forecast(on_cpu) == before
