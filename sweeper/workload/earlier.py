"""The settings of a sweep that starts from an earlier one, which gives whatever is not given."""

from sweeper.base.errors import BadInputError
from sweeper.base.record import updated
from sweeper.config.knobs import KnobValues
from sweeper.config.option import given_values, is_given
from sweeper.config.options import SweepRequest
from sweeper.config.space import Domain, fixed
from sweeper.config.spec import SweepSpec
from sweeper.script.task import CommandTask
from sweeper.state.sweep import SweepState
from sweeper.workload.read_settings import no_longer_than_target, read_settings
from sweeper.workload.settings import Settings


def settings_after(old: SweepState, request: SweepRequest) -> Settings:
    """Resolve a request as `read_settings` does, with the old sweep in place of the defaults."""
    spec = old.spec
    settings = read_settings(
        updated(request, task=request.task or spec.task),
        _options_of(old, request),
        CommandTask.of(spec) if spec.command and not request.task else None,
    )
    _refuse_other_work(spec, settings)
    if not settings.epochs_are_given:
        settings = no_longer_than_target(updated(settings, epochs=spec.epochs))
    added = {
        name: it for name, it in settings.task.former_values.items() if name not in spec.baseline
    }
    baseline = _of_same_kind(added | spec.baseline, settings)
    domains = {name: it for name, it in _domains_of(spec, settings).items() if name in baseline}
    from_tao = settings.tao_spec is not None
    domains |= settings.default_domains if from_tao else {}
    baseline |= settings.default_baseline if from_tao else {}
    options = {option.name for option in settings.task.data_options}
    return updated(
        settings,
        is_inherited=True,
        data_options={name: it for name, it in spec.data.options.items() if name in options}
        | settings.data_options,
        earlier_weights={name: it.file for name, it in spec.weights.items() if it.file},
        # As defaults, old values may drop out where they do not go with the new ones.
        default_domains=domains,
        default_baseline=baseline,
        baseline=({} if spec.baseline_is_default else baseline) | settings.baseline,
    )


def _options_of(old: SweepState, request: SweepRequest) -> dict[str, object]:
    """The old sweep's options by key, without those that it had left to sweeper."""
    spec = old.spec
    places = [path for path in (spec.data.named_as, spec.data.path) if path]
    kept = sum(trial.is_kept for trial in old.trials)
    return given_values(spec) | {
        "epochs": spec.epochs if spec.epochs_are_given else None,
        "within": None if spec.noise_allowance else spec.within,
        "cpu_slots": None if is_given(request, "gpus") and request.gpus else spec.cpu_slots,
        "gpus": None if is_given(request, "cpu_slots") and spec.gpus else spec.gpus,
        "data": next((path for path in places if path.exists()), spec.data.path),
        "budget": old.budget_s - old.ablations.spent_s,
        "trials": old.max_trials and old.max_trials - old.ablations.added_trials - kept,
    }


def _refuse_other_work(spec: SweepSpec, settings: Settings) -> None:
    name = settings.task_reference.rpartition(":")[2]
    is_command = isinstance(settings.task, CommandTask)
    if is_command != bool(spec.command) or not (is_command or name == spec.name):
        raise BadInputError(
            f"--from names a sweep of {spec.name}, which says nothing of {name}. Leave one out."
        )
    if spec.is_demo and settings.data:
        raise BadInputError(
            "--from names a sweep on demo data, whose space is too small for yours. Leave it out."
        )
    if settings.data and settings.data == spec.data.path and not settings.data.exists():
        raise BadInputError(
            f"the data is no longer at {settings.data}. Pass its new place as --data."
        )


def _domains_of(spec: SweepSpec, settings: Settings) -> dict[str, Domain]:
    """The old domains that stand. A file that lists knobs replaces what the old file listed."""
    domains = {
        name: domain
        for name, domain in spec.space.domains.items()
        # A knob that was not swept follows a new baseline.
        if not (name in settings.baseline and domain == fixed(spec.baseline[name]))
    }
    if not (settings.space_file and settings.space_file.domains):
        return domains
    listed = spec.space_file.domains if spec.space_file else {}
    replaced = listed.keys() or set(spec.space.swept) - {"cache"}
    return {name: domain for name, domain in domains.items() if name not in replaced}


def _of_same_kind(values: KnobValues, settings: Settings) -> KnobValues:
    """Without the knobs that the task has lost, or that an edited command has made text of."""
    knobs = settings.task.all_knobs
    return {
        name: value
        for name, value in values.items()
        if name in knobs and isinstance(value, str) == isinstance(knobs[name].default, str)
    }
