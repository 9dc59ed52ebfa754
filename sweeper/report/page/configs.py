"""Every trial's config for the page to show. Each distinct line is stored once."""

import functools
from pathlib import Path
from typing import Any

import yaml

from sweeper.base.record import updated
from sweeper.base.text import printable
from sweeper.config.config_file import format_config
from sweeper.config.knobs import KnobValue
from sweeper.report.outputs.trial_config import bare_config, weights_of
from sweeper.report.recommendation import score_and_time
from sweeper.report.summary import scores_by_epoch
from sweeper.state.sweep import SweepState


def trial_configs(state: SweepState) -> dict[str, Any]:
    """Each trial's config as indices into shared `parts`: thousands of YAML dumps take seconds."""
    parts: dict[str, int] = {}

    @functools.cache
    def frame(weights: Path | None) -> tuple[str, str]:
        config = updated(bare_config(state, {}), weights=weights)
        before, _, after = format_config(config).partition("\nknobs: {}\n")
        return f"{before}\nknobs:\n", after

    @functools.lru_cache(maxsize=None, typed=True)
    def line(name: str, value: KnobValue) -> str:
        nested = yaml.safe_dump({"knobs": {name: value}}, allow_unicode=True, width=2**16)
        return nested.partition("\n")[2]

    trials = []
    for trial in state.trials:
        origin = weights_of(state, trial.knobs)
        before, after = frame(origin.file if origin else None)
        texts = (before, *(line(name, it) for name, it in trial.knobs.items()), after)
        about = [
            trial.status,
            score_and_time(state, trial) if trial.measurements else "",
            trial.cause,
        ]
        trials.append(
            {
                "about": printable("; ".join(filter(None, about))),
                "config": [parts.setdefault(text, len(parts)) for text in texts],
                "curve": scores_by_epoch(trial),
            }
        )
    return {"trials": trials, "parts": list(parts)}
