"""A Lightning script that learns the direction of noisy stripes, and reports to a sweep."""

import argparse
import math

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from sweeper.lightning import SweeperCallback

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


class Classifier(lightning.LightningModule):
    def __init__(self, width, lr):
        super().__init__()
        self.lr = lr
        self.network = nn.Sequential(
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

    def training_step(self, batch, index):
        images, labels = batch
        return nn.functional.cross_entropy(self.network(images), labels)

    def validation_step(self, batch, index):
        images, labels = batch
        accuracy = (self.network(images).argmax(1) == labels).float().mean()
        self.log("val_acc", accuracy, sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.lr)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--size", type=int, default=32)
    parser.add_argument("--width", type=int, default=32)
    parser.add_argument("--lr", type=float, default=0.01)
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--data-fraction", type=float, default=1.0)
    parser.add_argument("--checkpoint", help="where to save after every epoch")
    parser.add_argument("--resume", help="a checkpoint to go on from; may be empty")
    args = parser.parse_args()

    lightning.seed_everything(args.seed)
    train = stripes(max(CLASSES, round(2048 * args.data_fraction)), args.size, seed=1)
    trainer = lightning.Trainer(
        max_epochs=args.epochs,
        callbacks=[SweeperCallback("val_acc", checkpoint=args.checkpoint)],
        logger=False,
        enable_checkpointing=False,
    )
    trainer.fit(
        Classifier(args.width, args.lr),
        DataLoader(train, batch_size=32, shuffle=True, num_workers=args.workers),
        DataLoader(stripes(256, args.size, seed=2), batch_size=64),
        ckpt_path=args.resume or None,
    )


if __name__ == "__main__":
    main()
