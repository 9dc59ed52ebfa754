"""The diagnosis of a watched program, in sentences, table rows and plain data."""

import signal
from dataclasses import asdict
from typing import Any

from sweeper.core.text import counted
from sweeper.core.units import format_bytes, format_duration
from sweeper.diagnosis.job_use import HostUse, JobUse, ProcessUse, RamUse, Watch
from sweeper.diagnosis.job_verdict import is_crowded, job_bottleneck, job_verdict

_MOST_ROWS = 12
_MANY_SETS, _SHORT_LIFE_S = 3, 10.0
_LIMITS = {
    "machine": "the machine runs out",
    "container": "it reaches its container's limit",
    "max_ram": "it reaches --max-ram",
}
_LESS_RAM = "Use fewer loader workers, a lower prefetch_factor or a smaller batch."
_TRAINER_LEAK = (
    "Look for what is kept from every step: a loss or output stored without .item() or .detach(), "
    "a metric that is never reset, figures left open, a cache with no bound."
)
_WORKER_LEAK = (
    "Workers copy every Python object that they read. Keep the data set's lists in NumPy arrays, "
    "and cache nothing in __getitem__. Workers that are not persistent give it back each epoch."
)
_ADVICE = {
    "loader_cpu": (
        "Make a sample cheaper: resize the files once (`sweeper prepare`), cache decoded frames, "
        "or augment on the GPU.",
        "More workers, a larger batch and more or faster GPUs will not help; more cores will.",
    ),
    "few_workers": (
        "Raise the number of loader workers, up to one a core.",
        "Or make a sample cheaper: resize the files once (`sweeper prepare`).",
    ),
    "storage": (
        "Copy the data to a local SSD, or shrink it until it fits in RAM (`sweeper prepare`).",
        "On network storage, more workers hide the wait for each file.",
    ),
    "main_process": (
        "If it loads its own data, give its loader workers (num_workers in PyTorch).",
        "Otherwise try a larger batch, and less logging and fewer .item() calls in each step.",
    ),
    "compute": (
        "Try mixed precision, a smaller input or a smaller model. A faster loader will not help.",
    ),
    "waiting": (
        "See where it waits: `py-spy dump --pid PID`. Common causes are a download, a network or "
        "FUSE mount, a rank that waits for another, and a deadlocked loader.",
    ),
    "unknown": (),
}


def verdict_lines(use: JobUse) -> list[str]:
    lines, verdict = [], job_verdict(use)
    if use.watch.was_oom_killed:
        lines.append("The kernel killed it for want of host RAM.")
    if use.host and (ram := use.host.ram):
        if verdict == "leak":
            who = ", most of it in the loader's workers" * _grows_in_workers(use.host)
            lines.append(f"It leaks host RAM{who}. {_climb(ram)}")
        elif not ram.room_bytes:
            lines.append(f"It holds {format_bytes(ram.held_bytes)} of host RAM, and has no more.")
    idle = (
        ""
        if use.gpu_idle_share is None
        else f" The GPU is idle {use.gpu_idle_share:.0%} of the time."
    )
    return [*lines, _bottleneck(use) + idle]


def advice(use: JobUse) -> list[str]:
    lines, verdict, host = [], job_verdict(use), use.host
    if verdict == "leak" and host:
        lines.append(_WORKER_LEAK if _grows_in_workers(host) else _TRAINER_LEAK)
        lines.append("A program that is still reading its data into RAM looks the same.")
    if verdict == "out_of_ram":
        lines.append(_LESS_RAM)
    lines += _ADVICE[job_bottleneck(use)]
    if host and (life_s := _short_worker_life_s(use, host)):
        lines.append(
            f"Its workers last only {format_duration(life_s)}. persistent_workers=True saves "
            "starting them for every epoch."
        )
    if use.client in ("docker", "docker-compose", "podman", "nerdctl"):
        engine = use.client.removesuffix("-compose")
        lines.append(
            "Start the container yourself, then watch its first process: "
            f"sweeper diagnose --pid $({engine} inspect -f '{{{{.State.Pid}}}}' CONTAINER)"
        )
    elif use.client:
        lines.append("Run `sweeper diagnose` on the machine that does the work.")
    if host and is_crowded(host):
        lines.append(f"Other programs take {host.others_cpu:.1f} of its cores. Run it alone.")
    if host and use.has_unused_gpu:
        lines.append(
            "It has not used this machine's GPU. If it is past start-up, check its device."
        )
    return lines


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
                * (ram.growth_bytes_per_s is not None and job_verdict(use) != "leak")
            )
    return lines


