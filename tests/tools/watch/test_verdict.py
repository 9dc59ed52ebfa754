"""The verdict on a watched program, from snapshots that are made up to order."""

import json
import random
from dataclasses import replace

import pytest

from sweeper.base.trend import growth_per_second
from sweeper.system.snapshots import GpuSnapshot, ProcessSnapshot, ProgramSnapshot
from sweeper.tools.watch import words
from sweeper.tools.watch.advice import advice
from sweeper.tools.watch.document import program_document
from sweeper.tools.watch.use import Recording, program_use
from sweeper.tools.watch.verdict import program_bottleneck

MIB, GIB = 2**20, 2**30


def watched(
    *,
    trainer=1.0,
    worker=0.1,
    workers=4,
    cores=4,
    granted=1.0,  # of the time that a process is ready to run
    epoch_s=1000.0,
    blocked=False,
    gpu=None,
    ram=lambda time_s: GIB,
    worker_ram=lambda age_s: 100 * MIB,
    libraries=lambda time_s: GIB,
    seconds=60,
    snapshot=None,
    **watch,
):
    def process(pid, age_s, busy, size, **more):
        ran_s = busy * age_s * granted
        return ProcessSnapshot(
            pid, "python", pid > 1, age_s, ran_s, busy * age_s - ran_s, busy * age_s,
            resident_bytes=int(size), held_bytes=int(size), **more,
        )  # fmt: skip

    snapshots = []
    for time_s in (tick / 4 for tick in range(4 * seconds)):
        epoch, age_s = divmod(time_s, epoch_s)
        first = 2 + int(epoch) * workers
        processes = (
            process(1, time_s, trainer, ram(time_s), library_bytes=libraries(time_s)),
            *(
                process(pid, age_s, worker, worker_ram(age_s), is_blocked=blocked)
                for pid in range(first, first + workers)
            ),
        )
        cpu_s = (trainer + worker * workers) * granted * time_s
        made = ProgramSnapshot(
            time_s,
            processes,
            cores,
            cpu_s,
            all_cpu_s=cpu_s if granted == 1 else cores * time_s,
            read_bytes=int(MIB * time_s),
            written_bytes=0,
            held_bytes=sum(it.held_bytes for it in processes),
            machine_room_bytes=10 * GIB,
            gpus=() if gpu is None else (GpuSnapshot("GPU-a", "V100", gpu, GIB, is_ours=True),),
        )
        snapshots.append(replace(made, **snapshot or {}))
    options = {"ending": "budget", "was_started": True} | watch
    return program_use(Recording("python train.py", tuple(snapshots), **options))


@pytest.mark.parametrize("granted", [1.0, 0.2])
@pytest.mark.parametrize("epoch_s", [1000.0, 1.1])
@pytest.mark.parametrize(
    ("expected", "program"),
    [
        ("busy_cores", {"trainer": 0.1, "worker": 0.95}),
        ("busy_cores", {"trainer": 1.0, "worker": 0.95, "gpu": 0.05}),
        ("idle_cores", {"trainer": 0.1, "worker": 0.95, "cores": 16}),
        ("idle_cores", {"trainer": 0.45, "worker": 0.55, "workers": 1}),
        ("storage", {"trainer": 0.1, "worker": 0.1, "blocked": True}),
        ("compute", {}),
        ("compute", {"worker": 0.9, "gpu": 0.95}),
        ("main_process", {"gpu": 0.3}),
        ("main_process", {"workers": 0}),
        ("waiting", {"trainer": 0.01, "worker": 0.01, "gpu": 0.0}),
    ],
)
def test_the_verdict_holds_on_a_crowded_machine_and_with_brief_workers(
    expected, program, granted, epoch_s
):
    use = watched(granted=granted, epoch_s=epoch_s, **program)
    document = json.loads(json.dumps(program_document(use)))
    kinds = {it["kind"] for it in document["causes"]} - {"short_lived_workers", "cpu_shared"}
    is_loader = expected.endswith("_cores")
    assert (document["bottleneck"], kinds) == (
        ("loader", {expected}) if is_loader else (expected, set())
    )
    assert document["advice"]
    is_crowded = granted < 1 and expected != "waiting"  # which wants no core
    assert any("Other programs" in it for it in document["advice"]) == is_crowded
    assert document["cpu"]["worker_cores"] == pytest.approx(
        program.get("worker", 0.1) * program.get("workers", 4) * granted
    )


