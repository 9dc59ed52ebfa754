"""Videos and frame folders: wrappers, copies, other streams, groups, and lists without a header."""

import zlib

import numpy as np
import pytest
from PIL import Image
from sweeper_tasks.action_recognition.demo import write_video
from sweeper_tasks.action_recognition.reading import read_clips

from sweeper.base.errors import BadInputError
from sweeper.config.data_options import DataOptions
from sweeper.data.index import DataRequest

CLASSES = ["clap", "jump", "wave"]
SPLITS = ("train", "train", "val")


def read(path, **options):
    return read_clips(DataRequest(path, 0, options=DataOptions(options)))


def make(root, *names):
    """A video for a name with its suffix, and four frames for one with `{}` or without a suffix."""
    for name in names:
        path = root / (name if "." in name else f"{name}/img_{{}}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        frames = rng.integers(256, size=(4, 16, 16, 3), dtype=np.uint8)
        if path.suffix in (".mp4", ".avi"):
            write_video(path, frames)
            continue
        for number, frame in enumerate(frames, 1):
            Image.fromarray(frame).save(path.with_name(path.name.format(f"{number:05}")))


def each(pattern):
    """The pattern for three clips a class: `c` is its class, `k` the class's number."""
    return [
        pattern.format("{}", c=label, k=k, k1=k + 1, n=n, s=split, id=3 * k + n)
        for k, label in enumerate(CLASSES)
        for n, split in enumerate(SPLITS)
    ]


def write(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(f"{line}\r\n" for line in lines).encode())


def write_lists(root, name, line, val="val"):
    lines = each(line)
    write(root / name.format("train"), [it for at, it in enumerate(lines) if at % 3 < 2])
    write(root / name.format(val), lines[2::3])


def summary(data):
    return data.classes, len(data.train), len(data.val), data.problems


@pytest.mark.parametrize(
    "patterns",
    [
        ["videos/{s}/{c}/v{n}.avi", "frames/{s}/{c}/v{n}"],
        ["{s}/videos/{c}/v{n}.avi", "{s}/rawframes/{c}/v{n}"],
        ["frames/{s}/{c}/v{n}", "videos/{c}/v{n}.avi"],
        ["Set-3/{s}/{c}/v{n}.avi", "set3_n_frames/{s}/{c}/v{n}"],
        ["{s}/{c}/v{n}.avi", "{s}/{c}/v{n}"],
        ["{s}/{c}/v{n}.avi", "frames/v{n}"],
        ["videos_{s}/{c}/v{n}.mp4"],
        ["k400_{s}/{c}/v{n}.mp4"],
        ["{s}_256/{c}/v{n}.mp4"],
        ["{c}_{s}/v{n}.mp4"],
        ["videos_{s}/{c}/v{n}.mp4", "rawframes_{s}/{c}/v{n}"],
        ["videos/{s}/{c}/v{n}.mp4", "videos_256/{s}/{c}/v{n}.mp4"],
        ["jpegs_256/{s}/{c}/v{n}", "tvl1_flow/u/{s}/{c}/v{n}", "tvl1_flow/v/{s}/{c}/v{n}"],
        ["{s}/{c}/rgb/v{n}", "{s}/{c}/depth/v{n}"],
        ["{s}/{c}/v{n}_rgb.avi", "{s}/{c}/v{n}_depth.avi"],
    ],
    ids=" ".join,
)
def test_wrappers_and_copies_are_not_classes(tmp_path, patterns):
    make(tmp_path, *(name for pattern in patterns for name in each(pattern)))
    data = read(tmp_path)
    assert summary(data) == (CLASSES, 6, 3, [])
    assert {clip.name for clip in (*data.train, *data.val)} == set(each(patterns[0]))


@pytest.mark.parametrize(
    ("classes", "clips"),
    [
        (["flow", "jump", "mask", "test_tube", "train_ride"], ["u.mp4", "v.mp4"]),
        (["a", "u", "v"], ["u", "v"]),
        (["fight", "flow", "normal"], ["train/1.mp4", "val/1.mp4"]),
        (["fight_videos", "normal_videos"], ["hall/1.mp4", "yard/2.mp4"]),
        (["mask", "normal"], ["1.mp4", "2.mp4"]),
    ],
)
def test_classes_may_be_called_like_wrappers(tmp_path, classes, clips):
    make(tmp_path, *(f"{label}/{clip}" for label in classes for clip in clips))
    assert summary(read(tmp_path))[:3] == (classes, len(classes), len(classes))


@pytest.mark.parametrize(
    "series",
    [
        ["img_{}.jpg", "flow_x_{}.jpg", "flow_y_{}.jpg"],
        ["{}.jpg", "x_{}.jpg", "y_{}.jpg", "cover.jpg"],
        ["{}_color.png", "{}_depth.png"],
        ["take_{}.png", "take_{}_mask.png"],
        ["{}.jpg", "{}.png"],
        ["frame{}.jpg", "edges{}.jpg"],
        ["images/{}.jpg", "flow_x/{}.jpg", "depth/{}.png"],
        ["{}.jpg", "flow/{}.jpg"],
    ],
    ids=" ".join,
)
def test_other_pictures_are_not_frames(tmp_path, series):
    make(tmp_path, *(name for it in series for name in each("{s}/{c}/v{n}/" + it)))
    data = read(tmp_path)
    assert summary(data) == (CLASSES, 6, 3, [])
    source = data.val[0].source
    assert [source.path / name for name in source.names] == [
        tmp_path / "val/clap/v2" / series[0].format(f"{number:05}") for number in range(1, 5)
    ]


@pytest.mark.parametrize("pair", [("left", "right"), ("cam1", "cam2"), ("flow_x", "flow_y")])
def test_series_that_names_do_not_settle_need_the_option(tmp_path, pair):
    make(tmp_path, *(name for it in pair for name in each(f"{{s}}/{{c}}/v{{n}}/{it}_{{}}.jpg")))
    with pytest.raises(BadInputError, match=rf"several series.*frames={pair[0]}_\*.jpg"):
        read(tmp_path)
    names = read(tmp_path, frames=f"{pair[1]}_*").val[0].source.names
    assert names == tuple(f"{pair[1]}_{number:05}.jpg" for number in range(1, 5))


@pytest.mark.parametrize(
    "names",
    [
        ["1_ab3f.jpg", "2_c9de.jpg", "3_77e1.jpg", "4_1234.jpg"],
        ["1.jpg", "2.png", "3.JPG", "4.jpg"],
        ["a.jpg", "b.jpg", "c.jpg", "x.jpg"],
        ["10_59_58.jpg", "10_59_59.jpg", "11_00_58.jpg", "11_00_59.jpg"],
    ],
    ids=" ".join,
)
def test_one_series_with_odd_names_is_whole(tmp_path, names):
    make(tmp_path, *(name for it in names for name in each("{s}/{c}/v{n}/" + it)))
    assert list(read(tmp_path).val[0].source.names) == names


def test_parts_of_one_source_stay_on_one_side(tmp_path):
    parts = [(label, n, part) for label in CLASSES[:2] for n in range(1, 5) for part in (1, 2)]
    make(tmp_path, *(f"{label}/{label}_{n}_{part}.mp4" for label, n, part in parts))
    data = read(tmp_path)
    assert (len(data.train), len(data.val)) == (12, 4)
    assert "each of 8 groups" in " ".join(data.reading)


@pytest.mark.parametrize("lists", ["ucfTrainTestlist", "UCF-101", "UCF-101/lists", "."])
def test_ucf101(tmp_path, lists):
    make(tmp_path, *each("UCF-101/{c}/v_{c}_g0{n}_c01.avi"))
    names = each("{c}/v_{c}_g0{n}_c01.avi")
    for fold in range(3):
        train = [f"{it} {at // 3 + 1}" for at, it in enumerate(names) if at % 3 != fold]
        write(tmp_path / lists / f"trainlist0{fold + 1}.txt", train)
        write(tmp_path / lists / f"testlist0{fold + 1}.txt", names[fold::3])
    write(tmp_path / lists / "classInd.txt", each("{k1} {c}")[::3])
    assert summary(read(tmp_path)) == (CLASSES, 6, 3, [])
    for options, fold in (({}, 0), ({"fold": "3"}, 2), ({"videos": "UCF-101"}, 0)):
        val = read(tmp_path, **options).val
        assert [clip.name for clip in val] == [f"UCF-101/{name}" for name in names[fold::3]]
    with pytest.raises(BadInputError, match=r"no fold 4.*1, 2, 3"):
        read(tmp_path, fold="4")


def test_ucf101_as_mmaction2_prepares_it(tmp_path):
    make(tmp_path, *each("videos/{c}/v{id}.avi"), *each("rawframes/{c}/v{id}"))
    write_lists(tmp_path, "annotations/{}list01.txt", "{c}/v{id}.avi {k1}", "test")
    write(tmp_path / "annotations/classInd.txt", each("{k1} {c}")[::3])
    write_lists(tmp_path, "ucf101_{}_split_1_videos.txt", "{c}/v{id}.avi {k}")
    write_lists(tmp_path, "ucf101_{}_split_1_rawframes.txt", "{c}/v{id} 4 {k}")
    assert summary(read(tmp_path)) == (CLASSES, 6, 3, [])
    write_lists(tmp_path, "ucf101_{}_split_1_videos.txt", "{c}/v{id}.avi {k}", "unused")
    write(tmp_path / "ucf101_val_split_1_videos.txt", ["clap/v2.avi 0"])
    with pytest.raises(BadInputError, match="disagree"):
        read(tmp_path)


@pytest.mark.parametrize("video", ["hmdb/{c}/#{n}_a;b_[c].avi", "{c}/#{n}_a;b_[c]"])
def test_hmdb51(tmp_path, video):
    make(tmp_path, *each(video))
    for label in CLASSES:
        for fold, marks in ((1, "120"), (2, "211")):
            lines = [f"#{n}_a;b_[c].avi {mark} " for n, mark in enumerate(marks)]
            write(tmp_path / f"splits/{label}_test_split{fold}.txt", lines)
    data = read(tmp_path)
    assert summary(data) == (CLASSES, 3, 3, [])
    assert [clip.name for clip in data.val] == each(video)[1::3]
    assert summary(read(tmp_path, fold="2")) == (CLASSES, 6, 3, [])


@pytest.mark.parametrize("has_train_list", [True, False])
def test_a_flat_validation_folder_with_a_list(tmp_path, has_train_list):
    train = [(k, f"{label}/{label}_{n}_1.mp4") for k, label in enumerate(CLASSES) for n in (1, 2)]
    make(tmp_path, *(f"train/{name}" for _, name in train), *each("validate/{k}.mp4")[::3])
    if has_train_list:
        write(tmp_path / "train.txt", [f"{at}\t{k}\t{it}" for at, (k, it) in enumerate(train)])
    write(tmp_path / "validate.txt", [f"{k}\t{2 - k}\t{k}.mp4" for k in range(3)])
    write(tmp_path / "mapping_table.txt", each("{k}\t{c}")[::3])
    data = read(tmp_path)
    assert summary(data) == (CLASSES, 6, 3, [])
    assert [clip.label for clip in data.val] == CLASSES[::-1]


@pytest.mark.parametrize(
    ("video", "lists", "line"),
    [
        ("{s}/v{id}.mp4", "tiny_{}_video.txt", "v{id}.mp4 {k}"),
        ("videos_{s}/{k}{k}.{n}.mp4", "k400_{}_list_videos.txt", "{k}{k}.{n}.mp4 {k}"),
        ("videos/a b{id}.mp4", "lists/{}.csv", "/old/home/videos/a b{id}.mp4 {k}"),
        ("videos/v{id}.mp4", "{}.csv", "videos\\v{id}.mp4,{k}"),
        ("v{id}.mp4", "{}.txt", "v{id}.avi 4 {k}"),
        ("v{id}.mp4", "{}.txt", "v{id}.mp4 {c}"),
        ("rawframes/{id}", "sthv2_{}_list_rawframes.txt", "{id} 4 {k}"),
        ("frames/v{id}", "{}_videofolder.txt", "v{id} 4 {k}"),
        ("frames/v{id}", "{}.txt", "frames/v{id} {k}"),
    ],
)
def test_text_lists(tmp_path, video, lists, line):
    make(tmp_path, *each(video))
    write_lists(tmp_path, lists, line)
    if "{c}" not in line:
        assert summary(read(tmp_path)) == (["0", "1", "2"], 6, 3, [])
    write(tmp_path / "label_map.txt", CLASSES)
    data = read(tmp_path)
    assert summary(data) == (CLASSES, 6, 3, [])
    assert [(it.name, it.label) for it in data.val] == [
        *zip(each(video)[2::3], CLASSES, strict=True)
    ]


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("classInd.txt", ["1 clap", "2 jump", "3 wave"]),
        ("labels.csv", ["id,name", "0,clap", "1,jump", "2,wave", "3,sit"]),
        ("mapping.txt", ["# Exported today", "Classes", "0.0\tclap", "1.0\tjump", "2.0\twave"]),
        ("classes.txt", ["wave 2", "jump 1", "clap 0"]),
        ("label_map.json", ['{"clap": 0, "jump": 1, "wave": 2}']),
    ],
)
def test_label_maps(tmp_path, name, lines):
    make(tmp_path, *each("v{id}.mp4"))
    write_lists(tmp_path, "{}.txt", "v{id}.mp4 {k}")
    write(tmp_path / name, lines)
    assert [clip.label for clip in read(tmp_path).val] == CLASSES


