from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from sweeper_tasks.action_recognition.models import ClipClassifier
from sweeper_tasks.action_recognition.samples import frame_indices
from torchvision.models import get_model

from sweeper.base.errors import BadInputError
from sweeper.config.options import CacheSettings
from sweeper.training.cache_plan import CachePlan
from sweeper.training.loop import Trainer
from sweeper.training.registry import load_task
from sweeper.training.vision.colour import change_colours, draw_colour_change
from sweeper.workload.cache import cache_access
from sweeper.workload.data import read_data
from sweeper.workload.weights import gather_weights

TASK = load_task("action_recognition")
SMALL = {name: knob.default for name, knob in TASK.all_knobs.items()} | {"input_size": 32}


@pytest.mark.parametrize(
    ("frames", "length", "strategy", "rate", "expected"),
    [
        (20, 4, "consecutive", 2, [6, 8, 10, 12]),
        (5, 4, "consecutive", 2, [0, 2, 4, 1]),
        (20, 4, "random_interval", 9, [2, 7, 12, 17]),
        (2, 4, "random_interval", 1, [0, 0, 1, 1]),
    ],
)
def test_validation_frames_are_taos(frames, length, strategy, rate, expected):
    assert frame_indices(frames, length, strategy, rate, None) == expected


def test_training_frames_are_taos_with_skip_tail():
    rng = np.random.default_rng(0)
    starts = {frame_indices(10, 4, "consecutive", 2, rng)[0] for _ in range(200)}
    assert starts == {0, 1, 2, 3}
    draws = np.array([frame_indices(11, 3, "random_interval", 1, rng, True) for _ in range(200)])
    assert [set(column) for column in draws.T] == [{0, 1, 2}, {3, 4, 5}, {6, 7, 8}]
    short = frame_indices(3, 8, "random_interval", 1, rng)
    assert (len(short), sorted(short), max(short) <= 2) == (8, short, True)


@pytest.mark.parametrize(("frames", "length"), [(63, 32), (33, 32), (32, 32), (11, 3), (7, 1)])
def test_training_draws_from_the_whole_video_and_no_frame_twice(frames, length):
    rng = np.random.default_rng(0)
    draws = np.array([frame_indices(frames, length, "random_interval", 1, rng) for _ in range(99)])
    assert set(draws.flat) == set(range(frames))
    assert (np.diff(draws) > 0).all()


@pytest.mark.parametrize(("frames", "length"), [(63, 32), (100, 3), (200, 8)])
def test_skip_tail_repeats_the_draws_of_stored_sweeps(frames, length):
    rng, stored, interval = np.random.default_rng(0), np.random.default_rng(0), frames // length
    expected = np.arange(length) * interval + stored.integers(interval, size=length)
    assert frame_indices(frames, length, "random_interval", 1, rng, True) == expected.tolist()
    assert rng.random() == stored.random(), "and the crop that is drawn next"


@pytest.fixture(scope="module")
def demo():
    return read_data(TASK, None, 0, lambda *_: None)


def new_trainer(data, knobs, epochs):
    cache_plan = CachePlan(TASK, data, knobs, cache_access(CacheSettings(), None), cores=2)
    cache_plan.fill(lambda _: None)
    return Trainer(TASK, data, knobs, epochs=epochs, seed=0, reader=cache_plan.reader())


def test_one_frame_says_nothing_of_a_demo_class(demo):
    knobs = SMALL | dict(TASK.quick_knobs) | {"rgb_seq_length": 1, "cache": True}
    trainer = new_trainer(demo, TASK.canonicalise(demo, knobs), epochs=8)
    assert [trainer.run_epoch(number) for number in range(1, 9)][-1].metric < 0.35


@pytest.mark.slow
def test_tsm_learns_the_order_of_frames_and_tsn_cannot(demo):
    # Played backwards, a clip of either class is one of the other.
    classes = ["drift_down", "drift_up"]
    splits = {it: [c for c in demo.items(it) if c.label in classes] for it in ("train", "val")}
    drifts = replace(demo, **splits, all_classes=classes)

    def top1(input_type):
        knobs = SMALL | dict(TASK.quick_knobs) | {"subtract_mean_frame": False, "cache": True}
        knobs |= {"rgb_seq_length": 4, "input_type": input_type}
        trainer = new_trainer(drifts, knobs | {"clips_per_video": 4}, epochs=6)
        return [trainer.run_epoch(it, validates=it == 6) for it in range(1, 7)][-1].metric

    assert top1("tsm") >= 0.85
    assert top1("tsn") <= 0.7  # chance is 0.5, with a standard error of 0.08


@pytest.mark.parametrize("storage", [{}, {"cache_format": "jpeg", "cache_frames": 6}], ids=str)
def test_the_cache_leaves_the_weights_unchanged(demo, storage):
    def trained(**speed):
        trainer = new_trainer(
            demo, SMALL | {"backbone": "test_resnet", "color_jitter": 0.3} | storage | speed, 1
        )
        load = trainer.run_epoch(1).split.load
        return load.misses.count, torch.cat([it.flatten() for it in trainer.model.parameters()])

    (plain_misses, plain), (misses, cached) = trained(), trained(cache=True, workers=2)
    assert (plain_misses, misses) == (200, 0)
    assert torch.equal(plain, cached)


