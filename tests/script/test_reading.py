"""From what programs really print to epochs."""

import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweeper.config.command import ResultSource
from sweeper.script.durations import StepLog, epoch_times
from sweeper.script.epochs import EpochLog
from sweeper.script.lines import LineSplitter, OutputLine, Transcript
from sweeper.script.metrics import MetricsReader, UnreadableMetricError, seconds_of
from sweeper.script.result_file import ResultFile

EPOCH, ACCURACY = r"Epoch (?P<epoch>[\d.]+)", r"acc[ =]+(?P<metric>[\d.]+)"


def read(*chunks, has_metric=True, **results):
    """A second passes between chunks."""
    results = ResultSource(**results)
    splitter, reader = LineSplitter(), MetricsReader(results)
    log, steps = EpochLog(results, has_metric), StepLog()
    for now, chunk in enumerate((*chunks, ""), start=1):
        for line in splitter.split(chunk.encode()):
            for metrics in reader.of_line(line):
                log.add(metrics, now)
                steps.add(metrics, now)
    log.close(len(chunks) + 1)
    return log.epochs, steps


def scores(*chunks, **results):
    return [(it.number, it.metric) for it in read(*chunks, **results)[0]]


def test_own_lines_beside_a_bar_and_repeated_by_ranks():
    line = 'sweeper: {"epoch": %d, "metric": %s, "top5": 0.9}'
    chunks = f"\r 50%|##  |{line % (0, 0.5)}\n[1] {line % (0, 0.5)}\n", line % (1, 0.75) * 2
    assert scores(*chunks) == [(1, 0.5), (2, 0.75)]
    assert read(*chunks)[0][0].others == {"top5": 0.9}


def test_a_bar_starts_each_epoch_with_the_score_of_the_one_before():
    bar = "\rEpoch {}: {}%|#| [00:01<00:00, val_acc={}]"
    nested = "\n\rValidation: 50%\x1b[A"
    chunks = [
        "\rEpoch 0: 100%|#| [00:01<00:00]" + nested + bar.format(0, 100, 0.5),
        bar.format(1, 0, 0.5) + bar.format(1, 100, 0.5) + nested,
        bar.format(1, 100, 0.7) + "\n",
    ]
    assert scores(*chunks, patterns=(EPOCH, ACCURACY)) == [(1, 0.5), (2, 0.7)]


def test_headings_with_a_score_only_now_and_then():
    chunks = "Epoch 1/4\n", "Epoch 2/4\n", "acc 0.5\nEpoch 3/4\n", "Epoch 4/4\n", "acc 0.6\n"
    epochs, _ = read(*chunks, patterns=(EPOCH, ACCURACY))
    assert [it.metric for it in epochs] == [None, 0.5, None, 0.6]
    assert [it.seconds for it in epoch_times(epochs, 1, 0)] == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("text", "pattern", "metric"),
    [
        ("acc 71.5%", ACCURACY, 0.715),
        ("acc 71.5 %", ACCURACY, 0.715),
        ("acc 71.5%", r"acc (?P<metric>\S+)", 0.715),
        ("acc 71.5%", r"acc (?P<metric>\d+)", 0.715),
        ("acc 2.5e-03", ACCURACY, 0.0025),
        ("acc 0.5.", ACCURACY, 0.5),
        ("\x1b[32macc \x1b[1m0.25\x1b[0m\r", ACCURACY, 0.25),
        ("acc tensor(0.75, device='cuda:0')", r"acc (?P<metric>.*)", 0.75),
    ],
)
def test_a_figure_is_read_whole(text, pattern, metric):
    assert scores(f"{text}\n", patterns=(pattern,)) == [(1, metric)]


@pytest.mark.parametrize("text", ["acc 0,71", "acc n/a", "sweeper: {'epoch': 1}"])
def test_what_is_no_figure_is_not_guessed(text):
    with pytest.raises(UnreadableMetricError):
        read(f"{text}\n", patterns=(r"acc (?P<metric>\S+)",))


def test_epochs_without_numbers_fractions_and_a_false_start():
    assert scores("acc 0.5\nacc 0.5\n", "acc 0.5\n", patterns=(ACCURACY,)) == [(1, 0.5), (2, 0.5)]
    both = (f"{EPOCH} {ACCURACY}",)
    fractions = "Epoch 0.5 acc 0.1\nEpoch 1.0 acc 0.2\nEpoch 1.5 acc 0.3\n"
    assert scores(fractions, patterns=both) == [(1, 0.2), (2, 0.3)]
    assert scores("Epoch 0 acc 0.1\nEpoch 1 acc 0.2\n", patterns=both, first_epoch=1) == [(1, 0.2)]


