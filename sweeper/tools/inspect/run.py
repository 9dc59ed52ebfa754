"""Reading a data set only to show it."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweeper.base.errors import BadInputError
from sweeper.base.files import is_private, write_file
from sweeper.config.data_options import DataOption
from sweeper.config.options import SweepRequest
from sweeper.data.index import DataIndex
from sweeper.data.layouts.tree import SHEET_SUFFIX
from sweeper.store.folder import DEFAULT_PARENT
from sweeper.tools.inspect.contact_sheet import contact_sheet
from sweeper.workload.loading import open_runner, own_loop
from sweeper.workload.observer import Observer
from sweeper.workload.read_settings import read_settings

_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}


@dataclass(frozen=True)
class Inspection:
    """What was read, and where its contact sheet is."""

    path: Path | None  # None for demo data
    data: DataIndex[Any]
    sheet: Path | None
    options: tuple[DataOption, ...]


def inspect_data(request: SweepRequest, output: Path | None, observer: Observer) -> Inspection:
    """Read the data as a sweep would, and draw its contact sheet."""
    if output and output.suffix.lower() not in _FORMATS:
        raise BadInputError(f"-o {output}: name a .png or .jpg file.")
    settings = read_settings(request)
    path, options = settings.data, settings.data_options
    loop = own_loop(open_runner(settings.task, path, settings.seed, observer.reading_data, options))
    task, data = loop.task, loop.data
    if not task.has_media:
        return Inspection(path, data, None, task.data_options)
    if output and output.exists() and path and output.resolve().is_relative_to(path.resolve()):
        raise BadInputError(f"-o {output} is a file of the data, which is never touched.")
    name = path.resolve().stem if path else f"demo-{type(task).__name__}"
    sheet = output or DEFAULT_PARENT / f"{name}{SHEET_SUFFIX}"
    knobs = loop.canonicalise(loop.default_knobs())
    drawn = contact_sheet(task, data, knobs)
    sources = (task.media(item, knobs, "train")[0].source.path for item in data.train)
    mode = 0o600 if is_private(sources) else 0o666
    drawn.save(content := io.BytesIO(), _FORMATS[sheet.suffix.lower()], quality=90)
    try:
        sheet.parent.mkdir(parents=True, exist_ok=True)
        write_file(sheet, content.getvalue(), mode)
    except OSError as error:
        complaint = f"The contact sheet cannot be written to {sheet}: {error.strerror}."
        if output:
            raise BadInputError(complaint) from None
        observer.note(f"{complaint} -o FILE puts it elsewhere.")
        return Inspection(path, data, None, task.data_options)
    return Inspection(path, data, sheet, task.data_options)
