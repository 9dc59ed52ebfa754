"""`--set` for a spec: one of our knobs, or a key of the spec's own."""

from collections.abc import Sequence

from sweeper.base.errors import BadInputError, unknown_name
from sweeper.config.knobs import KnobValues, parse_integer, parse_number, parse_switch
from sweeper.config.sweep_file import parse_assignments, parse_values
from sweeper.tao.entry import Value
from sweeper.tao.spec import Spec
from sweeper.tools.tao.apply import settable_knobs


def parse_given(spec: Spec, assignments: Sequence[str]) -> tuple[KnobValues, dict[str, Value]]:
    """The knobs, and the dotted keys."""
    dotted = [it for it in assignments if "." in it.partition("=")[0] and "=" in it]
    node = parse_assignments("--set", [it for it in assignments if it not in dotted])
    knobs = settable_knobs(spec)
    if not set(node.mapping()) <= set(knobs):
        from sweeper.training.registry import load_task  # slow, and each trial's setup comes here

        knobs = load_task(spec.network.task).all_knobs | knobs
    return parse_values(node, knobs), dict(_own_key(spec, it) for it in dotted)


def _own_key(spec: Spec, assignment: str) -> tuple[str, Value]:
    """Only a key that is there: without TAO's schema, a new one could be a typo."""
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
