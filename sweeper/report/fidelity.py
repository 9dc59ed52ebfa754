"""How much data and how many epochs stand behind a score, in words and as plain data."""

from typing import Any

from sweeper.base.text import counted
from sweeper.config.plan import Fidelity
from sweeper.state.sweep import SweepState


def describe_fidelity(state: SweepState, fidelity: Fidelity | None = None) -> str:
    """`on 15% of the data for 12 epochs`. By default that of the sweep's trials."""
    fidelity = fidelity or state.fidelity
    return f"on {describe_share(state, fidelity)} for {counted(fidelity.epochs, 'epoch')}"


def describe_share(state: SweepState, fidelity: Fidelity) -> str:
    percent = 100 * fidelity.train_items / state.spec.data.train
    return "all the data" if percent >= 100 else f"{min(percent, 99):.2g}% of the data"


def fidelity_document(state: SweepState, fidelity: Fidelity | None) -> dict[str, Any] | None:
    if fidelity is None:
        return None
    data = state.spec.data
    return {
        "data_fraction": fidelity.train_items / data.train,
        "train_items": fidelity.train_items if data.is_counted else None,
        "epochs": fidelity.epochs,
    }
