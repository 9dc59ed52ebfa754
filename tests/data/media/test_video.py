import io

import av
import numpy as np
import pytest
from PIL import Image

from sweeper.data.media.frames import open_frame_folder
from sweeper.data.media.images import decode_image
from sweeper.data.media.source import UnreadableError
from sweeper.data.media.video_index import open_video
from tests.support.frame_sets import decoded
from tests.support.videos import FRAMES, numbered_video, numbers_in


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("plain.mp4", "mpeg4", {}),
        ("b-frames.avi", "mpeg4", {"bf": "2"}),
        ("b-frames.mp4", "libx264", {"bf": "3"}),
        ("open-gop.mkv", "libx264", {"x264-params": "open-gop=1:scenecut=0:b-adapt=0"}),
        ("b-frames-h264.avi", "libx264", {"bf": "3"}),
        ("no-index.ts", "libx264", {"bf": "2"}),
        ("program.mpg", "mpeg2video", {"bf": "2"}),
        ("gradual-refresh.mp4", "libx264", {"x264-params": "intra-refresh=1:scenecut=0"}),
        ("gradual-refresh.ts", "libx264", {"x264-params": "intra-refresh=1:scenecut=0:bframes=0"}),
        ("keyframes-in-one-block.wmv", "wmv2", {"g": "5"}),
        ("a:b ü.webm", "libvpx-vp9", {"deadline": "realtime"}),
    ],
)
def test_the_frames_asked_for_are_the_frames_given(tmp_path, name, codec, options):
    numbered_video(tmp_path / name, codec, options)
    video, times_s = open_video(tmp_path / name)
    assert (video.frames, video.size) == (FRAMES, (64, 64))
    assert times_s[50] == pytest.approx(2)
    for wanted in ([0], [119], [100, 3, 3, 47], *([start, start + 1] for start in range(20, 64))):
        assert numbers_in(decoded(video, wanted, (16, 16))) == wanted
    assert numbers_in(decoded(video, range(FRAMES), (16, 16))) == list(range(FRAMES))


@pytest.mark.slow
def test_seeking_agrees_with_plain_decoding_on_odd_real_files(real_data):
    paths = sorted((real_data / "action/ucf101_workout5/videos").glob("*/*.avi"))
    assert len(paths) == 234
    for path in paths:
        video, _ = open_video(path)
        with av.open(str(path)) as container:
            assert video.frames == sum(1 for _ in container.decode(video=0)), path
        everything = decoded(video, range(video.frames), (16, 16))
        wanted = [video.frames // 3, video.frames // 2 + 5, video.frames - 1]
        assert np.array_equal(decoded(video, wanted, (16, 16)), everything[wanted]), path


@pytest.mark.parametrize("content", [b"", b"not a video" * 99])
def test_what_is_no_video_is_unreadable(tmp_path, content):
    (tmp_path / "clip.mp4").write_bytes(content)
    with pytest.raises(UnreadableError):
        open_video(tmp_path / "clip.mp4")


def test_frames_are_in_numeric_order_whatever_their_kind(tmp_path):
    Image.new("L", (8, 8), 10).save(tmp_path / "f1.PNG")
    Image.new("RGBA", (9, 9), (20, 20, 20, 255)).save(tmp_path / "f2.png")
    Image.fromarray(np.full((8, 8), 100 << 8, np.uint16)).save(tmp_path / "f10.png")
    (tmp_path / "._f1.png").write_text("macOS")
    assert decoded(open_frame_folder(tmp_path), [0, 1, 2], (4, 4))[:, 0, 0, 0].tolist() == [
        10,
        20,
        100,
    ]


def test_one_cut_off_frame_makes_its_folder_unreadable(tmp_path):
    for number in range(3):
        Image.effect_noise((32, 32), 50).save(tmp_path / f"{number}.jpg")
    (tmp_path / "1.jpg").write_bytes((tmp_path / "1.jpg").read_bytes()[:500])
    with pytest.raises(UnreadableError, match=r"1\.jpg"):
        open_frame_folder(tmp_path)


def test_a_title_in_another_encoding_does_no_harm(tmp_path):
    with av.open(path := tmp_path / "titled.avi", "w") as container:
        container.metadata["title"] = "cafX"
        stream = container.add_stream("mpeg4", 25, width=32, height=32)
        frame = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))
        container.mux([*stream.encode(frame), *stream.encode()])
    path.write_bytes(path.read_bytes().replace(b"cafX", b"caf\xe9"))
    assert open_video(path)[0].frames == 1


@pytest.mark.parametrize(("name", "codec"), [("groups.avi", "mpeg4"), ("groups.mp4", "libx264")])
def test_damage_gives_the_same_frames_however_they_are_reached(tmp_path, name, codec):
    no_cuts = {"sc_threshold": "1000000000" if codec == "mpeg4" else "0"}
    numbered_video(path := tmp_path / name, codec, {"bf": "0"} | no_cuts)
    with av.open(str(path)) as container:
        packet = next(it for it in list(container.demux(video=0))[17:] if not it.is_keyframe)
        start, size = path.read_bytes().index(bytes(packet), packet.pos), packet.size
    video, content = open_video(path)[0], path.read_bytes()
    path.write_bytes(content[:start] + b"\xff" * size + content[start + size :])
    everything = decoded(video, range(FRAMES), (16, 16))
    assert numbers_in(everything[48:]) == list(range(48, FRAMES))
    for index in range(10, 50):
        assert np.array_equal(decoded(video, [index], (16, 16))[0], everything[index]), index


def test_a_large_jpeg_is_decoded_at_a_reduced_size_and_looks_the_same(monkeypatch):
    picture = Image.radial_gradient("L").resize((1001, 803)).convert("RGB")
    picture.save(file := io.BytesIO(), "JPEG", quality=95)
    whole, seen, resize = (
        picture.resize((100, 90), Image.Resampling.BILINEAR),
        [],
        Image.Image.resize,
    )
    monkeypatch.setattr(
        Image.Image, "resize", lambda it, *rest: seen.append(it.size) or resize(it, *rest)
    )
    reduced = decode_image(file.getvalue(), (100, 90))
    assert seen == [(126, 101)]
    assert np.abs(np.asarray(reduced, int) - np.asarray(whole)).max() <= 4
