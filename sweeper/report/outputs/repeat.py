"""The sweep file that runs a sweep again."""

from typing import Any

import yaml

from sweeper.base.record import updated
from sweeper.config import sweep_file
from sweeper.config.command_file import command_entries
from sweeper.config.option import file_entries
from sweeper.config.space import Choice, Domain
from sweeper.state.sweep import SweepState


def repeating_file(state: SweepState) -> str:
    """A sweep file with the stored options, and with the data share and epochs that the plan
    chose, which would otherwise depend on the machine."""
    spec = state.spec
    share = state.plan.portions.train if state.plan else 1
    # Trials that the plan cut short must not shorten the real run too.
    target_epochs = spec.target_epochs or (spec.epochs if state.epochs < spec.epochs else None)
    as_planned = updated(
        spec,
        epochs=state.epochs,
        target_epochs=target_epochs,
        data_fraction=share if share < 1 else spec.data_fraction,
    )
    body = {
        "format": sweep_file.FORMAT,
        **(command_entries(spec.command) if spec.command else {"task": spec.task}),
        "data": spec.data.path and str(spec.data.path),
        "data_options": spec.data.model_dump(mode="json")["options"] or None,
        "budget": f"{round(state.budget_s - state.ablations.spent_s)}s",
        "trials": state.max_trials and state.max_trials - state.ablations.added_trials,
        **file_entries(as_planned),
        "weights": {name: str(it.file) for name, it in spec.weights.items() if it.file} or None,
        "baseline": spec.baseline,
        "knobs": {name: _written(domain) for name, domain in spec.space.domains.items()},
    }
    if spec.noise_allowance:  # only a margin that was not given allows for noise
        del body["within"]
    given = {key: value for key, value in body.items() if value is not None}
    return yaml.safe_dump(given, sort_keys=False, allow_unicode=True, default_flow_style=None)


def _written(domain: Domain) -> Any:
    if isinstance(domain, Choice):
        return list(domain.values) if domain.size > 1 else domain.values[0]
    return domain.model_dump(exclude_defaults=True)
