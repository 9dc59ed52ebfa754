"""A comparison of two sweeps in sentences and a table."""

from sweeper.base.units import format_duration
from sweeper.config.goal import format_metric
from sweeper.config.knobs import format_knobs
from sweeper.report.timing import format_speedup
from sweeper.report.versus.document import CompareDocument, Side

HEADINGS = ("Sweep", "Trial", "Score", "Epoch", "Knobs that differ")


def sides(document: CompareDocument) -> dict[str, Side]:
    """The two sweeps by their letters."""
    return {"A": document["a"], "B": document["b"]}


def pick_lines(document: CompareDocument) -> list[str]:
    """Each sweep with its pick."""
    lines = []
    for letter, side in sides(document).items():
        pick = "it has no pick"
        if side["epoch_time_s"]:
            score = side["measured_metric"]
            stated = "" if score is None else f"{side['metric_name']} {format_metric(score)}, "
            time = format_duration(side["epoch_time_s"])
            pick = f"picks trial {side['recommended']}, {stated}{time} an epoch"
        state = "" if side["state"] == "finished" else f" ({side['state']})"
        lines.append(f"{letter} is {side['sweep']}{state}: {pick}.")
    return lines


def verdict(document: CompareDocument) -> str | None:
    """How B's pick stands to A's, as far as they compare."""
    gain, speedup, parts = document["metric_difference"], document["speedup"], []
    if speedup:
        parts.append(f"is {format_speedup(speedup)}")
    if gain is not None:
        amount = format_metric(abs(gain))
        way = "higher" if gain > 0 else "lower"
        parts.append(f"scores {amount} {way}" if float(amount) else "scores the same")
    return f"Against A's pick, B's {' and '.join(parts)}." if parts else None


def warning(document: CompareDocument) -> str | None:
    """Which figures do not compare, in a few words."""
    fits = {"scores": document["scores_compare"], "times": document["times_compare"]}
    unfit = " and ".join(figure for figure, compares in fits.items() if not compares)
    return f"The {unfit} do not compare" if unfit else None


def difference_lines(document: CompareDocument) -> list[str]:
    """Where the two sweeps do not compare, or that they do."""
    lines = []
    for found in document["differences"]:
        effect = f"{' and '.join(found['affects'])} do not compare" if found["affects"] else ""
        both = f"A has {found['a']}; B has {found['b']}"
        if found["a"] == found["b"]:
            both = f"both have {found['a']}, but with other contents"
        lines.append(
            f"The {found['what']} differs, so {effect or 'scores differ by chance'}: {both}."
        )
    return lines or ["Both have the same data, split, metric, fidelity and hardware."]


def front_rows(document: CompareDocument) -> list[tuple[str, ...]]:
    """Both fronts, each with its fastest trial first."""
    trials = [trial for side in sides(document).values() for trial in side["front"]]
    varied = {
        name
        for trial in trials
        for name, value in trial["knobs"].items()
        if any(other["knobs"].get(name, value) != value for other in trials)
    }
    return [
        (
            letter,
            f"{trial['number']}{' pick' if trial['number'] == side['recommended'] else ''}",
            "" if trial["metric"] is None else format_metric(trial["metric"]),
            ("~" if trial["epoch_time_estimated"] else "") + format_duration(trial["epoch_time_s"]),
            format_knobs(trial["knobs"], [name for name in trial["knobs"] if name in varied]),
        )
        for letter, side in sides(document).items()
        for trial in side["front"]
    ]


def legend(document: CompareDocument) -> str | None:
    """What the table's figures are, where that is not plain."""
    both, notes = sides(document).values(), []
    stated = [(it["metric"], it["measured_metric"]) for it in both]
    if any(format_metric(one or 0) != format_metric(other or 0) for one, other in stated):
        notes.append("Scores are as measured; `sweeper show` corrects a pick's for luck.")
    if any(trial["epoch_time_estimated"] for side in both for trial in side["front"]):
        notes.append("~ marks an estimate.")
    return " ".join(notes) or None
