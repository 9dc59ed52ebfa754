"""Getting the cache ready: checking its folder, and saying beforehand what it will take."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sweeper.base.errors import BadInputError
from sweeper.base.units import format_bytes, format_duration
from sweeper.config.knobs import KnobValues
from sweeper.config.loading import CacheAccess, CacheForecast
from sweeper.config.options import CacheSettings
from sweeper.data.cache.store import CacheStore, Form
from sweeper.data.index import DataIndex
from sweeper.training.cache_plan import CachePlan
from sweeper.training.knobs import stores_jpeg
from sweeper.training.task import AnyTask
from sweeper.workload.lossy import knobs_by_size

DEMO_NAME = "demo data"


def cache_access(
    settings: CacheSettings, data: Path | None, sizes: tuple[tuple[int, int], ...] = ()
) -> CacheAccess:
    """Check the cache's folder. A named one must work; without the default, all is decoded."""
    if folder := settings.folder:
        if data and data.is_dir() and folder.is_relative_to(data.resolve()):
            raise BadInputError(f"the cache folder {folder} is inside the data. Put it elsewhere.")
        try:
            CacheStore(settings).check_writable()
        except OSError as error:
            raise BadInputError(f"cannot keep a cache in {folder}: {error.strerror}.") from None
    name = str(data.resolve()) if data else DEMO_NAME
    since = time.time() - 1  # file times are coarse
    return CacheAccess(settings=settings, data=name, since=since, sizes=sizes)


def ready_cache(
    task: AnyTask,
    data: DataIndex[Any],
    configurations: Iterable[KnobValues],
    access: CacheAccess,
    cores: int,
) -> str | None:
    """Clears out stale entries, and describes the largest size that `configurations` cache."""
    if not task.has_media:
        return None
    by_size = knobs_by_size(task, data, (knobs for knobs in configurations if knobs["cache"]))
    if not by_size:
        return None
    size, knobs = next(iter(by_size.items()))
    cache_plan = CachePlan(task, data, knobs, access, cores)
    cache_plan.drop_stale()
    form = Form(size, stores_jpeg(knobs), cache_plan.train[0].variant)
    return describe_cache(cache_plan.forecast(), form, has_smaller_sizes=len(by_size) > 1)


def describe_cache(forecast: CacheForecast, form: Form, has_smaller_sizes: bool) -> str:
    """What the cache will take in space and time in this form, in sentences."""
    filling = "nothing to fill"
    if forecast.fill_s:
        filling = f"about {format_duration(forecast.fill_s)} to fill"
        filling += " what fits" if forecast.room_bytes < forecast.needed_bytes else ""
    needed, room = format_bytes(forecast.needed_bytes), format_bytes(forecast.room_bytes)
    disk, ram = format_bytes(forecast.free_disk_bytes), format_bytes(forecast.free_ram_bytes)
    sentences = [
        f"Cache: all the data takes {needed} at {form.describe()}, with {filling}"
        + ("; each smaller size is a copy of its own." if has_smaller_sizes else "."),
        f"It may use {room} in {forecast.folder} ({disk} of disk and {ram} of RAM are free).",
    ]
    if forecast.miss_share:
        sentences.append(
            f"{forecast.miss_share:.0%} of the training set will not fit, and is decoded in every "
            "epoch; see --cache-size and --cache-dir."
        )
    if forecast.disk_share:
        sentences.append(
            f"{forecast.disk_share:.0%} of it will be read from disk, as RAM is too small."
        )
    if forecast.hit_share < 1 and not form.is_jpeg:
        sentences.append("--set cache_format=jpeg takes about a tenth of the room, but is lossy.")
    return " ".join(sentences)