def process_rows(use: JobUse) -> list[tuple[str, ...]]:
    """The first holds the headings."""
    processes = sorted(_present(use), key=lambda it: (it.is_worker, -(it.ram_bytes or 0)))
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


def job_document(use: JobUse) -> dict[str, Any]:
    """What is unknown is null."""
    host, watch = use.host, use.watch
    ram = host.ram if host else None
    return {
        "subject": watch.subject,
        "verdict": job_verdict(use),
        "bottleneck": job_bottleneck(use),
        "summary": " ".join(verdict_lines(use)),
        "advice": advice(use),
        "unknown": unknowns(use),
        "watched_s": watch.readings[-1].time_s,
        "steady_s": use.steady_s,
        "ending": watch.ending,
        "exit_code": watch.exit_code,
        "gpu_idle_share": use.gpu_idle_share,
        "gpus": [asdict(gpu) for gpu in use.gpus],
        "cpu": host
        and {
            "cores": host.cores,
            "busy_cores": host.cpu,
            "worker_cores": host.worker_cpu,
            "queued_cores": host.queued,
            "others_cores": host.others_cpu,
            "workers": host.workers,
        },
        "read_bytes_per_s": host and host.read_bytes_per_s,
        "written_bytes_per_s": host and host.written_bytes_per_s,
        "ram": ram and asdict(ram) | {"runs_out_in_s": ram.runs_out_in_s},
        "processes": [
            {
                "pid": it.pid,
                "name": it.name,
                "is_worker": it.is_worker,
                "busy_share": it.busy_share,
                "ram_bytes": it.ram_bytes,
                "growth_bytes_per_s": it.growth_bytes_per_s,
            }
            for it in _present(use)
        ],
    }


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
        "loader_cpu": f"The bottleneck is the loader, saturating the CPU: {workers} on {cores}.",
        "few_workers": f"The bottleneck is the loader, which has only {workers} for {cores}.",
        "storage": "The bottleneck is storage: loading spends its time waiting for files.",
        "main_process": f"The bottleneck is the CPU work of the training process itself.{both}",
        "waiting": "It is mostly waiting, and not for the CPU or a local disk.",
    }[found]


def _present(use: JobUse) -> list[ProcessUse]:
    """The trainers that were there for long, and the latest set of workers."""
    if use.host is None:
        return []
    measured = [it for it in use.host.processes if it.ram_bytes is not None]
    known = {it.pid for it in measured if it.is_worker}
    sets = [
        {it.pid for it in reading.processes} & known
        for reading in reversed(use.watch.readings)
        if reading.held_bytes is not None
    ]
    workers = max(sets, key=len, default=set())
    return [
        it
        for it in measured
        if it.pid in workers or (not it.is_worker and it.seen_s >= use.steady_s / 10)
    ]


def _short_worker_life_s(use: JobUse, host: HostUse) -> float | None:
    lives_s = [it.seen_s for it in host.processes if it.is_worker]
    if len(lives_s) < _MANY_SETS * max(1, host.workers) or job_bottleneck(use) == "compute":
        return None
    return max(lives_s) if max(lives_s) < _SHORT_LIFE_S else None


def _grows_in_workers(host: HostUse) -> bool:
    own = sum(it.growth_bytes_per_s or 0 for it in host.processes if not it.is_worker)
    whole = (host.ram and host.ram.growth_bytes_per_s) or 0
    return any(it.is_worker for it in host.processes) and own < whole / 2


def _climb(ram: RamUse) -> str:
    return (
        f"It grows by {_trend(ram.growth_bytes_per_s)}; at that rate {_LIMITS[ram.limit]} "
        f"in {format_duration(ram.runs_out_in_s or 0)}."
    )


def _trend(bytes_per_s: float | None) -> str:
    if bytes_per_s is None:
        return "?"
    return f"{format_bytes(60 * bytes_per_s)} a minute" if bytes_per_s else "level"
