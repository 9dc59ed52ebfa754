import re

import pytest

from sweeper.base.errors import BadInputError
from sweeper.config.options import SweepRequest
from sweeper.tools.scale.from_logs import LogOptions, scaling_of_logs
from sweeper.workload.observer import Observer
from sweeper.workload.request import ScaleRequest
from tests.support.commands import sweeper, sweeper_json
from tests.support.old_logs import KNOWN, SAMPLES, UNKNOWN, written

WORDINGS = KNOWN | UNKNOWN


def log(rate, first_s, epochs=4):
    lines = ["Epoch 0/80: loss: 0.1 learning rate: 0 Time taken: 0:00:00 ETA: 0:00:00"]
    for number, seconds in enumerate([first_s, *[7344 // rate] * (epochs - 1)], start=1):
        clock = f"0:{seconds // 60:02d}:{seconds % 60:02d}.000000"
        lines += [f"2022-03-01 10:00:00,123 [INFO] hook: Train Samples / sec: {7344 / seconds:.3f}"]
        lines += [
            f"Epoch {number}/80: loss: 0.1 learning rate: 0 Time taken: {clock} ETA: 9:00:00"
        ] * 2
    return "\n".join(lines)


def test_the_steady_speed_up_time_and_cost(tmp_path):
    (tmp_path / "one.log").write_text(log(48, 400))
    (tmp_path / "eight.log").write_text(log(306, 41), encoding="utf-16")
    arguments = ("scale", "--logs", "one.log", "eight.log", "--price", "3.06", "--epochs", 80)
    found = sweeper_json(*arguments, cwd=tmp_path)
    assert "8 are 6.4× as fast as 1, which is 80% efficiency" in found["verdict"]
    assert found["notes"][2].endswith("not compared: 6m40s in one.log, 41.0s in eight.log.")
    runs_s = [400 + 79 * 153, 8 * (41 + 79 * 24)]
    prices = [3.06 * it / 3600 for it in runs_s]
    assert [row["run_price"] for row in found["rows"]] == pytest.approx(prices)
    assert "8     306" in sweeper(*arguments, cwd=tmp_path).stdout


def prefixed(prefix, ranks=1):
    def change(text):
        lines = text.split("\n")
        return "".join(f"{prefix.format(rank)}{it}\n" for it in lines for rank in range(ranks))

    return change


def flat(text):
    return text.replace("\r", "\n")


CHANGES = {
    "as written": str,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "bars flattened": flat,
    "only the last state of bars": lambda text: re.sub(r"\r[^\r\n]*%(?<!100%)[^\r\n]*", "", text),
    "CloudWatch": lambda text: text.replace("\r", "#015").replace("\x1b", "#033"),
    "colours": lambda text: re.sub(r"(Epoch|Train|loss)", "\x1b[32m\\1\x1b[0m", text),
    "timestamps": lambda text: prefixed("2024-03-01 10:00:00,123 INFO test.py:12 ")(flat(text)),
    "Slurm, with ranks repeating": lambda text: prefixed("{}: ", 3)(flat(text)),
    "torchrun, with ranks repeating": prefixed("[rank{}]: ", 2),
}


@pytest.fixture
def compare(tmp_path):
    def compare(texts, ranks=(), **options):
        texts = (
            texts if isinstance(texts, dict) else dict(zip(("1gpu", "8gpu"), texts, strict=True))
        )
        for name, text in texts.items():
            (tmp_path / name).write_text(text, newline="")
        request = ScaleRequest(SweepRequest(task=""), ranks=ranks)
        paths = [tmp_path / name for name in texts]
        return scaling_of_logs(paths, LogOptions(**options), request, Observer()).rows[-1]

    return compare


def both(wording):
    return [written(wording, ranks) for ranks in (1, 8)]


def rates(share=lambda epoch: 1):
    return both(lambda epoch: f"{epoch.rate * share(epoch):,.1f} img/s\n")


@pytest.mark.parametrize("name", WORDINGS)
def test_every_wording_however_it_was_captured(compare, name):
    texts = both(WORDINGS[name])
    found = {how: compare(map(change, texts)).speedup for how, change in CHANGES.items()}
    assert found == pytest.approx(dict.fromkeys(CHANGES, 6.4), rel=0.01)


def test_it_asks_whose_rate_it_is(compare):
    with pytest.raises(BadInputError, match=r"one GPU, or of all 8\? Pass --rates-of gpu or"):
        compare(rates())
    assert compare(rates(), rate_of="all").speedup == 6.4
    assert compare(rates(lambda epoch: 1 / epoch.ranks), rate_of="rank").speedup == 6.4


def test_times_tell_whose_rate_it_is(compare):
    assert compare(both(UNKNOWN["took"])).samples_per_s == 512


def test_times_in_one_log_and_rates_in_the_other(compare):
    texts = written(UNKNOWN["minutes"], 1), rates()[1]
    with pytest.raises(BadInputError, match="--samples"):
        compare(texts, rate_of="all")
    row = compare(texts, rate_of="all", samples=SAMPLES)
    assert (row.speedup, row.epoch_time_s, row.epoch_time_estimated) == (6.4, 100, True)
    assert compare((written(KNOWN["timm"], 1), texts[1]), rate_of="all").speedup == 6.4


def test_step_times_need_the_batch_size(compare):
    texts = [re.sub("IMS_PER_BATCH", "", text) for text in both(KNOWN["detectron2"])]
    with pytest.raises(BadInputError, match="--batch-sizes"):
        compare(texts)
    assert compare(texts, batch_sizes=(32, 128)).speedup == pytest.approx(3.2, rel=0.01)


def test_epochs_of_a_set_number_of_steps(compare):
    texts = [written(KNOWN["keras 3 plain"], 1, (900, seconds)) for seconds in (640, 800)]
    with pytest.raises(BadInputError, match="1,600 steps in every log"):
        compare(texts)
    assert compare(texts, batch_sizes=(32, 256)).speedup == 6.4
    assert compare(texts, batch_sizes=(32, 32)).speedup == 0.8
    lines = "epoch 1 took 900s, 1 img/s\nepoch 2 took {}s, {} img/s\n"
    assert compare([lines.format(640, 80), lines.format(800, 512)]).speedup == 6.4


def test_a_run_that_was_stopped_in_its_first_epoch(compare):
    texts = ["".join(text.splitlines(True)[4 + 2 : 4 + 5]) for text in both(KNOWN["timm"])]
    assert compare(texts).speedup == pytest.approx(6.4)


def test_a_bar_that_was_stopped_in_its_first_epoch(compare):
    state = "\rEpoch 0: 10%|#| {0}/{1} [00:{2:02d}<10:00, 2it/s, v_num=0]"
    texts = [
        "".join(state.format(10 * n, steps, 9 + n * seconds) for n in range(1, 9))
        for steps, seconds in ((1600, 4), (200, 5))
    ]
    assert compare(texts).speedup == pytest.approx(6.4, rel=0.01)


def test_times_with_validation_against_times_without(compare):
    table = "epoch,time,lr/pg0\n1,200,0\n2,312,0\n"
    row = compare({"1gpu.log": written(KNOWN["ultralytics"], 1), "8gpu.csv": table})
    assert row.speedup == 652 / 112
    with pytest.raises(BadInputError, match="include validation"):
        compare({"1gpu.log": written(KNOWN["mmengine"], 1), "8gpu.csv": table})


def test_the_output_says_what_was_read(tmp_path):
    for name, text in zip(("a.log", "b.log"), both(KNOWN["detectron2"]), strict=True):
        (tmp_path / name).write_text(text)
    options = "--batch-sizes", "32,256", "--rates-of", "gpu", "--samples", SAMPLES
    found = sweeper_json("scale", "--logs", "a.log", "b.log", *options, cwd=tmp_path)
    assert found["notes"][1].startswith("b.log (Detectron2, 8 GPUs): steps of 256 samples in 0.50s")
    assert "Line 6: " in found["notes"][1]
    assert found["rows"][1]["epoch_time_s"] == pytest.approx(100, rel=0.01)


def test_a_pattern_and_what_is_refused(compare):
    own = {"a": "dt=9\ndt=2\n", "b": "dt=9\ndt=6\n"}
    assert compare(own, (4, 1), patterns=[r"dt=(?P<epoch_time_s>\d+)"]).speedup == 3
    with pytest.raises(BadInputError, match="does not say on how many"):
        compare(own)
    with pytest.raises(BadInputError, match="the first is warm-up"):
        compare([written(UNKNOWN["minutes"], 1, (832,)), log(96, 400)])
    with pytest.raises(BadInputError, match=r"3x\.log does not say on how many GPUs"):
        compare({"8xV100.log": log(48, 400), "mask_rcnn_r50_fpn_3x.log": log(48, 400)})


def test_it_asks_where_a_name_and_a_text_differ_on_the_gpus(compare):
    texts = dict(zip(("1.log", "2.log"), both(KNOWN["detectron2"]), strict=True))
    with pytest.raises(BadInputError, match="on 8 GPUs, as its text says, or on 2"):
        compare(texts)
    assert compare(texts, ranks=(1, 8)).speedup == pytest.approx(6.4, rel=0.01)
