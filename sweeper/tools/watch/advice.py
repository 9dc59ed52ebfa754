"""What to try on a watched program."""

from sweeper.base.units import format_duration
from sweeper.tools.watch import verdict
from sweeper.tools.watch.use import HostUse, ProgramUse

_MANY_SETS, _SHORT_LIFE_S = 3, 10.0  # of workers, which each epoch starts anew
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
    "busy_cores": (
        "Make a sample cheaper: resize the files once (`sweeper prepare`), cache decoded frames, "
        "or augment on the GPU.",
        "More workers, a larger batch and more or faster GPUs will not help; more cores will.",
    ),
    "idle_cores": (
        "Raise the number of loader workers, up to one a core.",
        "Or make a sample cheaper: resize the files once (`sweeper prepare`).",
    ),
    "no_workers": (
        "Give the loader workers (num_workers in PyTorch), up to one a core.",
        "Or make a sample cheaper, beginning with the slowest line.",
    ),
    "waiting_workers": (
        "Remove the wait in the slowest line, or hide it with more workers than there are cores.",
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
# What is left to say once the loader's lines have been seen.
_ADVICE_FROM_INSIDE = _ADVICE | {
    "busy_cores": (
        "Make a sample cheaper, beginning with the slowest line.",
        *_ADVICE["busy_cores"][1:],
    ),
    "idle_cores": (_ADVICE["idle_cores"][0], _ADVICE["no_workers"][1]),
    "main_process": ("Try a larger batch, and less logging and fewer .item() calls in each step.",),
    "compute": ("Try mixed precision, a smaller input or a smaller model.",),
}


def advice(use: ProgramUse) -> list[str]:
    """What to try, with what would end a run before what only slows it."""
    lines = []
    if use.host and verdict.is_leaking(use):
        lines.append(_WORKER_LEAK if verdict.grows_in_workers(use.host) else _TRAINER_LEAK)
        lines.append("A program that is still reading its data into RAM looks the same.")
    elif verdict.is_out_of_ram(use):
        lines.append(_LESS_RAM)
    lines += (_ADVICE_FROM_INSIDE if use.inside else _ADVICE)[verdict.program_bottleneck(use)]
    if use.client in ("docker", "docker-compose", "podman", "nerdctl"):
        engine = use.client.removesuffix("-compose")
        lines.append(
            "Start the container yourself, then watch its first process: "
            f"sweeper diagnose --pid $({engine} inspect -f '{{{{.State.Pid}}}}' CONTAINER)"
        )
    elif use.client:
        lines.append("Run `sweeper diagnose` on the machine that does the work.")
    return [*lines, *lesser_causes(use).values()]


def lesser_causes(use: ProgramUse) -> dict[str, str]:
    """The causes beside the bottleneck, keyed by kind, each with what to do about it."""
    if (host := use.host) is None:
        return {}
    found = {}
    if life_s := _short_worker_life_s(use, host):
        found["short_lived_workers"] = (
            f"Its workers last only {format_duration(life_s)}. persistent_workers=True saves "
            "starting them for every epoch."
        )
    if verdict.is_crowded(host):
        taken = f"{host.others_cpu:.1f}"
        rough = ", so all times here are rough" if use.inside else ""
        found["cpu_shared"] = f"Other programs take {taken} of its cores{rough}. Run it alone."
    if use.has_unused_gpu:
        found["gpu_unused"] = (
            "It has not used this machine's GPU. If it is past start-up, check its device."
        )
    return found


def _short_worker_life_s(use: ProgramUse, host: HostUse) -> float | None:
    lives_s = [it.seen_s for it in host.processes if it.is_worker]
    are_restarted = len(lives_s) >= _MANY_SETS * max(1, host.workers)
    if not are_restarted or verdict.program_bottleneck(use) == "compute":
        return None
    return max(lives_s) if max(lives_s) < _SHORT_LIFE_S else None
