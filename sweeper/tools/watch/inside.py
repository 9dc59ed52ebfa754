"""Sums up what the hook saw inside a PyTorch script: its passes, and where loading takes time."""

import linecache
import re
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweeper.config.secrets import masked, secrets_around
from sweeper.script.hook import Hook, Pass
from sweeper.tools.watch.pace import Pace, pace_of

NOTABLE_WAIT = 0.1
_STARVED, _MOSTLY = 0.25, 0.5  # shares of an epoch spent waiting
_NEAR_FLOOR = 0.85
_LEAST_SHARE, _MOST_LINES, _MOST_CALLS = 0.03, 5, 3
_LEAST_SAMPLED_S = 0.2
_FETCHER = "torch/utils/data/_utils/fetch.py"  # where a sample's memory is freed
_STALLED_S, _STALLED_STEPS = 10.0, 10


@dataclass(frozen=True)
class SlowLine:
    """A line of a data set or transform, and its share of the time that loading takes."""

    path: str
    line: int
    function: str
    source: str
    fraction: float
    calls: Mapping[str, float]  # the libraries' functions beneath it, with their shares of loading


@dataclass(frozen=True)
class LoaderView:
    """The training or the validation loader."""

    pace: Pace
    workers: int
    lines: tuple[SlowLine, ...]
    shapes: tuple[tuple[int, ...], ...]  # of a batch's tensors, the largest first
    files: tuple[Path, ...]  # some of the images or videos that it read

    @property
    def is_starved(self) -> bool:
        is_behind = self.workers > 0 and self.pace.steady_wait_share >= _STARVED
        return is_behind or self.pace.wait_share >= _MOSTLY

    @property
    def batch_size(self) -> int | None:
        return self.shapes[0][0] if self.shapes and self.shapes[0] else None

    @property
    def input_size(self) -> tuple[int, int] | None:
        """The width and height of the pictures in a batch."""
        shape = self.shapes[0] if self.shapes else ()
        if len(shape) < 3:
            return None
        has_channels_last = shape[-1] <= 4 < shape[-3]
        return (shape[-2], shape[-3]) if has_channels_last else (shape[-1], shape[-2])


@dataclass(frozen=True)
class Inside:
    """A script's training and validation, and the time of an epoch on one replayed batch."""

    training: LoaderView
    validation: LoaderView | None
    has_stalled: bool  # no batch has been asked for in a long time
    floor_s: float | None = None
    no_floor: str | None = None  # why not, to follow "because"

    @property
    def is_loader_bound(self) -> bool:
        """Only the floor shows a wait that the GPU works through, or cores lost to workers."""
        pace = self.training.pace
        if self.floor_s is None:
            return self.training.is_starved
        if self.floor_s < _MOSTLY * pace.time_s and pace.wait_share >= NOTABLE_WAIT:
            return True
        return self.training.is_starved and self.floor_s <= _NEAR_FLOOR * pace.time_s

    @property
    def loads_notably(self) -> bool:
        """Whether training waits long enough for a faster loader to be worth a try."""
        return self.is_loader_bound or self.training.pace.wait_share >= NOTABLE_WAIT

    @property
    def is_validation_slower(self) -> bool:
        return bool(self.validation and self.validation.pace.time_s > self.training.pace.time_s)