@pytest.mark.parametrize("input_type", ["2d", "tsm", "3d"])
def test_channels_last_changes_the_layout_and_not_the_result(demo, input_type):
    trainers = [
        new_trainer(demo, SMALL | {"input_type": input_type, "channels_last": flag}, 1)
        for flag in (False, True)
    ]
    batch = trainers[0].train_loader.one_sample(0).resized(2)
    for trainer in trainers:
        trainer.model.eval()
    assert [next(it.model.parameters()).stride(1) == 1 for it in trainers] == [False, True]
    assert torch.allclose(*(it.predict(batch) for it in trainers), atol=1e-3)
    assert trainers[1].train_on(batch).isfinite()


def test_colours_change_by_sample_and_grey_stays_grey():
    rng = np.random.default_rng(0)
    changes = [draw_colour_change(rng, *it) for it in ((0, 1, 1), (0.5, 2, 1), (0, 1, 2))]
    pixels = torch.tensor([[100, 100, 100], [120, 90, 60]], dtype=torch.uint8).expand(3, 4, 2, 3)
    same, tinted, exposed = change_colours(pixels, torch.tensor(np.array(changes)))
    assert torch.allclose(same, pixels[0].float(), atol=0.01)
    assert torch.allclose(tinted[:, 0], same[:, 0], atol=0.01)
    assert not torch.allclose(tinted[:, 1], same[:, 1], atol=1)
    assert (exposed / same).std() < 1e-4 < abs((exposed / same).mean() - 1)


@pytest.fixture(scope="module")
def picture_weights(tmp_path_factory):
    model = timm.create_model("resnet18", zero_init_last=False).eval()
    save_file(model.state_dict(), path := tmp_path_factory.mktemp("weights") / "resnet18.bin")
    return model, path


def test_a_still_clip_looks_to_stacked_frames_as_its_picture_did(picture_weights):
    picture_model, path = picture_weights
    model = ClipClassifier(SMALL | {"rgb_seq_length": 5}, 3, path).eval()
    model.network.fc = picture_model.fc
    picture = torch.randint(256, (2, 1, 32, 32, 3), dtype=torch.uint8)
    normalised = (picture[:, 0].permute(0, 3, 1, 2) - model.mean[:, 0]) / model.std[:, 0]
    expected = picture_model(normalised)
    assert torch.allclose(model(picture.expand(-1, 5, -1, -1, -1)), expected, atol=1e-3)


def test_tsn_scores_a_clip_by_the_mean_of_its_pictures(picture_weights):
    picture_model, path = picture_weights
    model = ClipClassifier(SMALL | {"input_type": "tsn"}, 3, path).eval()
    model.network.fc = picture_model.fc
    clips = torch.randint(256, (2, 3, 32, 32, 3), dtype=torch.uint8)
    pictures = (clips.permute(0, 1, 4, 2, 3) - model.mean[:, 0]) / model.std[:, 0]
    expected = torch.stack([picture_model(frames).mean(dim=0) for frames in pictures])
    assert torch.allclose(model(clips), expected, atol=1e-3)


def test_without_its_mean_frame_a_clip_shows_motion_and_no_background(picture_weights):
    knobs = SMALL | {"rgb_seq_length": 4, "subtract_mean_frame": True}
    model = ClipClassifier(knobs, 3, picture_weights[1]).eval()
    moving = torch.randint(100, (1, 4, 32, 32, 3), dtype=torch.uint8)
    background = torch.randint(100, (1, 1, 32, 32, 3), dtype=torch.uint8)
    assert torch.allclose(model(moving), model(moving + background), atol=1e-3)
    assert not torch.allclose(model(moving), model(moving.flip(1)), atol=1e-3)


@pytest.mark.parametrize("input_type", ["3d_tao", "3d"])
def test_a_3d_resnet_starts_from_inflated_picture_kernels(picture_weights, input_type):
    picture_model, path = picture_weights
    model = ClipClassifier(SMALL | {"input_type": input_type}, 3, path)
    stem = model.network.stem[0].weight
    assert torch.allclose(stem.sum(dim=2), picture_model.conv1.weight, atol=1e-6)
    kernel = model.network.layer3[0].conv2[0].weight
    assert torch.allclose(kernel.sum(dim=2), picture_model.layer3[0].conv2.weight, atol=1e-6)
    assert model(torch.zeros(2, 3, 32, 32, 3, dtype=torch.uint8)).shape == (2, 3)


def test_a_video_resnet_takes_a_wrapped_torch_file(tmp_path):
    source = get_model("mc3_18").state_dict()
    torch.save({"state_dict": {f"module.{k}": v for k, v in source.items()}}, tmp_path / "w.pth")
    model = ClipClassifier(
        SMALL | {"input_type": "3d", "backbone": "mc3_18"}, 3, tmp_path / "w.pth"
    )
    assert torch.equal(model.network.stem[0].weight, source["stem.0.weight"])


def test_weights_of_another_backbone_are_refused(demo, picture_weights):
    with pytest.raises(BadInputError, match="does not fit this backbone"):
        gather_weights(TASK, demo, [SMALL | {"backbone": "resnet34"}], {"": picture_weights[1]}, 9)


def test_weights_that_cannot_be_had_are_recorded_as_missing(demo, picture_weights):
    configurations = [SMALL, SMALL | {"backbone": "resnet34"}]
    weights = gather_weights(TASK, demo, configurations, {"resnet18": picture_weights[1]}, 9)
    assert weights.files == {"resnet18": picture_weights[1]}
    assert "HF_HUB_OFFLINE" in weights.origins["resnet34"].missing_because
