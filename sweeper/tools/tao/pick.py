"""Which of a pick's knobs go into a spec."""

from collections.abc import Mapping
from dataclasses import dataclass

from sweeper.config.knobs import KnobValue, KnobValues, format_value
from sweeper.tao import backbones
from sweeper.tao.equivalent_config import has_workers, our_knobs
from sweeper.tao.networks import SIZES
from sweeper.tao.spec import Spec
from sweeper.tools.tao.apply import settable_knobs

_ALL_CORES = 2**16  # a spec without a count takes what its machine has


@dataclass(frozen=True)
class Carried:
    knobs: KnobValues
    no_setting: KnobValues
    notes: list[str]


def carried_over(
    spec: Spec, pick: KnobValues, defaults: Mapping[str, KnobValue], with_lr: bool
) -> Carried:
    """From a sweep of another model than TAO's. `defaults` are its task's."""
    like, settable = our_knobs(spec), settable_knobs(spec)
    # What only stood in for the spec's own value, such as a rounded size, is no change.
    knobs = {name: it for name, it in pick.items() if it != like.get(name)}
    sizes = {name: pick[name] for name in SIZES if name in pick}
    if knobs.keys() & sizes.keys():
        knobs |= sizes
    if pick.get("amp"):
        knobs["amp"] = True  # its flag is still needed
    if pick.get("sample_strategy") == "random_interval":
        knobs.pop("sample_rate", None)
    no_setting = {
        name: knobs.pop(name)
        for name in list(knobs)
        if name not in settable or (name == "workers" and not has_workers(spec))
    }
    if "backbone" in knobs:
        name = backbones.our_name(str(knobs["backbone"]))
        if name not in backbones.offered(spec.network):
            no_setting["backbone"] = knobs.pop("backbone")
    if spec.knobs["backbone"] == "i3d" and "backbone" not in knobs and "input_type" in knobs:
        knobs["backbone"] = like["backbone"]  # what was measured; i3d has no 2d form
    notes = []
    if not with_lr and knobs.get("lr", spec.knobs.get("lr")) != spec.knobs.get("lr"):
        notes.append(
            f"lr={format_value(knobs.pop('lr'))} is not carried over, as it was tuned on another "
            "model than TAO's. --with-lr writes it."
        )
    if "workers" in knobs and int(knobs["workers"]) < int(like.get("workers", _ALL_CORES)):
        notes.append(
            f"workers={knobs['workers']} suited our loader and the sweep's cores. Where TAO has "
            "more cores, give it more with --set workers=N."
        )
    listed = {
        name: it for name, it in no_setting.items() if name in like or it != defaults.get(name)
    }
    listed.pop("persistent_workers" if pick.get("workers") == 0 else "", None)
    return Carried(knobs, listed, notes)
