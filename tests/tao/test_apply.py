import difflib
import sys

import pytest
import yaml

from sweeper.base.errors import BadInputError
from sweeper.tao import equivalent_config
from sweeper.tao.apply import apply_knobs
from sweeper.tao.spec import read_spec
from sweeper.tao.traps import traps_of
from sweeper.tools.tao.overview import spec_document
from sweeper.tools.tao.pick import carried_over
from sweeper.tools.tao.run import apply_to_spec
from sweeper.training.registry import load_task
from tests.support.commands import sweeper, sweeper_json
from tests.tao.specs import ACTION, DETECTNET, OLD_ACTION, TINY, UNET, YOLO, spec_at

REAL = {  # network, backbone, size, batch, epochs, classes
    "action_tao3_i3d_hmdb51.yaml": ("action_recognition", "i3d", (224, 224), 8, 35, 51),
    "action_tao3_resnet18_3d_merl.yaml": ("action_recognition", "resnet18", (224, 224), 32, 100, 5),
    "action_tao5_rgb_2d_finetune.yaml": ("action_recognition", "resnet18", (224, 224), 32, 20, 2),
    "action_tao5_rgb_3d_experiment.yaml": ("action_recognition", "resnet18", (224, 224), 32, 20, 2),
    "action_tao6_backend_experiment.yaml": ("action_recognition", "resnet18", (224, 224), 32, 1, 2),
    "detectnet_v2_peoplenet_helmet.txt": ("detectnet_v2", "resnet34", (400, 304), 8, 100, 3),
    "detectnet_v2_resnet18_kitti.txt": ("detectnet_v2", "resnet18", (1248, 384), 4, 120, 3),
    "unet_resnet18_isbi.txt": ("unet", "resnet18", (320, 320), 3, 50, 2),
    "unet_vanilla_dynamic_peoplesemseg.txt": (
        "unet",
        "vanilla_unet_dynamic",
        (960, 544),
        1,
        100,
        2,
    ),
    "yolo_v4_cspdarknet53_coco.txt": ("yolo_v4", "cspdarknet53", (416, 416), 8, 300, 80),
    "yolo_v4_resnet18_tfrecords.txt": ("yolo_v4", "resnet18", (1248, 384), 8, 80, 3),
    "yolo_v4_tiny_sequence.txt": ("yolo_v4_tiny", "cspdarknet_tiny", (1248, 384), 8, 80, 3),
    "yolo_v4_tiny_tfrecords.txt": ("yolo_v4_tiny", "cspdarknet_tiny", (1248, 384), 8, 80, 3),
}


def new_lines(before, after):
    differences = difflib.ndiff(before.splitlines(True), after.splitlines(True))
    return [it[2:].strip() for it in differences if it.startswith("+")]


def applied_lines(tmp_path, text, epochs=None, **knobs):
    applied = apply_knobs(spec_at(tmp_path, text), knobs, epochs)
    return new_lines(text, applied.spec.document.text), applied


@pytest.mark.parametrize("name", REAL)
def test_real_specs(real_data, tmp_path, name):
    path, out = real_data / "tao-specs" / name, tmp_path / name
    spec, original = read_spec(path), path.read_bytes()
    classes, knobs = spec_document(spec)["classes"], spec.knobs
    facts = spec.network.name, knobs["backbone"], spec.size, knobs["batch_size"], spec.epochs
    assert (*facts, len(classes)) == REAL[name]
    for same in ([], [f"{knob}={value}" for knob, value in knobs.items()]):
        apply_to_spec(path, None, same, spec.epochs, False, out)
        assert out.read_bytes() == original
    apply_to_spec(path, None, ["batch_size=7"], None, False, out)
    pairs = zip(original.splitlines(True), out.read_bytes().splitlines(True), strict=True)
    ((old, new),) = [it for it in pairs if it[0] != it[1]]
    assert b"batch_size" in old and new == old.replace(b"%d" % knobs["batch_size"], b"7")

    ours, task = equivalent_config.equivalent_knobs(spec), load_task(spec.network.task)
    assert {*ours, *equivalent_config.expressible_domains(spec)} <= {*task.all_knobs}
    assert apply_knobs(spec, carried_over(spec, ours, {}, False).knobs).changes == []
    for knob, domain in equivalent_config.expressible_domains(spec).items():
        for value in domain.values:
            carried = carried_over(spec, ours | {knob: value}, {}, False)
            assert carried.no_setting == apply_knobs(spec, carried.knobs).no_setting == {}


