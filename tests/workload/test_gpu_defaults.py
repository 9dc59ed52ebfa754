"""The default space and baseline follow the card and the data."""

from dataclasses import dataclass
from pathlib import Path

import pytest
import torch

from sweeper.config.options import Limits, SweepRequest
from sweeper.config.space import fixed
from sweeper.data.index import DataIndex, Item
from sweeper.data.media.image_file import ImageFile
from sweeper.state.hardware import Gpu, Hardware, Node
from sweeper.tools.init import gpu_space
from sweeper.tools.init.run import InitRequest, write_starter
from sweeper.training.custom.dataset_task import DatasetTask
from sweeper.training.knobs import canonicalise_loop_knobs
from sweeper.training.precision import set_up_cudnn
from sweeper.training.registry import load_task, task_names
from sweeper.workload.card import weakest_card
from sweeper.workload.gpu_defaults import demo_for_card, for_card
from sweeper.workload.loading import open_runner, read_workload
from sweeper.workload.loop_runner import LoopRunner
from sweeper.workload.observer import Observer
from sweeper.workload.read_settings import for_demo_data, read_settings
from sweeper.workload.space import build_space, outside_notes
from tests.support.commands import SUPPORT

IMAGES, VIDEOS = "image_classification", "action_recognition"


def gpu(name, gib, capability):
    return Gpu(
        visible_as="0", uuid="", name=name, memory_bytes=gib << 30, compute_capability=capability
    )


RTX_3070, GTX_1080_TI = gpu("RTX 3070", 8, (8, 6)), gpu("GTX 1080 Ti", 11, (6, 1))
V100, RTX_3090, H100 = gpu("V100", 16, (7, 0)), gpu("RTX 3090", 24, (8, 6)), gpu("H100", 80, (9, 0))


@pytest.fixture(autouse=True)
def _few_samples_of_a_space(monkeypatch):
    monkeypatch.setattr("sweeper.workload.space._SAMPLE_SIZE", 64)


def machine(*gpus):
    slots = (tuple(range(8)),) * max(1, len(gpus))
    return Hardware(device="cuda" if gpus else "cpu", cpu_name="", gpus=gpus, slots=slots)


@dataclass(frozen=True)
class AnyItem(Item):
    """Serves every task, as long as no pixel is read."""

    image: ImageFile
    source = mask = property(lambda self: self.image)


def data_of(items, size):
    image = ImageFile(
        path=Path("a.jpg"),
        stamp="",
        frames=1,
        file_bytes=1,
        size=size,
        mode="RGB",
        orientation=1,
        checksum="",
    )
    return DataIndex("", [AnyItem("a", "a", "", image)] * items, [])


def chosen(task, *gpus, items=20_000, size=(1280, 960), **request):
    settings, hardware = read_settings(SweepRequest(task=str(task), **request)), machine(*gpus)
    runner = LoopRunner(settings.task, data_of(items, size))
    space, baseline = build_space(
        for_card(settings, runner, weakest_card(hardware)), runner, hardware
    )
    return space.domains, baseline


@pytest.mark.parametrize("task", task_names())
def test_a_larger_card_gets_larger_batches_and_no_card_gets_the_toy(task):
    largest = []
    for card in (RTX_3070, V100, H100):
        domains, baseline = chosen(task, card)
        assert not {"test_resnet", "resnet10t"} & set(domains["backbone"].values)
        assert all(baseline[name] in domain for name, domain in domains.items())
        assert domains["compile"] == fixed(False)
        largest.append(domains["batch_size"].values[-1])
    assert largest == sorted(largest)
    assert largest[-1] > chosen(task)[0]["batch_size"].values[-1]


@pytest.mark.parametrize(
    ("card", "batch", "largest"),
    [(RTX_3070, 32, 128), (GTX_1080_TI, 32, 128), (RTX_3090, 64, 512)],
)
def test_the_baselines_batch_also_holds_a_resnet50(card, batch, largest):
    domains, baseline = chosen(IMAGES, card, assignments=("input_size=288",))
    assert (baseline["batch_size"], domains["batch_size"].values[-1]) == (batch, largest)


