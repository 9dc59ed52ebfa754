"""The untried configurations that a decision chooses from."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sweeper.config.knobs import KnobValue, KnobValues
from sweeper.config.ranks import ranks_of
from sweeper.config.space import Choice, Space, fixed, grid_values
from sweeper.search.schema import KnobSchema
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial

_SAMPLED, _LISTED = 512, 8192
_NEIGHBOURS = 384
_TRIALS_A_DRAW = 3
_LATEST_FAILURES = 100


@dataclass(frozen=True)
class Candidate:
    """An untried configuration."""

    drawn: KnobValues
    knobs: KnobValues  # canonicalised by the task
    training: tuple[KnobValue, ...]
    log_guess: float

    @property
    def ranks(self) -> int:
        return ranks_of(self.knobs)


class CandidatePool:
    """All that is left of a small space; of a large one, a sample and the leaders' neighbours."""

    def __init__(self, state: SweepState, schema: KnobSchema) -> None:
        self._schema, self._seed = schema, state.spec.seed
        # Speed knobs are the probes' to choose.
        speed = {name: fixed(it) for name, it in schema.speed_of(state.spec.baseline).items()}
        domains = state.spec.space.domains | speed
        if state.spec.sampler == "grid":
            domains = {name: Choice(values=grid_values(it)) for name, it in domains.items()}
        self.space = Space(domains=domains)
        self._seen: set[tuple[KnobValue, ...]] = set()
        self._trials_seen = 0
        self._too_large: list[KnobValues] = []
        self._pool: list[Candidate] | None = None
        self._drawn_at = 0

    @property
    def is_everything(self) -> bool:
        return self._schema.listed is not None or self.space.size <= _SAMPLED

    def untried(self, state: SweepState, leaders: Sequence[Trial] = ()) -> list[Candidate]:
        """The present pool. A sample is drawn again every few trials."""
        self._catch_up(state)
        is_stale = not self.is_everything and len(state.trials) >= self._drawn_at + _TRIALS_A_DRAW
        if self._pool and not is_stale:
            self._pool = [it for it in self._pool if it.training not in self._seen]
        if not self._pool or is_stale:
            self._pool, self._drawn_at = self._draw(len(state.trials), leaders), len(state.trials)
        return self._pool

    def usable(self, drawn: KnobValues) -> Candidate | None:
        """None for a point that cannot be trained, has been, or is larger than one too large."""
        schema, knobs = self._schema, self._schema.canonicalise(drawn)
        if knobs is None or (training := schema.training_of(knobs)) in self._seen:
            return None
        if any(schema.is_no_smaller(knobs, other) for other in self._too_large):
            return None
        return Candidate(drawn, knobs, training, schema.log_time_guess(knobs))

    def _catch_up(self, state: SweepState) -> None:
        training_of = self._schema.training_of
        self._seen.update(training_of(it.knobs) for it in state.trials[self._trials_seen :])
        self._trials_seen = len(state.trials)
        failed = [it for it in state.trials if it.was_too_large]
        # Where other speed knobs are being tried, or have worked, those were at fault.
        saved = {training_of(it.knobs) for it in state.trials if failed and not it.was_too_large}
        too_large = [it.knobs for it in failed if training_of(it.knobs) not in saved]
        if too_large[-_LATEST_FAILURES:] != self._too_large:
            self._too_large, self._pool = too_large[-_LATEST_FAILURES:], None

    def _draw(self, trials: int, leaders: Sequence[Trial]) -> list[Candidate]:
        space, rng = self.space, random.Random(f"{self._seed} {trials}")
        if self._schema.listed is not None:
            return self._distinct(rng.sample(self._schema.listed, len(self._schema.listed)))
        speed = {name: space.draw(rng)[name] for name in self._schema.speed_of(space.draw(rng))}
        parents = [point for it in leaders if space.holds(point := it.drawn | speed)]
        neighbours = (space.near(rng.choice(parents), rng) for _ in range(_NEIGHBOURS) if parents)
        found = self._distinct([*space.sample(_SAMPLED, rng), *neighbours])
        return found or self._distinct(space.sample(_LISTED, rng))

    def _distinct(self, points: Iterable[KnobValues]) -> list[Candidate]:
        return list({it.training: it for it in map(self.usable, points) if it}.values())
