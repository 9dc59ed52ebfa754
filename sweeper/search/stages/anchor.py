"""Choosing the anchor: the baseline if it fits the budget, else its largest version that does.

A version is the baseline with some costly knobs turned down. The time model ranks them, and each
choice is probed before it counts.
"""

import functools
import itertools
import math
from collections import defaultdict

from sweeper.config.knobs import KnobValue, KnobValues
from sweeper.config.ranks import ranks_of
from sweeper.config.variation import FRAMES_KNOB, varied
from sweeper.search.costs import whole_fill_s
from sweeper.search.schema import KnobSchema
from sweeper.search.stages.budget import AnchorCost, can_afford, is_comfortable
from sweeper.search.stages.race import FreezeThawScheduler
from sweeper.search.stages.steps import start_of, steps_from
from sweeper.search.stages.walk import Proposal, leading_variant
from sweeper.state.sweep import SweepState
from sweeper.state.trial import BASELINE, Trial

_MOST_PROBES = 4
_MOST_KNOBS = 4  # that versions turn down; their number grows as a power of it
_LARGER = 1.3  # what a version must promise over one that is known to fit, to be probed too


class AnchorChooser:
    """The possible anchors in one state of the sweep."""

    def __init__(
        self, state: SweepState, schema: KnobSchema, scheduler: FreezeThawScheduler, left_s: float
    ) -> None:
        self._state, self._schema, self._left_s = state, schema, left_s
        self._times_s = functools.partial(scheduler.epoch_times_s, state)
        self._variants = schema.loader_variants(state.trials)
        self._baseline = state.trials[BASELINE]

    def choose(self) -> Trial | Proposal:
        """The anchor, or a version that must be probed first."""
        state, baseline = self._state, self._baseline
        own = self._working(baseline.knobs)
        # Their own baseline is worth a squeeze to the user; a default one is not.
        fits = is_comfortable if state.spec.baseline_is_default else can_afford
        itself = own if own and not _works(baseline) else baseline
        if not state.spec.has_metric or (own and own.status == "complete"):
            return itself
        if own and fits(state, self.cost_of(own), self._left_s):
            return itself
        versions = self._versions()
        probed = [trial for trial in state.trials if trial.origin == "stand_in"]
        timed = [(it, trial) for it in versions if (trial := self._working(it.knobs))]
        known = next(((it, trial) for it, trial in timed if self._fits(it)), None)
        most_probes = min(_MOST_PROBES, max(1, (state.max_trials or math.inf) / 4))
        if state.may_add_trial and len(probed) < most_probes:
            untried = [it for it in versions if self._is_untried(it.knobs)]
            if known:
                better = versions[: versions.index(known[0])]
                untried = [it for it in better if it in untried and self._is_better(it, known[0])]
            if hopeful := next(filter(self._fits, untried), None):
                return hopeful
            if untried and not timed:  # the baseline's time alone may be a poor guide
                return min(reversed(untried), key=lambda it: self._time_s(it.knobs))
        if known:
            return known[1]
        fastest = min((trial for _, trial in timed), key=_epoch_time_s, default=None)
        is_smaller = fastest and (not own or _LARGER * _epoch_time_s(fastest) < _epoch_time_s(own))
        return fastest if fastest and is_smaller else itself

    def cost_of(self, anchor: Trial | Proposal) -> AnchorCost:
        """What anchoring here would take, with the walk that follows."""
        state, knobs, trial = self._state, anchor.knobs, self._working(anchor.knobs)
        start = start_of(state.spec, self._schema, anchor.drawn)
        steps = steps_from(state.spec, self._schema, start) if start else []
        time_s = self._time_s(knobs)
        optional = (self._time_s(step.knobs) for step in steps if not step.is_required)
        return AnchorCost(
            knobs=knobs,
            epoch_time_s=time_s,
            fill_s=whole_fill_s(trial.last_timing) if trial else 0.0,
            required_s=tuple(self._time_s(step.knobs) for step in steps if step.is_required),
            optional_s=tuple(step_s for step_s in optional if step_s < 0.9 * time_s),
        )

    def _working(self, knobs: KnobValues) -> Trial | None:
        variants = self._variants.get(self._schema.training_of(knobs), [])
        return leading_variant(list(filter(_works, variants)))

    def _time_s(self, knobs: KnobValues) -> float:
        """Measured if it has been, else forecast."""
        if trial := self._working(knobs):
            return _epoch_time_s(trial)
        return float(self._times_s([knobs])[0])

    def _fits(self, version: Proposal) -> bool:
        state, left_s = self._state, self._left_s
        if (trial := self._working(version.knobs)) and trial.is_kept:
            return True
        alone = AnchorCost(version.knobs, self._time_s(version.knobs))  # quicker to forecast
        fits_alone = is_comfortable(state, alone, left_s)
        return fits_alone and is_comfortable(state, self.cost_of(version), left_s)

    def _is_untried(self, knobs: KnobValues) -> bool:
        """Whether it is new, and not certain to fail as another did."""
        too_large = (trial.knobs for trial in self._state.trials if trial.was_too_large)
        return (
            self._schema.training_of(knobs) not in self._variants
            and ranks_of(knobs) <= self._state.most_ranks
            and not any(self._schema.is_no_smaller(knobs, other) for other in too_large)
        )

    def _is_better(self, version: Proposal, known: Proposal) -> bool:
        is_larger = self._time_s(version.knobs) > _LARGER * self._time_s(known.knobs)
        return is_larger or self._changes(version) < self._changes(known)

    def _changes(self, version: Proposal) -> tuple[bool, int]:
        """Whether it has fewer frames, which the walk is to ask about, and how many other names."""
        own = self._baseline.drawn
        changed = [name for name in self._schema.learning if version.drawn[name] != own[name]]
        return FRAMES_KNOB in changed, sum(not self._schema.knobs[it].is_number for it in changed)

    def _versions(self) -> list[Proposal]:
        """The most faithful first, and among those the largest."""
        spec, own = self._state.spec, self._baseline.drawn
        versions = {}
        for values in itertools.product(*(moves := self._moves()).values()):
            drawn = own
            for name, value in zip(moves, values, strict=True):
                drawn = varied(spec.space, drawn, name, value)
            if drawn != own and (knobs := self._schema.canonicalise(drawn)):
                versions[self._schema.training_of(knobs)] = Proposal(drawn, knobs, "stand_in")
        if not (found := list(versions.values())):
            return []
        times_s = self._times_s([version.knobs for version in found])
        ranked = sorted(zip(found, times_s, strict=True), key=lambda it: -it[1])
        return sorted((version for version, _ in ranked), key=self._changes)

    def _moves(self) -> dict[str, list[KnobValue]]:
        """By knob, its values from the baseline's downwards.

        Where the task has no idea of costs, lower numbers are tried, or failing that other names.
        """
        own = self._baseline.drawn
        steps = steps_from(self._state.spec, self._schema, own)
        lower = [step for step in steps if step.is_lower]
        names = [step for step in steps if not step.is_number]
        moves = defaultdict[str, list[KnobValue]](list)
        for step in reversed([step for step in steps if step.is_smaller] or lower or names):
            moves[step.knob].append(step.value)
        return {name: [own[name], *moves[name]] for name in list(moves)[-_MOST_KNOBS:]}


def _works(trial: Trial) -> bool:
    return trial.epoch_time_s is not None and not trial.has_failed


def _epoch_time_s(trial: Trial) -> float:
    return trial.epoch_time_s or 0.0
