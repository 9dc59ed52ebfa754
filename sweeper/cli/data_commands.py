"""The options and output of `sweeper prepare` and `sweeper cache`."""

import shlex
import time
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sweeper.base.errors import unknown_name
from sweeper.base.text import counted
from sweeper.base.units import format_bytes, format_duration
from sweeper.cli import options
from sweeper.cli.model_options import DATA, ONE_VALUE, command_with_options, request_for

if TYPE_CHECKING:
    from sweeper.tools.cache.run import IndexDocument, PartitionDocument

PREPARE_FLAGS = command_with_options(*DATA, data="A data folder or CSV list.", set=ONE_VALUE)


def prepare(
    context: typer.Context,
    workload: options.Workload,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The copy's folder: new or empty.")],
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
    from sweeper.cli.progress import progress_on
    from sweeper.cli.terminal import terminal
    from sweeper.tools.prepare.run import prepare_copy
    from sweeper.workload.request import PrepareRequest

    request = PrepareRequest(request_for(workload, context), out, shorter_side, workers, dry_run)
    with terminal(as_json) as screen:
        with progress_on(screen) as observer:
            try:
                copy = prepare_copy(request, observer)
            except KeyboardInterrupt:
                screen.line("Stopped. The same command goes on from here.")
                raise
        fields = asdict(copy).items()
        screen.json({name: str(it) if isinstance(it, Path) else it for name, it in fields})
        if copy.written_files is None or copy.copy_bytes is None:
            screen.line("Nothing was written. Leave out --dry-run to start.")
            return
        screen.prose(
            f"Wrote {counted(copy.written_files, 'file')}, {copy.resized_files:,} of them resized. "
            f"The copy takes {format_bytes(copy.copy_bytes)}, and reads as the same items."
        )
        if copy.spec:
            screen.line(f"The spec for the copy:  {copy.spec}")
        path = shlex.quote(str(copy.data))
        screen.line(f"Use it, with the same data options if any:  --data {path}")


def cache(
    action: Annotated[
        str, typer.Argument(metavar="[list|clear]", help="By default, list.")
    ] = "list",
    data: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Only this data set's part.")
    ] = None,
    cache_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The cache's folder (~/.cache/sweeper).")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """List or clear the cache of decoded frames, and the kept indexes."""
    from sweeper.cli.terminal import terminal
    from sweeper.tools.cache.run import list_cache

    if action not in ("list", "clear"):
        raise unknown_name("action", action, ("list", "clear"))
    listing = list_cache(cache_dir, data, clear=action == "clear")
    rows = [(it["size"], f"{it['entries']:,}", *_cells(it)) for it in listing["sets"]]
    rows += [("index", "", *_cells(index)) for index in listing["indexes"]]
    with terminal(as_json) as out:
        out.json(listing)
        if action == "clear":
            staying = " These are in use, and stay:" if rows else ""
            out.line(f"Freed {format_bytes(listing['freed_bytes'])}.{staying}")
        if rows:
            out.table(("Size", "Items", "On disk", "Last used", "Data"), rows)
        if action == "list":
            used = format_bytes(listing["used_bytes"]) if rows else "Nothing"
            out.line(f"{used} is cached in {listing['folder']}")


def _cells(kept: "PartitionDocument | IndexDocument") -> tuple[str, ...]:
    age = format_duration(max(1.0, time.time() - kept["used_at"]))
    return format_bytes(kept["used_bytes"]), f"{age} ago", kept["data"]
