"""Turns a typed command into one for trials: its own folder, its length, and its knobs."""

import math
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from sweeper.config.ranks import RANKS_KNOB
from sweeper.config.space import Range
from sweeper.script.outputs import outputs_in
from sweeper.script.programs.typed import Setting, TypedCommand, normal_name, read_command
from sweeper.system.cores import usable_cores
from sweeper.system.nvml import installed_gpus

# The parts of a schedule, by how they are rounded. A warm-up may vanish, and a period may not.
_SCHEDULE = {
    "floor": r"(.*\.)?((lr_)?(warm_?up|cooldown|freeze|no_aug)_epochs?|close_mosaic)"
    r"|param_scheduler.*\.begin",
    "ceil": r"(.*\.)?(lr_(step_size|steps|drop)|decay_epochs|\w*milestones|t_max|"
    r"(lr_|num_)?warm_?up_(steps|iters))|.*sched.*\.step_size|param_scheduler.*\.end",
}
_VALIDATION_SIZE = re.compile(r"(val|eval|test)_(crop|resize|img|image)_size")
_VALIDATION_PERIOD = re.compile(
    r"(check_)?(val|valid|eval|test)_(every|freq|frequency|interval|period)(_n)?(_epochs?)?"
)
_NUMBER = re.compile(r"\d+(\.\d+)?")
_ONE_GPU = re.compile(r"\w+=cuda:[1-9]\d*|(gpu_id|device_id|device)=[1-9]\d*")
_RANKS = re.compile(r"--(nproc[-_]per[-_]node|num[-_]processes)")
_PORT = re.compile(r"--(master|main[-_]process)[-_]port")


@dataclass
class Template:
    """A command with placeholders, and the values that give the command as it was typed."""

    words: list[str] = field(default_factory=list)
    setup: list[str] = field(default_factory=list)
    changed: dict[str, str] = field(default_factory=dict)  # by the setting's name
    baseline: dict[str, str] = field(default_factory=dict)
    domains: dict[str, str] = field(default_factory=dict)  # as YAML
    takes_epochs: bool = False
    epochs: int | None = None
    seed: int | None = None
    scaled: list[str] = field(default_factory=list)  # options that follow the epochs
    validates_by: str | None = None  # the option that was set to validate every epoch


def isolated(command: TypedCommand, place: str) -> tuple[TypedCommand, list[str]]:
    """The command as trials can run it side by side, writing to `place`, and what was changed."""
    outputs, style, notes = outputs_in(command, place, Path()), command.format, []
    values: dict[str, str | None] = {**outputs}
    for name in outputs:
        if (setting := command.settings.get(normal_name(name))) and setting.places:
            notes.append(
                f"{setting.option} now names each trial's own folder, not {setting.value}."
            )
    for name, conditions in style.left_out.items():
        if command.matches(conditions):
            values[name] = None
            notes.append(f"{command.settings[name].option} is left out, as it would spoil trials.")
    for name, setting in command.settings.items():  # a trial sees its own GPU as the first
        if name not in values and _ONE_GPU.fullmatch(f"{setting.leaf}={setting.value}"):
            values[name] = re.sub(r"\d+", "0", setting.value)
    values |= {it.name: it.value for it in style.adds if command.matches(it.when)}
    words = command.with_values(values)
    launcher = [it for it in words[: command.start] if not it.startswith("CUDA_VISIBLE_DEVICES=")]
    if len(launcher) < command.start:
        notes.append("Each trial is given its GPUs. Set CUDA_VISIBLE_DEVICES for `sweeper` itself.")
    return read_command([*launcher, *words[command.start :]], Path()), notes


def template_of(command: TypedCommand, scales: bool = True, resizes: bool = True) -> Template:
    """With `scales` the schedule follows the epochs, and with `resizes` the size is a knob."""
    template = Template()
    has_gpu = _has_gpu(command)
    for role in ("image_size", "batch_size", "lr", "workers"):
        setting = command.find(role)
        if setting and (has_gpu or role not in command.format.needs_gpu):
            values = _around(role, setting.value)
            if values and (resizes or role != "image_size"):
                template.changed[setting.name] = f"{{{role}}}"
                template.baseline[role], template.domains[role] = setting.value, values
    if size := template.baseline.get("image_size"):
        template.changed |= _following_size(command, size)
    if has_gpu:
        _offer_amp(command, template)
        if (count := _gpu_count(command)) > 1:
            template.baseline[RANKS_KNOB] = str(count)
    if seed := command.find("seed"):
        template.changed[seed.name], template.seed = "{seed}", int(seed.value or 0)
    if epochs := command.find("epochs"):
        template.changed[epochs.name], template.takes_epochs = "{epochs}", True
        template.epochs = int(float(epochs.value)) if epochs.value else None
    if template.epochs and scales:
        for setting in filter(command.has_effect, command.settings.values()):
            if value := _following_epochs(setting, template.epochs):
                template.changed[setting.name] = value
                template.scaled.append(setting.option)
    if period := _validation_period(command, template.epochs or 0):
        template.changed[period.name], template.validates_by = "1", period.option
    words = command.with_values(template.changed)
    template.words = [*_launcher(words[: command.start], template), *words[command.start :]]
    return template


