"""Trains a small network to tell the direction of noisy stripes."""

import argparse
import math
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

CLASSES = 4


def stripes(count, size, seed):
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(count) % CLASSES
    angles = (labels * math.pi / CLASSES).view(-1, 1, 1)
    axis = torch.linspace(0, 6 * math.pi, size)
    phases = 2 * math.pi * torch.rand(count, 1, 1, generator=generator)
    waves = torch.sin(angles.cos() * axis + angles.sin() * axis[:, None] + phases)
    images = waves + 4 * torch.randn(count, size, size, generator=generator)
    return TensorDataset(images[:, None], labels)


def network(width):
    return nn.Sequential(
        nn.Conv2d(1, width, 5, stride=2),
        nn.BatchNorm2d(width),
        nn.ReLU(),
        nn.Conv2d(width, width, 3),
        nn.BatchNorm2d(width),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(width, CLASSES),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--size", type=int, default=32)
    parser.add_argument("--width", type=int, default=32)
    parser.add_argument("--lr", type=float, default=0.01)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    torch.manual_seed(args.seed)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    train = DataLoader(stripes(1024, args.size, seed=1), batch_size=32, shuffle=True)
    val_images, val_labels = (it.to(device) for it in stripes(256, args.size, seed=2).tensors)
    model = network(args.width).to(device)
    optimizer = torch.optim.Adam(model.parameters(), args.lr)

    for epoch in range(1, args.epochs + 1):
        started, total = time.perf_counter(), 0.0
        model.train()
        for images, labels in train:
            loss = nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        seconds = time.perf_counter() - started
        model.eval()
        with torch.no_grad():
            accuracy = (model(val_images).argmax(1) == val_labels).float().mean()
        print(
            f"Epoch {epoch}/{args.epochs}  loss {total / len(train):.4f}  "
            f"took {seconds:.3f}s  accuracy {accuracy:.1%}"
        )


if __name__ == "__main__":
    main()
