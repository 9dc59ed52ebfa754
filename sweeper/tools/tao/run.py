"""`tao apply` and `tao sweep`: from their arguments to the file that each writes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

from sweeper.base.errors import BadInputError, unknown_name
from sweeper.base.files import write_file
from sweeper.config.knobs import KnobValues, parse_integer, parse_number, parse_switch
from sweeper.config.sweep_file import parse_assignments, parse_values
from sweeper.tao.apply import Applied, apply_knobs, settable_knobs
from sweeper.tao.entry import Value
from sweeper.tao.mounts import read_mounts
from sweeper.tao.spec import Spec, SpecEdit, read_spec


class ApplyDocument(TypedDict):
    """The JSON of `tao apply`."""

    output: str
    network: str
    knobs: KnobValues
    changes: list[SpecEdit]
    flags: list[str]
    no_setting: KnobValues
    notes: list[str]


class SweepFileDocument(TypedDict):
    """The JSON of `tao sweep`."""

    output: str
    network: str
    notes: list[str]


def apply_to_spec(
    path: Path,
    origin: Path | None,
    assignments: Sequence[str],
    epochs: int | None,
    with_lr: bool,
    output: Path,
) -> Applied:
    """Writes the spec at `path` to `output`, changed by a pick and then by `--set`."""
    if with_lr and origin is None:
        raise BadInputError("--with-lr is for a pick. Add --from, or use --set lr=VALUE.")
    spec = read_spec(path)
    given, keys = _parse_set(spec, assignments)
    if origin is None:
        applied = apply_knobs(spec, given, epochs, keys)
    else:
        from sweeper.tools.tao.pick import read_pick  # slow, and each trial's setup comes here

        pick = read_pick(spec, origin, with_lr or "lr" in given)
        knobs = dict(pick.knobs)
        if "input_size" in given:  # the pick's height belongs to its own width
            knobs.pop("input_height", None)
        applied = apply_knobs(spec, knobs | given, epochs, keys)
        left = {name: value for name, value in pick.no_setting.items() if name not in given}
        notes = pick.notes + applied.notes
        applied = replace(applied, no_setting=left | applied.no_setting, notes=notes)
    _write_output(output, applied.spec.document.to_bytes())
    return applied


def write_sweep_file(path: Path, image: str | None, output: Path) -> SweepFileDocument:
    """Writes a new sweep file that runs TAO itself on the spec at `path`."""
    from sweeper.tao.sweep_files import sweep_file_for  # slow, as above

    spec = read_spec(path)
    if output.exists():
        raise BadInputError(f"-o {output} exists. Name a new file.")
    text, notes = sweep_file_for(spec, read_mounts(), image)
    _write_output(output, text.encode())
    return {"output": str(output), "network": spec.network.name, "notes": notes}


def _write_output(output: Path, content: bytes) -> None:
    try:
        if output.exists() and not output.is_file():
            raise BadInputError(f"-o {output}: name a file.")
        output.parent.mkdir(parents=True, exist_ok=True)
        write_file(output.resolve(), content)
    except OSError as error:
        raise BadInputError(f"cannot write {output}: {error.strerror}.") from None


def _parse_set(spec: Spec, assignments: Sequence[str]) -> tuple[KnobValues, dict[str, Value]]:
    """Divides `--set` into our knobs and the spec's own dotted keys."""
    dotted = [it for it in assignments if "." in it.partition("=")[0] and "=" in it]
    node = parse_assignments("--set", [it for it in assignments if it not in dotted])
    knobs = settable_knobs(spec)
    if not set(node.mapping()) <= set(knobs):
        from sweeper.training.registry import load_task  # slow, and each trial's setup comes here

        knobs = load_task(spec.network.task).all_knobs | knobs
    return parse_values(node, knobs), dict(_own_key(spec, it) for it in dotted)


def _own_key(spec: Spec, assignment: str) -> tuple[str, Value]:
    """Parses a value for a key that is there. Without TAO's schema, a new key could be a typo."""
    key, _, text = (part.strip() for part in assignment.partition("="))
    try:
        if (entry := spec.document.find(key)) is None or (old := entry.text) is None:
            raise unknown_name("key in this spec", key, dict(spec.document.root.leaves()))
        if not text.isprintable():
            raise BadInputError("give the value on one line.")
        if old.lower() in ("true", "false"):
            return key, parse_switch(text, key)
        if not _is_number(spec.document.text[entry.start : entry.end]):
            return key, text
        return key, parse_integer(text, key) if text.isdigit() else parse_number(text, key)
    except BadInputError as error:
        raise BadInputError(f"--set {assignment}: {error}") from None


def _is_number(text: str) -> bool:
    try:
        parse_number(text, "")
    except BadInputError:
        return False
    return True