def test_anchors_follow_each_axis_of_a_rounded_size(tmp_path):
    lines, applied = applied_lines(tmp_path, TINY, input_size=250, input_height=64)
    assert lines == [
        'big_anchor_shape: "[(200.00, 50.00),(121.00, 20)]"',
        'mid_anchor_shape: "[(60.00, 10.00), (16.00, 4)]"  # from kmeans',
        "output_width: 256",
    ]
    assert "multiples of 32" in applied.notes[0]
    assert applied_lines(tmp_path, TINY, input_size=64)[1].spec.size == (64, 32)


def test_each_version_gets_its_own_names(tmp_path):
    knobs = {"backbone": "resnet50", "input_size": 64, "gpus_per_trial": 3, "lr": 1e-5}
    new, old = (
        yaml.safe_load(applied_lines(tmp_path, it, 2, **knobs)[1].spec.document.text)
        for it in (ACTION, OLD_ACTION)
    )
    assert (new["model"]["backbone"], new["model"]["input_height"]) == ("resnet_50", 64)
    assert new["train"] == {
        "optim": {"lr": 1e-5},
        "num_epochs": 2,
        "checkpoint_interval": 2,
        "gpu_ids": [0, 1, 2],
        "num_gpus": 3,
    }
    assert (old["model_config"]["backbone"], old["gpu_ids"]) == ("resnet50", [0, 1, 2])
    assert old["dataset_config"]["output_shape"] == [32, 64]
    assert old["train_config"] == {"epochs": 2, "optim": {"lr": 1e-5}}


def test_what_else_tao_needs_is_written_or_said(tmp_path):
    assert "enable_auto_resize: true" in applied_lines(tmp_path, DETECTNET, input_size=96)[0]
    assert applied_lines(tmp_path, YOLO, backbone="resnet10t")[0] == ["nlayers: 10"]
    assert applied_lines(tmp_path, TINY, workers=0)[0] == ["n_workers: 1"]
    assert applied_lines(tmp_path, TINY, lr=1e-8)[0][0] == "min_learning_rate: 1e-11"
    lines, applied = applied_lines(tmp_path, UNET, amp=True, gpus_per_trial=2, workers=4)
    assert (lines, applied.flags) == (["use_amp: true"], ["--use_amp", "--gpus", "2"])
    assert applied.no_setting == {"workers": 4}
    lines, applied = applied_lines(tmp_path, UNET, horizontal_flip_prob=0.5)
    assert (lines, applied.no_setting) == ([], {"horizontal_flip_prob": 0.5})
    with pytest.raises(BadInputError, match="has no backbone resnet18"):
        applied_lines(tmp_path, TINY, backbone="resnet18")


def test_a_pick_leaves_its_rate_and_its_stand_ins_behind(tmp_path):
    path, out, pick = spec_at(tmp_path, TINY).document.path, tmp_path / "o", tmp_path / "pick.yaml"
    knobs = (
        "{backbone: resnet10t, batch_size: 8, lr: 0.005, cache: true, amp: true, compile: false}"
    )
    pick.write_text(f"task: object_detection\nepochs: 3\nknobs: {knobs}")
    applied = apply_to_spec(path, pick, [], None, False, out)
    assert new_lines(TINY, out.read_text()) == ["batch_size_per_gpu: 8"]
    assert (applied.flags, applied.no_setting) == (["--use_amp"], {"cache": True})
    assert "--with-lr" in applied.notes[0]
    knobs = apply_to_spec(path, pick, ["batch_size=2"], None, True, out).spec.knobs
    assert (knobs["lr"], knobs["batch_size"]) == (0.005, 2)
    pick.write_text("task: segmentation\nknobs: {batch_size: 8}")
    with pytest.raises(BadInputError, match="takes one for object_detection"):
        apply_to_spec(path, pick, [], None, False, out)


