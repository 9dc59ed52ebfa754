"""Videos whose frames show their own numbers, quick to make at any length."""

import av
import numpy as np

FRAMES = 120
_SIGNATURE = b"videolan"  # in the note that x264 puts into its first packet


def numbered_video(path, codec, options, frames=FRAMES, **container_options):
    """Each frame shows its number in binary, as eight bars."""
    with av.open(str(path), "w", container_options=container_options) as container:
        stream = container.add_stream(codec, rate=25, options={"g": "12"} | options)
        stream.width = stream.height = 64
        stream.codec_context.thread_count = 1
        for number in range(frames):
            bars = np.unpackbits(np.uint8(number % 256)).repeat(8) * np.uint8(255)
            pixels = np.broadcast_to(bars[None, :, None], (64, 64, 3)).copy()
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    return path


def numbers_in(pixels):
    """From frames of 16×16."""
    return [int(np.packbits(frame[8, 1::2, 0] > 128)[0]) for frame in pixels]


def repeated(source, target, times, early_by=0):
    """Copy a video of 25 frames a second without encoding it. `early_by` frames are cut off."""
    with av.open(str(source)) as original, av.open(str(target), "w") as copy:
        stream = copy.add_stream_from_template(original.streams.video[0])
        packets = [packet for packet in original.demux(video=0) if packet.size]
        ticks = round(1 / (25 * packets[0].time_base))
        first_dts = packets[-1].dts - ticks * (len(packets) - 1)  # Matroska leaves it open
        for lap in range(times):
            shift = ticks * (lap * len(packets) - early_by)
            for number, packet in enumerate(packets):
                again = av.Packet(bytes(packet))
                again.pts, again.duration = packet.pts + shift, ticks
                again.dts = shift + first_dts + ticks * number
                again.time_base, again.is_keyframe = packet.time_base, packet.is_keyframe
                again.stream = stream
                copy.mux(again)
    return target


def distinct_copy(content, target, number):
    """Write an H.264 file with the same pictures that does not count as a copy."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(content.replace(_SIGNATURE, b"%08d" % number, 1))


def bytes_read():
    """By this process so far, from the disk or the page cache."""
    with open("/proc/self/io") as counters:  # noqa: PTH123
        return int(counters.readline().split()[1])
