"""What sweeper forecasts and reports, against what then happens. These come first."""

import statistics
import threading
import time
from contextlib import contextmanager

import psutil
import pytest
import torch

from sweeper.search.costs import Costs
from sweeper.state import events
from sweeper.state.sweep import SweepState
from sweeper.store.folder import SweepFolder
from sweeper.store.journal import Journal
from sweeper.system.cores import usable_cores
from sweeper.system.nvml import GpuSampler
from sweeper.training.vision.timm_task import QUICK_KNOBS
from tests.gpu.rig import (
    GPU_TASK,
    ON_CARD,
    config,
    judge,
    new_trainer,
    sized,
    supervised,
)
from tests.support import stand_ins
from tests.support.commands import ALL_REAL, REAL_RAY, STAGED, sets, sweeper_json

pytestmark = pytest.mark.gpu
STEP_S = sized(0.03, 0.002)
PROBE_S = 10  # the most, as in a sweep of an hour


@contextmanager
def sampled(read):
    """Calls `read` throughout the block, and gives the list of its answers."""
    answers, is_over = [], threading.Event()

    def repeat():
        answers.append(read())
        while not is_over.wait(0.05):
            answers.append(read())

    (thread := threading.Thread(target=repeat, daemon=True)).start()
    yield answers
    is_over.set()
    thread.join()


def test_probes_foretell_epochs_and_find_the_best_workers(photos, tmp_path, figures):
    knobs = sized(
        {"backbone": "resnet18", "input_size": 160, "batch_size": 64, "amp": True},
        {"backbone": "test_resnet", "input_size": 32, "batch_size": 8},
    )
    counts = [it for it in sized((0, 2, 4, 8, 16), (1,)) if it <= len(usable_cores())]
    probed_s, real_s = figures["probed_s"], figures["real_s"] = {}, {}
    with supervised("image_classification", photos, 3, pretrained=False, **knobs) as run:
        for count in counts:
            own = {"workers": count}
            *_, timed = run(own, kind="probe", measure_s=PROBE_S).reports
            probed_s[count] = timed.timing.epoch_time_s
            trained = run(own, checkpoint=tmp_path / f"{count}.pt", validated_epochs=())
            real_s[count] = statistics.fmean(it.train_time_s for it in trained.curve[1:])
    errors = {count: probed_s[count] / real_s[count] - 1 for count in counts}
    chosen = min(probed_s, key=probed_s.get)
    figures.update(errors=errors, chosen_over_best=real_s[chosen] / min(real_s.values()))
    judge(figures["chosen_over_best"] <= 1.1, f"probes chose {chosen} workers: {real_s}")
    judge(max(map(abs, errors.values())) <= 0.1, f"probes are over 10% off: {errors}")


