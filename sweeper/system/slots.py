"""Finds this machine's GPUs and cores, and shares them out as slots."""

import json
import os
import subprocess
from typing import Any

from sweeper.base.errors import BadInputError
from sweeper.base.text import counted
from sweeper.state.hardware import Gpu, Hardware
from sweeper.system.cores import cpu_name, slots_here, usable_cores
from sweeper.system.memory import available_bytes
from sweeper.system.nvml import InstalledGpu, installed_gpus
from sweeper.system.processes import module_command

_MOST_CPU_SLOTS = 4
_SAFE_RAM_SHARE = 0.8
_CHECK_TIMEOUT_S = 180
_TORCH_INDEX = "https://download.pytorch.org/whl"


def find_hardware(
    gpus: int | None = None, cpu_slots: int | None = None, most_ranks: int = 1
) -> Hardware:
    """Makes a slot for each visible GPU (at most `gpus`), or CPU slots if there is none."""
    cores = usable_cores()
    found = () if gpus == 0 else usable_gpus(gpus)
    refuse_cpu_slots_with_gpus(cpu_slots, bool(found))
    if cpu_slots and cpu_slots > len(cores):
        raise BadInputError(f"--cpu-slots {cpu_slots} is more than the {len(cores)} usable cores.")
    slots = len(found) or cpu_slots or usual_cpu_slots(len(cores), most_ranks)
    return Hardware(
        device="cuda" if found else "cpu",
        cpu_name=cpu_name(),
        gpus=found,
        slots=slots_here(found, slots),
    )


def usual_cpu_slots(cores: int, most_ranks: int) -> int:
    """How many slots a machine without a GPU gets, unless --cpu-slots is given."""
    return min(cores, max(_MOST_CPU_SLOTS, most_ranks))


def refuse_cpu_slots_with_gpus(cpu_slots: int | None, has_gpus: bool) -> None:
    """Refuses --cpu-slots where GPUs are to be used."""
    if cpu_slots and has_gpus:
        raise BadInputError("--cpu-slots is for sweeps without a GPU. Add --gpus 0.")


def refuse_too_many_ranks(ranks: int, hardware: Hardware, asked_as: str) -> None:
    """Refuses a job that no node has the slots for. Ray would let it wait for good."""
    most = max(len(node.slots) for node in hardware.by_name.values())
    if ranks <= most:
        return
    has = counted(most, "GPU" if hardware.gpus else "CPU slot")
    if hardware.nodes:
        problem = f"a trial runs on one node, and the largest has {has}"
    else:
        problem = f"there {'is' if most == 1 else 'are'} only {has} to use here"
    hint = "" if hardware.gpus else " Without a GPU, each rank needs a core of its own."
    raise BadInputError(f"{asked_as} cannot run: {problem}.{hint} Ask for at most {most}.")


def ram_share_bytes(slots: int) -> int:
    """The host RAM that each of `slots` trials can have at once without harm."""
    return int(_SAFE_RAM_SHARE * available_bytes() / slots)


def usable_gpus(wanted: int | None = None) -> tuple[Gpu, ...]:
    """The first `wanted` visible GPUs. One that torch cannot run on is an error, never skipped."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = None if visible is None else [name.strip() for name in visible.split(",")]
    is_hidden = names is not None and names[0].lower() in ("", "-1", "none", "nodevfiles")
    cards = [] if is_hidden else installed_gpus()
    if not cards:
        if wanted:
            raise BadInputError(f"--gpus {wanted} was asked for, but no NVIDIA GPU is visible.")
        return ()
    if names and names[0].isdigit() and int(names[0]) >= len(cards):
        raise BadInputError(
            f"CUDA_VISIBLE_DEVICES={visible} names no GPU: this machine has "
            f"{counted(len(cards), 'GPU')}, numbered from 0. To use the CPU, pass --gpus 0."
        )
    report = _ask_torch()
    devices = report["devices"][:wanted]
    if not devices:
        raise _cannot_use(cards[0], report["torch"], report["error"] or "it finds no device")
    if wanted and wanted > len(devices):
        raise BadInputError(f"--gpus {wanted} is more than the {len(devices)} visible.")
    gpus = []
    for index, device in enumerate(devices):
        card = next((card for card in cards if card.uuid.endswith(device["uuid"])), None)
        if device["error"]:
            raise _cannot_use(card or cards[0], report["torch"], device["error"])
        gpus.append(
            Gpu(
                visible_as=names[index] if names else str(index),
                uuid=card.uuid if card else f"MIG-{device['uuid']}",
                name=device["name"],
                memory_bytes=device["memory_bytes"],
                # A MIG instance matches no card, and the cards of such a machine are alike.
                compute_capability=(card or cards[0]).compute_capability,
                near_cores=card.near_cores if card else (),
            )
        )
    return tuple(gpus)


def _ask_torch() -> dict[str, Any]:
    command = module_command("sweeper.training.cuda_check")
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=_CHECK_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        raise BadInputError("CUDA does not start. Check `nvidia-smi`, or pass --gpus 0.") from None
    if done.returncode:
        lines = done.stderr.strip().splitlines() or [f"it exited with code {done.returncode}"]
        return {"torch": "", "devices": [], "error": lines[-1]}
    report: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
    return report


def _cannot_use(card: InstalledGpu, torch_version: str, error: str) -> BadInputError:
    cause = error.strip().splitlines()[0].rstrip(".")
    return BadInputError(
        f"torch {torch_version} cannot run on the {card.name}: {cause}.\n"
        f"{_remedy(card, cause)}\nTo use the CPU instead, pass --gpus 0."
    )


def _remedy(card: InstalledGpu, cause: str) -> str:
    if "out of memory" in cause or "busy or unavailable" in cause:
        return "Another program holds it. Free it, or leave it out of CUDA_VISIBLE_DEVICES."
    capability, driver = card.compute_capability or (7, 5), card.driver_cuda or (13, 0)
    if capability < (5, 0):
        return "No torch that sweeper supports runs on a card this old."
    advice = "Install a build that does:"
    if driver < (12, 0):
        advice = "Update the NVIDIA driver to 525 or newer, and install a build that fits:"
    # CUDA 13 builds need compute capability 7.5 and driver 580; Blackwell needs CUDA 12.8.
    build = "cu130"
    if capability < (7, 5) or driver < (13, 0):
        build = "cu128" if capability >= (10, 0) else "cu126"
    return (
        f"{advice}\n  pip install --force-reinstall torch torchvision "
        f"--index-url {_TORCH_INDEX}/{build}\n"
        f"or, in a clone:\n  make install TORCH_INDEX={_TORCH_INDEX}/{build}"
    )
