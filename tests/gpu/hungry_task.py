"""The toy task, with a model that really allocates GPU memory."""

from sweeper.config.knobs import Knob
from tests.support.toy_task import ToyTask


class HungryTask(ToyTask):
    knobs = (*ToyTask.knobs, Knob("gpu_mb", 0, "GPU memory that a step takes", cost="grows"))

    def build_model(self, data, knobs, weights):
        import torch

        def allocate(module, inputs):
            module.held = None
            size = knobs["gpu_mb"] * 2**20
            module.held = torch.ones(size, dtype=torch.uint8, device=inputs[0].device)

        model = super().build_model(data, knobs, weights)
        model.register_forward_pre_hook(allocate)
        return model
