"""The diagnosis of a watched program, in sentences and table rows."""

import signal

from sweeper.base.text import counted
from sweeper.base.units import format_bytes, format_duration
from sweeper.tools.watch.advice import lesser_causes
from sweeper.tools.watch.use import JobUse, RamUse, Watch, present_processes
from sweeper.tools.watch.verdict import LOADER_BOUND, grows_in_workers, is_leaking, job_bottleneck

_MOST_ROWS = 12
_LIMITS = {
    "machine": "the machine runs out",
    "container": "it reaches its container's limit",
    "max_ram": "it reaches --max-ram",
}


def verdict_lines(use: JobUse) -> list[str]:
    idle = use.gpu_idle_share
    also = "" if idle is None else f" The GPU is idle {idle:.0%} of the time."
    return [*_ram_causes(use).values(), _bottleneck(use) + also]


def causes(use: JobUse) -> dict[str, str]:
    """By kind, which is that of a task's diagnosis where it has the same."""
    found = _ram_causes(use)
    if (bottleneck := job_bottleneck(use)) in LOADER_BOUND:
        found[bottleneck] = _bottleneck(use)
    if any(gpu.has_others for gpu in use.gpus):
        found["gpu_shared"] = "Another program uses its GPU too."
    return found | lesser_causes(use)


def unknowns(use: JobUse) -> list[str]:
    lines = []
    if use.client:
        lines.append(f"CPU, disk and RAM: `{use.client}` has the work done outside its processes.")
    elif use.is_private:
        lines.append(
            "Disk use, and how much RAM is shared: it is another user's. Shared pages are counted "
            "in every process, so RAM is an upper bound. Run as that user to see more."
        )
    if use.gpu_idle_share is None and not use.has_unused_gpu:
        why = "the card does not report it" if use.gpus else "no NVIDIA GPU was found"
        lines.append(f"GPU use: {use.watch.gpu_problem or why}.")
    if not all(gpu.is_certain for gpu in use.gpus):
        lines.append(
            "Which GPU is its own: the driver lists none of its processes, as in a container. "
            "Every card that is in use is counted."
        )
    if any(gpu.has_others for gpu in use.gpus):
        lines.append("Its own share of the GPU: another program uses the card too.")
    if use.host and (use.host.ram is None or use.host.ram.growth_bytes_per_s is None):
        lines.append("Whether RAM grows: too little was seen after start-up. Raise --budget.")
    return lines


def use_lines(use: JobUse) -> list[str]:
    lines = []
    for gpu in use.gpus:
        idle = "use unknown" if gpu.idle_share is None else f"idle {gpu.idle_share:.0%} of the time"
        memory = f", {format_bytes(gpu.peak_bytes)} taken" if gpu.peak_bytes else ""
        lines.append(f"GPU   {gpu.name}: {idle}{memory}")
    if host := use.host:
        workers = f", {host.worker_cpu:.1f} of them by workers" * bool(host.workers)
        lines.append(
            f"CPU   {host.cpu:.1f} of {host.cores:g} cores busy{workers}; "
            f"it queued for {host.queued:.1f} more"
        )
        if host.read_bytes_per_s is not None and host.written_bytes_per_s is not None:
            read, written = map(format_bytes, (host.read_bytes_per_s, host.written_bytes_per_s))
            lines.append(f"Disk  reads {read}/s, writes {written}/s")
        if ram := host.ram:
            trend = _climb(ram) if ram.growth_bytes_per_s else "It is level."
            lines.append(
                f"RAM   {format_bytes(ram.held_bytes)}, and {format_bytes(ram.peak_bytes)} at its "
                f"peak, with room for {format_bytes(ram.room_bytes)} more."
                + f" {trend}"
                * (ram.growth_bytes_per_s is not None and not is_leaking(use))
            )
    return lines


def process_rows(use: JobUse) -> list[tuple[str, ...]]:
    """The first holds the headings."""
    processes = sorted(present_processes(use), key=lambda it: (it.is_worker, -(it.ram_bytes or 0)))
    rows: list[tuple[str, ...]] = [
        (
            str(it.pid),
            "loader worker" if it.is_worker else it.name,
            f"{it.busy_share:.0%}",
            "?" if it.ram_bytes is None else format_bytes(it.ram_bytes),
            _trend(it.growth_bytes_per_s),
        )
        for it in processes[:_MOST_ROWS]
    ]
    if rest := processes[_MOST_ROWS:]:
        size = format_bytes(sum(it.ram_bytes or 0 for it in rest))
        rows.append(("", f"{len(rest)} more", "", size, ""))
    return [("Process", "Name", "Busy", "RAM", "Growth"), *rows]


def ending(watch: Watch) -> str:
    if watch.ending != "ended":
        if not watch.was_started:
            return "It is still running."
        if client := next((it.client for it in watch.readings[-1:]), None):
            return f"`{client}` was stopped; check that what it started has stopped too."
        return "The command was stopped."
    if watch.exit_code is None:
        return "It ended."
    if watch.exit_code < 0:
        return f"It was ended by signal {-watch.exit_code} ({signal.strsignal(-watch.exit_code)})."
    return f"It ended with exit code {watch.exit_code}."


def watched_line(use: JobUse) -> str:
    watched, steady = map(format_duration, (use.watch.readings[-1].time_s, use.steady_s))
    return f"Watched for {watched}, of which {steady} was steady and counts. {ending(use.watch)}"


def _ram_causes(use: JobUse) -> dict[str, str]:
    found, host = dict[str, str](), use.host
    if use.watch.was_oom_killed:
        found["too_much_ram"] = "The kernel killed it for want of host RAM."
    if host and (ram := host.ram):
        if is_leaking(use):
            who = ", most of it in the loader's workers" * grows_in_workers(host)
            found["ram_leak"] = f"It leaks host RAM{who}. {_climb(ram)}"
        elif not ram.room_bytes:
            held = f"It holds {format_bytes(ram.held_bytes)} of host RAM, and has no more."
            found.setdefault("too_much_ram", held)
    return found


def _bottleneck(use: JobUse) -> str:
    found, host = job_bottleneck(use), use.host
    if found == "compute":
        return f"The bottleneck is the model{', on the CPU' * (not use.gpus)}."
    if found == "unknown" or host is None:
        return "The bottleneck cannot be told from what can be seen."
    workers, cores = (
        counted(host.workers, "worker"),
        f"{host.cores:g} core{'s' * (host.cores != 1)}",
    )
    both = " From outside, its loading cannot be told from its model." * (not use.gpus)
    return {
        "busy_cores": f"The bottleneck is the loader, saturating the CPU: {workers} on {cores}.",
        "idle_cores": f"The bottleneck is the loader, which has only {workers} for {cores}.",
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
