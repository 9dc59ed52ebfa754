"""The knobs of the training loop, which every task has."""

from sweeper.config.knobs import Knob, KnobValues
from sweeper.config.ranks import LR_POWERS, RANKS, ranks_of

LOOP_KNOBS = (
    Knob("batch_size", 32, "Samples in a step, on each GPU", minimum=1, cost="grows"),
    Knob("lr", 1e-3, "Peak learning rate", minimum=1e-12, cost="none"),
    Knob("optimizer", "adamw", "AdamW, or SGD with momentum", choices=("adamw", "sgd")),
    Knob("amp", False, "Mixed precision"),
    Knob("channels_last", False, "The memory layout that tensor cores prefer"),
    Knob("cudnn_benchmark", False, "Time cuDNN's kernels for each new shape", formerly=False),
    Knob("compile", False, "torch.compile the model"),
    RANKS,
    Knob("lr_scaling", "none", "How lr grows with the GPUs", choices=(*LR_POWERS,), cost="none"),
    Knob("workers", 0, "Loader processes", minimum=0, maximum=512, speed_only=True, cost="grows"),
    Knob("prefetch_factor", 2, "Batches ready a worker", minimum=1, speed_only=True, cost="grows"),
    Knob("persistent_workers", True, "Keep workers between epochs", speed_only=True),
    Knob("pin_memory", True, "Page-locked batches, for faster copies to a GPU", speed_only=True),
    Knob("cache", False, "Decode and resize once, into mapped files", speed_only=True),
    Knob(
        "cache_format",
        "raw",
        "Exact pixels, or a tenth of the room",
        choices=("raw", "jpeg"),
        formerly="raw",
    ),
)


def stores_jpeg(knobs: KnobValues) -> bool:
    """Whether frames go through JPEG. They do with `cache` off too, which must change no pixel."""
    return knobs.get("cache_format") == "jpeg"


def canonicalise_loop_knobs(
    knobs: KnobValues, device: str, has_amp: bool, has_media: bool
) -> KnobValues:
    """Give the loop's knobs that have no effect here one fixed value."""
    idle = [] if knobs["workers"] else ["prefetch_factor", "persistent_workers"]
    idle += [] if device == "cuda" else ["pin_memory", "cudnn_benchmark"]
    idle += [] if ranks_of(knobs) > 1 else ["lr_scaling"]
    idle += [] if has_amp else ["amp"]
    idle += [] if has_media else ["cache", "cache_format"]
    return knobs | {knob.name: knob.default for knob in LOOP_KNOBS if knob.name in idle}
