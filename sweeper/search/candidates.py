"""The untried configurations that a decision chooses from."""

import random
from collections.abc import Iterable
from dataclasses import dataclass

from sweeper.core.front import front_of, points_of
from sweeper.core.knobs import KnobValues, identity
from sweeper.core.state import SweepState
from sweeper.core.time_model import Prediction
from sweeper.search.costs import Forecast
from sweeper.search.rules import Rules

_SAMPLED, _LISTED = 768, 8192
_NEIGHBOURS = 384
_BEST_TRIALS = 3


@dataclass(frozen=True)
class Candidate:
    drawn: KnobValues
    epoch_time_s: Prediction
    cost_s: float


def untried_candidates(state: SweepState, rules: Rules, forecast: Forecast) -> list[Candidate]:
    """All that is left of a small space; of a large one, a sample and the best trials' kin."""
    space, rng = state.spec.space, random.Random(f"{state.spec.seed} {len(state.trials)}")
    seen = {identity(trial.knobs) for trial in state.trials}

    def usable(drawn_points: Iterable[KnobValues]) -> list[Candidate]:
        found = []
        for drawn in drawn_points:
            knobs = rules.settle(drawn)
            if knobs is None or identity(knobs) in seen or forecast.is_hopeless(knobs):
                continue
            seen.add(identity(knobs))
            time_s = forecast.epoch_time_s(knobs)
            # The settled point where the space has it, so that idle knobs do not mislead a model.
            point = knobs if space.holds(knobs) else drawn
            found.append(Candidate(point, time_s, forecast.training_cost_s(time_s.value)))
        return found

    points = [point for point in points_of(state.trials) if space.holds(point.trial.drawn)]
    leaders = front_of(points) + sorted(points, key=lambda it: it.metric)[-_BEST_TRIALS:]
    kin = (space.near(rng.choice(leaders).trial.drawn, rng) for _ in range(_NEIGHBOURS) if leaders)
    return usable([*space.survey(_SAMPLED, rng), *kin]) or usable(space.survey(_LISTED, rng))
