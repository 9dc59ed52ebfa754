"""The shapes, costs and limits of the video networks."""

import pytest
import torch
from sweeper_tasks.action_recognition.backbones import KINETICS_MODELS, clip_cost
from sweeper_tasks.action_recognition.models import ClipClassifier
from timm.models.resnet import BasicBlock, Bottleneck
from torch.utils.flop_counter import FlopCounterMode
from torchvision.models import get_model

from sweeper.base.errors import BadInputError
from sweeper.training.registry import load_task

TASK = load_task("action_recognition")
DEFAULTS = {name: knob.default for name, knob in TASK.all_knobs.items()}


def knobs_of(backbone, input_type, frames=3, size=32):
    model = {"backbone": backbone, "input_type": input_type}
    return TASK.canonicalise(
        None, DEFAULTS | model | {"rgb_seq_length": frames, "input_size": size}
    )


def clips_for(knobs, count=1):
    shape = count, knobs["rgb_seq_length"], knobs["input_size"], knobs["input_size"], 3
    return torch.randint(256, shape, dtype=torch.uint8)


def multiply_adds(knobs):
    """In billions, counted without computing anything."""
    with torch.device("meta"):
        model, clips = ClipClassifier(knobs, 5, None).eval(), clips_for(knobs)
    with FlopCounterMode(display=False) as counter:
        model(clips)
    return counter.get_total_flops() / 2e9


@pytest.mark.parametrize(
    ("backbone", "input_type", "expected"),
    [
        ("resnet18", "2d", 5.5),
        ("resnet18", "tsn", 58),
        ("resnet18", "tsm", 58),
        ("resnet18", "3d_tao", 50),
        ("resnet18", "3d", 326),
        ("s3d", "3d", 36),
    ],
)
def test_the_guessed_cost_is_the_networks_work(backbone, input_type, expected):
    knobs = knobs_of(backbone, input_type, 32, 224)
    assert multiply_adds(knobs) == pytest.approx(expected, rel=0.02)
    assert clip_cost(knobs) == pytest.approx(expected, rel=0.02)


def test_each_residual_branch_gets_an_eighth_from_either_neighbour_in_its_own_clip():
    model = ClipClassifier(knobs_of("test_resnet", "tsm"), 5, None)
    blocks = [it for it in model.modules() if isinstance(it, BasicBlock | Bottleneck)]
    assert {type(block) for block in blocks} == {BasicBlock, Bottleneck}
    seen = []
    for block in blocks:
        block.conv1.register_forward_hook(lambda _, inputs, __: seen.append(inputs[0]))
        features = torch.randn(6, block.conv1.in_channels, 2, 2, requires_grad=True)
        block(features)
        clips, part = features.unflatten(0, (2, 3)), features.shape[1] // 8
        padded = torch.nn.functional.pad(clips, (0, 0, 0, 0, 0, 0, 1, 1))
        parts = padded[:, 2:, :part], padded[:, :-2, part : 2 * part], clips[:, :, 2 * part :]
        expected, upstream = torch.cat(parts, dim=2).flatten(0, 1), torch.randn_like(features)
        assert torch.equal(seen[-1], expected)
        gradients = (torch.autograd.grad(it, features, upstream)[0] for it in (seen[-1], expected))
        assert torch.equal(*gradients)


def test_equal_networks_have_equal_knobs():
    assert knobs_of("resnet18", "tsm", frames=1) == knobs_of("resnet18", "2d", frames=1)
    assert knobs_of("R3D_18", "3d_tao") == knobs_of("r3d_18", "3d")
    assert knobs_of("resnet18", "3d_tao") != knobs_of("resnet18", "3d")
    assert knobs_of("resnet18.a1_in1k", "tsm")["input_type"] == "tsm"


@pytest.mark.parametrize(
    ("backbone", "frames", "size", "red_mean"),
    [
        ("s3d", 8, 17, 0.43216),
        pytest.param("r2plus1d_18", 1, 16, 0.43216, marks=pytest.mark.slow),
        pytest.param("swin3d_t", 1, 16, 0.485, marks=pytest.mark.slow),
        pytest.param("mvit_v2_s", 16, 224, 0.45, marks=pytest.mark.slow),
    ],
)
def test_a_kinetics_model_loads_and_takes_its_least_clip(
    backbone, frames, size, red_mean, tmp_path
):
    published = get_model(backbone).state_dict()
    torch.save(published, path := tmp_path / "weights.pth")
    model = ClipClassifier(knobs := knobs_of(backbone, "3d", frames, size), 5, path).eval()
    own, head = model.network.state_dict(), KINETICS_MODELS[backbone].head
    assert own.keys() == published.keys()
    assert all(torch.equal(own[it], published[it]) for it in own if not it.startswith(head))
    assert float(model.mean[0]) == pytest.approx(255 * red_mean)
    with torch.no_grad():
        assert model(clips_for(knobs)).shape == (1, 5)
    slowed = TASK.lr_factors(model, knobs)
    unslowed = {name.split(".")[1] for name, _ in model.named_parameters() if name not in slowed}
    assert unslowed == {head} if KINETICS_MODELS[backbone].is_transformer else not slowed


@pytest.mark.parametrize(
    ("backbone", "frames", "size"), [("s3d", 7, 17), ("s3d", 8, 16), ("mvit_v1_b", 32, 224)]
)
def test_a_clip_that_a_kinetics_model_cannot_take_is_refused(backbone, frames, size):
    with pytest.raises(BadInputError, match="is a video network and needs"):
        knobs_of(backbone, "3d", frames, size)
