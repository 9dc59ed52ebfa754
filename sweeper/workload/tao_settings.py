"""`--spec`: a TAO spec as the baseline, the data and the default space of one of our tasks."""

from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.record import updated
from sweeper.config.data_options import OptionValues
from sweeper.config.knobs import KnobValues, format_knobs
from sweeper.config.space import Domain
from sweeper.system.cores import usable_cores
from sweeper.tao import equivalent_config
from sweeper.tao.data import PLACE_OPTIONS, class_table, locate
from sweeper.tao.mounts import Mounts, read_mounts
from sweeper.tao.spec import Spec, read_spec
from sweeper.training.registry import load_task
from sweeper.workload.settings import Settings

_CLASS_OPTIONS = {"classes", "class_map", "names", "legend", "void", "threshold", "spec_classes"}


def with_spec(settings: Settings, path: Path | None) -> Settings:
    """Take defaults from a TAO spec. Whatever the user has said wins over it."""
    if path is None:
        return settings
    spec, task = read_spec(path), settings.task
    if not isinstance(task, type(load_task(spec.network.task))):
        raise BadInputError(
            f"{path} is a spec of {spec.network.name}, which goes with the task "
            f"{spec.network.task}, not {settings.task_reference}."
        )
    if "of_seq_length" in spec.knobs and "rgb_seq_length" not in spec.knobs:
        raise BadInputError(
            f"{path} trains on optical flow, and our task reads RGB, so its figures would say "
            f"nothing of yours. `sweeper tao sweep {path}` sweeps TAO itself."
        )
    found = locate(spec, Mounts() if settings.data else read_mounts(), settings.data)
    options: OptionValues = {}
    if not any(name.endswith(PLACE_OPTIONS) for name in settings.data_options):
        options |= found.options
    if (table := class_table(spec)) and not _CLASS_OPTIONS & settings.data_options.keys():
        options["spec_classes"] = table
    baseline = _baseline(spec, settings)
    # A space of the user's own has left the task's default one empty.
    domains: dict[str, Domain] = equivalent_config.expressible_domains(spec)
    if not settings.default_domains:
        domains = {"cache": domains["cache"]}
    lr = {"lr": rate} if (rate := settings.default_baseline.get("lr")) else {}
    notes = (
        equivalent_config.OWN_FIGURES,
        f"From {path.name} ({spec.network.name}): {format_knobs(baseline)}",
        f"Not modelled: {'; '.join(equivalent_config.not_modelled(spec))}.",
    )
    return updated(
        settings,
        data=found.root,
        data_options=options | settings.data_options,
        target_epochs=settings.target_epochs or spec.epochs,
        default_domains=domains,
        default_baseline=lr | baseline,
        tao_spec=path,
        model_notes=notes,
        data_notes=tuple(found.notes),
    )


def _baseline(spec: Spec, settings: Settings) -> KnobValues:
    knobs = equivalent_config.equivalent_knobs(spec)
    knobs.setdefault("workers", max(1, len(usable_cores()) - 1))  # as TAO does, or near its tuning
    try:
        return {name: settings.task.all_knobs[name].parse(str(it)) for name, it in knobs.items()}
    except BadInputError as error:
        raise BadInputError(f"{spec.document.path} is beyond our task: {error}") from None
