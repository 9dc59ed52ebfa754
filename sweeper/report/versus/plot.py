"""Two sweeps' fronts in one picture."""

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator

from sweeper.base.text import printable
from sweeper.base.units import format_duration
from sweeper.report.plots.pareto import FAILED_COLOUR, FRONT_COLOUR
from sweeper.report.plots.png import png_of
from sweeper.report.versus.document import CompareDocument
from sweeper.report.versus.words import sides, warning

_STYLES = {"A": (FRONT_COLOUR, "o", "-", 9), "B": (FAILED_COLOUR, "s", "--", -16)}


def draw_fronts(document: CompareDocument) -> bytes:
    """Both fronts as PNG, with the picks ringed. The title says what does not compare."""
    figure = Figure(figsize=(9, 5.5), dpi=120, layout="constrained")
    axes, both = figure.subplots(), sides(document)
    for letter, side in both.items():
        colour, marker, dashes, offset = _STYLES[letter]
        times_s = [trial["epoch_time_s"] for trial in side["front"]]
        scores = [trial["metric"] or 0 for trial in side["front"]]
        label = f"{letter}: {printable(side['sweep'])}".replace("$", r"\$")
        axes.step(times_s, scores, marker + dashes, where="post", color=colour, label=label)
        for trial, place in zip(side["front"], zip(times_s, scores, strict=True), strict=True):
            name = f"{letter}{trial['number']}"
            if trial["number"] == side["recommended"]:
                axes.plot(*place, marker, markersize=15, mfc="none", mec=colour, mew=2)
                name += " (pick)"
            axes.annotate(name, place, (10, offset), textcoords="offset points", color=colour)
    axes.set_xscale("log")
    axes.margins(0.12)
    low_s, high_s = axes.get_xlim()
    steps = (1, 2, 5) if high_s > 8 * low_s else (1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 8)
    axes.xaxis.set_major_locator(LogLocator(subs=steps))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda time_s, _: format_duration(time_s)))
    axes.minorticks_off()
    title = "Both fronts"
    if unfit := warning(document):
        causes = ", ".join(found["what"] for found in document["differences"] if found["affects"])
        title = f"{unfit}: other {causes}"
    axes.set_title(title)
    axes.set_xlabel("Epoch time, log scale")
    metrics = dict.fromkeys(side["metric_name"] for side in both.values())
    axes.set_ylabel(printable(" or ".join(metrics)), parse_math=False)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", frameon=False)
    return png_of(figure)
