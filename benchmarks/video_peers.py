"""Loaders of video files built on decord and torchcodec, each set up as its users do for speed.

Both resize as they decode, on one thread a worker, and hand over uint8 from workers that persist.
"""

import importlib
import random

import torch
from torch.utils.data import DataLoader, Dataset

SHORTER_SIDE = 256


def with_decord(path, frames_of, size):
    from decord import VideoReader

    reader = VideoReader(str(path), width=size[0], height=size[1], num_threads=1)
    return torch.from_numpy(reader.get_batch(frames_of(len(reader))).asnumpy())


def with_torchcodec(path, frames_of, size):
    from torchcodec.decoders import VideoDecoder
    from torchcodec.transforms import Resize

    resizing = [Resize(size[::-1])]
    decoder = VideoDecoder(
        path, dimension_order="NHWC", seek_mode="approximate", transforms=resizing
    )
    return decoder.get_frames_at(frames_of(len(decoder))).data


def installed_peers():
    """By name, the decoders that load here. torchcodec needs FFmpeg's shared libraries."""
    found = {}
    for name, decode in {"decord": with_decord, "torchcodec": with_torchcodec}.items():
        try:
            importlib.import_module(name)
        except (ImportError, RuntimeError, OSError) as error:
            print(f"{name} is left out: {str(error).splitlines()[0]}")
        else:
            found[name] = decode
    return found


class VideoClips(Dataset):
    """A random frame from each of `length` equal parts of a video, cropped at random."""

    def __init__(self, paths, decode, source_size, length, side):
        self.paths, self.decode, self.length, self.side = paths, decode, length, side
        self.size = tuple(round(it * SHORTER_SIDE / min(source_size)) for it in source_size)

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        pixels = self.decode(self.paths[index], self._frames_of, self.size)
        left, top = (random.randint(0, it - self.side) for it in self.size)
        return pixels[:, top : top + self.side, left : left + self.side], index % 2

    def _frames_of(self, count):
        return [int((part + random.random()) * count / self.length) for part in range(self.length)]


def peer_loader(paths, decode, source_size, knobs):
    clips = VideoClips(paths, decode, source_size, knobs["rgb_seq_length"], knobs["input_size"])
    return DataLoader(
        clips,
        knobs["batch_size"],
        shuffle=True,
        num_workers=knobs["workers"],
        persistent_workers=True,
        multiprocessing_context="fork",
    )