def test_the_reported_wait_is_the_time_that_nvml_sees_the_card_idle(gpus, demo_data, figures):
    """One long kernel a step leaves no gaps between launches, which NVML would count as idle."""
    cycles = _cycles_in(STEP_S) if ON_CARD else 0
    for name, load_over_step in {"fed": 0.5, "just_starved": 1.1, "starved": 2}.items():
        knobs = {"gpu_cycles": cycles, "sample_ms": 1000 * STEP_S * load_over_step}
        trainer = new_trainer(GPU_TASK, demo_data(GPU_TASK), batch_size=1, workers=1, **knobs)
        trainer.run_epoch(1, validates=False)  # NVML averages over the last second, at most
        sampler = GpuSampler(gpus[0].uuid) if ON_CARD else None
        with sampled(sampler.sample if sampler else time.monotonic):
            epoch = trainer.run_epoch(2, validates=False)
        trainer.train_loader.close()
        later = sampler.utilization[len(sampler.utilization) // 2 :] if sampler else []
        figures[name] = {
            "reported": epoch.data_wait_s / epoch.train_time_s,
            "nvml_idle": 1 - statistics.fmean(later) if later else None,
        }
        assert 0 <= figures[name]["reported"] <= 1
    if ON_CARD and not later:
        pytest.skip("NVML gives no utilisation for this card")
    for name, shares in figures.items():
        gap = abs(shares["reported"] - (shares["nvml_idle"] or 0))
        judge(gap <= 0.05, f"{name}: over 5 points apart: {shares}")


def _cycles_in(seconds):
    for cycles in (2 * 10**8, 10**8):  # the first raises the card's clock
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        torch.cuda._sleep(cycles)
        end.record()
        end.synchronize()
    return round(cycles * 1000 * seconds / start.elapsed_time(end))


def test_a_sweep_and_its_resume_pay_what_they_forecast(photos, tmp_path, figures):
    """On a card it searches the default space, and the resume is on Ray if that is installed."""
    folder = tmp_path / "sweep"
    toy = sets(**QUICK_KNOBS | {"lr": "[0.01,0.02,0.03]"}, input_size=16, workers=0, cache=False)
    first = sized(["--budget", "50s"], [*toy, "--epochs", 2, "--trials", 1, "--budget", "10m"])
    sweeper_json(
        "run", "image_classification", "--data", photos, "--out", folder, *first, cwd=tmp_path
    )
    before = len(Journal(SweepFolder(folder).journal).read_new())
    figures["resumed_on_ray"] = ON_CARD and stand_ins.HAS_RAY
    found = sweeper_json(
        *("resume", folder, *sized(["--budget", "35s"], ["--trials", 1])),
        cwd=tmp_path,
        env=REAL_RAY if figures["resumed_on_ray"] else None,
    )
    entries = Journal(SweepFolder(folder).journal).read_new()
    jobs = _forecast_and_busy_s(entries)
    statuses = [trial["status"] for trial in found["trials"]]
    figures.update(
        {name: found[name] for name in ("budget_s", "elapsed_s", "busy_fraction")},
        trials={status: statuses.count(status) for status in sorted(set(statuses))},
        causes=sorted({trial["cause"] for trial in found["trials"] if trial["cause"]})[:5],
        forecast_and_busy_s=jobs[:20],
    )
    assert found["state"] == "finished" and found["recommended"] is not None
    assert not {"crashed", "hung", "gpu_oom", "host_oom"} & set(statuses)
    assert any(isinstance(entry.event, events.JobStarted) for entry in entries[before:])
    assert (folder / "report.html").exists()
    ratio = figures["busy_over_forecast"] = statistics.median(busy / told for told, busy in jobs)
    judge(0.8 <= ratio <= 1.25, f"trainings took {ratio:.2f} times their forecast")
    judge(found["elapsed_s"] <= 1.05 * found["budget_s"], "the sweep overran its budget")


def _forecast_and_busy_s(entries):
    """For each finished training, the planner's forecast as it began, and what it then took."""
    state, forecasts, jobs = SweepState(), {}, []
    for entry in entries:
        event = entry.event
        if isinstance(event, events.JobStarted) and event.kind == "train":
            trial = state.trials[event.trial]
            epochs = (event.last_epoch or state.epochs) - len(trial.curve)
            if trial.epoch_time_s:
                forecasts[event.job] = Costs.of(state).job_s(trial, epochs)
        if isinstance(event, events.JobEnded) and event.outcome == "done":
            jobs += [(forecasts[event.job], event.busy_s)] if event.job in forecasts else []
        state.apply(entry)
    return jobs


def test_the_ram_forecast_holds_with_pinned_batches(usual_data, tmp_path, figures):
    """A batch of 74 MiB is pinned as 128, and the step is slow enough for all queues to fill."""
    knobs = sized(
        {"rgb_seq_length": 32, "input_size": 224, "batch_size": 16, "clips_per_video": 6},
        {"rgb_seq_length": 4, "input_size": 32, "batch_size": 4},
    )
    knobs |= {"workers": sized(min(8, len(usable_cores())), 1), "step_ms": sized(10, 1)}
    clips = usual_data("action_recognition")
    options = ["--data", clips, "--budget", sized("15s", "10s"), *sets(**knobs)]
    place = {"cwd": tmp_path, "env": sized(ALL_REAL, None)}  # warm forks share out torch's pages
    forecast = sweeper_json("diagnose", STAGED, *options, **place)["ram"]["at_most_bytes"]
    with sampled(lambda: psutil.virtual_memory().available) as free:
        trained = sweeper_json("train", config(tmp_path, STAGED, 2, clips, **knobs), **place)
    # The machine's own count shows pinned pages even if they are charged to no process.
    peak, taken = trained["peak_ram_bytes"], free[0] - min(free)
    figures.update(forecast_bytes=forecast, peak_bytes=peak, taken_from_machine_bytes=taken)
    assert forecast > 0 and peak > 0
    judge(peak <= forecast <= 2 * peak, "the forecast is under the peak, or over twice it")
    judge(taken <= 1.25 * peak, "the machine lost more RAM than the reported peak")