def test_a_memory_limit_and_a_heavy_model_shrink_the_batches():
    limited = chosen(VIDEOS, H100, limits=Limits(max_vram_bytes=8 << 30))
    assert limited[0]["batch_size"] == chosen(VIDEOS, RTX_3070)[0]["batch_size"]
    assert limited[1]["batch_size"] == 8
    heavy = chosen(VIDEOS, RTX_3070, assignments=("input_type=tsm", "backbone=resnet50"))
    assert heavy[0]["batch_size"] == fixed(2)


@pytest.mark.parametrize(
    ("cards", "amp"),
    [
        ([GTX_1080_TI], (False,)),
        ([gpu("NVIDIA GeForce GTX 1660 SUPER", 6, (7, 5))], (False,)),
        ([gpu("Quadro T1000", 4, (7, 5))], (False,)),
        ([gpu("Tesla T4", 16, (7, 5))], (False, True)),
        ([V100], (False, True)),
        ([RTX_3090], (True,)),
        ([RTX_3090, V100], (False, True)),
        ([RTX_3090, GTX_1080_TI], (False,)),
    ],
)
def test_amp_and_channels_last_need_tensor_cores_on_every_card(cards, amp):
    domains, baseline = chosen(IMAGES, *cards)
    assert domains["amp"].values == amp
    assert baseline["amp"] == baseline["channels_last"] == (True in amp)


def test_a_cluster_takes_the_weakest_of_all_nodes():
    nodes = (
        Node(name=it.name, cpu_name="", gpus=(it,), slots=((0,),)) for it in (H100, GTX_1080_TI)
    )
    card = weakest_card(
        Hardware(device="cuda", cpu_name="", gpus=(H100,), slots=((0,),), nodes=tuple(nodes))
    )
    assert (card.memory_bytes, card.can_compile) == (11 << 30, False)


def test_small_data_gets_small_inputs_and_enough_steps_at_a_rate_to_match():
    domains, baseline = chosen(IMAGES, H100, items=1000, size=(213, 160))
    assert (domains["input_size"].values, baseline["input_size"]) == ((96, 160), 160)
    assert (domains["batch_size"].values, baseline["lr"]) == ((16, 32), 0.005)
    assert chosen(IMAGES, H100)[1]["lr"] == 0.0071
    assert chosen(IMAGES, H100, size=(128, 128))[1]["input_size"] == 96
    assert chosen("object_detection", H100, size=(640, 360))[0]["input_size"].values[-1] == 640


def test_cudnn_times_its_kernels_only_for_long_epochs_of_one_shape(monkeypatch):
    def is_on(**request):
        return chosen("object_detection", H100, **request)[1]["cudnn_benchmark"]

    assert is_on()
    assert not is_on(items=2000)
    assert not is_on(assignments=("randomize_input_shape_period=[0,10]",))
    assert not is_on(limits=Limits(max_vram_bytes=40 << 30))
    knobs = chosen("object_detection", H100)[1]
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    for device in ("cpu", "cuda"):
        set_up_cudnn(canonicalise_loop_knobs(knobs, device, True, True))
        assert torch.backends.cudnn.benchmark == (device == "cuda")


def test_what_the_user_sets_wins(tmp_path):
    asked = ("amp=true", "batch_size=[512,1024]", "backbone=test_resnet", "input_size=448")
    domains, baseline = chosen(
        IMAGES, GTX_1080_TI, size=(64, 64), assignments=asked, baseline=("lr=0.1",)
    )
    assert (domains["amp"], domains["batch_size"].values) == (fixed(True), (512, 1024))
    assert (baseline["backbone"], baseline["input_size"], baseline["lr"]) == (
        "test_resnet",
        448,
        0.1,
    )
    (file := tmp_path / "sweep.yaml").write_text(f"task: {IMAGES}\nknobs: {{lr: [0.1, 0.2]}}")
    assert chosen(file, H100) == chosen(file)