class HookReader:
    """Follows the hook's records through one run."""

    def __init__(self, hook: Hook) -> None:
        self.hook = hook
        self._histories: defaultdict[str, list[Pass]] = defaultdict(list)
        self._feeds: dict[str, dict[str, Any]] = {}  # the latest, by loader
        self._keys: defaultdict[str, set[str]] = defaultdict(set)  # by loader
        self._sampled_s: defaultdict[tuple[Any, ...], float] = defaultdict(float)  # by key and site
        self._files: list[tuple[str, Path]] = []
        self.no_replay: str | None = None

    def read(self) -> None:
        """Takes in the new records."""
        for state in self.hook.read():
            self._histories[state.id].append(state)
        for record in self.hook.others:
            if record["kind"] == "feed":
                self._feeds[record["loader"]] = record
                self._keys[record["loader"]].update(record["keys"])
            elif record["kind"] == "stacks":
                for *site, seconds in record["sites"]:
                    self._sampled_s[tuple(site)] += seconds
            elif record["kind"] == "source":
                self._files.append((record["key"], Path(record["path"])))
            elif record["kind"] == "no_replay":
                self.no_replay = record["reason"]
        self.hook.others.clear()

    @property
    def obstacle(self) -> str | None:
        """Why there is no view from inside, to follow "because"."""
        if self.hook.obstacle or self.pace():
            return self.hook.obstacle
        return "it trained for too few steps"

    def pace(self) -> Pace | None:
        """That of training so far."""
        return None if self.hook.obstacle else self._pace(self.hook.training)

    def inside(self) -> Inside | None:
        """All that has been seen so far."""
        training = self.hook.training
        if self.hook.obstacle or (trained := self._view(training)) is None:
            return None
        others: defaultdict[str, list[Pass]] = defaultdict(list)
        for other in self.hook.passes:
            if other.loader != training[-1].loader and other.started_at > training[0].started_at:
                others[other.loader].append(other)
        # Of a single batch from an endless iterator, only the wait is seen.
        views = (it for it in map(self._view, others.values()) if it and it.pace.wait_share < 1)
        silent_s = time.monotonic() - max(it.last_at for it in self.hook.passes)
        step_s = trained.pace.time_s / trained.pace.steps
        return Inside(
            training=trained,
            validation=max(views, key=lambda it: it.pace.time_s, default=None),
            has_stalled=silent_s > max(_STALLED_S, _STALLED_STEPS * step_s),
        )

    def _pace(self, passes: list[Pass]) -> Pace | None:
        feed = self._feeds.get(passes[-1].loader, {})
        histories = [self._histories[it.id] for it in passes]
        return pace_of(histories, feed.get("queue", 0))

    def _view(self, passes: list[Pass]) -> LoaderView | None:
        if (pace := self._pace(passes)) is None:
            return None
        feed, keys = self._feeds.get(passes[-1].loader, {}), self._keys[passes[-1].loader]
        return LoaderView(
            pace=pace,
            workers=passes[-1].workers,
            lines=self._lines(keys),
            shapes=tuple(map(tuple, feed.get("shapes", ()))),
            files=tuple(dict.fromkeys(path for key, path in self._files if key in keys)),
        )

    def _lines(self, keys: set[str]) -> tuple[SlowLine, ...]:
        by_line = defaultdict[tuple[str, int, str], dict[str, float]](lambda: defaultdict(float))
        for (key, path, number, function, call), seconds in self._sampled_s.items():
            if key in keys:
                by_line[path, number, function][call] += seconds
        total_s = sum(sum(calls.values()) for calls in by_line.values())
        if total_s < _LEAST_SAMPLED_S:
            return ()
        lines = []
        for (path, number, function), calls in by_line.items():
            shares = sorted(((it / total_s, call) for call, it in calls.items()), reverse=True)
            named = [(call, share) for share, call in shares if call and share >= _LEAST_SHARE]
            share = sum(calls.values()) / total_s
            if share >= _LEAST_SHARE and not path.endswith(_FETCHER):
                source = _source_line(path, number)
                lines.append(
                    SlowLine(path, number, function, source, share, dict(named[:_MOST_CALLS]))
                )
        return tuple(sorted(lines, key=lambda it: -it.fraction)[:_MOST_LINES])


def _source_line(path: str, number: int) -> str:
    """A slow line often fetches over a network, with a token in one of its strings."""
    text = linecache.getline(path, number).strip()
    strings = " ".join(re.findall(r"""'[^']*'|"[^"]*\"""", text))
    return masked(text, [secret for secret in secrets_around([text]) if secret in strings])
