"""A data set of H.264 files that cost as much to decode and to store as camera footage."""

import av
import numpy as np

SECONDS, RATE = 10, 30
CLASSES = ("left", "right")


def write_h264_set(root, size, *, train, val):
    """All are one recording, each less some last frames so that none is left out as a copy."""
    root.mkdir(parents=True)
    _record(original := root / ".original.mp4", size)
    for number in range(train + val):
        folder = root / ("train" if number < train else "val") / CLASSES[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        _copy_start(original, folder / f"video{number:02d}x.mp4", SECONDS * RATE - number)
    return root


def _scene(width, height):
    """Detail at every scale, as much as makes a JPEG a tenth of its pixels, like sharp footage."""
    rng = np.random.default_rng(0)
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width))
    planes = [
        np.fft.irfft2(
            np.fft.rfft2(rng.normal(size=(height, width))) / (frequency + 1 / width) ** fall
        )
        for fall in (1.5, 1.9, 1.9)
    ]
    light, *colours = (plane / plane.std() for plane in planes)
    return [
        (128 + spread * plane).clip(16, 235).astype(np.uint8)
        for plane, spread in zip((light, *colours), (40, 10, 10), strict=True)
    ]


def _record(path, size):
    """A pan over the scene, with a sensor's noise, in x264's default structure of frames."""
    (width, height), rng = size, np.random.default_rng(0)
    light, *colours = _scene(width, height)
    noises = rng.integers(4, size=(7, height, width), dtype=np.uint8)
    with av.open(str(path), "w", format="mp4") as container:
        stream = container.add_stream("libx264", RATE, options={"preset": "veryfast", "crf": "23"})
        stream.width, stream.height = size
        for number in range(SECONDS * RATE):
            shift = number * width // 900
            planes = [np.roll(light, shift, axis=1) + noises[number % len(noises)]]
            planes += [np.roll(it, shift, axis=1)[::2, ::2].reshape(-1, width) for it in colours]
            frame = av.VideoFrame.from_ndarray(np.concatenate(planes), "yuv420p")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def _copy_start(source, target, frames):
    with av.open(str(source)) as original, av.open(str(target), "w") as copy:
        stream = copy.add_stream_from_template(original.streams.video[0])
        for packet, _ in zip(original.demux(video=0), range(frames), strict=False):
            packet.stream = stream
            copy.mux(packet)
