"""What a sweep says of settings that its weights or its hardware cannot honour."""

from sweeper.base.units import format_bytes
from sweeper.config.knobs import KnobValues
from sweeper.config.options import Limits
from sweeper.config.space import Space
from sweeper.config.spec import NO_AMP_NOTICE
from sweeper.state.hardware import Hardware
from sweeper.workload.card import weakest_card
from sweeper.workload.observer import Observer
from sweeper.workload.runner import Runner
from sweeper.workload.weights import Weights


def weights_notes(weights: Weights, left_out: set[str]) -> list[str]:
    notes = []
    for name in sorted(weights.missing):
        fate = "starts from scratch and is recorded as pretrained=false"
        fate = "is left out of the search" if name in left_out else fate
        notes.append(
            f"No pretrained weights for {name}: {weights.origins[name].missing_because}. "
            f"It {fate} (--weights {name}=FILE gives it some)."
        )
    return notes


def amp_notes(runner: Runner, space: Space, baseline: KnobValues, hardware: Hardware) -> list[str]:
    amp = space.domains.get("amp")
    wants_amp = amp is not None and (baseline["amp"] or True in amp)
    is_turned_off = (
        wants_amp and not runner.canonicalise(baseline | {"amp": True}, hardware.device)["amp"]
    )
    return [NO_AMP_NOTICE] if is_turned_off else []


def compile_notes(
    runner: Runner, space: Space, baseline: KnobValues, hardware: Hardware
) -> list[str]:
    card = weakest_card(hardware)
    if runner.command or card is None or card.can_compile:
        return []
    if not baseline["compile"] and True not in space.domains["compile"]:
        return []
    return [
        f"Trials with compile=true will fail on the {card.name}: torch.compile needs compute "
        "capability 7.0."
    ]


def warn_of_limits(limits: Limits, hardware: Hardware, share: int, observer: Observer) -> None:
    if limits.max_vram_bytes and not hardware.gpus:
        observer.note("--max-vram has no effect: this sweep uses no GPU.")
    if limits.max_ram_bytes and limits.max_ram_bytes > share:
        observer.note(
            f"--max-ram is above a slot's share of free RAM ({format_bytes(share)}). A trial over "
            "its share is stopped if the machine runs short."
        )