def test_lines_from_a_buffer_give_no_steady_time():
    lines = [f"Epoch {number} acc 0.5\n" for number in range(1, 6)]
    epochs, _ = read(
        lines[0], lines[1], "", "", "".join(lines[2:]), patterns=(f"{EPOCH} {ACCURACY}",)
    )
    times = [(it.seconds, it.is_steady) for it in epoch_times(epochs, 0, 0)]
    assert times == [(1, False), (1, True), (1, False), (1, False), (1, False)]


def test_steps_give_the_pace_without_the_warm_up_or_the_validation_bar():
    slow = [chunk for step in range(1, 4) for chunk in (f"\r{step}/500 ", "\r3/7 ", "\r3/7 ")]
    quick = [f"\r{step}/500 \r{step}/500 " for step in range(13, 113, 10)]
    _, steps = read(*slow, *quick, patterns=(r"(?P<step>\d+)/(?P<steps>\d+)",))
    assert (steps.estimate().epoch_time_s, steps.estimate().is_converged) == (50, True)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("83.5", 83.5),
        ("83s", 83),
        ("450ms", 0.45),
        ("01:23", 83),
        ("1 day, 0:00:01.5", 86401.5),
        ("2m3s", 123),
    ],
)
def test_times(text, seconds):
    assert seconds_of(text) == seconds


@given(st.text("ab\r\né\x08", max_size=30), st.integers(1, 7))
def test_lines_do_not_depend_on_how_the_output_arrives(text, size):
    raw, splitter, whole = text.encode(), LineSplitter(), LineSplitter()
    chunks = [raw[at : at + size] for at in range(0, len(raw), size)]
    found = [line for chunk in (*chunks, b"") for line in splitter.split(chunk)]
    assert found == [line for chunk in (*filter(None, [raw]), b"") for line in whole.split(chunk)]


def test_a_result_file_gives_each_row_once_as_it_grows_and_gains_a_column(tmp_path):
    (path := tmp_path / "version_0/metrics.csv").parent.mkdir()
    path.write_text("epoch,loss\n0,9\n")
    file = ResultFile(tmp_path, "*/metrics.csv")
    seen = []
    for content in (
        "epoch,loss\n0,9\n1,8\n2,",
        "epoch,loss\n0,9\n1,8\n2,7\n",
        "",
        "acc,epoch,loss\n,0,9\n",
    ):
        path.write_text(content)
        seen += file.new_rows()
    path.write_text("acc,epoch,loss\n,0,9\n,1,8\n,2,7\n0.5,2,")
    seen += file.new_rows(is_last=True)
    assert [it["epoch"] for it in seen] == ["1", "2", "2"]
    assert seen[-1]["acc"] == "0.5"


def test_json_lines_with_nested_keys_and_a_torn_line(tmp_path):
    file = ResultFile(tmp_path, "status.json")
    rows = '{"status": "on"}', '{"epo', '{"epoch": 1, "kpi": {"m a p": "nan"}, "x": {"m": "50"}}'
    (tmp_path / "status.json").write_text("\n".join(rows) + "\n")
    reader = MetricsReader(ResultSource(keys={"metric": ("kpi.m a p", "x.m")}, percent=True))
    found = [it.values for it in map(reader.of_row, file.new_rows()) if it]
    assert found == [{"epoch": 1, "metric": 0.5}]


def test_a_test_pass_does_not_replace_the_last_score():
    chunks = "Epoch 1\n", "val acc 0.3\n", "test acc 0.9\n"
    assert scores(*chunks, patterns=(EPOCH, ACCURACY)) == [(1, 0.3)]


def test_nan_is_found_by_a_pattern_of_digits_and_replaces_what_a_bar_had_shown():
    chunks = "\rEpoch 1 acc=0.4 [1s]", "\rEpoch 1 acc=nan [2s]\n"
    (epoch,), _ = read(*chunks, patterns=(EPOCH, rf"{ACCURACY} \["))
    assert ("metric" in epoch.values, epoch.metric) == (True, None)


def test_a_fractional_count_may_begin_at_zero():
    text = "".join(f"Epoch {it} acc 0.5\n" for it in ("0.0", "0.5", "1.0", "1.5", "2.0"))
    assert scores(text, patterns=(f"{EPOCH} {ACCURACY}",)) == [(1, 0.5), (2, 0.5)]


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        ("1m 30s", 90),
        ("1m30s", 90),
        ("01:30", 90),
        ("1.5 min", 90),
        ("850ms", 0.85),
        ("9 steps", 9),
    ],
)
def test_a_time_keeps_the_unit_that_its_pattern_left_out(written, seconds):
    (epoch,), _ = read(f"took {written}\n", patterns=(r"took (?P<epoch_time_s>[\d.]+)",))
    assert epoch.values["epoch_time_s"] == seconds


