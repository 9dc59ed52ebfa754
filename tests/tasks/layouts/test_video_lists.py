import json

import av
import numpy as np
import pytest
from PIL import Image
from sweeper_tasks.action_recognition.reading import read_clips

from sweeper.base.errors import BadInputError
from sweeper.config.data_options import DataOptions
from sweeper.data.index import DataRequest

CLASSES = ["clap", "jump", "wave"]
RNG = np.random.default_rng(0)


def read(path, **options):
    return read_clips(DataRequest(path, 0, DataOptions(options)))


def video(path, frames=4, fps=10):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = RNG.integers(256, size=(16, 16, 3), dtype=np.uint8)
    with av.open(str(path), "w", format="mp4") as container:
        stream = container.add_stream("mpeg4", rate=fps, options={"threads": "1"})
        stream.width = stream.height = 16
        for _ in range(frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())


def frame_folder(path, frames=3):
    path.mkdir(parents=True)
    for number in range(1, frames + 1):
        Image.effect_noise((8, 8), 50).save(path / f"frame_{number:010d}.png")


def write(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\r\n".join(lines) + "\r\n")


def counts(data):
    return data.classes, len(data.train), len(data.val)


def footage(clips):
    return [(clip.source.first_frame, clip.source.frames) for clip in clips]


def assembly(root, fps, prefix="", views=("C1_rgb", "C2_rgb"), videos="", lists=""):
    header = "id,video,start_frame,end_frame,action_id,verb_id,action_cls,verb_cls,is_RGB"
    for split, recordings in (("train", "ABC"), ("validation", "D")):
        rows = [
            f"0,{prefix}{recording}/{view}.mp4,{10 * at:09d},{10 * at + 10:09d},{at},0,{label},"
            f"{'move' if at else 'hit'},1"
            for recording in recordings
            for view in ("C1_rgb", "C2_rgb")
            for at, label in enumerate(CLASSES)
        ]
        write(root / lists / f"{split}.csv", header, *rows)
        for recording in recordings:
            for view in views:
                video(root / videos / f"{prefix}{recording}/{view}.mp4", 60, fps)


@pytest.mark.parametrize(
    ("fps", "prefix", "length"), [(10, "", 10), (60, "", 20), (30, "nusar-", 10), (15, "nusar-", 5)]
)
def test_assembly101_counts_30_frames_a_second(tmp_path, fps, prefix, length):
    assembly(tmp_path, fps, prefix)
    data = read(tmp_path)
    assert (*counts(data), data.problems) == (CLASSES, 18, 6, [])
    assert footage(data.val)[:3] == [(length * at, length) for at in range(3)]


def test_assembly101_as_it_is_downloaded_with_one_view(tmp_path):
    lists = "annotations/fine-grained-annotations"
    assembly(tmp_path, 60, "nusar-", ["C1_rgb"], "recordings", lists)
    write(tmp_path / lists / "actions.csv", "id,action_id,action_cls,verb_cls", "0,0,clap,hit")
    write(
        tmp_path / lists / "test.csv", "id,video,start_frame,end_frame,is_RGB", "0,E/C1.mp4,0,9,1"
    )
    write(tmp_path / "annotations/coarse-annotations/coarse_splits/train_coarse_assembly.txt", "A")
    data = read(tmp_path)
    assert counts(data) == (CLASSES, 9, 3)
    assert "Left out 4 listed videos of 8" in data.problems[0]
    assert read(tmp_path, columns={"label": "verb_cls"}).classes == ["hit", "move"]
    assert footage(read(tmp_path, list_fps="60").val)[1] == (10, 10)
    with pytest.raises(BadInputError, match="holds both the lists and the videos"):
        read(tmp_path / lists)
    assert counts(read(tmp_path / lists, videos=str(tmp_path / "recordings"))) == (CLASSES, 9, 3)


def test_lists_made_from_assembly101s(tmp_path):
    splits = {"nusar-a/C1.mp4": "train", "nusar-b/C1.mp4": "val"}
    rows = [f"{name},{at},{at + 5},{at},{split}" for name, split in splits.items() for at in (0, 5)]
    for name in splits:
        video(tmp_path / name, 20, 60)
    write(tmp_path / "mine.csv", "video,start_frame,end_frame,action_cls,split", *rows)
    assert footage(read(tmp_path).val) == [(0, 10), (10, 10)]
    write(tmp_path / "mine.csv", "path,start_frame,end_frame,label,split", *rows)
    assert "list_fps=30" in read(tmp_path).problems[0]
    assert footage(read(tmp_path, list_fps="30").val) == [(0, 10), (10, 10)]


def test_assembly101s_frames_at_the_videos_rate_are_noticed(tmp_path):
    rows = [f"nusar-{name}/C1.mp4,{at},{at + 300},{at}" for name in "ab" for at in (0, 300)]
    write(tmp_path / "train.csv", "video,start_frame,end_frame,action_cls", *rows)
    for name in "ab":
        frame_folder(tmp_path / f"nusar-{name}/C1", 1200)
    with pytest.raises(BadInputError, match="folder_fps=60"):
        read(tmp_path)
    assert [clip.source.frames for clip in read(tmp_path, folder_fps="60").val] == [600, 600]


def test_views_of_a_recording_stay_on_one_side_of_a_made_split(tmp_path):
    assembly(tmp_path, 30)
    data = read(tmp_path / "train.csv")
    train, val = ({clip.name[0] for clip in side} for side in (data.train, data.val))
    assert (len(train), len(val)) == (2, 1)


def both_units(root, *frames):
    rows = [
        f"{name}.mp4,{label},{split},00:00:0{at}.00,00:00:0{at + 1}.00,{first},{end}"
        for name, split in zip("abcd", ("train", "train", "train", "val"), strict=True)
        for at, (label, (first, end)) in enumerate(zip(CLASSES, frames, strict=True))
    ]
    header = "video,label,split,start_timestamp,stop_timestamp,start_frame,stop_frame"
    write(root / "clips.csv", header, *rows)
    for name in "abcd":
        video(root / f"{name}.mp4", 60)


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ([(0, 20), (20, 40), (40, 60)], [(0, 10), (10, 10), (20, 10)]),
        ([(0, 5), (5, 10), (10, 15)], [(0, 10), (10, 10), (20, 10)]),
        ([(1, 10), (11, 20), (21, 30)], [(1, 9), (11, 9), (21, 9)]),
    ],
)
def test_times_win_over_frame_numbers_of_another_rate(tmp_path, frames, expected):
    both_units(tmp_path, *frames)
    data = read(tmp_path)
    assert (counts(data), footage(data.val)) == ((CLASSES, 9, 3), expected)


