"""`prepare` and `cache`."""

import dataclasses
import shlex
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sweeper.base.errors import BadInputError, unknown_name
from sweeper.base.units import format_bytes, format_duration
from sweeper.cli import options

if TYPE_CHECKING:
    from sweeper.data.cache.store import Partition


def prepare(
    workload: options.Workload,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The copy's folder: new or empty.")],
    data: Annotated[
        Path | None, typer.Option(metavar="PATH", help="A data folder or CSV list.")
    ] = None,
    data_options: options.DataOptions = None,
    tao_spec: options.TaoSpec = None,
    assignments: options.Values = None,
    shorter_side: Annotated[
        int | None,
        typer.Option(
            metavar="PIXELS", min=16, help="Of each picture (what the largest input needs)."
        ),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=512, help="Files at once (one a core).")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the disk use, and stop.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Write a resized copy of a data set, for any trainer. Run it again to go on."""
    from sweeper.base.text import counted
    from sweeper.cli.progress import progress_on
    from sweeper.cli.terminal import terminal
    from sweeper.tools.prepare.run import prepare_copy
    from sweeper.workload.request import PrepareRequest, WorkloadRequest

    request = PrepareRequest(
        WorkloadRequest(
            workload,
            data,
            tuple(assignments or ()),
            data_options=tuple(data_options or ()),
            tao_spec=tao_spec,
        ),
        out,
        shorter_side,
        workers,
        dry_run,
    )
    with terminal(as_json) as screen:
        with progress_on(screen) as observer:
            try:
                copy = prepare_copy(request, observer)
            except KeyboardInterrupt:
                screen.line("Stopped. The same command goes on from here.")
                raise
        paths = {"source": copy.source, "data": copy.data, "spec": copy.spec}
        screen.json(dataclasses.asdict(copy) | {name: it and str(it) for name, it in paths.items()})
        if copy.written_files is None or copy.copy_bytes is None:
            screen.line("Nothing was written. Leave out --dry-run to start.")
            return
        screen.prose(
            f"Wrote {counted(copy.written_files, 'file')}, {copy.resized_files:,} of them resized. "
            f"The copy takes {format_bytes(copy.copy_bytes)}, and reads as the same items."
        )
        if copy.spec:
            screen.line(f"The spec for the copy:  {copy.spec}")
        screen.line(
            f"Use it, with the same data options if any:  --data {shlex.quote(str(copy.data))}"
        )


def cache(
    action: Annotated[
        str, typer.Argument(metavar="[list|clear]", help="By default, list.")
    ] = "list",
    data: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Only this data set's part.")
    ] = None,
    cache_dir: options.CacheDir = None,
    as_json: options.AsJson = False,
) -> None:
    """List or clear the cache of decoded frames."""
    from sweeper.cli.terminal import terminal
    from sweeper.config.loading import CacheSettings
    from sweeper.data.cache.store import CacheStore

    if action not in ("list", "clear"):
        raise unknown_name("action", action, ("list", "clear"))
    if cache_dir and not cache_dir.is_dir():
        raise BadInputError(f"--cache-dir {cache_dir} is not a folder.")
    store = CacheStore(CacheSettings(folder=cache_dir))
    partitions = [it for it in store.partitions() if data is None or it.data == str(data.resolve())]
    if data and not partitions:
        raise BadInputError(f"nothing is cached for {data}. `sweeper cache` lists what is.")
    removed = store.remove(partitions) if action == "clear" else []
    kept = [partition for partition in reversed(partitions) if partition not in removed]
    used_bytes, freed_bytes = (sum(it.used_bytes for it in group) for group in (kept, removed))
    with terminal(as_json) as out:
        shown = [
            {
                name: getattr(it, name)
                for name in ("data", "size", "entries", "used_bytes", "used_at")
            }
            for it in kept
        ]
        out.json(
            {
                "folder": str(store.folder),
                "used_bytes": used_bytes,
                "freed_bytes": freed_bytes,
                "sets": shown,
            }
        )
        if action == "clear":
            out.line(
                f"Freed {format_bytes(freed_bytes)}." + " These are in use, and stay:" * bool(kept)
            )
        if kept:
            out.table(("Size", "Items", "On disk", "Last used", "Data"), [_row(it) for it in kept])
        if action == "list":
            out.line(
                f"{format_bytes(used_bytes) if kept else 'Nothing'} is cached in {store.folder}"
            )


def _row(partition: "Partition") -> tuple[str, ...]:
    age = f"{format_duration(max(1.0, time.time() - partition.used_at))} ago"
    return (
        partition.size,
        f"{partition.entries:,}",
        format_bytes(partition.used_bytes),
        age,
        partition.data,
    )
