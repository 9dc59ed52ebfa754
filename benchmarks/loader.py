"""sweeper's loader on H.264 files, with an eighth of the room that raw frames need, beside decord
and torchcodec. Clips have 32 frames at 224², spread over ten seconds."""

import json
import sys
import tempfile
from pathlib import Path

import torch

from benchmarks.frame_loader import (
    KNOBS,
    SIZES,
    WORKERS,
    Setup,
    clip_s,
    ignore,
    our_clip_s,
    seconds,
    steady_epoch_s,
)
from benchmarks.h264_set import write_h264_set
from benchmarks.video_peers import installed_peers, peer_loader
from sweeper.config.options import CacheSettings
from sweeper.training.cache_plan import CachePlan
from sweeper.workload.cache import cache_access
from sweeper.workload.lossy import choose_lossy

VIDEOS, ROOM_SHARE = 16, 1 / 8
LONG_EPOCH = {"clips_per_video": 16}  # for what would otherwise be over too soon to time
PEER_OVER_FLOOR = 6  # sets the stand-in's step
TARGETS = {"1080p": 50, "240p": 1}
EPOCH_TARGET = 1.1


def peer_clip_s(root, decode, size):
    loader = peer_loader(sorted(root.glob("train/*/*.mp4")), decode, size, KNOBS)

    for _ in loader:  # starts the workers, which import the decoder
        pass
    return clip_s(lambda _: loader, VIDEOS, epochs=3 if size == SIZES["240p"] else 1)


def measure(root, size, peers):
    setup = Setup(write_h264_set(root, size, train=VIDEOS, val=2))
    raw_bytes = setup.cache_plan("raw").forecast().needed_bytes
    room = CacheSettings(
        folder=root.with_name(f"{root.name} cache"), max_bytes=int(ROOM_SHARE * raw_bytes)
    )
    knobs = setup.knobs({"cache": True})
    chosen = choose_lossy(setup.task, setup.data, [knobs], room)
    lossy = chosen.knobs if chosen else {}
    plan = CachePlan(setup.task, setup.data, knobs | lossy, cache_access(room, root), WORKERS)
    fill_s = seconds(lambda: plan.fill(ignore))
    stored_bytes = sum(it.stat().st_size for it in room.folder.rglob("*") if it.is_file())

    peers_s = {name: peer_clip_s(root, decode, size) for name, decode in peers.items()}
    best_s, changes = min(peers_s.values()), {"cache": True, **lossy, **LONG_EPOCH}
    ours_s = our_clip_s(setup.trainer(plan.reader(), **changes), epochs=5)

    trainer = setup.trainer(
        plan.reader(), step_ms=1000 * best_s / PEER_OVER_FLOOR, **changes | _steps(size)
    )
    batch = trainer.train_loader.one_sample(0).resized(KNOBS["batch_size"])
    trainer.train_on(batch)
    floor_s = seconds(lambda: [trainer.train_on(batch) for _ in range(len(trainer.train_loader))])
    return {
        "chosen": lossy,
        "raw_over_stored": raw_bytes / stored_bytes,
        "peer_clip_s": peers_s,
        "uncached_clip_s": our_clip_s(setup.trainer(), epochs=1),
        "cached_clip_s": ours_s,
        "speedup": best_s / ours_s,
        "fill_in_peer_epochs": fill_s / (best_s * VIDEOS),
        "epoch_over_floor": steady_epoch_s(trainer) / floor_s,
    }


def _steps(size):
    """Large files get long steps, of which a few are enough."""
    return LONG_EPOCH if size == SIZES["240p"] else {"clips_per_video": 2}


def main():
    torch.set_num_threads(1)
    if not (peers := installed_peers()):
        return "Neither decord nor torchcodec is installed. Run `make install-bench`."
    with tempfile.TemporaryDirectory() as folder:
        figures = {name: measure(Path(folder, name), size, peers) for name, size in SIZES.items()}
    print(json.dumps({"workers": WORKERS, **figures}, indent=2))
    return any(
        found["speedup"] < TARGETS[name] or found["epoch_over_floor"] > EPOCH_TARGET
        for name, found in figures.items()
    )


if __name__ == "__main__":
    sys.exit(main())
