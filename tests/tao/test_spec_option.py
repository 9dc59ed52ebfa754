import numpy as np
import pytest

from sweeper.base.errors import BadInputError
from sweeper.base.record import updated
from sweeper.config.options import SweepRequest
from sweeper.data.stored_index import load_index
from sweeper.standalone.hardware import hardware_for
from sweeper.standalone.lone_jobs import LoneJobs
from sweeper.tao.data import data_paths
from sweeper.tao.spec import read_spec
from sweeper.tools.diagnose import tao_gains
from sweeper.tools.prepare.run import prepare_copy
from sweeper.workload.loading import read_workload
from sweeper.workload.observer import Observer
from sweeper.workload.read_settings import read_settings
from sweeper.workload.request import PrepareRequest
from tests.support.commands import sets, sweeper, sweeper_json
from tests.support.image_sets import kitti, picture, save, write
from tests.tao.specs import ACTION, DETECTNET, TINY, UNET, spec_at

SIZE = (320, 160)
LISTED_UNET = UNET.replace(
    UNET[UNET.index("  train_images") : UNET.index("  data_class")],
    "".join(
        f'{side}_data_sources {{ data_source {{ image_path: "/data/{images}.txt" '
        f'masks_path: "/data/{masks}.txt" }} }}\n'
        for side, images, masks in (("train", "a", "b"), ("val", "c", "d"))
    ),
)


class Listener(Observer):
    told = ""

    def note(self, text):
        self.told += f"{text}\n"


def write_videos(root):
    for side, count in (("first", 4), ("second", 2)):
        for label in ("wave", "jump", "unlisted"):
            for frame in range(2 * count):
                picture(root / side / label / f"{side}{'abcd'[frame // 2]}/rgb/{frame}.png", SIZE)


def write_boxes(root):
    for side, names in (("first", "abcdef"), ("second", "gh")):
        for name in names:
            picture(root / side / "image" / f"{name}.png", SIZE)
            write(
                root / side / "label" / f"{name}.txt", "".join(map(kitti, ("Car", "Van", "Tram")))
            )


def write_masks(root):
    mask = np.zeros(SIZE[::-1], np.uint8)
    mask[:40], mask[40:60], mask[60:70] = 1, 255, 7
    for images, masks, names in (("a", "b", "pqrs"), ("c", "d", "tu")):
        for name in names:
            picture(root / images / f"{name}.png", SIZE)
            save(root / masks / f"{name}.png", mask)
        for folder in (images, masks):
            write(root / f"{folder}.txt", "".join(f"/data/{folder}/{it}.png\n" for it in names))


CASES = {
    "action": (ACTION, write_videos, (8, 4), ["jump", "wave"], "/first"),
    "yolo": (TINY, write_boxes, (6, 2), ["Car"], "/first/image"),
    "detectnet": (DETECTNET, write_boxes, (4, 2), ["Car"], ""),
    "unet": (UNET, write_masks, (4, 2), ["ground", "person"], "/a"),
    "lists": (
        LISTED_UNET,
        write_masks,
        (4, 2),
        ["ground", "person"],
        "/tao-spec/train_image_list.txt",
    ),
}


def request_for(spec, **more):
    return SweepRequest(task=spec.network.task, tao_spec=spec.document.path, **more)


@pytest.mark.parametrize("case", CASES)
def test_the_spec_and_that_of_a_prepared_copy_name_the_data(tmp_path, mounted, case):
    text, write_data, counts, classes, first_path = CASES[case]
    write_data(mounted)
    write(mounted / "results" / "model.tlt", "not data")
    spec, listener = spec_at(tmp_path, text), Listener()
    request = PrepareRequest(request_for(spec), mounted / "small", shorter_side=80)
    copy = prepare_copy(request, listener)
    assert ("Convert the TFRecords again" in listener.told) == (case == "detectnet")
    assert "not TAO's" not in listener.told  # a copy has no figures
    assert not (mounted / "small" / "results").exists()
    assert prepare_copy(request, Observer()).written_files == 0
    new = read_spec(copy.spec)
    assert (data_paths(new)[0].written, new.knobs) == (f"/data/small{first_path}", spec.knobs)
    for it, size in ((spec, SIZE), (new, (160, 80))):
        workload = read_workload(request_for(it), listener := Listener())
        assert "not TAO's" in listener.told and "Not modelled" in listener.told
        data, knobs = (
            workload.data,
            workload.task.canonicalise(workload.data, workload.config.knobs),
        )
        assert ((len(data.train), len(data.val)), data.classes) == (counts, classes)
        assert workload.task.media(data.val[0], knobs, "train")[0].source.size == size
        assert (knobs["batch_size"], knobs["cache"]) == (spec.knobs["batch_size"], False)


