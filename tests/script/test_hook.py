"""The start-up hook, in real Python processes with real DataLoaders."""

import json
import os
import subprocess
import sys

import pytest

from sweeper.script.hook import Cut, Hook, Pass
from tests.support.commands import SUPPORT, unused_port

SCRIPT = SUPPORT / "torch_program.py"
TRAINING = "shuffled Points 1"


def watched(folder, *arguments, cut=None, program=(sys.executable, SCRIPT), env=None):
    hook = Hook(folder / "records", cut)
    environment = hook.environment(os.environ | {"OMP_NUM_THREADS": "1"} | (env or {}))
    command = [*program, *map(str, arguments)]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, cwd=folder)
    assert ended.returncode == 0, ended.stderr
    hook.read()
    return hook, ended


def seen_in(folder):
    return json.loads((folder / "seen.json").read_text())


def test_it_counts_every_pass_and_changes_no_bit(tmp_path):
    arguments = ["--workers", "1", "--load-ms", "1", "--out", tmp_path]
    subprocess.run([sys.executable, SCRIPT, *arguments], check=True, capture_output=True)
    plain = seen_in(tmp_path)
    hook, _ = watched(tmp_path, *arguments)
    assert seen_in(tmp_path) == plain | {"hook": True}
    assert hook.obstacle is None
    passes = [(it.loader, it.step, it.steps, it.samples, it.is_training) for it in hook.passes]
    assert passes == 3 * [(TRAINING, 20, 20, 80, True), ("shuffled Points 2", 4, 4, 80, False)]
    for validation in hook.passes[1::2]:  # 80 sleeps, with no worker to hide them
        assert 0.08 <= validation.wait_s <= validation.time_s


@pytest.mark.parametrize(
    "loader",
    [
        "endless",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("plain", "prefetched", "counting", "rebuilt")
        ),
    ],
)
def test_a_cut_epoch_has_its_own_length_and_validation_stays_whole(tmp_path, loader):
    hook, _ = watched(
        tmp_path, "--loader", loader, "--out", tmp_path, cut=Cut(TRAINING, 0.25, epochs=3)
    )
    seen = seen_in(tmp_path)
    assert loader != "counting" or seen["schedule"] == 15  # which it counts from the data set
    assert (seen["length"], seen["steps"], seen["validated"]) == (5, [5, 5, 5], [80, 80, 80])
    assert [(it.step, it.steps, it.whole_steps) for it in hook.training] == 3 * [(5, 5, 20)]


def test_the_batches_that_are_kept_span_the_data():
    from torch.utils.data import BatchSampler

    from sweeper.script.startup._sweeper_hook.cutting import cut

    class Ordered(BatchSampler):
        """So that torch's own class is left as it is."""

    sampler, other = (Ordered(range(20), 2, drop_last=False) for _ in range(2))
    cut(sampler, {"share": 0.25})
    assert (len(sampler), list(sampler)) == (3, [[0, 1], [8, 9], [14, 15]])
    assert len(other) == len(list(other)) == 10


@pytest.mark.slow
def test_under_torchrun_every_rank_is_cut_and_the_first_reports(tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    torchrun += ["--master-addr", "127.0.0.1", "--master-port", str(unused_port()), SCRIPT]
    env = {"GLOO_SOCKET_IFNAME": "lo"}
    hook, _ = watched(tmp_path, cut=Cut(TRAINING, 0.5), program=torchrun, env=env)
    assert [(it.steps, it.whole_steps, it.samples) for it in hook.training] == 3 * [(5, 10, 80)]


@pytest.mark.slow
@pytest.mark.parametrize(("loader", "reason"), [("stream", "iterable"), ("zipped", "several")])
def test_it_says_why_passes_are_no_epochs(tmp_path, loader, reason):
    assert reason in watched(tmp_path, "--loader", loader)[0].obstacle


def test_it_chains_to_the_users_sitecustomize_and_leaves_the_path_alone(tmp_path):
    (own := tmp_path / "own").mkdir()
    (own / "sitecustomize.py").write_text("MINE = 7")
    code = "import sys, sitecustomize; print(sitecustomize.MINE, sys.path[1])"
    hook, ended = watched(
        tmp_path, program=(sys.executable, "-c", code), env={"PYTHONPATH": str(own)}
    )
    assert (ended.stdout.split(), ended.stderr) == (["7", str(own)], "")
    assert hook.obstacle == "it did not import torch"
    hook, _ = watched(tmp_path, program=(sys.executable, "-I", "-c", "pass"))
    assert "no Python" in hook.obstacle


def test_it_steps_aside_for_a_torch_that_it_does_not_know(tmp_path):
    (tmp_path / "torch.py").write_text("__version__ = '9.0'")
    hook, ended = watched(tmp_path, program=(sys.executable, "-c", "import torch; print('ran')"))
    assert (ended.stdout, ended.stderr) == ("ran\n", "")
    assert "torch 9.0" in hook.obstacle


@pytest.mark.parametrize(
    ("workers", "start_s", "wait_s", "whole_s"),
    [
        (0, 1.0, 8.0, 80 + 8),  # each batch takes 1 s to load and 0.1 s to train on
        (4, 3.0, 3.6, 3 + 76 * 0.15 + 8),  # 2 s to start, then 0.25 s a batch, of which 0.1 s hides
    ],
)
def test_a_cut_pass_is_scaled_up_with_its_start_counted_once(workers, start_s, wait_s, whole_s):
    times = {"started_at": 0, "last_at": 0, "time_s": wait_s + 0.8, "wait_s": wait_s}
    counts = {"step": 8, "steps": 8, "whole_steps": 80, "samples": 80, "trained_steps": 8}
    loader = {"workers": workers, "is_persistent": False, "resumes": 0, "start_s": start_s}
    assert Pass("", "", **times, **counts, **loader).whole_time_s == pytest.approx(whole_s)


@pytest.mark.parametrize("fetch_s", [0.017, pytest.param(0.06, marks=pytest.mark.slow)])
def test_on_a_gpu_the_wait_is_the_time_that_it_stood_idle(tmp_path, fetch_s):
    program = (sys.executable, SUPPORT / "gpu_program.py")
    hook, ended = watched(
        tmp_path, fetch_s, program=program, env={"PYTHONPATH": str(SUPPORT.parents[1])}
    )
    truth, (seen,) = json.loads(ended.stdout), hook.passes
    assert hook.obstacle is None
    assert truth["waits"] <= 2
    assert seen.time_s == pytest.approx(truth["total_s"])
    assert seen.wait_s / seen.time_s == pytest.approx(truth["idle_share"], abs=0.01)
