"""Sweeper's end of the start-up hook: puts it on a command's path, and reads what it sees."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

_STARTUP = Path(__file__).with_name("startup")


@dataclass(frozen=True)
class Cut:
    """Shortens each pass over a loader to a share of its batches, or to so many steps."""

    loader: str | None  # as a `Pass` names it; None cuts every loader, validation's too
    share: float = 1.0
    steps: int | None = None
    epochs: int | None = None  # of the run, by which a schedule of its whole length is known

    def kept(self, whole_steps: int) -> int:
        """The steps that are left of a pass."""
        return min(whole_steps, self.steps or max(1, int(whole_steps * self.share + 0.5)))


@dataclass(frozen=True)
class Pass:
    """One pass over a DataLoader by the first rank, as far as it has come.

    Times of day are those of `time.monotonic`, which all processes share.
    """

    id: str
    loader: str
    step: int
    steps: int | None  # None for an iterable data set
    whole_steps: int | None  # if nothing were cut
    samples: int | None  # of an uncut pass, over all ranks
    trained_steps: int  # that computed gradients
    resumes: int  # how often another loader gave a batch in between
    started_at: float
    last_at: float
    time_s: float  # without other passes in its middle
    wait_s: float
    start_s: float  # of the wait: for the first batch, unless one iterator serves all epochs
    workers: int
    is_persistent: bool

    @property
    def is_training(self) -> bool:
        """Whether most steps had gradients. A prefetching loader's one may be counted elsewhere."""
        return 2 * self.trained_steps >= max(1, self.step - 1)

    @property
    def is_cut(self) -> bool:
        return self.steps != self.whole_steps

    @property
    def is_complete(self) -> bool:
        return self.step == self.steps

    @property
    def shows_pace(self) -> bool:
        """Whether it outlasted the batches that all workers load at once at its start."""
        return self.step == self.whole_steps or self.step >= 2 * max(1, self.workers)

    @property
    def extra_start_s(self) -> float:
        """How much longer the first batches were waited for than later ones."""
        if not self.shows_pace or (later := self.step - max(1, self.workers)) < 1:
            return 0.0
        return max(0.0, self.start_s - (self.step - later) * (self.wait_s - self.start_s) / later)

    @property
    def whole_time_s(self) -> float:
        """What an uncut pass takes at this pace."""
        return self._scaled_up(self.time_s)

    @property
    def whole_wait_s(self) -> float:
        return self._scaled_up(self.wait_s)

    def _scaled_up(self, seconds: float) -> float:
        """The workers start once, however long the pass is."""
        scale = (self.whole_steps or self.step) / self.step
        return self.extra_start_s + (seconds - self.extra_start_s) * scale


class Hook:
    """The hook in one run of a command. Its records come through the file `path`."""

    def __init__(
        self, path: Path, cut: Cut | None = None, diagnosis: Mapping[str, Any] | None = None
    ) -> None:
        path.write_bytes(b"")
        self.cut, self._path, self._offset = cut, path, 0
        self._settings: dict[str, Any] = {"records": str(path.absolute())}
        self._settings |= {"cut": asdict(cut)} if cut else {}
        self._settings |= {} if diagnosis is None else {"diagnosis": diagnosis}
        self._passes: dict[str, Pass] = {}
        self._kinds: set[str] = set()
        self._reason: str | None = None
        self.others: list[dict[str, Any]] = []  # a diagnosis's records

    def environment(self, of_command: Mapping[str, str]) -> dict[str, str]:
        """A command's whole environment, with the hook added."""
        path = os.pathsep.join(filter(None, (str(_STARTUP), of_command.get("PYTHONPATH"))))
        return {**of_command, "PYTHONPATH": path, "SWEEPER_HOOK": json.dumps(self._settings)}

    def read(self) -> list[Pass]:
        """Takes in the new records, and returns each new state of a pass."""
        with self._path.open("rb") as file:
            file.seek(self._offset)
            whole, _, _ = file.read().rpartition(b"\n")
        self._offset += len(whole) + 1 if whole else 0
        news = []
        for line in whole.splitlines():
            with suppress(ValueError):  # a full disk has cut it short
                record = json.loads(line)
                self._kinds.add(kind := record["kind"])
                if kind == "pass":
                    news.append(Pass(**{name: record[name] for name in Pass.__annotations__}))
                    self._passes[news[-1].id] = news[-1]
                elif kind == "aside":
                    self._reason = self._reason or record["reason"]
                elif kind not in ("started", "attached"):
                    self.others.append(record)
        return news

    @property
    def passes(self) -> list[Pass]:
        return list(self._passes.values())

    @property
    def training(self) -> list[Pass]:
        """The passes over the training loader. Others may compute gradients too, to test."""
        passes = [seen for seen in self._passes.values() if seen.is_training]
        longer = [seen for seen in passes if seen.step > 1] or passes
        return [seen for seen in passes if seen.loader == longer[0].loader]

    @property
    def obstacle(self) -> str | None:
        """Why the passes so far cannot stand for the script's epochs, to follow "because"."""
        training = self.training
        if self._reason:
            return self._reason
        if "started" not in self._kinds:
            return "it started no Python 3.8 or later that reads PYTHONPATH"
        if "attached" not in self._kinds:
            return "it did not import torch"
        if not training:
            return "it did not train on batches from a DataLoader"
        if any(it.steps is None for it in training):
            return "its data set is an iterable one"
        # Validation runs to its end at once, whereas a loader zipped with this one takes turns.
        others = [it for it in self.passes if it.loader != training[0].loader]
        earlier = [it for it in others if it.started_at < training[-1].started_at]
        if any(it.resumes > 2 for it in others) or any(
            it.is_training and it.step > 1 for it in earlier
        ):
            return "it trains on several loaders"
        return None
