"""The sweep file that runs a sweep again."""

from typing import Any

import yaml

from sweeper.config import sweep_file
from sweeper.config.command_file import command_entries
from sweeper.config.config_file import cache_entries
from sweeper.config.space import Choice, Domain
from sweeper.state.sweep import SweepState


def repeating_file(state: SweepState) -> str:
    """With the data share and epochs that the plan chose, which else depend on the machine."""
    spec, limits = state.spec, state.spec.limits
    is_part = state.plan is not None and state.plan.portions.train < 1
    sizes = {"max_ram": limits.max_ram_bytes, "max_vram": limits.max_vram_bytes}
    body = {
        "format": sweep_file.FORMAT,
        **(command_entries(spec.command) if spec.command else {"task": spec.task}),
        "data": spec.data.path and str(spec.data.path),
        "data_options": spec.data.model_dump(mode="json")["options"] or None,
        "budget": f"{round(state.budget_s - state.ablations.spent_s)}s",
        "trials": state.max_trials and state.max_trials - state.ablations.added_trials,
        "epochs": state.epochs,
        # Trials that the plan cut short must not shorten the real run too.
        "target_epochs": spec.target_epochs
        or (spec.epochs if state.epochs < spec.epochs else None),
        "seed": spec.seed,
        "sampler": spec.sampler,
        "within": None if spec.noise_allowance else spec.within,
        "fresh_seeds": spec.fresh_seeds,
        "data_fraction": state.plan.portions.train
        if state.plan and is_part
        else spec.data_fraction,
        **{name: size and f"{size}B" for name, size in sizes.items()},
        "stall_timeout": limits.stall_timeout_s and f"{limits.stall_timeout_s:.10g}s",
        **cache_entries(spec.cache),
        "price": spec.prices and spec.prices.written,
        "weights": {name: str(it.file) for name, it in spec.weights.items() if it.file} or None,
        "baseline": spec.baseline,
        "knobs": {name: _written(domain) for name, domain in spec.space.domains.items()},
    }
    given = {key: value for key, value in body.items() if value is not None}
    return yaml.safe_dump(given, sort_keys=False, allow_unicode=True, default_flow_style=None)


def _written(domain: Domain) -> Any:
    if isinstance(domain, Choice):
        return list(domain.values) if domain.size > 1 else domain.values[0]
    return domain.model_dump(exclude_defaults=True)