def _has_gpu(command: TypedCommand) -> bool:
    devices = (it.value for it in command.settings.values() if it.leaf in ("device", "accelerator"))
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return "cpu" not in devices and not is_hidden and bool(installed_gpus())


def _gpu_count(command: TypedCommand) -> int:
    """How many GPUs the program itself is told to use, as by `devices=2` or `device=0,1`."""
    for setting in command.settings.values():
        numbers = re.findall(r"\d+", setting.value)
        if setting.leaf in ("device", "devices", "gpus", "gpu_ids") and len(numbers) > 1:
            return len(numbers)
        if setting.leaf in ("devices", "gpus") and setting.value.isdecimal():
            return int(setting.value)
    return 1


def _around(role: str, value: str) -> str | None:
    if role == "lr":
        low, high = (float(f"{float(value) * factor:.6g}") for factor in (0.1, 10))
        return str(Range(low=low, high=high, log=True))
    own = int(value)
    if role == "workers":  # 0 would fail in a script that keeps its workers
        others = [it for it in (1, 2, 4, 8, 16) if it <= max(2, len(usable_cores()))][-3:]
    elif role == "batch_size":
        others = [max(1, own // 2), 2 * own]
    else:
        stride = 32 if own % 32 == 0 and own >= 64 else 8
        others = (
            [stride * int(own * share / stride + 0.5) for share in (0.5, 0.72)] if own > 32 else []
        )
    return str(sorted({own, *others})) if others else None


def _following_size(command: TypedCommand, size: str) -> dict[str, str]:
    """A model that is validated at a far larger size than it has trained on scores too low."""
    return {
        name: "{image_size}" if it.value == size else f"{{ceil(image_size*{it.value}/{size})}}"
        for name, it in command.settings.items()
        if _VALIDATION_SIZE.fullmatch(it.leaf) and it.value.isdecimal()
    }


def _following_epochs(setting: Setting, epochs: int) -> str | None:
    """The setting's value in proportion to {epochs}, if it is a part of the schedule."""
    rounding = next((it for it in _SCHEDULE if re.fullmatch(_SCHEDULE[it], setting.name)), None)
    if not rounding or not re.fullmatch(r"\[?\d+(\.\d+)?([, ]+\d+)*\]?", setting.value):
        return None
    least = min(float(number[0]) for number in _NUMBER.finditer(setting.value))
    is_in_steps = setting.leaf.startswith(("warm", "lr_warm", "num_warm")) or setting.leaf == "end"
    longest = math.inf if rounding == "floor" or is_in_steps else epochs
    if not 0 < least <= longest or (least < 1 and rounding == "ceil"):  # under 1, it is a share
        return None

    def scaled(number: re.Match[str]) -> str:
        ratio = f"epochs*{number[0]}/{epochs}"
        return f"{{{ratio}}}" if number[1] else f"{{{rounding}({ratio})}}"

    return _NUMBER.sub(scaled, setting.value)


def _validation_period(command: TypedCommand, epochs: int) -> Setting | None:
    """A setting by which a short trial might end unvalidated. A long period is one of steps."""
    for setting in command.settings.values():
        is_short = setting.value.isdecimal() and 1 < int(setting.value) <= epochs
        if is_short and _VALIDATION_PERIOD.fullmatch(setting.leaf):
            return None if command.format.validates_last else setting
    return None


def _offer_amp(command: TypedCommand, template: Template) -> None:
    setting, pair = command.find("amp"), command.amp_values()
    if setting is None or pair is None:
        return
    own = setting.value.lower() if pair[0].islower() else setting.value
    if setting.is_switch:
        own, pair = setting.option if own == "true" else "", ("", setting.option)
    own = own if own in pair else pair[own.lower() == pair[1].lower()]
    template.changed[setting.name] = "{amp}"
    template.baseline["amp"], template.domains["amp"] = own, '["{}", "{}"]'.format(*pair)


def _launcher(words: list[str], template: Template) -> list[str]:
    """Gives torchrun or accelerate the trial's number of GPUs, and a port of its own."""
    has_port = any(word.startswith(("--standalone", "--rdzv")) for word in words)
    ranks_at = None
    for at, word in enumerate(words):
        option, equals, value = word.partition("=")
        if not equals:
            option, value = words[at - 1], word
        prefix = option + equals if equals else ""
        if _RANKS.fullmatch(option) and value.isdecimal():
            template.baseline[RANKS_KNOB], words[at] = value, f"{prefix}{{{RANKS_KNOB}}}"
            ranks_at = at, "--master_port" if "nproc" in option else "--main_process_port"
        elif _PORT.fullmatch(option):
            has_port, words[at] = True, prefix + "{port}"
    if ranks_at and not has_port:
        words.insert(ranks_at[0] + 1, ranks_at[1] + "={port}")
    return words