def test_frames_and_times_of_different_footage_are_refused(tmp_path):
    both_units(tmp_path, (30, 40), (40, 50), (50, 60))
    with pytest.raises(BadInputError, match="spans=frames or spans=seconds"):
        read(tmp_path)
    assert footage(read(tmp_path, spans="frames").val)[0] == (30, 10)
    assert footage(read(tmp_path, spans="seconds").val)[0] == (0, 10)


def test_a_rate_gives_frame_folders_a_clock(tmp_path):
    rows = [f"{name},{label},{at},{at + 1}" for name in "ab" for at, label in enumerate(CLASSES)]
    write(tmp_path / "clips.csv", "path,label,start_s,end_s", *rows)
    for name in "ab":
        frame_folder(tmp_path / name, 6)
    with pytest.raises(BadInputError, match="folder_fps=RATE"):
        read(tmp_path)
    with pytest.raises(BadInputError, match="frames a second"):
        read(tmp_path, folder_fps="0")
    assert [clip.source.frames for clip in read(tmp_path, folder_fps="2").val] == [2, 2, 2]


def epic(root, name, *videos):
    header = "narration_id,participant_id,video_id,start_timestamp,stop_timestamp,start_frame,"
    rows = [
        f"0,P01,{video_id},00:00:0{at}.00,00:00:0{at + 1}.00,{2 * at + 1},{2 * at + 2},{words}"
        for video_id in videos
        for at, words in enumerate(("grab,0,cup,1", "take,0,tap,0", "put-down,1,cup,1"))
    ]
    write(root / name, f"{header}stop_frame,verb,verb_class,noun,noun_class", *rows)


