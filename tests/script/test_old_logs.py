from pathlib import Path

import pytest

from sweeper.base.errors import BadInputError
from sweeper.config.options import SweepRequest
from sweeper.script.old_logs import read_old_log
from sweeper.tools.scale.from_logs import scaling_of_logs
from sweeper.workload.observer import Observer
from sweeper.workload.request import ScaleRequest
from tests.support.commands import sweeper, sweeper_json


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
    assert found["notes"][0].endswith("not compared: 6m40s in one.log, 41.0s in eight.log.")
    runs_s = [400 + 79 * 153, 8 * (41 + 79 * 24)]
    prices = [3.06 * it / 3600 for it in runs_s]
    assert [row["run_price"] for row in found["rows"]] == pytest.approx(prices)
    assert "8     306" in sweeper(*arguments, cwd=tmp_path).stdout


@pytest.mark.parametrize(
    "form",
    [
        "Epoch {n}/9\n 5/9 [==>...] - ETA: 7s\r9/9 [======] - {s}s 500ms/step - loss: 1\n",
        "\rEpoch {n}: 50%|#| 5/10 [00:01<00:01]\rEpoch {n}: 100%|##| 10/10 [00:{s}<00:00, 1it/s]",
        'sweeper: {{"epoch": {n}, "epoch_time_s": {s}}}\n',
        '{{"epoch": {n}, "max_epoch": 9, "time_per_epoch": "0:00:{s}.000000"}}\n',
        "epoch {n} finished in {s}.0s\nValidation time taken: 3s\n",
        "Epoch: {n}.50/9:, Cur-Step: 5, Time taken: {s}.0 ETA: 900.0\n",
    ],
)
def test_usual_formats(tmp_path, form):
    text = "".join(form.format(n=n, s=s) for n, s in enumerate((50, 20, 21), start=1))
    (path := tmp_path / "a.log").write_text(text, newline="")
    assert read_old_log(path).epoch_times_s == (50, 20, 21)


def test_rates_alone_a_pattern_and_what_is_refused(tmp_path):
    def compare(texts, patterns=(), **request):
        for name, text in texts.items():
            (tmp_path / name).write_text(text)
        paths = [tmp_path / name for name in texts]
        return scaling_of_logs(
            paths, patterns, ScaleRequest(SweepRequest(task=""), **request), Observer()
        )

    rates = {"8xV100.txt": "9 img/s\n1,306.0 img/s\n", "run_1gpu.txt": "1 img/s\n653 img/s\n"}
    assert [(it.ranks, it.speedup) for it in compare(rates).rows] == [(1, 1), (8, 2)]
    own = {"a": "dt=9\ndt=2\n", "b": "dt=9\ndt=6\n"}
    assert compare(own, [r"dt=(?P<epoch_time_s>\d+)"], ranks=(4, 1)).rows[1].speedup == 3
    with pytest.raises(BadInputError, match="does not say on how many"):
        compare(own)
    with pytest.raises(BadInputError, match="the first is warm-up"):
        compare({"one.log": log(48, 400, 1), "two.log": log(96, 400)})
    with pytest.raises(BadInputError, match="cannot read"):
        read_old_log(Path("/nowhere"))


def test_a_schedule_in_a_name_is_no_count_of_gpus(tmp_path):
    paths = [tmp_path / name for name in ("8xV100.log", "mask_rcnn_r50_fpn_3x.log")]
    for path in paths:
        path.write_text(log(48, 400))
    with pytest.raises(BadInputError, match=r"3x\.log does not say on how many GPUs"):
        scaling_of_logs(paths, (), ScaleRequest(SweepRequest(task="")), Observer())
