"""Logs in the wordings of real programs. Each is of 51,200 samples an epoch, 32 to a rank."""

import json
from dataclasses import dataclass

SAMPLES = 51_200


@dataclass(frozen=True)
class Epoch:
    """One epoch of a run, numbered from 1. Validation takes 12 s, and scores a tenth of `n`."""

    n: int
    seconds: int
    ranks: int
    total_s: int

    @property
    def steps(self):
        return SAMPLES // 32 // self.ranks

    @property
    def step_s(self):
        return self.seconds / self.steps

    @property
    def rate(self):
        return SAMPLES / self.seconds

    @property
    def quarters(self):
        return [self.steps * quarter // 4 for quarter in (1, 2, 3, 4)]

    def bar(self, label, tail=""):
        return bar(label, self.steps, self.seconds, tail)


def clock(seconds):
    return f"{seconds // 60:02d}:{seconds % 60:02d}"


def bar(label, steps, seconds, tail=""):
    """As tqdm draws it: empty, half full, and twice full."""
    states = (
        f"\r{label}{50 * half:3d}%|{'█' * half:2}| {steps * half // 2}/{steps} "
        f"[{clock(seconds * half // 2)}<00:00, {steps / seconds:5.2f}it/s{tail}]"
        for half in (0, 1, 2, 2)
    )
    return "".join(states) + "\n"


def written(wording, ranks, times_s=None, first=1):
    """A run's log. By default 8 ranks are 6.4 times as fast as one."""
    times_s = times_s or {1: (832, 640, 640, 640), 8: (190, 100, 100, 100)}[ranks]
    return "".join(
        wording(Epoch(first + at, seconds, ranks, sum(times_s[: at + 1])))
        for at, seconds in enumerate(times_s)
    )


def timm(e):
    speed = f"{e.step_s:.3f}s, {e.rate:7.2f}/s"
    lines = [
        f"Train: {e.n - 1} [{step - 1:4d}/{e.steps} ({100 * step // e.steps:3d}%)]  Loss: 2.31 "
        f"(2.40)  Time: 0.001s, 9999.00/s  ({speed})  LR: 5.000e-03  Data: 0.006 (0.011)\n"
        for step in e.quarters
    ]
    test = "Test: [{:4d}/60]  Time: 0.031 (0.052)  Loss: 1.2 ( 1.3)  Acc@1:  71.875 ({:7.3f})\n"
    return "".join(lines) + test.format(0, 99) + test.format(60, 10 * e.n)


def torchvision(e):
    return (
        f"Epoch: [{e.n - 1}]  [  0/{e.steps}]  eta: 0:10:40  lr: 0.05  img/s: 99.0  time: 3.0\n"
        f"Epoch: [{e.n - 1}] Total time: 0:{clock(e.seconds)}\n"
        f"Test:  Total time: 0:00:12\nTest:  Acc@1 {10 * e.n:.3f} Acc@5 99.000\n"
    )


def ultralytics(e):
    return (
        "\n      Epoch    GPU_mem   box_loss   cls_loss   dfl_loss  Instances       Size\n"
        + e.bar(f"        {e.n}/9      4.12G      1.31      1.772      1.204     57     640: ")
        + bar("     Class     Images  Instances      Box(P    R   mAP50  mAP50-95): ", 60, 12)
        + f"       all        900       4100      0.611      0.502      0.548      0.{e.n}\n"
    )


def ultralytics_own_bar(e):
    time = clock(e.seconds).lstrip("0")
    return (
        "\n      Epoch    GPU_mem       loss  Instances       Size\n"
        f"\r\x1b[K   {e.n}/9    0G   1.6   16   32: 50% ━━━─── 1/{e.steps} 2.1it/s 0.5s<1:00"
        f"\r\x1b[K   {e.n}/9    0G   1.6   16   32: 100% ━━━ {e.steps}/{e.steps} 2.1it/s {time}\n"
        "\r\x1b[K    classes   top1_acc   top5_acc: 100% ━━━━━━ 2/2 6.0s/it 12.0s\n"
        f"        all        0.{e.n}          1\n"
    )


def trainer(e):
    scored = {"eval_loss": 0.4, "eval_accuracy": e.n / 10, "eval_samples_per_second": 160.0}
    rows = [{"loss": 0.5, "epoch": e.n - 0.5}, scored | {"epoch": float(e.n)}]
    if e.n == 4:
        rate = SAMPLES / e.seconds
        rows += [{"train_runtime": 4.0 * e.seconds, "train_samples_per_second": rate, "epoch": 4.0}]
    return bar("", 60, 12) + "".join(f"{row}\n" for row in rows)


def lightning(e):
    label, full = f"Epoch {e.n - 1}: ", f"100%|██| {e.steps}/{e.steps}"
    return (
        e.bar(label, f", v_num=0, val/acc=0.{e.n - 1}")
        + bar("Validation DataLoader 0: ", 60, 12)
        + f"\r{label}{full} [{clock(e.seconds + 12)}<00:00, 1.0it/s, v_num=0, val/acc=0.{e.n}]"
    )


def mmengine(e):
    lines = [
        f"Epoch(train)  [{e.n}][{step:4d}/{e.steps}]  lr: 1.0e-02  eta: 3:42:14  "
        f"time: {e.step_s:.4f}  data_time: 0.0100  loss: 2.6\n"
        for step in e.quarters
    ]
    lines += [f"Epoch(val) [{e.n}][60/60]    coco/bbox_mAP: 0.{e.n}000  time: 0.2000\n"]
    return "".join(f"07/05 15:48:40 - mmengine - INFO - {line}" for line in lines)


def mmengine_by_steps(e):
    settings = (
        "test_dataloader = dict(\n    batch_size=1)\n"
        "train_dataloader = dict(\n    batch_sampler=dict(type='A'),\n    batch_size=32)\n"
    )
    line = f"Iter(train) [{50 * e.n:5d}/80000]  lr: 0.01  time: {e.step_s:.4f}  data_time: 0.01\n"
    return (settings if e.n == 1 else "") + line


def detectron2(e):
    settings = f"World size: {e.ranks}\n  IMS_PER_BATCH: {32 * e.ranks}\n" if e.n == 1 else ""
    return (
        f"{settings}[09/02 02:42:51 d2.utils.events]:  eta: 0:00:25  iter: {20 * e.n - 1}  "
        f"total_loss: 0.33  time: {e.total_s / e.n / e.steps:.4f}  last_time: 9.0  data_time: 0.1\n"
    )


def keras(line):
    def wording(e):
        figures = {"all": f"{e.steps}/{e.steps}", "s": e.seconds, "ms": round(1000 * e.step_s)}
        test = "60/60 - 12s - 200ms/step - loss: 0.4\n" if e.n == 4 else ""
        return f"Epoch {e.n}/4\n{line.format(**figures)} - val_accuracy: 0.{e.n}000\n{test}"

    return wording


KNOWN = {
    "timm": timm,
    "torchvision": torchvision,
    "ultralytics": ultralytics,
    "ultralytics own bar": ultralytics_own_bar,
    "trainer": trainer,
    "lightning": lightning,
    "mmengine": mmengine,
    "mmengine by steps": mmengine_by_steps,
    "detectron2": detectron2,
    "keras 2 bar": keras(" 5/9 [=>..] - ETA: 7s\b\b\r{all} [====] - {s}s {ms}ms/step - loss: 1"),
    "keras 2 plain": keras("{all} - {s}s - loss: 0.4 - {s}s/epoch - {ms}ms/step"),
    "keras 3 bar": keras("{all} ━━ 0s {ms}ms/step\r\x1b[1m{all}\x1b[0m ━━ {s}s {ms}ms/step"),
    "keras 3 plain": keras("{all} - {s}s - {ms}ms/step - loss: 0.4"),
}

UNKNOWN = {
    "named bars": lambda e: e.bar(f"Epoch {e.n} [Train]: ") + bar(f"Epoch {e.n} [Val]: ", 60, 12),
    "odd names": lambda e: e.bar(f"Epoch {e.n} learn: ") + bar(f"Epoch {e.n} check: ", 900, 300),
    "bare bars": lambda e: e.bar("") + bar("", 60, 12),
    "bars, then the epoch": lambda e: e.bar("") + bar("Scoring: ", 60, 12) + f"epoch {e.n} done\n",
    "a heading": lambda e: f"Epoch {e.n}/4\n" + e.bar("", ", loss=0.4") + bar("", 60, 12),
    "validation first": lambda e: bar("Evaluating: ", 60, 12) + e.bar(f"Epoch {e.n}: "),
    "a scan first": lambda e: (bar("Caching: ", 9, 3000) if e.n == 1 else "") + e.bar(""),
    "a loss in validation's bar": lambda e: e.bar("") + bar(f"Epoch {e.n}: ", 60, 12, ", loss=1"),
    "scoring the training set": lambda e: e.bar("") + bar("Evaluating on train: ", 60, 12),
    "a long, rare validation": lambda e: e.bar("a: ") + ("" if e.n % 2 else bar("b: ", 900, 400)),
    "no total": lambda e: f"\rEpoch {e.n}: 5it [00:01]\rEpoch {e.n}: 9it [{clock(e.seconds)}]\n",
    "a bar of epochs": lambda e: "".join(
        f"Epochs: 50%|#| {e.n}/9 [{clock(e.total_s + late)}<00:00, 2s/it]\n" for late in (0, 90)
    ),
    "under a heading": lambda e: f"Epoch {e.n}\nTraining time: {e.seconds}s\nVal time: 12s\n",
    "a job named test": lambda e: f"[test-run] EPOCH {e.n} training takes 0:{clock(e.seconds)}\n",
    "milliseconds": lambda e: f"epoch: {e.n} step: 5\nepoch time: {e.seconds}000.0 ms\n",
    "steps a second": lambda e: "".join(
        f"epoch {e.n} step {step}/{e.steps} {1 / e.step_s} it/s\n" for step in e.quarters
    ),
    "took": lambda e: f"epoch {e.n} took {e.seconds}s, {e.rate / e.ranks} img/s\nval took 12s\n",
    "minutes": lambda e: f"Epoch {e.n} complete in {e.seconds // 60}m {e.seconds % 60}s\n",
    "a summary": lambda e: f"Epoch [{e.n}/4] val_acc 0.{e.n} data time 3s | time: {e.seconds}.0s\n",
    "both times": lambda e: f"Epoch {e.n}: val time 12.0s, train time {e.seconds}.0s\n",
    "two lines": lambda e: (
        f"Epoch {e.n} Train loss 0.4 time {e.seconds}s\nEpoch {e.n} Val loss 0.4 time 12s\n"
    ),
    "a running total": lambda e: f"Epoch {e.n} loss 0.4 elapsed {e.total_s}s\n",
    "own lines": lambda e: f"sweeper: {json.dumps({'epoch': e.n, 'epoch_time_s': e.seconds})}\n",
    "JSON": lambda e: json.dumps({"epoch": e.n, "time_per_epoch": f"0:{clock(e.seconds)}"}) + "\n",
    "step times, and a bare validation bar": lambda e: (
        "".join(
            f"Epoch: [{e.n}][{step}/{e.steps}]\tTime  0.001 ({e.step_s:6.3f})\tData 0.0 ( 0.0)\n"
            for step in e.quarters
        )
        + bar("", 60, 12)
    ),
    "validation's bar, then the time": lambda e: (
        f"Epoch {e.n} loss 0.4\n" + bar("", 60, 12) + f"Epoch {e.n} took {e.seconds}s\n"
    ),
    "a bare bar, then its loss": lambda e: e.bar("") + f"Epoch {e.n} loss 0.4\n",
    "rates of a GPU": lambda e: f"step {e.n}: {e.rate / e.ranks} images/sec/GPU\nval: 9 img/s\n",
    "both rates": lambda e: f"{e.rate / e.ranks} img/s per GPU, total: {e.rate} img/s\n",
}
