"""Every kind of model, in every precision, and the spaces that a card gets by default."""

import gc
import math
from contextlib import contextmanager
from dataclasses import replace

import pytest
import torch
from sweeper_tasks.action_recognition.backbones import INPUT_TYPES, KINETICS_MODELS

from sweeper.config.options import SweepRequest
from sweeper.config.space import grid_values
from sweeper.data.index import DataRequest
from sweeper.system.slots import find_hardware
from sweeper.training.loop import Trainer
from sweeper.training.registry import task_names
from sweeper.workload.card import Card, weakest_card
from sweeper.workload.gpu_defaults import for_card
from sweeper.workload.loop_runner import LoopRunner
from sweeper.workload.read_settings import read_settings
from sweeper.workload.space import build_space
from tests.gpu.rig import DEVICE, ON_CARD, each, judge, new_trainer, sized

pytestmark = pytest.mark.gpu
MADE_UP_CARD = Card("card", 24 * 2**30, has_tensor_cores=True, has_bf16=True, can_compile=True)
CLIP = {"backbone": "resnet18", "rgb_seq_length": 8}
VIDEO_NETWORKS = sized(
    [name for name in KINETICS_MODELS if name not in ("swin3d_s", "swin3d_b")],  # as swin3d_t
    ["s3d"],
)
KINDS = {
    "action_recognition": {name: CLIP | {"input_type": name} for name in INPUT_TYPES}
    | {
        name: {"backbone": name, "input_type": "3d", "rgb_seq_length": frames, "input_size": size}
        for name in VIDEO_NETWORKS
        for frames, size in [KINETICS_MODELS[name].only_clip or (8, 64)]
    },
    "image_classification": {
        "convolutional": {"color_jitter": 0.3},
        "transformer": {"backbone": "test_vit"},
        "sgd": {"optimizer": "sgd"},
    },
    "object_detection": {
        "anchor": {"mosaic_prob": 0.5, "hue": 0.1, "randomize_input_shape_period": 1},
        "grid": {"model": "grid", "nms_on": "cpu"},
    },
    "segmentation": {"unet": {"color_jitter": 0.3}},
}


@contextmanager
def refusing_to_wait():
    """Whatever makes the host wait for the card raises, also inside kernels and `backward`."""
    set_mode = sized(torch.cuda.set_sync_debug_mode, lambda _: None)
    set_mode("error")
    try:
        yield
    finally:
        set_mode("default")


def one_step(trainer, batch_size):
    batch = trainer.transfer(trainer.train_loader.one_sample(0).resized(batch_size))
    assert math.isfinite(trainer.train_on(trainer.augmented(batch)))


@pytest.mark.parametrize("name", task_names())
def test_the_default_space_fits_the_card(name, usual_data, figures):
    """The baseline must fit, and so must a change of any one knob: here the heaviest."""
    settings = read_settings(SweepRequest(task=name, data=usual_data(name)))
    task, hardware = settings.task, find_hardware()
    data = task.read_data(DataRequest(settings.data))
    # A small data set would leave the large batches out.
    runner = LoopRunner(task, replace(data, train=[*data.train] * (20_000 // len(data.train))))
    card = weakest_card(hardware) or MADE_UP_CARD
    space, baseline = build_space(for_card(settings, runner, card), runner, hardware)
    figures["space"] = {knob: str(space.domains[knob]) for knob in space.swept}

    def saved_bytes(drawn):
        knobs = runner.canonicalise_or_none(drawn)
        return task.activation_bytes(knobs) * knobs["batch_size"] if knobs else 0

    def check(drawn):
        toy = sized({}, {**task.quick_knobs, "input_type": "2d", "amp": False})
        fixed = {"pretrained": False, "compile": False, "workers": 0}
        knobs = runner.canonicalise(drawn | toy | fixed, DEVICE)
        if ON_CARD:
            gc.collect()
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        trainer = Trainer(task, data, knobs, epochs=1, seed=0, device=DEVICE)
        for _ in range(2):  # the second has the optimizer's state
            one_step(trainer, knobs["batch_size"])
        return {
            "changed": {knob: value for knob, value in drawn.items() if value != baseline[knob]},
            "batch_size": knobs["batch_size"],
            "forecast_fp32_activation_bytes": saved_bytes(drawn),
            "peak_vram_bytes": torch.cuda.max_memory_allocated() if ON_CARD else None,
        }

    neighbours = [
        baseline | {knob: value}
        for knob in space.swept
        for value in grid_values(space.domains[knob])
    ]
    each({"baseline": baseline, "heaviest": max(neighbours, key=saved_bytes)}, check, figures)


@pytest.mark.parametrize("name", task_names())
def test_every_kind_of_model_validates_and_steps_without_waiting(name, demo_data, figures):
    def check(kind):
        knobs = {"batch_size": 2, "amp": ON_CARD, "channels_last": True} | kind
        trainer = new_trainer(name, demo_data(name), **knobs)
        assert all(math.isfinite(step.result) for step in trainer.steps(1, only_ends=True))
        assert math.isfinite(trainer.validate(most_batches=2, with_groups=True).metric)
        trainer.model.train()
        batch = trainer.transfer(trainer.train_loader.one_sample(0).resized(2))
        with refusing_to_wait():
            trainer.train_on(trainer.augmented(batch))
        return "passed"

    each(KINDS[name], check, figures)


@pytest.mark.parametrize("name", task_names())
def test_each_task_learns_in_each_precision(name, demo_data, figures):
    def check(precision):
        if precision == "fp16":  # as on a card without bf16; the test has this process to itself
            torch.cuda.is_bf16_supported = lambda **_: False
        knobs = {"amp": precision != "fp32", "channels_last": True, "workers": sized(2, 0)}
        trainer = new_trainer(name, demo_data(name), sized(8, 2), **knobs)
        numbers = range(1, trainer.epochs + 1)
        first, *_, last = (trainer.run_epoch(it, it == trainer.epochs) for it in numbers)
        assert last.precision == precision
        judge(last.train_loss < 0.9 * first.train_loss, "the loss did not fall")
        return {"metric": last.metric, "epoch_time_s": last.train_time_s}

    has_bf16 = ON_CARD and torch.cuda.is_bf16_supported(including_emulation=False)
    precisions = ["fp32", *(["bf16"] if has_bf16 else []), *sized(["fp16"], [])]
    each({precision: precision for precision in precisions}, check, figures)
