"""`tao apply --from`: reads a sweep's pick, and decides which of its knobs go into a spec."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from sweeper.base.errors import BadInputError, SweeperError
from sweeper.base.yaml_tree import read_yaml
from sweeper.config.knobs import KnobValue, KnobValues, format_value
from sweeper.config.sweep_file import parse_values
from sweeper.state.front import default_pick
from sweeper.tao import backbones
from sweeper.tao.apply import settable_knobs
from sweeper.tao.equivalent_config import OUR_3D, equivalent_knobs, has_workers
from sweeper.tao.networks import SIZES
from sweeper.tao.spec import Spec
from sweeper.training.registry import absolute_reference, load_task

_ALL_CORES = 2**16  # a spec without a count takes what its machine has
_TAO_INPUT_TYPES = {"2d": "2d", "3d": "3d", OUR_3D: "3d"}

# A pick's task (None for a command), whether that command is TAO, and its knobs.
_Pick = tuple[str | None, bool, KnobValues]


@dataclass(frozen=True)
class Carried:
    """A pick's knobs to write, those that TAO has no setting for, and what to tell the user."""

    knobs: KnobValues
    no_setting: KnobValues
    notes: list[str]


def carried_over(
    spec: Spec, pick: KnobValues, defaults: Mapping[str, KnobValue], with_lr: bool
) -> Carried:
    """What holds for TAO of a pick made on another model. `defaults` are that model's task's."""
    equivalent, settable = equivalent_knobs(spec), settable_knobs(spec)
    # What only stood in for the spec's own value, such as a rounded size, is no change.
    knobs = {name: it for name, it in pick.items() if it != equivalent.get(name)}
    sizes = {name: pick[name] for name in SIZES if name in pick}
    if knobs.keys() & sizes.keys():
        knobs |= sizes
    if pick.get("amp"):
        knobs["amp"] = True  # its flag is still needed
    if pick.get("sample_strategy") == "random_interval":
        knobs.pop("sample_rate", None)
    else:
        knobs.pop("skip_tail", None)
    no_setting = {
        name: knobs.pop(name)
        for name in list(knobs)
        if name not in settable or (name == "workers" and not has_workers(spec))
    }
    if "backbone" in knobs:
        name = backbones.our_name(str(knobs["backbone"]))
        if name not in backbones.offered(spec.network):
            no_setting["backbone"] = knobs.pop("backbone")
    notes = []
    if "input_type" in knobs:
        input_type = str(knobs.pop("input_type"))
        # Without its backbone, a video network's `3d` would ask for a ResNet that nobody trained.
        if input_type not in _TAO_INPUT_TYPES or (input_type == "3d" and "backbone" in no_setting):
            no_setting["input_type"] = input_type
            notes.append(
                "TAO does not have the pick's network, so the spec keeps its own input_type, and "
                "the pick's score and time do not hold for it. `sweeper train` trains the pick as "
                "it is, and `sweeper run --spec` searches only what TAO has."
            )
        elif _TAO_INPUT_TYPES[input_type] != spec.knobs["input_type"]:
            knobs["input_type"] = _TAO_INPUT_TYPES[input_type]
    if spec.knobs["backbone"] == "i3d" and "backbone" not in knobs and "input_type" in knobs:
        knobs["backbone"] = equivalent["backbone"]  # what was measured; i3d has no 2d form
    if not with_lr and knobs.get("lr", spec.knobs.get("lr")) != spec.knobs.get("lr"):
        notes.append(
            f"lr={format_value(knobs.pop('lr'))} is not carried over, as it was tuned on another "
            "model than TAO's. --with-lr writes it."
        )
    if "workers" in knobs and int(knobs["workers"]) < int(equivalent.get("workers", _ALL_CORES)):
        notes.append(
            f"workers={knobs['workers']} suited our loader and the sweep's cores. Where TAO has "
            "more cores, give it more with --set workers=N."
        )
    if pick.get("workers") == 0:
        no_setting.pop("persistent_workers", None)
    listed = {
        name: value
        for name, value in no_setting.items()
        if name in equivalent or value != defaults.get(name)
    }
    return Carried(knobs, listed, notes)


def read_pick(spec: Spec, origin: Path, with_lr: bool) -> Carried:
    """What to write into a spec from a sweep's folder, or from a config that holds its pick."""
    task_name, is_tao, pick = (
        _read_config(spec, origin) if origin.is_file() else _read_sweep(origin)
    )
    if is_tao:  # tuned on TAO itself, so all of it holds
        return Carried(pick, {}, [])
    defaults: KnobValues = {}
    if task_name:
        task = load_task(absolute_reference(task_name, origin.parent))
        if not isinstance(task, type(load_task(spec.network.task))):
            raise BadInputError(
                f"{origin} is a pick for {task_name}, and a {spec.network.name} spec takes one "
                f"for {spec.network.task}."
            )
        defaults = {name: it.default for name, it in task.all_knobs.items()}
    carried = carried_over(spec, pick, defaults, with_lr)
    if task_name is None:
        carried.notes.insert(0, f"{origin} is the pick of a command that is not TAO.")
    return carried


def _read_sweep(origin: Path) -> _Pick:
    from sweeper.store.folder import find_sweep

    state = find_sweep(origin).read_state()
    if (pick := default_pick(state)) is None:
        raise SweeperError(f"no trial of {origin} has finished training, so there is no pick.")
    if command := state.spec.command:
        return None, _renders_spec(command.setup), pick.trial.knobs
    return state.spec.task, False, pick.trial.knobs


def _read_config(spec: Spec, path: Path) -> _Pick:
    entries = read_yaml(path).mapping()
    if "knobs" not in entries or "baseline" in entries:
        raise BadInputError(
            f"{path} is not a pick. Give --from a sweep's folder, or a config that "
            "`sweeper recommend -o FILE` wrote."
        )
    if "command" not in entries and "task" in entries:
        name = entries["task"].parse(str)
        knobs = load_task(absolute_reference(name, path.parent)).all_knobs
        return name, False, parse_values(entries["knobs"], knobs)
    known, setup = settable_knobs(spec), entries["setup"].value if "setup" in entries else None
    pick = {
        name: node.parse(known[name].parse if name in known else str)
        for name, node in entries["knobs"].mapping().items()
    }
    words = [it.parse(str) for it in setup] if isinstance(setup, list) else []
    return None, _renders_spec(words), pick


def _renders_spec(setup: Sequence[str]) -> bool:
    """Whether a command's setup writes a spec, as those from `tao sweep` do."""
    return ("tao", "apply") in pairwise(setup)
