"""Action recognition with stages that can be made slow at will.

The loader is the real one. A step of fixed length stands in for a GPU, and in `RemoteTask` a
delay for each file stands in for network storage.
"""

import time
from dataclasses import dataclass, replace

import numpy as np
from sweeper_tasks.action_recognition import ActionRecognition

from sweeper.config.knobs import Knob
from sweeper.data.media.frames import FrameFolder
from sweeper.training.task import Variations

FILE_LATENCY_S = 0.02


class StagedTask(ActionRecognition):
    space_file = None
    knobs = (
        *ActionRecognition.knobs,
        Knob("step_ms", 0.0, "What the stand-in for a GPU takes for one sample", minimum=0),
        Knob("blur", 0, "Passes of a blur in the loader", minimum=0),
        Knob("leak_kb", 0, "Memory that each step keeps", minimum=0),
    )

    def defaults_for(self, data):
        return {"pretrained": False}

    def check_value(self, name, value):
        pass

    def variations(self, knobs):
        step_ms = knobs["step_ms"]
        return Variations([{"blur": 0}, {"step_ms": step_ms / 2}], {"step_ms": 2 * step_ms})

    def samples(self, data, knobs, split, reader):
        samples = super().samples(data, knobs, split, reader)
        return Blurred(samples, knobs["blur"]) if knobs["blur"] and split == "train" else samples

    def build_model(self, data, knobs, weights):
        from torch import nn

        model, kept = nn.Linear(3, len(data.classes)), []

        def step(module, inputs):
            time.sleep(len(inputs[0]) * knobs["step_ms"] / (1000 if module.training else 3000))
            if knobs["leak_kb"]:
                kept.append(np.ones(knobs["leak_kb"] * 1024, np.uint8))
            return inputs[0][:, 0, 0, 0] / 255

        model.register_forward_pre_hook(step)
        return model


class Blurred:
    def __init__(self, samples, passes):
        self.samples, self.passes = samples, passes

    def __len__(self):
        return len(self.samples)

    def load(self, index, rng):
        pixels, label = self.samples.load(index, rng)
        for _ in range(self.passes):
            pixels = ((pixels / 2) + np.roll(pixels, 1, axis=2) / 2).astype(np.uint8)
        return pixels, label


@dataclass(frozen=True)
class RemoteFolder(FrameFolder):
    def stream(self, indices, size, reading):
        for frame in super().stream(indices, size, reading):
            with reading:
                time.sleep(FILE_LATENCY_S)
            yield frame


class RemoteTask(StagedTask):
    def read_data(self, request):
        data = super().read_data(request)
        train, val = (
            [replace(clip, source=RemoteFolder(**vars(clip.source))) for clip in clips]
            for clips in (data.train, data.val)
        )
        return replace(data, train=train, val=val)
