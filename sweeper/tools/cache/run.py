"""Lists the cache's partitions and the kept indexes, and removes them if asked."""

from pathlib import Path
from typing import TypedDict

from sweeper.base.errors import BadInputError
from sweeper.config.options import CacheSettings
from sweeper.data.cache.store import CacheStore
from sweeper.data.kept_index import kept_indexes
from sweeper.data.unpacked import remove_unpacked, unpacked_sets


class PartitionDocument(TypedDict):
    """One data set, cached at one size. The images of parquet files have the size `unpacked`."""

    data: str
    size: str
    entries: int
    used_bytes: int
    used_at: float  # Unix time


class IndexDocument(TypedDict):
    """What is kept of one data set's files, so that they need not be read again."""

    data: str
    used_bytes: int
    used_at: float  # Unix time


class CacheDocument(TypedDict):
    """What is in the cache afterwards, as `sweeper cache --json` gives it."""

    folder: str
    used_bytes: int
    freed_bytes: int
    sets: list[PartitionDocument]  # the last used first
    indexes: list[IndexDocument]  # likewise


def list_cache(folder: Path | None, data: Path | None, *, clear: bool) -> CacheDocument:
    """Lists one data set's partitions, or all. `clear` first removes those that are not in use."""
    if folder and not folder.is_dir():
        raise BadInputError(f"--cache-dir {folder} is not a folder.")
    store = CacheStore(CacheSettings(folder=folder))
    partitions = [it for it in store.partitions() if data is None or it.data == str(data.resolve())]
    # These two are never under --cache-dir.
    indexes, unpacked = ([], []) if folder else (kept_indexes(data), unpacked_sets())
    if data:
        home = str((data.parent if data.is_file() else data).resolve())
        unpacked = [it for it in unpacked if it.data == home]
    if data and not partitions and not indexes and not unpacked:
        raise BadInputError(f"nothing is cached for {data}. `sweeper cache` lists what is.")
    removed = store.remove(partitions) if clear else []
    removed += [it for it in unpacked if clear and remove_unpacked(it.data)]
    partitions = sorted(partitions + unpacked, key=lambda it: it.used_at)
    kept = [partition for partition in reversed(partitions) if partition not in removed]
    removed_indexes, indexes = (indexes, []) if clear else ([], indexes)
    for index in removed_indexes:
        index.remove()
    return {
        "folder": str(store.folder),
        "used_bytes": sum(it.used_bytes for it in kept) + sum(it.used_bytes for it in indexes),
        "freed_bytes": sum(it.used_bytes for it in removed)
        + sum(it.used_bytes for it in removed_indexes),
        "sets": [
            {
                "data": partition.data,
                "size": partition.size,
                "entries": partition.entries,
                "used_bytes": partition.used_bytes,
                "used_at": partition.used_at,
            }
            for partition in kept
        ],
        "indexes": [
            {"data": index.data, "used_bytes": index.used_bytes, "used_at": index.used_at}
            for index in indexes
        ],
    }
