import shutil
import zlib

import numpy as np
import pytest
from PIL import Image
from sweeper_tasks.action_recognition.demo import write_video
from sweeper_tasks.action_recognition.reading import read_clips

from sweeper.base.errors import BadInputError
from sweeper.data.index import DataRequest

CLASSES, PEOPLE = ("jump", "wavé"), ("ann", "bob", "cy", "di")


def read(path, seed=0):
    return read_clips(DataRequest(path, seed))


def video(path, frames=6):
    path.parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(zlib.crc32(str(path).encode()))
    write_video(path, rng.integers(256, size=(frames, 16, 16, 3), dtype=np.uint8))


def frame_folder(path):
    path.mkdir(parents=True)
    for number in range(3):
        Image.effect_noise((8, 8), 50).save(path / f"{number}.png")


def names(clips):
    return [clip.name for clip in clips]


@pytest.mark.parametrize(("last", "said"), [(6, "6 frames"), (9, "6 to 9 frames (median 6)")])
def test_a_range_of_lengths_is_given_only_if_they_differ(tmp_path, last, said):
    for label in CLASSES:
        for person in PEOPLE:
            video(tmp_path / label / f"{person}.mp4", last if person == PEOPLE[-1] else 6)
    assert any(line.startswith(f"Videos have {said}, all at") for line in read(tmp_path).reading)


@pytest.mark.parametrize(
    ("pattern", "make", "layout", "val"),
    [
        ("{label}/{person}.MP4", video, "video files", 2),
        ("videos/{label}/{person}.avi", video, "video files", 2),
        ("{split}/{label}/{person}.mp4", video, "video files", 4),
        ("set/{label}/{split}/{person}.mp4", video, "video files", 4),
        ("{label}/{person}", frame_folder, "frame folders", 2),
        ("{split}/{label}/{person}/rgb", frame_folder, "frame folders", 4),
    ],
)
def test_folder_layouts(tmp_path, pattern, make, layout, val):
    for label in CLASSES:
        for person, split in zip(
            PEOPLE, ("train", "train", "Validation", "Validation"), strict=True
        ):
            path = tmp_path / pattern.format(label=label, person=person, split=split)
            make(path)
            if path.name == "rgb":
                frame_folder(path.with_name("u"))
    (tmp_path / "README.txt").touch()
    (tmp_path / ".DS_Store").touch()
    data = read(tmp_path)
    assert (data.layout, data.classes) == (f"class folders of {layout}", list(CLASSES))
    assert (len(data.train), len(data.val), data.problems) == (8 - val, val, [])


@pytest.mark.parametrize("pattern", ["{person}_{label}.mp4", "v_{label}_g{person}_c0{take}.mp4"])
def test_a_made_split_is_seeded_and_keeps_groups_whole(tmp_path, pattern):
    for label in CLASSES:
        for person in PEOPLE:
            for take in (1, 2):
                video(tmp_path / label / pattern.format(label=label, person=person, take=take))
    splits = [read(tmp_path, seed) for seed in range(6)]
    for data in splits:
        train, val = (
            {(clip.label, person) for clip in side for person in PEOPLE if person in clip.name}
            for side in (data.train, data.val)
        )
        assert not train & val
        assert sorted(label for label, _ in val) == list(CLASSES)
    assert read(tmp_path, 3).fingerprint() == splits[3].fingerprint()
    assert len({data.fingerprint() for data in splits}) > 1


def test_one_odd_name_does_not_turn_off_grouping(tmp_path):
    for label in CLASSES:
        for person in PEOPLE:
            video(tmp_path / label / f"{person}_{label}.mp4")
    (tmp_path / "jump/ann_jump.mp4").rename(tmp_path / "jump/ann_01.mp4")
    for seed in range(8):
        assert len({name.split("/")[1][:2] for name in names(read(tmp_path, seed).val)}) == 1


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    root = tmp_path_factory.mktemp("vidéos here") / ("long" * 40) / ("longer" * 40)
    for label in CLASSES:
        for person in PEOPLE:
            video(root / "v" / label / f"{person}.mp4", frames=50)
    return root


ROWS = [
    f"v/{label}/{person}.mp4,{label},{person},{'val' if person == 'di' else 'train'}\n"
    for label in CLASSES
    for person in PEOPLE
]
CLEAN = "path,label,group,split\n" + "".join(ROWS)


def read_list(videos, content):
    (videos / "list.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return read(videos / "list.csv")


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16")),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        "sep=;\n" + CLEAN.replace(",", " ; "),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("path,label,group,split", "File Name,CLASS,Subject,Split"),
        CLEAN.replace("\n", "\n,,,\n\n"),
        "Our clips, 2nd try\n\n" + CLEAN,
        CLEAN.replace("/", "\\"),
        CLEAN.replace("v/", "./v/").replace(",val", ",Validation"),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace("\n", ",\n") + "# the end\n",
        "path,label,group,split\n" + "".join(reversed(ROWS)),
        CLEAN + CLEAN,
    ],
    ids=range(15),
)
def test_lists_as_people_save_them(videos, content):
    data = read_list(videos, content)
    assert names(data.val) == ["v/jump/di.mp4", "v/wavé/di.mp4"]
    assert data.fingerprint() == read_list(videos, CLEAN).fingerprint()


