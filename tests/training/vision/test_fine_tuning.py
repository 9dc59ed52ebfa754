import pytest
import torch

from tests.tasks.test_contract import new_trainer, set_up


@pytest.mark.parametrize("name", ["image_classification", "object_detection", "segmentation"])
def test_frozen_layers_stay_and_pretrained_ones_move_less_than_new_ones(name):
    trainer = new_trainer(name, 1, items=8, pretrained=True, frozen_fraction=0.5, lr=0.01)
    before = {key: it.clone() for key, it in trainer.model.named_parameters()}
    assert len(list(trainer.steps(1))) == 1
    with torch.no_grad():
        moves = {
            key: float((parameter - before[key]).abs().max())
            for key, parameter in trainer.model.named_parameters()
        }
    backbone = [moves.pop(key) for key in trainer.model.backbone_tensors]
    half = round(len(backbone) / 2)
    assert max(backbone[:half]) == 0
    # Adam's first step is as long as the learning rate.
    assert max(backbone[half:]) / max(moves.values()) == pytest.approx(0.1, rel=0.05)


def test_without_pretrained_weights_nothing_is_frozen():
    assert set_up("segmentation", pretrained=False, frozen_fraction=1.0)[2]["frozen_fraction"] == 0
