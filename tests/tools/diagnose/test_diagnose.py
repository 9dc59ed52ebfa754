"""`diagnose`, `train` and `cache`, as a user follows one from the other."""

import json

import pytest

from tests.support.bottlenecks import CASES
from tests.support.commands import (
    STAGED,
    TOY,
    TWO_GPUS,
    assert_nothing_left,
    sets,
    sweeper,
    sweeper_json,
)


@pytest.mark.slow
def test_from_a_diagnosis_to_a_fast_training_and_an_empty_cache(tmp_path):
    case, cache = CASES["decode"], ["--cache-dir", tmp_path / "the cache"]
    data = case.write_data(tmp_path / "data")
    config = {"task": STAGED, "data": "data", "epochs": 2, "cores": 2, "knobs": case.knobs}
    (tmp_path / "slow.yaml").write_text(json.dumps(config))
    found = sweeper_json(
        "diagnose",
        "slow.yaml",
        "--budget",
        "12s",
        "--try",
        "cache=on",
        "-o",
        "fast.yaml",
        *cache,
        cwd=tmp_path,
    )
    assert found["bottleneck"] == "decode"
    assert found["floor_epoch_time_s"] < found["epoch_time_s"]
    assert {"large_source", "repeated_decoding"} <= {cause["kind"] for cause in found["causes"]}
    top = found["remedies"][0]
    assert (top["knobs"]["cache"], top["may_change_accuracy"]) == (True, False)

    done = sweeper("train", "fast.yaml", "--set", "input_size=28", cwd=tmp_path)
    assert done.stdout.index("Cache: all the data takes 432KiB at 32×32") < done.stdout.index(
        "epoch 1/2"
    )
    listed = sweeper_json("cache", *cache, cwd=tmp_path)
    newest = listed["sets"][0]
    assert (newest["data"], newest["entries"], newest["used_bytes"]) == (str(data), 36, 432 * 1024)
    (tmp_path / "the cache/notes.txt").write_text("mine")
    assert (
        sweeper_json("cache", "clear", *cache, cwd=tmp_path)["freed_bytes"] == listed["used_bytes"]
    )
    assert "Nothing is cached" in sweeper("cache", *cache, cwd=tmp_path).stdout
    assert (tmp_path / "the cache/notes.txt").exists()
    assert_nothing_left()


@pytest.mark.slow
def test_lossy_storage_is_a_remedy_where_exact_frames_do_not_fit_and_is_not_imposed(tmp_path):
    case = CASES["decode"]
    case.write_data(tmp_path / "data")
    config = {"task": STAGED, "data": "data", "epochs": 2, "cores": 2, "knobs": case.knobs}
    (tmp_path / "slow.yaml").write_text(json.dumps(config))
    options = "--cache-dir", tmp_path / "cache", "--cache-size", "1MiB", "-o", "fast.yaml"
    found = sweeper_json("diagnose", "slow.yaml", "--budget", "12s", *options, cwd=tmp_path)
    top = found["remedies"][0]
    assert (top["knobs"]["cache_format"], top["may_change_accuracy"]) == ("jpeg", True)
    assert "cache_format: raw" in (tmp_path / "fast.yaml").read_text()


@pytest.mark.slow
def test_a_leak_is_seen(tmp_path):
    data = CASES["compute"].write_data(tmp_path / "data")
    knobs = sets(**CASES["compute"].knobs | {"leak_kb": 4096, "step_ms": 10, "workers": 0})
    shown = sweeper(
        "diagnose", STAGED, "--data", data, "--budget", "80s", *knobs, cwd=tmp_path
    ).stdout
    assert "The bottleneck is the model" in shown
    assert "still climbing, by 4MiB a step" in shown


@pytest.mark.slow
def test_what_runs_out_of_ram_is_measured_with_less_and_says_so(tmp_path):
    knobs = sets(worker_mb=1000, batch_size=2, workers=2)
    found = sweeper_json(
        "diagnose", TOY, "--budget", "5s", "--max-ram", "2000MiB", *knobs, cwd=tmp_path
    )
    assert found["failure"].startswith("host_oom")
    assert (found["knobs"]["workers"], found["measured_with"]) == (2, {"workers": 0})
    assert found["causes"][0]["kind"] == "too_much_ram"
    assert found["ram"]["bytes_per_worker"] == pytest.approx(2 * 1000 * 2**20, rel=0.1)
    assert_nothing_left()


@pytest.mark.slow
def test_a_gpu_is_watched_and_its_other_user_is_named(tmp_path):
    found = sweeper_json(
        *("diagnose", TOY, "--budget", "40s", *sets(sample_ms=40, batch_size=2)),
        cwd=tmp_path,
        **TWO_GPUS,
    )
    assert (found["bottleneck"], found["peak_vram_bytes"]) == ("decode", 2**30)
    assert set(found["trace"]["gpu_utilization"]) == {0.3}
    assert "it was 30% busy" in found["causes"][0]["text"]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--set", "workers=[1,2]"], "must be a single value"),
        (["--try", "worker=2"], "Did you mean 'workers'"),
        (["--try", "cache=true"], "changes nothing"),
        (["--cache-dir", "/proc/none"], "cannot keep a cache in /proc/none"),
        (["--set", "cache_size=1G"], "Pass --cache-size"),
        (["--try", "workers=0,amp=maybe"], "amp must be true or false"),
        (["--cache-size", "20"], "has no unit"),
    ],
)
def test_bad_input_is_refused(tmp_path, options, complaint):
    assert complaint in sweeper("diagnose", TOY, *options, cwd=tmp_path, expect=2).stderr
