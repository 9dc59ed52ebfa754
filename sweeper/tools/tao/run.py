"""`tao apply`: from a pick and the command line to a new spec."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from sweeper.base.errors import BadInputError, SweeperError
from sweeper.base.files import write_file
from sweeper.base.yaml_tree import read_yaml
from sweeper.config.knobs import KnobValues
from sweeper.config.sweep_file import parse_values
from sweeper.tao.spec import Spec, read_spec
from sweeper.tools.tao.apply import Applied, apply_knobs, settable_knobs
from sweeper.tools.tao.assignments import parse_given


def apply_to_spec(
    path: Path,
    origin: Path | None,
    assignments: Sequence[str],
    epochs: int | None,
    with_lr: bool,
    output: Path,
) -> Applied:
    """`--set` wins over the pick."""
    if with_lr and origin is None:
        raise BadInputError("--with-lr is for a pick. Add --from, or use --set lr=VALUE.")
    spec = read_spec(path)
    given, keys = parse_given(spec, assignments)
    picked, no_setting, notes = (
        _picked(spec, origin, with_lr or "lr" in given) if origin else ({}, {}, [])
    )
    if "input_size" in given:  # the pick's height belongs to its own width
        picked = {name: it for name, it in picked.items() if name != "input_height"}
    applied = apply_knobs(spec, picked | given, epochs, keys)
    write_output(output, applied.spec.document.to_bytes())
    no_setting = {name: it for name, it in no_setting.items() if name not in given}
    return replace(applied, no_setting=no_setting | applied.no_setting, notes=notes + applied.notes)


def write_output(output: Path, content: bytes) -> None:
    try:
        if output.exists() and not output.is_file():
            raise BadInputError(f"-o {output}: name a file.")
        output.parent.mkdir(parents=True, exist_ok=True)
        write_file(output.resolve(), content)
    except OSError as error:
        raise BadInputError(f"cannot write {output}: {error.strerror}.") from None


def _picked(spec: Spec, origin: Path, with_lr: bool) -> tuple[KnobValues, KnobValues, list[str]]:
    """What to write, what TAO has no setting for, and what to say."""
    from sweeper.tools.tao.pick import carried_over
    from sweeper.training.registry import absolute_reference, load_task

    task_name, is_tao, pick = _read_pick(spec, origin)
    if is_tao:  # tuned on TAO itself, so all of it holds
        return pick, {}, []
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
    doubts = [f"{origin} is the pick of a command that is not TAO."] * (task_name is None)
    return carried.knobs, carried.no_setting, doubts + carried.notes


def _read_pick(spec: Spec, origin: Path) -> tuple[str | None, bool, KnobValues]:
    """Its task (None for a command), whether that command is TAO, and its knobs."""
    if origin.is_file():
        return _read_config(spec, origin)
    from sweeper.report.recommendation import default_pick
    from sweeper.store.folder import find_sweep

    state = find_sweep(origin).read_state()
    if (pick := default_pick(state)) is None:
        raise SweeperError(f"no trial of {origin} has finished training, so there is no pick.")
    if command := state.spec.command:
        return None, _renders_spec(command.setup), pick.trial.knobs
    return state.spec.task, False, pick.trial.knobs


def _read_config(spec: Spec, path: Path) -> tuple[str | None, bool, KnobValues]:
    from sweeper.training.registry import absolute_reference, load_task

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
        name: it.parse(known[name].parse if name in known else str)
        for name, it in entries["knobs"].mapping().items()
    }
    words = [it.parse(str) for it in setup] if isinstance(setup, list) else []
    return None, _renders_spec(words), pick


def _renders_spec(setup: Sequence[str]) -> bool:
    return ("tao", "apply") in pairwise(setup)
