"""The toy task, with a model that really allocates GPU memory and keeps the card busy."""

from sweeper.config.knobs import Knob
from tests.support.toy_task import ToyTask


class GpuTask(ToyTask):
    knobs = (
        *ToyTask.knobs,
        Knob("gpu_mb", 0, "GPU memory that a step takes", cost="grows"),
        Knob("gpu_cycles", 0, "The length of a kernel that each step launches"),
    )

    def build_model(self, data, knobs, weights):
        import torch

        def load_the_card(module, inputs):
            module.held = None
            size = knobs["gpu_mb"] * 2**20
            module.held = torch.ones(size, dtype=torch.uint8, device=inputs[0].device)
            if knobs["gpu_cycles"] and inputs[0].is_cuda:
                torch.cuda._sleep(knobs["gpu_cycles"])  # spins on the card; the host goes on

        model = super().build_model(data, knobs, weights)
        model.register_forward_pre_hook(load_the_card)
        return model