def test_of_a_running_mean_over_batches_the_last_counts():
    patterns = r"Train: (?P<epoch>\d+)", r"Test: .*Acc@1: (?P<metric>[\d.]+)"
    epoch = "Train: {} [ 3/4]\nTest: [ 0/9] Acc@1: 0.9\nTest: [ 9/9] Acc@1: {}\n"
    chunks = epoch.format(0, 0.5), epoch.format(1, 0.6), "Test: [ 9/9] Acc@1: 0.1\n"
    assert scores(*chunks, patterns=patterns) == [(1, 0.5), (2, 0.6)]


def test_a_steps_loss_is_not_the_metric_that_is_called_loss():
    reader, log = MetricsReader(ResultSource(), "loss"), EpochLog(ResultSource(), True)
    lines = '{"epoch": 1, "step": 1, "steps": 2, "loss": 9}', '{"epoch": 1, "loss": 0.5}'
    for now, text in enumerate(lines):
        for metrics in reader.of_line(OutputLine(f"sweeper: {text}")):
            log.add(metrics, now)
        # A closed epoch is reported at once, so a later line could not mend it.
        assert [it.metric for it in log.epochs if it.is_closed] == [0.5][:now]


@pytest.mark.parametrize("told", [(0.9, 1.8, 2.7), (0.9, 0.9, 0.9)])
def test_a_running_total_of_time_gives_each_epochs_own(told):
    lines = (f'sweeper: {{"metric": 0.{n}, "epoch_time_s": {s}}}\n' for n, s in enumerate(told))
    times = epoch_times(read(*lines)[0], 0, 0)
    assert [it.seconds for it in times] == pytest.approx([0.9] * 3)


@pytest.mark.parametrize(
    "lines",
    [
        "Val [1/3] acc 0.5\nTest acc 0.1",
        "Val [0/10] acc 0.9\nVal [9/10] acc 0.5\nEMA [0/10] acc 0.2\nEMA [9/10] acc 0.1",
        "Val 0/9 acc 0.9\nVal 4/9 acc 0.7\nVal 9/9 acc 0.5",
    ],
)
def test_only_a_later_batch_of_the_same_pass_replaces_a_score(lines):
    assert scores(f"Epoch 1\n{lines}\n", patterns=(EPOCH, ACCURACY)) == [(1, 0.5)]


@pytest.mark.parametrize("after_epoch", ["\n", "", "\r      \r"])
def test_a_log_keeps_each_finished_bar(after_epoch):
    bars = [
        [f"\rEpoch {epoch}: {25 * step}%|##| {step}/4 [00:01<00:00]" for step in (0, 1, 2, 3, 4, 4)]
        for epoch in (1, 2, 3)
    ]
    output = "".join("".join(states) + after_epoch for states in bars)
    transcript, splitter = Transcript(log := io.StringIO()), LineSplitter()
    for line in (*splitter.split(output.encode()), *splitter.split(b"")):
        transcript.add(line, now=0)
    transcript.close()
    kept = [bars[0][0], *(states[-1] for states in bars)]
    assert log.getvalue().splitlines() == [state.strip() for state in kept]


def test_a_count_of_hits_is_a_share_and_no_count_of_batches():
    lines = "acc 1/200 (0%)\n", " 50%|# | 1/2\r   \racc 101/200 (50%)\n", "acc 200/200 (100%)\n"
    found = scores(*lines, patterns=(r"acc (?P<metric>\d+/\d+)",))
    assert found == [(1, 0.005), (2, 0.505), (3, 1.0)]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "shape",
    [
        lambda values: [{"acc": it} for it in values],
        lambda values: {"acc": values, "loss": [9, 9, 9], "seed": 1},
        lambda values: {"history": [{"acc": it} for it in values]},
    ],
)
def test_a_json_document_that_is_written_anew_gives_each_row_once(shape, indent, tmp_path):
    file, seen = ResultFile(tmp_path, "*.json"), []
    for values in ([0.5], [0.5, 0.5], [0.5, 0.5, 0.75]):
        text = json.dumps(shape(values), indent=indent)
        for written in ("", text[:-3], text):
            (tmp_path / "history.json").write_text(written)
            seen += [row["acc"] for row in file.new_rows() if row.get("acc")]
    assert seen == [0.5, 0.5, 0.75] and not [*file.new_rows(is_last=True)]
