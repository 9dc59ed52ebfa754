"""A PyTorch script that knows nothing of sweeper, with a slow line to plant in its data set."""

import argparse
import hashlib
import time

import torch
from torch.utils.data import DataLoader, Dataset


def burn(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until: pass  # planted: python  # fmt: skip  # noqa: E701


class Pictures(Dataset):
    def __init__(self, count, size, slow):
        self.count, self.size, self.slow = count, size, slow

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        if self.slow == "sleep":
            time.sleep(0.02)  # planted: sleep
        if self.slow == "c":
            hashlib.pbkdf2_hmac("sha256", b"", b"", 25_000)  # planted: c
        if self.slow == "gil":
            sum(range(500_000))  # planted: gil
        if self.slow == "python":
            burn(0.004)  # less than Python's interval for switching threads
        return torch.rand(3, self.size, self.size), index % 2


def main():
    parser = argparse.ArgumentParser()
    for name in ("--slow", "--slow-validation", "--start-method"):
        parser.add_argument(name)
    numbers = {"workers": 0, "epochs": 10**6, "samples": 96, "img-size": 16, "width": 4}
    for name, default in numbers.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = torch.nn.Sequential(
        torch.nn.Conv2d(3, given.width, 3),
        torch.nn.Conv2d(given.width, given.width, 3),
        torch.nn.AdaptiveAvgPool2d(1),
        torch.nn.Flatten(),
    )
    options = {"num_workers": given.workers, "multiprocessing_context": given.start_method}
    options |= {"batch_size": 8, "persistent_workers": given.start_method is not None}
    train = DataLoader(Pictures(given.samples, given.img_size, given.slow), shuffle=True, **options)
    val = DataLoader(Pictures(32, given.img_size, given.slow_validation), batch_size=8)
    for _ in range(given.epochs):
        began_at = time.monotonic()
        for pictures, labels in train:
            model.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(pictures), labels)
            loss.backward()
            for weight in model.parameters():  # torch.optim takes seconds to import
                weight.data -= 0.01 * weight.grad
        print(f"epoch_s {time.monotonic() - began_at:.4f} loss {loss.item()!r}", flush=True)
        with torch.no_grad():
            for pictures, _ in val:
                model(pictures)


if __name__ == "__main__":
    main()