@pytest.mark.parametrize(
    ("limit", "room_bytes", "given"),
    [
        ("machine", 10 * GIB, {}),
        ("container", GIB, {"snapshot": {"container_room_bytes": GIB}}),
        ("max_ram", 2 * GIB, {"max_ram_bytes": 3 * GIB}),
    ],
)
def test_a_leak_runs_into_the_nearest_limit(limit, room_bytes, given):
    use = watched(ram=lambda time_s: GIB + 10 * MIB * (time_s - 59.75), workers=0, **given)
    document = program_document(use)
    ram = document["ram"]
    assert (document["causes"][0]["kind"], ram["limited_by"]) == ("ram_leak", limit)
    assert (document["peak_ram_bytes"], ram["limit_bytes"]) == (GIB, GIB + room_bytes)
    assert ram["runs_out_in_s"] == pytest.approx(room_bytes / (10 * MIB))


def test_a_small_leak_shows_through_workers_that_come_and_go():
    use = watched(
        ram=lambda time_s: GIB + MIB * time_s, worker_ram=lambda age_s: GIB * age_s, epoch_s=7.3
    )
    assert use.host.ram.growth_bytes_per_s == pytest.approx(MIB)
    assert ".detach()" in advice(use)[0]


def test_growth_in_the_workers_is_told_from_the_trainers():
    use = watched(worker_ram=lambda age_s: MIB * age_s)
    assert "in the loader's workers" in words.verdict_lines(use)[0]
    assert "NumPy arrays" in advice(use)[0]


@pytest.mark.parametrize(
    "program",
    [
        {"ram": lambda time_s: 100 * MIB * min(time_s, 20)},
        {"ram": lambda time_s: 100 * MIB * min(time_s, 50)},
        {"ram": lambda time_s: GIB * (1 - 0.93**time_s)},  # a cache that fills
        {"worker_ram": lambda age_s: 50 * MIB * age_s, "epoch_s": 17},
        {"ram": lambda time_s: 10 * MIB * min(time_s, 56), "libraries": lambda it: 1 + (it > 52)},
    ],
)
def test_start_up_and_sawteeth_are_no_leak(program):
    use = watched(**program)
    assert (program_bottleneck(use), words.causes(use)) == ("compute", {})


def test_noise_neither_makes_nor_hides_a_leak():
    for seed in range(100):
        draw = random.Random(seed)
        level = [(it / 4, GIB + draw.randrange(50 * MIB)) for it in range(400)]
        assert growth_per_second(level) == 0
        leaking = [(time_s, size + int(5 * MIB * time_s)) for time_s, size in level]
        assert growth_per_second(leaking) == pytest.approx(5 * MIB, rel=0.3)


def test_what_is_freed_on_the_way_out_does_not_hide_a_leak():
    use = watched(
        ram=lambda time_s: 10 * MIB * time_s * (time_s < 59), ending="ended", exit_code=-9
    )
    assert list(words.causes(use)) == ["ram_leak"]
    assert "signal 9" in words.watched_line(use)


def test_a_kill_by_the_kernel_comes_first():
    use = watched(ending="ended", exit_code=-9, was_oom_killed=True)
    assert (list(words.causes(use)), program_bottleneck(use)) == (["too_much_ram"], "compute")


def test_a_program_that_is_still_importing_gets_no_verdict():
    assert watched(libraries=lambda time_s: int(2**time_s), seconds=20) is None


def test_a_gpu_that_others_keep_busy_does_not_clear_the_loader():
    shared = GpuSnapshot("GPU-a", "V100", 0.99, GIB, is_ours=True, has_others=True)
    use = watched(trainer=0.1, worker=0.95, snapshot={"gpus": (shared,)})
    assert list(words.causes(use)) == ["busy_cores", "gpu_shared"]
    assert "another program uses the card" in words.unknowns(use)[0]


def test_a_client_hides_all_but_the_gpu():
    cards = (GpuSnapshot("a", "V100", 0.2, GIB, None), GpuSnapshot("b", "V100", 0.0, 0, False))
    use = watched(trainer=0.01, workers=0, snapshot={"client": "docker", "gpus": cards})
    document = program_document(use)
    assert (document["bottleneck"], document["gpu_utilization"]) == (None, pytest.approx(0.2))
    assert [document[it] for it in ("cpu", "ram", "read_bytes_per_s")] == [None] * 3
    assert watched(snapshot={"client": "ssh"}).host is not None  # the work is plainly here