def test_epic_kitchens_from_videos_or_frames(tmp_path):
    lists = tmp_path / "annotations"
    epic(lists, "EPIC_100_train.csv", "P01_01", "P01_02")
    epic(lists, "EPIC_100_validation.csv", "P01_11")
    epic(lists, "UDA_annotations/EPIC_100_uda_source_train.csv", "P01_01")
    write(lists / "EPIC_100_verb_classes.csv", "id,key", "0,take", "1,put")
    write(lists / "EPIC_100_validation.pkl", "")
    video(tmp_path / "P01/videos/P01_01.MP4", 30)
    for kind in ("rgb_frames/P01_11", "flow_frames/P01_11", "rgb_frames/P01_01"):
        frame_folder(tmp_path / "P01" / kind, 6)
    data = read(tmp_path)
    assert counts(data) == (["put", "take"], 3, 3)
    assert footage(data.train) == [(0, 10), (10, 10), (20, 10)]
    assert data.val[1].source.names == ("frame_0000000003.png", "frame_0000000004.png")
    assert data.val[1].source.path.parent.name == "rgb_frames"
    assert read(tmp_path, columns={"label": "noun"}).classes == ["cup", "tap"]
    actions = read(tmp_path, columns={"label": "action"}).classes
    assert actions == ["put cup", "take cup", "take tap"]


def kinetics(root, pattern, frames=4):
    for split, count in (("train", 6), ("val", 3)):
        rows = [(CLASSES[at % 3], f"-{split}_{at}") for at in range(count)]
        lines = (f'"{label}",{name},3,4,{split},0' for label, name in rows)
        header = "label,youtube_id,time_start,time_end,split,is_cc"
        write(root / f"annotations/{split}.csv", header, *lines)
        for label, name in rows:
            video(root / pattern.format(split=split, label=label, name=name), frames)
    write(root / "annotations/test.csv", "youtube_id,time_start,time_end,split", "x,0,10,test")


@pytest.mark.parametrize(
    ("pattern", "frames", "expected"),
    [
        ("{split}/{name}_000003_000004.mp4", 10, (0, 10)),
        ("videos_{split}/{label}/{name}_000003_000004.mp4", 10, (0, 10)),
        ("{split}/{label}/{name}.mp4", 11, (0, 11)),
        ("videos/{name}.mkv", 50, (30, 10)),
    ],
)
def test_kinetics_cut_or_whole(tmp_path, pattern, frames, expected):
    kinetics(tmp_path, pattern, frames)
    data = read(tmp_path)
    assert (*counts(data), data.problems) == (CLASSES, 6, 3, [])
    assert set(footage(data.train)) == {expected}


def test_kinetics_with_missing_replaced_and_doubled_clips(tmp_path):
    kinetics(tmp_path, "{split}/{name}_000003_000004.mp4")
    for number in (0, 1):
        (tmp_path / f"train/-train_{number}_000003_000004.mp4").unlink()
    video(tmp_path / "replacement/k400/-train_2_000003_000004.mp4")
    data = read(tmp_path)
    assert (counts(data), data.train[0].name[:11]) == ((CLASSES, 4, 3), "replacement")
    assert "Left out 2 listed videos of 9" in data.problems[0]
    video(tmp_path / "train_256/-train_3_000003_000004.mp4")
    with pytest.raises(BadInputError, match=r"could be .*skip_files"):
        read(tmp_path)
    assert len(read(tmp_path, skip_files=["train_256"]).train) == 4


def test_faults_in_a_public_list_are_left_out_or_joined(tmp_path):
    assembly(tmp_path, 30)
    with (tmp_path / "train.csv").open("a") as file:
        for start, end, label in ((0, 10, "jump"), (40, 40, "jump"), (40, 50, "Clap")):
            file.write(f"0,A/C1_rgb.mp4,{start},{end},0,0,{label},hit,1\n")
    data = read(tmp_path)
    assert (counts(data), len(data.problems)) == ((CLASSES, 18, 6), 3)
    assert sorted(data.skipped) == ["A/C1_rgb.mp4[0:10]", "A/C1_rgb.mp4[40:40]"]


