"""What an epoch costs besides its time, where trials differ in their GPUs or have a price."""

from sweeper.config.ranks import RANKS_KNOB, rank_counts
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial

_PRICE = "Price an epoch"


def epoch_price(state: SweepState, trial: Trial) -> float | None:
    prices, time_s = state.spec.prices, trial.epoch_time_s
    return prices.of(trial.ranks, time_s) if prices and time_s else None


def rank_seconds_name(state: SweepState) -> str:
    return "GPU-seconds" if state.hardware.gpus else "Rank-seconds"


def cost_names(state: SweepState) -> list[str]:
    is_wide = max(rank_counts(state.spec.space.domains.get(RANKS_KNOB), state.spec.baseline)) > 1
    return [rank_seconds_name(state)] * is_wide + [_PRICE] * bool(state.spec.prices)


def costs_of(state: SweepState, trial: Trial) -> dict[str, str]:
    """By the names in `cost_names`."""
    seconds, price, prices = trial.gpu_seconds, epoch_price(state, trial), state.spec.prices
    known = {_PRICE: prices.format(price)} if prices and price else {}
    if seconds:
        known[rank_seconds_name(state)] = f"{seconds:,.0f}" if seconds >= 99.5 else f"{seconds:.3g}"
    return {name: known.get(name, "") for name in cost_names(state)}
