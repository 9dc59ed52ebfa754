import json

import pytest

from sweeper.base.errors import BadInputError
from sweeper.script.programs.files import lines_of
from sweeper.script.programs.reading import read_log
from tests.support.old_logs import KNOWN, UNKNOWN, bar, written

TIMES_S = [832, 640, 640, 640]


@pytest.fixture
def read(tmp_path):
    def read(text, name="a.log", patterns=()):
        (tmp_path / name).write_text(text, newline="")
        return read_log(tmp_path / name, patterns)

    return read


def times_of(log):
    return [epoch.time_s.value for epoch in log.epochs if epoch.time_s]


@pytest.mark.parametrize("name", sorted(KNOWN.keys() - {"detectron2", "mmengine by steps"}))
def test_each_epochs_score_and_time_with_their_lines(read, name):
    log = read(text := written(KNOWN[name], 1))
    assert log.program.name == name.split()[0]
    assert [epoch.number - log.format.first_epoch for epoch in log.epochs] == [0, 1, 2, 3]
    scores = [epoch.score.value / (100 if log.score.percent else 1) for epoch in log.epochs]
    assert scores == pytest.approx([0.1, 0.2, 0.3, 0.4])
    assert times_of(log) == pytest.approx([] if name == "trainer" else TIMES_S)
    for epoch in log.epochs:
        assert epoch.score.text[-12:] in text.split("\n")[epoch.score.line_number - 1]


@pytest.mark.parametrize("name", sorted(UNKNOWN.keys() - {"rates of a GPU", "both rates"}))
def test_the_times_of_unknown_programs(read, name):
    log = read(written(UNKNOWN[name], 1))
    assert log.program is None
    assert times_of(log) == pytest.approx(TIMES_S)


def test_the_score_of_an_unknown_program(read):
    log = read(written(UNKNOWN["a summary"], 1))
    assert [(it.number, it.score.value) for it in log.epochs] == [(n, n / 10) for n in (1, 2, 3, 4)]


def test_the_last_validation_of_the_best_weights_is_of_no_epoch(read):
    end = "4 epochs completed in 0.7 hours.\n   all   900   4100   0.6   0.5   0.5   0.9\n"
    assert read(written(KNOWN["ultralytics"], 1) + end).epochs[-1].score.value == 0.4


def test_a_validation_that_calls_itself_an_epoch(read):
    text = written(lambda e: f"Val Epoch: [{e.n - 1}] Total time: 0:00:12\n", 1)
    assert times_of(read(text + written(KNOWN["torchvision"], 1))) == TIMES_S


@pytest.mark.parametrize("wording", [KNOWN["ultralytics"], KNOWN["timm"], UNKNOWN["took"]])
def test_a_resumed_run_warms_up_again_and_replaces_what_it_repeats(read, wording):
    first, second = written(wording, 1, (832, 640, 16)), written(wording, 1, (960, 640), first=3)
    log = read(f"{first}Resuming training from last.pt\n{second}")
    assert times_of(log) == pytest.approx([832, 640, 960, 640])
    assert [epoch.is_warm_up for epoch in log.epochs] == [True, False, True, False]


def test_the_time_in_results_csv_is_a_total_that_starts_anew(read):
    rows = [f"{n},{s},0.9,0.{n},0.01" for n, s in enumerate((90, 150, 210, 80, 140), start=1)]
    head = "epoch,   time,metrics/mAP50(B),metrics/mAP50-95(B),lr/pg0"
    log = read("\n".join([head, *rows]), "results.csv")
    assert (log.program.name, times_of(log)) == ("ultralytics", [90, 60, 60, 80, 60])
    assert [epoch.number for epoch in log.epochs if epoch.is_warm_up] == [1, 4]
    assert (log.epochs[1].score.value, log.epochs[1].score.line_number) == (0.2, 3)


def test_a_total_with_a_gap_and_decimal_commas(read):
    log = read("epoch;time;lr/pg0\n1;9,125;0\n2;;0\n3;19,125;0\n", "results.csv")
    assert times_of(log) == [9.125, 5]


def test_the_trainers_state_and_a_resumed_trainer(read):
    rows = [{"epoch": n / 2, "step": n, "learning_rate": 1, "grad_norm": 1} for n in range(1, 9)]
    state = {"log_history": [*rows, {"epoch": 4.0, "train_runtime": 400}]}
    assert read(json.dumps(state, indent=2), "trainer_state.json").mean_epoch_s.value == 100
    lines = [f"{{'loss': '0.7', 'epoch': '{epoch}'}}\n" for epoch in (2.4, 2.8, 3.2, 3.6, 4)]
    lines += ["{'train_runtime': '200', 'train_samples_per_second': '9', 'epoch': '4'}"]
    log = read("".join(lines))
    assert (log.mean_epoch_s.value, log.rates) == (100, ())


def test_an_unfinished_trainers_validation_bars_are_no_epochs(read):
    assert not read(written(KNOWN["trainer"], 1, (832, 640, 640))).has_speed


def test_whole_seconds_are_refined_by_the_rate(read):
    line = "Epoch {}: 100%|#| 10/10 [00:01<00:00, 6.25it/s]\n"
    assert times_of(read(line.format(1) + line.format(2))) == [1.6, 1.6]


def test_an_option_is_no_epoch(read):
    assert times_of(read("epoch: 90\n" + bar("", 9, 50) + bar("", 9, 20))) == [50, 20]


@pytest.mark.parametrize("day", ["", "2024-03-0{} "])
def test_timestamps_where_nothing_else_gives_a_time(read, day):
    stamps = (1, "23:50:00"), (1, "23:58:00"), (2, "00:03:00")
    text = "".join(f"{day.format(d)}{at},500 Epoch {n}\n" for n, (d, at) in enumerate(stamps))
    log = read(text)
    assert times_of(log) == [480, 300] and log.format.time_includes_validation


def test_a_pattern_and_a_missing_file(read, tmp_path):
    assert times_of(read("dt=9\ndt=2m\n", patterns=[r"dt=(?P<epoch_time_s>\d+)"])) == [9, 120]
    with pytest.raises(BadInputError, match="cannot read"):
        read_log(tmp_path / "nowhere")


@pytest.mark.parametrize("before", ["Epoch {} train loss: 0.4", "Epoch {}\nEvaluating..."])
def test_a_bare_bar_that_follows_training_is_no_epoch(read, before):
    epochs = (f"{before.format(n)}\n{bar('', 60, 12)}val acc 0.{n}\n" for n in (1, 2, 3))
    assert not read("".join(epochs)).has_speed


def test_a_bar_is_trainings_though_losses_are_printed_while_it_runs(read):
    epoch = bar("", 60, 50).replace("\r100%", "\nloss 0.4\n\r100%", 1)
    assert times_of(read(epoch + epoch)) == [50, 50]


def test_few_of_a_long_bars_drawings_are_read(read, tmp_path):
    state = "\rEpoch 0: {}%|#| {}/5000 [{}:00<00:00, 60.00s/it]"
    log = read("".join(state.format(step // 50, step, step) for step in range(4322)))
    assert times_of(log) == [5000 * 60] and "4321/5000" in log.epochs[0].time_s.text
    assert len(list(lines_of(tmp_path / "a.log"))) < 250