def test_kinetics_does_not_pass_over_a_split_without_a_list(tmp_path):
    kinetics(tmp_path, "{split}/{label}/{name}_000003_000004.mp4")
    (tmp_path / "annotations/train.csv").unlink()
    with pytest.raises(BadInputError, match="no list names the train videos"):
        read(tmp_path)
    assert counts(read(tmp_path, layout="folders")) == (CLASSES, 6, 3)


def test_something_something_takes_templates_for_classes(tmp_path):
    for split, numbers in (("train", range(4)), ("validation", range(4, 6))):
        templates = {it: ("[Something] falling", "Holding [something]")[it % 2] for it in numbers}
        entries = [
            {"id": str(at), "label": f"a {at}", "template": it} for at, it in templates.items()
        ]
        write(tmp_path / f"labels/{split}.json", json.dumps(entries))
    write(tmp_path / "labels/labels.json", '{"Holding something": "0"}')
    write(tmp_path / "labels/test.json", '[{"id": "6"}]')
    write(tmp_path / "labels/test-answers.csv", "6;Holding something")
    for number in range(7):
        video(tmp_path / f"20bn-something-something-v2/{number}.webm")
    assert counts(read(tmp_path)) == (["Holding something", "Something falling"], 4, 2)
    write(tmp_path / "labels/train.json", '[{"id": "0", "template": "a"}, {"id": "1"}]')
    with pytest.raises(BadInputError, match="entry 2 needs"):
        read(tmp_path)


def test_jester_lists_frame_folders(tmp_path):
    lines = [f"{at};{('Swiping Left', 'Stop, then go')[at % 2]}" for at in range(6)]
    write(tmp_path / "jester-v1-train.csv", *lines[:4])
    write(tmp_path / "jester-v1-validation.csv", *lines[4:])
    write(tmp_path / "jester-v1-test.csv", "6")
    for number in range(7):
        frame_folder(tmp_path / f"20bn-jester-v1/{number}")
    data = read(tmp_path)
    assert (data.layout, *counts(data)) == ("Jester", ["Stop, then go", "Swiping Left"], 4, 2)


def test_videofolder_has_a_list_in_each_split(tmp_path):
    for split in ("train", "validation", "test"):
        labels = ["", "", ""] if split == "test" else CLASSES
        rows = (f"v{at},{at}.mp4,{label}" for at, label in enumerate(labels))
        write(tmp_path / split / "metadata.csv", "video_id,file_name,label", *rows)
        for number in range(3):
            video(tmp_path / split / f"{number}.mp4")
    data = read(tmp_path)
    assert (counts(data), data.val[0].name) == ((CLASSES, 3, 3), "validation/0.mp4")


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("clips.csv", "video_name,video_path,action,label", "{stem},{path},{label},{number}"),
        ("clips.csv", "class,video,filename,category", "{number},{path},{stem}.avi,{label}"),
        ("clips.csv", "id,path,label,label_name", "7,{path},{number},{label}"),
        ("clips.csv", "video_id,action_id,action_cls", "{stem},{number},{label}"),
        ("clips.csv", "clip_name,clip_path,tag", "{stem},{path},{label}"),
        ("annotations/all.csv", "video,label", "{path},{label}"),
    ],
)
def test_other_headings(tmp_path, name, header, row):
    rows = []
    for at in range(12):
        stem, number = "abcdefghijkl"[at], at % 3
        video(tmp_path / (path := f"videos/{stem}.avi"))
        rows.append(row.format(stem=stem, path=path, label=CLASSES[number], number=number))
    write(tmp_path / name, header, *rows)
    data = read(tmp_path)
    assert counts(data) == (CLASSES, 9, 3)
    assert all(clip.name.startswith("videos/") for clip in data.train)


def test_two_kinds_of_label_need_a_choice(tmp_path):
    write(tmp_path / "a.csv", "path,action,category", "a,x,p", "b,y,p")
    with pytest.raises(BadInputError, match="could each be `label`"):
        read(tmp_path)


def test_a_table_of_class_names_is_no_list(tmp_path):
    for label in CLASSES:
        for number in range(4):
            video(tmp_path / label / f"{number}.mp4")
    write(tmp_path / "classes.csv", "id,label", *(f"{at},{it}" for at, it in enumerate(CLASSES)))
    assert counts(read(tmp_path)) == (CLASSES, 9, 3)
