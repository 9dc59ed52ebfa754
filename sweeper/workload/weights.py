"""Getting every backbone's starting weights, once, before any trial."""

import threading
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweeper.base.errors import BadInputError
from sweeper.base.units import format_duration
from sweeper.config.knobs import KnobValues
from sweeper.config.spec import WeightsOrigin
from sweeper.data.index import DataIndex
from sweeper.training.task import AnyTask
from sweeper.training.weights import (
    WeightsSource,
    WeightsUnavailableError,
    fetch_weights,
    sha256_of,
)


@dataclass(frozen=True)
class Weights:
    """The starting weights of each backbone: where they came from, and the file if there is one."""

    origins: dict[str, WeightsOrigin]
    files: dict[str, Path]

    @property
    def missing(self) -> set[str]:
        """The backbones that must start from scratch."""
        return set(self.origins) - set(self.files)


def gather_weights(
    task: AnyTask,
    data: DataIndex[Any],
    configurations: Iterable[KnobValues],
    named: Mapping[str, Path],
    timeout_s: float,
) -> Weights:
    """Take the `named` files, and download the other backbones' or record them as missing."""
    users: dict[WeightsSource, KnobValues] = {}
    for knobs in configurations:
        if source := task.weights_for(knobs):
            users.setdefault(source, knobs)
    files = _match_named_files(named, [source.backbone for source in users])
    origins = {}
    for source, knobs in users.items():
        if file := files.get(source.backbone):
            task.build_model(data, knobs, file)  # refuses a file that does not fit
            origins[source.backbone] = WeightsOrigin(
                source=file.name, file=file, sha256=sha256_of(file)
            )
    wanted = [source for source in users if source.backbone not in files]
    for source, result in _download(wanted, timeout_s).items():
        if isinstance(result, Path):
            files[source.backbone] = result
            origins[source.backbone] = WeightsOrigin(source=str(source), sha256=sha256_of(result))
        else:
            origins[source.backbone] = WeightsOrigin(source=str(source), missing_because=result)
    return Weights(origins, files)


def _match_named_files(named: Mapping[str, Path], backbones: list[str]) -> dict[str, Path]:
    files = {}
    for backbone, file in named.items():
        if not file.is_file():
            raise BadInputError(f"the weights file {file} does not exist.")
        if not backbone and len(backbones) > 1:
            raise BadInputError(
                f"say which backbone {file} is for: --weights BACKBONE=FILE, "
                f"with one of {', '.join(sorted(backbones))}."
            )
        if not backbones or (backbone and backbone not in backbones):
            raise BadInputError(
                f"{file} would not be used: no configuration has "
                f"{f'backbone={backbone} with ' if backbone else ''}pretrained=true."
            )
        files[backbone or backbones[0]] = file.resolve()
    return files


def _download(sources: list[WeightsSource], timeout_s: float) -> dict[WeightsSource, Path | str]:
    """A file or a reason for each. A stalled download is left behind, to keep to the budget."""
    late = f"the download did not finish in {format_duration(timeout_s)}"
    results: dict[WeightsSource, Path | str] = dict.fromkeys(sources, late)

    def fetch(source: WeightsSource) -> None:
        try:
            results[source] = fetch_weights(source)
        except WeightsUnavailableError as error:
            results[source] = str(error)

    threads = [threading.Thread(target=fetch, args=[it], daemon=True) for it in sources]
    deadline = time.monotonic() + timeout_s
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0.0, deadline - time.monotonic()))
    return dict(results)