@pytest.mark.parametrize(
    ("own", "pick", "written", "left"),
    [
        ("2d", {"input_type": "3d_tao"}, {"input_type": "3d"}, {}),
        ("2d", {"input_type": "3d"}, {"input_type": "3d"}, {}),
        ("3d", {"input_type": "3d"}, {}, {}),
        ("3d", {"input_type": "2d"}, {"input_type": "2d"}, {}),
        ("3d", {"input_type": "tsn"}, {}, {"input_type": "tsn"}),
        ("2d", {"input_type": "tsm", "batch_size": 9}, {"batch_size": 9}, {"input_type": "tsm"}),
        (
            "2d",
            {"input_type": "3d", "backbone": "s3d"},
            {},
            {"input_type": "3d", "backbone": "s3d"},
        ),
    ],
)
def test_only_a_network_that_tao_has_is_written(tmp_path, own, pick, written, left):
    carried = carried_over(spec_at(tmp_path, OLD_ACTION.replace('"3d"', own)), pick, {}, False)
    assert (carried.knobs, carried.no_setting) == (written, left)
    assert any("do not hold" in note for note in carried.notes) == bool(left)


def test_a_spec_is_modelled_with_taos_shape_and_sampling(tmp_path):
    spec = spec_at(tmp_path, OLD_ACTION)
    ours = equivalent_config.equivalent_knobs(spec)
    assert (ours["input_type"], ours["skip_tail"]) == ("3d_tao", True)
    assert equivalent_config.expressible_domains(spec)["input_type"].values == ("2d", "3d_tao")


def test_fewer_workers_than_the_spec_has_come_with_a_caution(tmp_path):
    spec = spec_at(tmp_path, ACTION)
    had = spec.knobs["workers"]
    (note,) = carried_over(spec, {"workers": had - 1}, {}, False).notes
    assert "--set workers=N" in note
    assert carried_over(spec, {"workers": had + 1}, {}, False).notes == []


@pytest.mark.parametrize(
    ("text", "old", "new", "kind"),
    [
        (ACTION, "length: 8", "length: 32", "decoding"),
        (ACTION, "size: 4", "size: 40000", "loader_ram"),
        (ACTION, "batch_size", "batchsize", "misspelt"),
        (ACTION, "epochs: 20", "epochs: 2", "interval"),
        (TINY, "width: 128", "width: 100", "size_multiple"),
        (TINY, "ratio:0.2", "ratio:0", "mosaic_min_ratio"),
        (TINY, "label_directory_path", "tfrecords_path", "tfrecords_loader"),
        (TINY, "1e-7", "1e-3", "learning_rates"),
        (YOLO, "small_anchor", "#", "anchors"),
        (UNET, "False", "True", "zero_probability"),
    ],
)
def test_a_trap_is_named_only_where_it_applies(tmp_path, text, old, new, kind):
    before, after = (traps_of(spec_at(tmp_path, it)) for it in (text, text.replace(old, new)))
    assert kind in {it.kind for it in after} - {it.kind for it in before}


def test_the_commands(tmp_path, mounted):
    spec_at(tmp_path, TINY)
    shown = sweeper_json("tao", "show", "spec.txt", cwd=tmp_path)
    assert (shown["network"], shown["knobs"]["input_size"]) == ("yolo_v4_tiny", 128)
    assert shown["data"][0]["host_path"] == str(mounted / "first/image")
    command = "tao", "apply", "spec.txt", "-o", "new.txt", "--set"
    launcher = [sys.executable, "-X", "importtime", "-m", "sweeper"]
    key = "augmentation_config.mosaic_min_ratio"
    done = sweeper(*command, f"{key}=0.3", "--set", "amp=on", cwd=tmp_path, launcher=launcher)
    assert "0.2 -> 0.3" in done.stdout and "--use_amp" in done.stdout
    assert " torch" not in done.stderr and " numpy" not in done.stderr
    assert "'batch_size'?" in sweeper(*command, "batchsize=2", cwd=tmp_path, expect=2).stderr


def test_a_trap_that_a_change_brings_in_is_named(tmp_path):
    keys = {"augmentation_config.output_width": 500}
    notes = apply_knobs(spec_at(tmp_path, YOLO), {}, keys=keys).notes
    assert "multiples of 32" in " ".join(notes)