@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        ("v/x.mp4,,ed,train", "`label` is empty"),
        ("v/x.mp4,jump,ed,", "`split` is empty"),
        ("v/x.mp4,jump,ed,trian", "Did you mean 'train'"),
        ("v/x.mp4,Jump,ed,train", "spelt 'jump' at .*line 2"),
        ("v/x.mp4,jump.,ed,train", "spelt 'jump'"),
        ("v/x.mp4,\uff4aump,ed,train", "spelt 'jump'"),
        ("v/x,y.mp4,jump,ed,train", "5 values under 4 headings"),
        ("v/jump/ann.mp4,wavé,ann,train", "also listed.*line 2"),
        ('"v/x.mp4,jump,ed,train\nv/y.mp4,jump,ed,train', "quote"),
    ],
)
def test_unclear_rows_are_refused_with_their_line(videos, row, complaint):
    with pytest.raises(BadInputError, match=f"list.csv, line 10: .*{complaint}"):
        read_list(videos, f"{CLEAN}{row}\n")


def spans(header, first, second, delimiter=","):
    rows = [
        (f"v/jump/{person}.mp4", label, *span)
        for person in PEOPLE
        for label, span in zip(CLASSES, (first, second), strict=True)
    ]
    return "\n".join(delimiter.join(row) for row in [("path", "label", *header), *rows])


@pytest.mark.parametrize(
    "content",
    [
        spans(("start_frame", "end_frame"), ("0", "10"), ("30", "50")),
        spans(("Start (s)", "End (s)"), ("0", "0.4"), ("1.2", "2.0")),
        spans(("start_s", "end_s"), ("0", "4E-01"), ("1.2E+00", "2")),
        spans(("time_start", "time_end"), ("0", "0,4"), ("1,2", ""), ";"),
        spans(("start", "end"), ("0:00", "0:00.4"), ("00:00:01.2", "2s")),
    ],
)
def test_spans_in_frames_or_seconds(videos, content):
    data = read_list(videos, content)
    assert [(it.source.first_frame, it.source.frames) for it in data.val] == [(0, 10), (30, 20)]
    assert not {clip.source.path for clip in data.train} & {clip.source.path for clip in data.val}


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (spans(("start", "end"), ("0", "1"), ("1", "2")), "a frame or a second"),
        (spans(("start_frame", "end_frame"), ("5", "5"), ("6", "9")), "not after the start"),
        (spans(("start_frame", "end_frame"), ("0", "1.000"), ("6", "9")), "whole number"),
        (spans(("start_frame", "end_s"), ("0", "1"), ("6", "9")), "same unit"),
        (spans(("start_s", "end_s"), ("0", "10"), ("30", "50")), "has only 1.96 seconds"),
        (
            spans(("start_frame", "length"), ("0", "1"), ("6", "9")),
            "not its end.*understood: length",
        ),
        ("a.mp4,jump\n", "no header line"),
        ("path,label\n", "lists no videos"),
        ("file,video,label\na,b,c", "could each be `path`"),
    ],
)
def test_unclear_lists_are_refused(videos, content, complaint):
    with pytest.raises(BadInputError, match=complaint):
        read_list(videos, content)


def test_a_few_unreadable_videos_are_listed_and_many_are_refused(tmp_path):
    for number in range(20):
        video(tmp_path / CLASSES[number % 2] / f"{number}.mp4")
    for number in (0, 2):
        (tmp_path / "jump" / f"{number}.mp4").write_text("damaged")
    data = read(tmp_path)
    assert len(data.train) + len(data.val) == 18
    assert [it.split(":")[0] for it in data.problems] == [
        "Skipped jump/0.mp4",
        "Skipped jump/2.mp4",
    ]
    (tmp_path / "jump" / "4.mp4").write_text("")
    with pytest.raises(BadInputError, match="3 of 20 videos cannot be read"):
        read(tmp_path)


def test_leaks_between_train_and_val_are_problems(videos):
    shutil.copy(videos / "v/jump/ann.mp4", videos / "copy.mp4")
    problems = read_list(videos, CLEAN + "copy.mp4,jump,ann,val\n").problems
    assert [problem.rpartition(": ")[2] for problem in problems] == ["ann", "copy.mp4"]


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ([], "holds no videos"),
        (["a.mp4", "b.mp4"], "not in class folders"),
        (["jump/a.mp4", "jump/b.mp4"], "only the class 'jump'"),
        (["jump/a.mp4", "wave/a.mp4"], "cannot be split"),
        (["val/jump/a.mp4", "val/wave/a.mp4"], "cannot be split"),
    ],
)
def test_folders_that_cannot_be_trained_on(tmp_path, files, complaint):
    for name in files:
        video(tmp_path / name)
    with pytest.raises(BadInputError, match=complaint):
        read(tmp_path)


@pytest.mark.parametrize(
    ("name", "counts"), [("weizmann", (10, 60, 30)), ("ucf101_workout5", (5, 166, 68))]
)
def test_real_lists(real_data, name, counts):
    data = read(real_data / "action" / name)
    assert (len(data.classes), len(data.train), len(data.val), data.problems) == (*counts, [])


def test_real_class_folders_are_split_by_subject(real_data):
    data = read(real_data / "action/weizmann/videos")
    train, val = (
        {it.name.split("/")[1].split("_")[0] for it in side} for side in (data.train, data.val)
    )
    assert (len(train), len(val), train & val) == (7, 2, set())
