"""`sweeper compare`: two sweeps side by side."""

import itertools
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.files import write_file
from sweeper.report.versus.document import CompareDocument, compare_document
from sweeper.results.sweep import open_sweep
from sweeper.workload.observer import Observer


def compare_sweeps(
    first: Path, second: Path, plot: Path | None, observer: Observer
) -> CompareDocument:
    """Compare two sweeps, and draw their fronts to `plot`, or else to a new file here."""
    from sweeper.report.versus.plot import draw_fronts  # matplotlib is slow to import

    if plot and plot.suffix.lower() != ".png":
        raise BadInputError(f"--plot {plot}: the picture is a PNG, so end its name in .png.")
    a, b = open_sweep(first), open_sweep(second)
    if a.folder.path.resolve() == b.folder.path.resolve():
        raise BadInputError(f"both are {a.folder.path}. `sweeper list` shows the other sweeps.")
    document = compare_document((a.folder, a.state), (b.folder, b.state))
    if not (document["a"]["front"] or document["b"]["front"]):
        return document
    path = plot or _unused_name()
    try:
        write_file(path, draw_fronts(document))
    except OSError as error:
        if plot:
            raise BadInputError(f"cannot write {plot}: {error.strerror}.") from None
        observer.note(f"No plot: cannot write {path} ({error.strerror}). --plot names another.")
    else:
        document["plot"] = str(path)
    return document


def _unused_name() -> Path:
    names = itertools.chain(["compare"], (f"compare-{number}" for number in itertools.count(2)))
    return next(path for name in names if not (path := Path(f"{name}.png")).exists())
