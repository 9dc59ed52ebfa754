import pytest

from sweeper.base.errors import BadInputError
from sweeper.config.options import SweepRequest
from sweeper.config.space import Choice, fixed
from sweeper.data.index import DataIndex, Item
from sweeper.state.hardware import Hardware
from sweeper.training.registry import load_task, task_names
from sweeper.workload.loop_runner import LoopRunner
from sweeper.workload.read_settings import for_demo_data, read_settings
from sweeper.workload.space import build_space

DATA = DataIndex("", [Item(str(number), "a", "") for number in range(60)], [])
FILE = """\
task: action_recognition
data: ..\\clips
budget: 1h30m
max_ram: 28G
epochs: 9
seed: 5
baseline: {batch_size: 24, lr: 5e-4}
knobs:
  rgb_seq_length: [3, 8]
  lr: 1e-2
"""


def given(**options):
    return {name: value for name, value in options.items() if value is not None}


def built(task="action_recognition", cores=1, **request):
    hardware = Hardware(device="cpu", cpu_name="", slots=(tuple(range(cores)),))
    settings = read_settings(SweepRequest(task=str(task), **request))
    return build_space(settings, LoopRunner(settings.task, DATA), hardware)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "sweep.yaml").write_text(FILE)
    return tmp_path / "sweep.yaml"


def test_options_beat_the_file_and_paths_start_from_it(file):
    settings = read_settings(SweepRequest(task=str(file), epochs=2, seed=0))
    assert (settings.epochs, settings.seed, settings.budget_s) == (2, 0, 5400)
    assert settings.data == file.parent / "../clips"
    assert settings.limits.max_ram_bytes == 28 << 30


def test_a_file_replaces_the_default_space_and_unlisted_knobs_follow_its_baseline(file):
    space, baseline = built(space=file)
    assert space.swept == ["rgb_seq_length", "cache"]
    assert space.domains["batch_size"] == fixed(24)
    assert (space.domains["lr"], baseline["lr"]) == (fixed(0.01), 0.0005)


def test_a_fixed_knob_holds_for_the_default_baseline_too():
    space, baseline = built(assignments=("input_size=32",), baseline=("workers=3",))
    assert (baseline["input_size"], baseline["workers"], baseline["rgb_seq_length"]) == (32, 3, 32)
    assert "backbone" in space.swept


def test_only_the_default_space_is_fitted_to_the_cores():
    assert built(cores=4)[0].domains["workers"] == Choice(values=(0, 2, 4))
    assert built(assignments=("workers=[8,16]",))[0].domains["workers"].values == (8, 16)


def test_a_small_data_set_gets_several_clips_a_video():
    assert built()[0].domains["clips_per_video"] == fixed(4)


def test_a_default_gives_way_to_the_users_backbone():
    runner = LoopRunner(load_task("action_recognition"), DATA)
    for backbone, clip in {"r3d_18": (32, 112), "mvit_v2_s": (16, 224)}.items():
        knobs = runner.canonicalise(built(assignments=(f"backbone={backbone}",))[1])
        assert (knobs["rgb_seq_length"], knobs["input_size"], knobs["input_type"]) == (*clip, "3d")


@pytest.mark.parametrize(
    ("assignments", "complaint"),
    [
        (("backbone=resnet19",), "unknown backbone 'resnet19'. Did you mean"),
        (("backbone=resnet18.nonsense",), "unknown backbone"),
        (("backbone=r3d_18", "input_type=2d"), "needs input_type=3d"),
        (("backbone=[resnet18,convnext_tiny]", "input_type=3d"), "convnext_tiny has no 3d form"),
        (("backbone=convnext_tiny", "input_type=tsm"), "needs one of timm's ResNets"),
        (("backbone=mvit_v1_b", "input_type=3d", "input_size=112"), "needs .*input_size=224"),
        (("backbone=s3d", "input_type=3d", "rgb_seq_length=3"), "rgb_seq_length=8 or more"),
    ],
)
def test_values_that_can_never_train_are_refused(assignments, complaint):
    with pytest.raises(BadInputError, match=complaint):
        built(assignments=assignments)


def test_only_epochs_that_the_user_gave_are_fixed(file):
    assert not read_settings(SweepRequest(task="action_recognition")).epochs_are_given
    assert read_settings(SweepRequest(task="action_recognition", epochs=12)).epochs_are_given
    assert read_settings(SweepRequest(task=str(file))).epochs_are_given


def test_the_real_runs_length_comes_from_the_option_or_the_file(file):
    assert read_settings(SweepRequest(task=str(file))).target_epochs is None
    file.write_text(f"{FILE}target_epochs: 50\n")
    assert read_settings(SweepRequest(task=str(file))).target_epochs == 50
    assert read_settings(SweepRequest(task=str(file), target_epochs=80)).target_epochs == 80


@pytest.mark.parametrize(
    ("epochs", "target", "expected"), [(None, 5, 5), (None, 50, 12), (9, 5, 9)]
)
def test_trials_are_no_longer_than_the_real_run_unless_asked(epochs, target, expected):
    request = SweepRequest(task="action_recognition", target_epochs=target, **given(epochs=epochs))
    assert read_settings(request).epochs == expected


@pytest.mark.parametrize(("within", "allowance"), [(None, 0.01), (0.01, 0), (0, 0)])
def test_only_the_default_margin_allows_for_noise(within, allowance):
    settings = read_settings(SweepRequest(task="action_recognition", **given(within=within)))
    assert settings.noise_allowance == allowance


def test_the_demo_keeps_every_clip_length_below_a_small_baseline():
    demo = for_demo_data(read_settings(SweepRequest(task="action_recognition")))
    assert demo.default_domains["rgb_seq_length"].values == (3, 8, 16, 32)
    baseline = demo.default_baseline
    assert (baseline["rgb_seq_length"], baseline["backbone"]) == (32, "test_resnet")
    assert min(demo.default_domains["input_size"].values) < baseline["input_size"]


@pytest.mark.parametrize("name", task_names())
def test_every_demo_sweep_is_for_demo_data_only(name, tmp_path):
    usual = read_settings(SweepRequest(task=name, epochs=2))
    demo = for_demo_data(usual)
    assert (demo.epochs, demo.default_baseline["pretrained"]) == (2, False)
    (space := tmp_path / "space.yaml").write_text("knobs: {batch_size: [8, 16]}")
    for own in ({"data": tmp_path}, {"space": space}, {"weights": ("resnet18=file",)}):
        settings = read_settings(SweepRequest(task=name, **own))
        assert for_demo_data(settings) is settings
