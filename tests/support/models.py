"""Folders as `sweeper train` writes them, with weights that were never trained."""

import json

import torch

from sweeper.config.config_file import Config, format_config
from sweeper.data.index import DataIndex
from sweeper.store.training_folder import TrainingFolder
from sweeper.training.registry import load_task
from sweeper.workload.trained_model import NO_PICTURE

AS_WRITTEN_NOW = {"white_level": None, "applies_exif": True}


def untrained_model(path, reference, data=None, facts=AS_WRITTEN_NOW, **changes):
    task, classes = load_task(reference), ["a", "b", "c"]
    knobs = {name: knob.default for name, knob in task.all_knobs.items()} | dict(task.quick_knobs)
    knobs |= ({"input_height": 64} if "input_height" in knobs else {}) | changes
    items = [task.predictor(knobs, classes).item(NO_PICTURE)]
    torch.manual_seed(0)
    network = task.build_model(DataIndex("", items, items, all_classes=classes), knobs, None)
    for layer in network.modules():  # timm starts each residual branch at zero, which hides it
        if isinstance(layer, torch.nn.BatchNorm2d):
            torch.nn.init.ones_(layer.weight)
    folder = TrainingFolder(path)
    path.mkdir()
    torch.save(network.state_dict(), folder.weights)
    config = Config(
        task=reference,
        data=data or path / "gone",
        epochs=1,
        seed=0,
        split_seed=0,
        cores=1,
        knobs=knobs,
    )
    folder.config.write_text(format_config(config))
    folder.result.write_text(json.dumps({"format": 1, "classes": classes, **facts}))
    return path
