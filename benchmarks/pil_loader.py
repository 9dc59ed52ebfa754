"""The usual loader for frame folders, working as TAO's action recognition does.

Each clip lists its folder twice; PIL decodes each frame whole and resizes it; workers emit
normalised float32, keep nothing, and start again in every epoch.
"""

import os
import random

import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import functional

SMALLER_EDGE = 256
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class FrameClips(Dataset):
    def __init__(self, root, length, size):
        self.folders, self.length, self.size = sorted(root.glob("train/*/*/rgb")), length, size

    def __len__(self):
        return len(self.folders)

    def __getitem__(self, index):
        folder = self.folders[index]
        interval = len(os.listdir(folder)) // self.length  # noqa: PTH208
        names = sorted(os.listdir(folder))  # noqa: PTH208
        chosen = [
            names[step * interval + random.randrange(interval)] for step in range(self.length)
        ]
        images = (Image.open(folder / name).convert("RGB") for name in chosen)
        frames = [functional.resize(image, SMALLER_EDGE) for image in images]
        left, top = (random.randint(0, side - self.size) for side in frames[0].size)
        frames = [functional.crop(it, top, left, self.size, self.size) for it in frames]
        if random.random() < 0.5:
            frames = [functional.hflip(it) for it in frames]
        tensors = [functional.normalize(functional.to_tensor(it), MEAN, STD) for it in frames]
        return torch.stack(tensors, dim=1), index % 2


def pil_loader(root, knobs):
    clips = FrameClips(root, knobs["rgb_seq_length"], knobs["input_size"])
    return DataLoader(
        clips,
        knobs["batch_size"],
        shuffle=True,
        num_workers=knobs["workers"],
        multiprocessing_context="fork",
    )
