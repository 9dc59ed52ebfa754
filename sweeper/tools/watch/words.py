"""The diagnosis of a watched program, in sentences and table rows."""

import signal

from sweeper.base.text import counted
from sweeper.base.units import format_bytes, format_duration
from sweeper.tools.watch import inside_words, verdict
from sweeper.tools.watch.advice import lesser_causes
from sweeper.tools.watch.use import ProgramUse, RamUse, Recording, present_processes

_MOST_ROWS = 12
_LIMITS = {
    "machine": "the machine runs out",
    "container": "it reaches its container's limit",
    "max_ram": "it reaches --max-ram",
}


def verdict_lines(use: ProgramUse) -> list[str]:
    """The answer: any trouble with RAM, then the bottleneck."""
    idle = use.gpu_idle_share
    also = "" if idle is None else f" The GPU is idle {idle:.0%} of the time."
    times = inside_words.time_lines(use.inside) if use.inside else []
    return [*_ram_causes(use).values(), _bottleneck(use) + also, *times]


def causes(use: ProgramUse) -> dict[str, str]:
    """A sentence for each cause, keyed by kind. A task's diagnosis has some of the same kinds."""
    found = _ram_causes(use)
    if (bottleneck := verdict.program_bottleneck(use)) in verdict.LOADER_BOUND:
        found[bottleneck] = _bottleneck(use)
    if use.inside:
        found |= inside_words.causes(use.inside)
    if use.shares_gpu:
        found["gpu_shared"] = "Another program uses its GPU too."
    return found | lesser_causes(use)


def unknowns(use: ProgramUse) -> list[str]:
    """What could not be seen, and why."""
    lines = []
    if use.obstacle:
        lines.append(
            f"Its epoch time and its loader's slow lines, because {use.obstacle}. It was watched "
            "from outside only."
        )
    if use.inside and use.inside.no_floor:
        lines.append(f"The epoch time without loading, because {use.inside.no_floor}.")
    if not use.steady_s:
        return [*lines, "Its use of GPU, CPU, disk and RAM: it trained too briefly."]
    if use.client:
        lines.append(f"CPU, disk and RAM: `{use.client}` has the work done outside its processes.")
    elif use.is_private:
        lines.append(
            "Disk use, and how much RAM is shared: it is another user's. Shared pages are counted "
            "in every process, so RAM is an upper bound. Run as that user to see more."
        )
    if use.gpu_idle_share is None and not use.has_unused_gpu:
        why = "the card does not report it" if use.gpus else "no NVIDIA GPU was found"
        lines.append(f"GPU use: {use.recording.gpu_problem or why}.")
    if not all(gpu.is_certain for gpu in use.gpus):
        lines.append(
            "Which GPU is its own: the driver lists none of its processes, as in a container. "
            "Every card that is in use is counted."
        )
    if use.shares_gpu:
        lines.append("Its own share of the GPU: another program uses the card too.")
    if use.host and (use.ram is None or use.ram.growth_bytes_per_s is None):
        lines.append("Whether RAM grows: too little was seen after start-up. Raise --budget.")
    return lines


def use_lines(use: ProgramUse) -> list[str]:
    """A line each for what the program used of GPU, CPU, disk and RAM."""
    lines = []
    for gpu in use.gpus:
        idle = "use unknown" if gpu.idle_share is None else f"idle {gpu.idle_share:.0%} of the time"
        memory = f", {format_bytes(gpu.peak_bytes)} taken" if gpu.peak_bytes else ""
        lines.append(f"GPU   {gpu.name}: {idle}{memory}")
    if host := use.host:
        workers = f", {host.worker_cpu:.1f} of them by workers" if host.workers else ""
        lines.append(
            f"CPU   {host.cpu:.1f} of {host.cores:g} cores busy{workers}; "
            f"it queued for {host.queued:.1f} more"
        )
        if host.read_bytes_per_s is not None and host.written_bytes_per_s is not None:
            read, written = map(format_bytes, (host.read_bytes_per_s, host.written_bytes_per_s))
            lines.append(f"Disk  reads {read}/s, writes {written}/s")
    if ram := use.ram:
        trend = ""  # a leak is told in the verdict
        if ram.growth_bytes_per_s is not None and not verdict.is_leaking(use):
            trend = f" {_climb(ram)}" if ram.growth_bytes_per_s else " It is level."
        lines.append(
            f"RAM   {format_bytes(ram.held_bytes)}, and {format_bytes(ram.peak_bytes)} at its "
            f"peak, with room for {format_bytes(ram.room_bytes)} more.{trend}"
        )
    return lines