def test_mask_values_are_merged_as_in_tao(tmp_path, mounted):
    write_masks(mounted)
    data = read_workload(request_for(spec_at(tmp_path, UNET)), Observer()).data
    assert data.val[0].class_counts(data.classes) == {"ground": 100 * 320, "person": 60 * 320}


def test_data_overrides_the_paths(tmp_path):
    spec = spec_at(tmp_path, ACTION)
    with pytest.raises(BadInputError, match=r"line 9: /data/first .* does not exist. Pass --data"):
        read_workload(request_for(spec), Observer())
    write_videos(moved := tmp_path / "moved")
    assert len(read_workload(request_for(spec, data=moved), Observer()).data.val) == 4
    other = spec_at(tmp_path, ACTION.replace("wave", "run").replace("jump", "sit"))
    data = read_workload(request_for(other, data=moved / "first"), Observer()).data
    assert len(data.classes) == 3 and "do not fit this data" in data.problems[0]


def test_the_default_search_is_what_the_spec_can_say(tmp_path, mounted):
    write_boxes(mounted)
    path = spec_at(tmp_path, DETECTNET.replace("80", "256")).document.path
    settings = read_settings(SweepRequest(task="object_detection", tao_spec=path))
    swept = {name for name, it in settings.default_domains.items() if it.size > 1}
    assert swept == {"batch_size", "input_size", "backbone", "amp"}
    assert settings.default_domains["cache"].values == (False,)
    assert settings.default_baseline["model"] == "grid"
    assert settings.target_epochs == read_spec(path).epochs is not None
    with pytest.raises(BadInputError, match="goes with the task object_detection, not segm"):
        read_settings(SweepRequest(task="segmentation", tao_spec=path))


@pytest.mark.slow
def test_only_the_resized_timing_reads_the_resized_sample(tmp_path, mounted, monkeypatch):
    write_videos(mounted)
    workload, is_original = read_workload(request_for(spec_at(tmp_path, ACTION)), Observer()), []

    measure = LoneJobs.measure

    def noting(jobs, *arguments):
        is_original.append(load_index(jobs.job.data_index).train[0] in workload.data.train)
        return measure(jobs, *arguments)

    monkeypatch.setattr(LoneJobs, "measure", noting)
    small = {"backbone": "test_resnet", "pretrained": False, "input_type": "2d", "workers": 0}
    config = updated(workload.config, knobs=workload.config.knobs | small)
    tao_gains.note_gains(
        workload, config, hardware_for(1, 0, None, Observer()), listener := Listener()
    )
    assert "items in RAM" in listener.told and "not timed" not in listener.told
    assert is_original == [True, True, False, True]


@pytest.mark.slow
def test_from_a_spec_to_a_pick_and_back(tmp_path, mounted):
    write_videos(mounted)
    spec_at(tmp_path, ACTION)
    shown = sweeper_json(
        *("run", "action_recognition", "--spec", "spec.txt", "--out", "sweep", "--budget", "20m"),
        *("--trials", 2, "--epochs", 1, "--fresh-seeds", 0),
        *sets(backbone="test_resnet", pretrained=False, input_type="2d"),
        cwd=tmp_path,
    )
    trials, notes = shown["trials"], " ".join(shown["notes"])
    assert trials[0]["knobs"]["rgb_seq_length"] == 8
    assert not any(it["knobs"]["cache"] for it in trials)
    assert "not TAO's" in notes and "`sweeper diagnose --spec` measures" in notes
    done = sweeper("tao", "apply", "spec.txt", "--from", "sweep", "-o", "new.yaml", cwd=tmp_path)
    assert "no setting for" in done.stdout and "backbone=test_resnet" in done.stdout
    pick, new = trials[shown["recommended"]]["knobs"], read_spec(tmp_path / "new.yaml").knobs
    assert all(new[it] == pick[it] for it in ("rgb_seq_length", "batch_size", "workers"))
