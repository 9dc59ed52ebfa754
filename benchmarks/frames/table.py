"""The recorded runs: frames × input size × data share × epochs × seeds, on weizmann."""

import csv
import itertools
import math
import random
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

TABLE = Path(__file__).with_name("weizmann.csv")
FRAMES = (3, 8, 16, 32)
INPUT_SIZES = (32, 48, 64)
DATA_SHARES = (0.5, 1.0)
EPOCHS = (4, 10)
SEEDS = (0, 1, 2)


class Configuration(NamedTuple):
    rgb_seq_length: int
    input_size: int


CONFIGURATIONS = tuple(itertools.starmap(Configuration, itertools.product(FRAMES, INPUT_SIZES)))
BASELINE = CONFIGURATIONS[-1]  # the largest


@dataclass(frozen=True)
class Run:
    """One cell of the table."""

    seed: int
    rgb_seq_length: int
    input_size: int
    data_share: float
    epochs: int


@dataclass(frozen=True)
class RecordedRun:
    epoch_cpu_s: float  # on the run's share of the data
    val_cpu_s: float
    hits: tuple[int, ...]  # 1 for each validation clip that the run got right


def read_runs(path: Path = TABLE) -> dict[Run, RecordedRun]:
    runs = {}
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            run = Run(
                seed=int(row["seed"]),
                rgb_seq_length=int(row["rgb_seq_length"]),
                input_size=int(row["input_size"]),
                data_share=float(row["data_share"]),
                epochs=int(row["epochs"]),
            )
            hits = tuple(map(int, row["hits"]))
            runs[run] = RecordedRun(float(row["epoch_cpu_s"]), float(row["val_cpu_s"]), hits)
    return runs


class Table:
    """Scores and times by configuration. The defaults are those of the highest fidelity."""

    def __init__(self, path: Path = TABLE) -> None:
        self._runs = read_runs(path)

    def score(
        self,
        configuration: Configuration,
        seeds: Sequence[int],
        data_share: float = DATA_SHARES[-1],
        epochs: int = EPOCHS[-1],
    ) -> float:
        """The mean top-1 accuracy of some seeds, at a recorded fidelity."""
        runs = (self._runs[Run(seed, *configuration, data_share, epochs)] for seed in seeds)
        return statistics.fmean(statistics.fmean(run.hits) for run in runs)

    def hits(
        self, configuration: Configuration, seed: int, data_share: float, epochs: int, draw: int
    ) -> list[int]:
        """A run's hits at any fidelity between the recorded ones.

        Each clip's hit is taken from one of the four recorded fidelities, with the weights of a
        bilinear interpolation in log space. `draw` seeds that choice, alike for all configurations.
        """
        rng, hits = random.Random(draw), []
        for clip in range(self.val_items):
            cell = _drawn_end(rng, DATA_SHARES, data_share), _drawn_end(rng, EPOCHS, epochs)
            hits.append(self._runs[Run(seed, *configuration, cell[0], int(cell[1]))].hits[clip])
        return hits

    def epoch_time_s(self, configuration: Configuration) -> float:
        """On all the data: the median of its runs."""
        return statistics.median(run.epoch_cpu_s for run in self._on_all_data(configuration))

    def val_time_s(self, configuration: Configuration) -> float:
        return statistics.median(run.val_cpu_s for run in self._on_all_data(configuration))

    @property
    def val_items(self) -> int:
        return len(next(iter(self._runs.values())).hits)

    def _on_all_data(self, configuration: Configuration) -> list[RecordedRun]:
        cells = itertools.product(SEEDS, EPOCHS)
        return [self._runs[Run(seed, *configuration, 1.0, epochs)] for seed, epochs in cells]


def _drawn_end(rng: random.Random, ends: tuple[float, float], value: float) -> float:
    """One of two ends; the likelier, the nearer `value` lies to it on a log scale."""
    low, high = ends
    return high if rng.random() < math.log(value / low) / math.log(high / low) else low