def process_rows(use: ProgramUse) -> list[tuple[str, ...]]:
    """The table of processes, headings first, then trainers and workers by their RAM."""
    processes = sorted(present_processes(use), key=lambda it: (it.is_worker, -(it.ram_bytes or 0)))
    rows: list[tuple[str, ...]] = [("Process", "Name", "Busy", "RAM", "Growth")]
    for process in processes[:_MOST_ROWS]:
        name = "loader worker" if process.is_worker else process.name
        size = "?" if process.ram_bytes is None else format_bytes(process.ram_bytes)
        trend = _trend(process.growth_bytes_per_s)
        rows.append((str(process.pid), name, f"{process.busy_share:.0%}", size, trend))
    if rest := processes[_MOST_ROWS:]:
        size = format_bytes(sum(it.ram_bytes or 0 for it in rest))
        rows.append(("", f"{len(rest)} more", "", size, ""))
    return rows


def ending(recording: Recording) -> str:
    """Says what has become of the program."""
    if recording.ending != "ended":
        if not recording.was_started:
            return "It is still running."
        if client := next((it.client for it in recording.snapshots[-1:]), None):
            return f"`{client}` was stopped; check that what it started has stopped too."
        return "The command was stopped."
    if (code := recording.exit_code) is None:
        return "It ended."
    if code < 0:
        return f"It was ended by signal {-code} ({signal.strsignal(-code)})."
    return f"It ended with exit code {code}."


def watched_line(use: ProgramUse) -> str:
    """Says for how long the program was watched, and how that ended."""
    watched, steady = map(format_duration, (use.recording.snapshots[-1].time_s, use.steady_s))
    end = ending(use.recording)
    if not use.steady_s:
        return f"Watched for {watched}. {end}"
    return f"Watched for {watched}, of which {steady} was steady and counts. {end}"


def _ram_causes(use: ProgramUse) -> dict[str, str]:
    found, host = dict[str, str](), use.host
    if use.recording.was_oom_killed:
        found["too_much_ram"] = "The kernel killed it for want of host RAM."
    if host and (ram := host.ram):
        if verdict.is_leaking(use):
            who = ", most of it in the loader's workers" if verdict.grows_in_workers(host) else ""
            found["ram_leak"] = f"It leaks host RAM{who}. {_climb(ram)}"
        elif not ram.room_bytes:
            held = f"It holds {format_bytes(ram.held_bytes)} of host RAM, and has no more."
            found.setdefault("too_much_ram", held)
    return found


def _bottleneck(use: ProgramUse) -> str:
    found, host = verdict.program_bottleneck(use), use.host
    if found == "compute":
        return f"The bottleneck is the model{'' if use.gpus else ', on the CPU'}."
    if found == "no_workers":
        return "The bottleneck is the loader, which has no workers."
    if use.inside and found in verdict.LOADER_BOUND and host is None:
        return "The bottleneck is the loader."
    if found == "unknown" or host is None:
        return "The bottleneck cannot be told from what can be seen."
    workers = counted(use.inside.training.workers if use.inside else host.workers, "worker")
    cores = "1 core" if host.cores == 1 else f"{host.cores:g} cores"
    both = (
        ""
        if use.gpus or use.inside
        else " From outside, its loading cannot be told from its model."
    )
    return {
        "busy_cores": f"The bottleneck is the loader, saturating the CPU: {workers} on {cores}.",
        "idle_cores": f"The bottleneck is the loader, which has only {workers} for {cores}.",
        "waiting_workers": f"The bottleneck is the loader, with {workers} mostly waiting.",
        "storage": "The bottleneck is storage: loading spends its time waiting for files.",
        "main_process": f"The bottleneck is the CPU work of the training process itself.{both}",
        "waiting": "It is mostly waiting, and not for the CPU or a local disk.",
    }[found]


def _climb(ram: RamUse) -> str:
    return (
        f"It grows by {_trend(ram.growth_bytes_per_s)}; at that rate {_LIMITS[ram.limit]} "
        f"in {format_duration(ram.runs_out_in_s or 0)}."
    )


def _trend(bytes_per_s: float | None) -> str:
    if bytes_per_s is None:
        return "?"
    return f"{format_bytes(60 * bytes_per_s)} a minute" if bytes_per_s else "level"