def test_class_names_may_end_in_numbers(tmp_path):
    make(tmp_path, *each("v{id}.mp4"))
    write_lists(tmp_path, "{}.txt", "v{id}.mp4 {k}.0")
    write(tmp_path / "classes.txt", names := ["pose 1", "pose 2", "pose 3"])
    assert [clip.label for clip in read(tmp_path).val] == names


@pytest.mark.parametrize(
    ("numbers", "frames"),
    [("1 2", (2, 3)), ("0 4", (1, 2, 3, 4)), ("2 4", (2, 3, 4)), ("3", (1, 2, 3))],
)
def test_parts_of_frame_folders(tmp_path, numbers, frames):
    make(tmp_path, *each("v{id}"))
    write_lists(tmp_path, "{}.txt", f"v{{id}} {numbers} {{k}}")
    assert read(tmp_path).val[0].source.names == tuple(f"img_{it:05}.jpg" for it in frames)


@pytest.mark.parametrize(("video", "line"), [("v{id}.mp4", "{k} 7"), ("v{id}", "4 {k} 7")])
def test_several_classes_are_refused(tmp_path, video, line):
    make(tmp_path, *each(video))
    write_lists(tmp_path, "{}.txt", f"{video} {line}")
    with pytest.raises(BadInputError, match=r"train.txt, line 1: .*several classes \(0, 7\)"):
        read(tmp_path)


def test_a_missing_video_is_not_taken_from_another_class(tmp_path):
    make(tmp_path, *each("{c}/{n}.mp4")[1:], "unlabelled/a.mp4")
    write_lists(tmp_path, "{}.txt", "{c}/{n}.mp4 {k}")
    write(tmp_path / "test.txt", ["unlabelled/a.mp4 -1"])
    problem = "1 line of train.txt left out (no such video): clap/0.mp4"
    assert summary(read(tmp_path)) == (CLASSES, 5, 3, [problem])


def test_rival_lists_need_a_choice(tmp_path):
    make(tmp_path, *each("{c}/{n}.mp4"))
    write_lists(tmp_path, "{}.txt", "{c}/{n}.mp4 {k}")
    write(tmp_path / "small_train.txt", each("{c}/{n}.mp4 {k}")[::3])
    with pytest.raises(BadInputError, match=r"several lists.*train_list=FILE"):
        read(tmp_path)
    data = read(tmp_path, train_list="small_train.txt", val_list="val.txt")
    assert (len(data.train), len(data.val)) == (3, 3)
    assert summary(read(tmp_path / "train.txt")) == (CLASSES, 3, 3, [])
