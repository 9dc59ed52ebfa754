from pathlib import Path

import pytest

from sweeper import BadInputError
from sweeper.script.lines import LineSplitter
from sweeper.tools.init.brief_run import Output, Table
from sweeper.tools.init.scores import candidates_in, chosen

SCORES = 0.25, 0.5, 0.75


def printed(each_epoch, before="", after="", first=1):
    """Three epochs, with a validation score `v` (in percent, `p`) and a training score of 0.9."""
    epochs = (
        each_epoch.format(e=epoch, v=score, p=100 * score, hits=int(200 * score)) + "\n"
        for epoch, score in enumerate(SCORES, first)
    )
    lines = [*LineSplitter().split((before + "".join(epochs) + after).encode())]
    return Output(lines, epochs=3, validates=True, training_from=before.count("\n"))


def read(output, name=None):
    score = chosen(candidates_in(output), name)
    return score and {epoch.epoch: epoch.score for epoch in score.scores}


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize(
    "each_epoch",
    [
        "epoch {e} train_acc 0.9 val_acc {v} best_val_acc 0.99",
        "Epoch [{e}/3] | Train loss 1.5 acc 90.00 | Val loss 1.6 acc {p:.2f}",
        "Epoch {e}/3\n------\ntrain Loss: 0.3 Acc: 0.9000\nval Loss: 0.4 Acc: {v}",
        "Train Epoch: {e} [0/400 (0%)]\nTest set: Avg loss: 1.5, Accuracy: {hits}/200 (9%)",
        "Epoch: [{e}][1/3]\tAcc@1 9.0\nTest: [1/3]\tAcc@1 9.0 ( 9.0)\n *  Acc@1 {p} Acc@5 99.0",
        "03-0{e} 10:0{e}:11,2 train.py:8 Validation Top-5 accuracy: 99.0%, Top-1 accuracy: {p}%",
        "{{'epoch': {e}, 'train/acc': 0.9, 'val/acc': tensor({v}, device='cuda:0')}}",
        "[{e}/3] loss=0.{e} accuracy=0.9 val_loss=0.4 val_accuracy={v}",
        "Accuracy (train): 0.9\nAccuracy (valid): {v}\nAccuracy (test): 0.1{e}",
        "epoch {e}: valid pixel_acc 0.95, valid mIoU {v}",
        "epoch {e} val mAP@0.5:0.95: {v}",
        "Epoch {e}\nTest Error: \n Accuracy: {p}%, Avg loss: 0.51",
        "loss 0.{e}: 66%|##  | 2/3\r     \rValidation accuracy = {v}",
        "Epoch {e} loss 0.4 acc 0.9\nValidation accuracy {p:.0f} %",
        "epoch {e} val_acc {v}\nepoch {e} val_acc {v}",
        "val acc: {v}\nepoch {e} done",
        "Accuracy of the network on the 200 test images: {p:.0f} %",
        "epoch {e} accuracy {v}",
        "epoch: 9{e} done\nTest: [0/2] acc 9.0{e}\nTest: [2/2] acc 8.0{e}\nval_acc {v}",
        "Epoch {e} loss 0.3 acc 0.9 val_loss {v}",
    ],
)  # fmt: skip
def test_each_epochs_validation_score_is_found(each_epoch, first):
    output = printed(each_epoch, before="Namespace(iou=0.7, target_val_acc=0.8)\n", first=first)
    assert read(output) == dict(enumerate(SCORES, 1))


@pytest.mark.parametrize(
    "each_epoch",
    [
        "epoch {e} train_acc {v}",
        "epoch {e} loss 0.{e}",
        "Epoch {e} loss 0.3 acc {v}",
        "Epoch {e}\nAccuracy: 0.9{e}\nAccuracy: {v}",
        "Epoch {e}\nVal: [1/3] acc 0.1{e}\nVal: [2/3] acc {v}",
        "Epoch {e}\nTest accuracy for class cat: {v}",
    ],
)
def test_a_number_that_may_be_another_is_only_offered(each_epoch):
    candidates = candidates_in(printed(each_epoch))
    assert candidates and chosen(candidates, None) is None
    assert chosen(candidates, candidates[0].name.upper()) is candidates[0]
    with pytest.raises(BadInputError, match=f"Those found: {candidates[0].name}"):
        chosen(candidates, "other")


def test_scores_before_and_after_the_training_are_no_epochs():
    expected = dict(enumerate(SCORES, 1))
    assert read(printed("epoch {e} val_acc {v}", before="epoch 0 val_acc 0.1\n")) == expected
    assert read(printed("Epoch {e}\nval_acc {v}", "val_acc 0.1\n", "val_acc 0.8\n")) == expected
    assert read(printed("val_acc {v}", before="val_acc 0.1\n")) is None


def test_a_final_test_beats_training_and_gives_way_to_validation():
    final = "Test accuracy: 0.6\n"
    assert read(printed("loss 0.{e} acc 0.9", after=final)) == {1: 0.6}
    assert read(printed("epoch {e} loss 0.3 acc 0.9", after=final)) in ({1: 0.6}, {3: 0.6})
    assert read(printed("epoch {e} val_acc {v}", after=final))[3] == 0.75


def test_a_loss_is_minimised_and_a_psnr_is_no_percentage():
    loss, psnr = (candidates_in(printed(it))[0] for it in ("val loss: {v}", "val PSNR: {p} dB"))
    assert (loss.is_a_loss, psnr.is_a_loss, psnr.scores[-1].score) == (True, False, 75)


def test_a_written_score_is_found_unless_rows_of_both_splits_share_its_column():
    def output(rows):
        return Output(tables=[Table(Path("2026-01-02/log_17.csv"), True, rows)], epochs=3)

    wide = [{"epoch": at, "acc": 90, "val_acc": 100 * it} for at, it in enumerate(SCORES)]
    assert read(output(wide)) == dict(enumerate(SCORES, 1))
    assert candidates_in(output(wide))[0].results.file == "*/log_*.csv"
    long = [{"epoch": at, "phase": it, "acc": 0.5} for at in range(3) for it in ("val", "train")]
    assert read(output(long)) is None


def test_lightnings_score_is_that_of_the_epoch_before_the_bar_that_first_shows_it():
    bar = "\rEpoch {}/2 ━━ {}/15 0:00:01 • 0:00:00 9.0it/s v_num: 0.000{}".format
    text = bar(0, 0, "") + bar(0, 15, "")
    for epoch, shown in ((1, " val/acc: 0.250"), (2, " val/acc: 0.500")):
        text += bar(epoch, 0, shown) + bar(epoch, 7, shown) + bar(epoch, 15, shown)
    text += bar(2, 15, " val/acc: 0.750\n")
    assert read(Output([*LineSplitter().split(text.encode())])) == dict(enumerate(SCORES, 1))


def test_sweepers_own_lines_need_no_pattern():
    output = printed('sweeper: {{"epoch": {e}, "loss": 0.1, "accuracy": {v}}}\nval_acc 0.1')
    assert read(output) == dict(enumerate(SCORES, 1))
    assert candidates_in(output)[0].results.patterns == ()