def test_a_task_of_ones_own_keeps_its_baseline_and_its_own_space(monkeypatch):
    task = f"{SUPPORT}/dataset_tasks.py:ByLoss"
    settings = read_settings(SweepRequest(task=task))
    runner, card = (
        LoopRunner(settings.task, data_of(20_000, (8, 8))),
        weakest_card(machine(GTX_1080_TI)),
    )
    monkeypatch.setattr(settings.task, "space", {"batch_size": [4, 8]})
    assert for_card(settings, runner, card) is settings
    monkeypatch.setattr(settings.task, "space", DatasetTask.space)
    fitted = for_card(settings, runner, card)
    assert fitted.default_baseline == settings.default_baseline
    assert (256 in fitted.default_domains["batch_size"], fitted.default_domains["amp"]) == (
        True,
        fixed(False),
    )


def test_the_demo_downloads_nothing_and_searches_the_batch_size():
    demo = demo_for_card(
        for_demo_data(read_settings(SweepRequest(task=IMAGES))), weakest_card(machine(V100))
    )
    assert demo.default_domains["batch_size"].size == 3
    assert demo.default_baseline["pretrained"] is False


def test_init_and_the_other_commands_agree_with_run(tmp_path, monkeypatch):
    hardware, data = machine(V100), tmp_path / "data"
    settings = read_settings(request := SweepRequest(task=IMAGES, data=data))
    settings.task.write_demo_data(data)
    runner = open_runner(settings.task, data, 0, lambda *_: None, {})
    as_run = build_space(for_card(settings, runner, weakest_card(hardware)), runner, hardware)
    assert read_workload(request, Observer(), found=hardware).config.knobs == as_run[1]

    monkeypatch.setattr(gpu_space, "card_here", lambda _: weakest_card(hardware))
    for name, given in (("with.yaml", data), ("without.yaml", None)):
        path = write_starter(InitRequest([IMAGES], given, tmp_path / name), Observer()).path
        written = for_card(
            read_settings(SweepRequest(task=str(path))), runner, weakest_card(hardware)
        )
        space, baseline = build_space(written, runner, hardware)
        assert baseline == as_run[1]
        assert space.domains | {"workers": 0} == as_run[0].domains | {"workers": 0}


@pytest.mark.parametrize(
    ("task", "knobs"),
    [
        (IMAGES, {"backbone": "resnet34"}),
        (IMAGES, {"backbone": "resnet50"}),
        ("segmentation", {"decoder_width": 32}),
        *((VIDEOS, {"input_type": kind, "rgb_seq_length": 8}) for kind in ("2d", "tsm", "3d_tao")),
    ],
)
def test_the_forecast_of_activations_is_near_what_autograd_keeps(task, knobs):
    loop = LoopRunner(load_task(task), data_of(1, (64, 64)))
    knobs = loop.canonicalise(loop.default_knobs() | knobs | {"input_size": 64})
    model, kept = loop.task.build_model(loop.data, knobs, None), {}

    def keep(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    frames = (8,) if task == VIDEOS else ()
    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        outputs = model(torch.zeros(2, *frames, 64, 64, 3, dtype=torch.uint8))
    for parameter in model.parameters():
        kept.pop(parameter.untyped_storage().data_ptr(), None)
    assert 0.95 < loop.task.activation_bytes(knobs) * len(outputs) / sum(kept.values()) < 1.25


def test_the_default_baseline_follows_the_values_that_the_user_lists():
    listed = ("input_size=[64,128]", "backbone=[resnet50,resnet101]", "lr={low: 1e-4, high: 1e-3}")
    baseline = chosen(IMAGES, assignments=(*listed, "gpus_per_trial=[2,4]"))[1]
    assert (baseline["input_size"], baseline["backbone"], baseline["lr"]) == (128, "resnet50", 1e-3)
    assert baseline["gpus_per_trial"] == 1
    assert chosen(IMAGES, assignments=listed, baseline=("input_size=224",))[1]["input_size"] == 224


def test_a_default_outside_a_files_values_is_said(tmp_path):
    (file := tmp_path / "sweep.yaml").write_text(
        f"task: {IMAGES}\nbaseline: {{lr: 0.5}}\nknobs: {{lr: [0.1, 0.2], input_size: [64, 96]}}"
    )
    (note,) = outside_notes(read_settings(SweepRequest(task=str(file))), chosen(file)[1])
    assert "has input_size=224 by default" in note
