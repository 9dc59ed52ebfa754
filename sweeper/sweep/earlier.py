"""`sweeper run --from`: finding the earlier sweep, and what has changed since."""

from dataclasses import replace

from sweeper.base.errors import BadInputError
from sweeper.base.record import updated
from sweeper.config.options import SweepRequest
from sweeper.config.spec import SweepSpec
from sweeper.results.sweep import Sweep, open_sweep
from sweeper.state.events import ResultsInherited
from sweeper.state.likeness import spec_differences
from sweeper.state.sweep import SweepState
from sweeper.sweep.code import code_digests
from sweeper.sweep.preparation import Prepared

_BASELINE_OUTSIDE = "The baseline is outside the new space, so it cannot be the pick."


def earlier_sweep(request: SweepRequest) -> Sweep | None:
    """The sweep that `--from` names. It is only read."""
    if request.earlier is None:
        return None
    sweep = open_sweep(request.earlier)
    if request.out and request.out.resolve().is_relative_to(sweep.folder.path.resolve()):
        raise BadInputError(
            f"--from makes a new sweep and leaves {sweep.folder.path} as it is. "
            "Pass an --out outside it."
        )
    return sweep


def inherit(earlier: Sweep | None, prepared: Prepared) -> tuple[Prepared, ResultsInherited | None]:
    """What a new sweep takes from an earlier one, which it also says in its first note."""
    if earlier is None:
        return prepared, None
    from sweeper.search.inheritance import Changes, Heir  # bad input should not wait for Optuna

    old, spec, task = earlier.state, prepared.spec, prepared.runner.task
    aspects = spec_differences(old.spec, old.code, spec, code_digests(spec))
    changed: list[str] = [*aspects, *_fidelity_changes(old, spec)]
    if old.spec.baseline.keys() - task.all_knobs.keys():
        changed.append("task's knobs")
    of_times = None
    if (slot := old.hardware.slot_description) != prepared.hardware.slot_description:
        of_times = f"it ran on {slot}"
    elif {"code", "data", "task's knobs"} & set(changed):
        of_times = "the work has changed"
    changes = Changes(f"the {' and the '.join(changed)} changed" if changed else None, of_times)
    added = prepared.runner.default_knobs() | task.former_values
    heir = Heir(old, spec, prepared.schema, changes, added, prepared.runner.weights_name)
    event, note = heir.inherit(earlier.folder.name)
    notes = [note, _BASELINE_OUTSIDE] if event.is_baseline_outside else [note]
    return replace(prepared, spec=updated(spec, notes=(*notes, *spec.notes))), event


def _fidelity_changes(old: SweepState, spec: SweepSpec) -> list[str]:
    """Asking for what the old plan chose is no change."""
    has_other_epochs = (
        spec.epochs != old.epochs if spec.epochs_are_given else spec.epochs < old.epochs
    )
    shares = (old.spec.data_fraction, old.fidelity.portions.train)
    found = {"epochs": has_other_epochs, "data fraction": spec.data_fraction not in shares}
    return [name for name, has_changed in found.items() if has_changed]
