"""Which results of an earlier sweep a new one keeps, and which only guide its search.

A trial is *kept*, as a trial of the new sweep, if it ran to its end, lies in the new space and
would score the same now. Any other that has a score is a *guide*: the surrogate learns from it, but
it is no trial, so it can neither stand on the front nor keep its configuration from being trained.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from sweeper.base.record import updated
from sweeper.base.text import counted
from sweeper.config.knobs import KnobValue, KnobValues, identity
from sweeper.config.plan import Plan
from sweeper.config.space import Domain, grid_values
from sweeper.config.spec import SweepSpec
from sweeper.search.schema import KnobSchema
from sweeper.search.stages.steps import nearest_in
from sweeper.state.events import EarlierTrial, FidelityRaised, ResultsInherited, Usage
from sweeper.state.inheriting import handed_on
from sweeper.state.sweep import SweepState
from sweeper.state.trial import BASELINE, OUT_OF_MEMORY

_OUTSIDE, _UNFINISHED = "outside the new space", "unfinished"
_OTHER_WEIGHTS, _FAILED = "with other starting weights", "failed"


@dataclass(frozen=True)
class Changes:
    """Why the earlier sweep's scores, and its times, no longer hold. None where they do."""

    of_scores: str | None = None
    of_times: str | None = None


@dataclass(frozen=True)
class Heir:
    """A new sweep, which takes what it can from the `old` one."""

    old: SweepState
    spec: SweepSpec
    schema: KnobSchema
    changes: Changes
    added_knobs: KnobValues  # that the old trials lack, at the values that they had in effect
    weights_name: Callable[[KnobValues], str | None] = lambda _: None

    def inherit(self, source: str) -> tuple[ResultsInherited, str]:
        """The journal's entry, and a line or two on what it holds. `source` names the old sweep."""
        baseline = self.schema.canonicalise(self.spec.baseline)
        assert baseline is not None
        kept: dict[object, EarlierTrial] = {}
        guides, left = [], Counter[str]()
        for found, is_trial in self._earlier():
            if (trial := self._with_present_knobs(found)) is None:
                left[_OUTSIDE] += is_trial
                continue
            trial = self._with_what_holds(trial)
            placed = self._placed(trial, baseline)
            reason = self._why_not_kept(trial, placed)
            if placed and not reason:
                same = kept.get(identity(placed.knobs))
                if same is None or (placed.times and not same.times):
                    kept[identity(placed.knobs)] = placed
                continue
            left[reason] += is_trial
            if trial.curve and self._has_same_metric:
                guides.append(updated(trial, higher_run=None))
        trials = self._numbered(list(kept.values()), baseline)
        plan, own = self._plan(), self._old_trial(baseline)
        event = ResultsInherited(
            source=source,
            launches=self.old.launch,
            plan=plan,
            raised=self._raised(trials),
            trials=trials,
            guides=self._distinct(guides, trials),
            is_baseline_outside=own is not None and not self._inside(own),
        )
        return event, self._described(event, +left)

    @property
    def _has_same_metric(self) -> bool:
        old, new = self.old.spec, self.spec
        return (old.metric_name, old.goal) == (new.metric_name, new.goal)

    def _earlier(self) -> Iterator[tuple[EarlierTrial, bool]]:
        """The old sweep's trials and then its own guides, each with whether it was a trial."""
        for trial in self.old.trials:
            yield updated(handed_on(trial, None), of_epochs=self.old.epochs), True
        for guide in self.old.inherited.guides if self.old.inherited else ():
            yield guide, False

    def _with_present_knobs(self, trial: EarlierTrial) -> EarlierTrial | None:
        """None if the task can no longer train it."""
        knobs, drawn = (
            {name: (self.added_knobs | values)[name] for name in self.schema.knobs}
            for values in (trial.knobs, trial.drawn)
        )
        usual = self.spec.baseline
        if any(isinstance(it, str) != isinstance(usual[name], str) for name, it in knobs.items()):
            return None
        if self.schema.canonicalise(knobs) is None:
            return None
        sha256 = trial.weights_sha256 or self._sha256(self.old.spec, knobs)
        return updated(trial, knobs=knobs, drawn=drawn, weights_sha256=sha256)

    def _sha256(self, spec: SweepSpec, knobs: KnobValues) -> str | None:
        origin = spec.weights.get(self.weights_name(knobs) or "")
        return origin.sha256 if origin else None

    def _with_what_holds(self, trial: EarlierTrial) -> EarlierTrial:
        now = self._sha256(self.spec, trial.knobs)
        if self.changes.of_scores or now not in (None, trial.weights_sha256):
            trial = updated(trial, score_holds=False, retrainings=(), higher_run=None)
        limits, usage = self.spec.limits, trial.usage
        may_break_limit = limits != self.old.spec.limits and any(
            limit is not None and (peak is None or peak > limit)
            for peak, limit in (
                (usage.peak_ram_bytes, limits.max_ram_bytes),
                (usage.peak_vram_bytes, limits.max_vram_bytes),
            )
        )
        return _untimed(trial) if self.changes.of_times or may_break_limit else trial

    def _placed(self, trial: EarlierTrial, baseline: KnobValues) -> EarlierTrial | None:
        """The trial as a point of the new space, or None. Other speed knobs keep its scores."""
        if trial.knobs == baseline:
            return updated(trial, drawn=self.spec.baseline)
        training_of = self.schema.training_of
        drawn = self._inside(trial)
        if drawn is None and training_of(trial.knobs) != training_of(baseline):
            return None
        speed = {
            name: self._allowed(name, value)
            for name, value in self.schema.speed_of(trial.knobs).items()
        }
        knobs = self.schema.canonicalise(trial.knobs | speed)
        if knobs is None or training_of(knobs) != training_of(trial.knobs):
            return None  # as with amp, on a device that lacks it
        placed = updated(trial, knobs=knobs, drawn=(drawn or self.spec.baseline) | speed)
        return placed if knobs == trial.knobs else _untimed(placed)

    def _inside(self, trial: EarlierTrial) -> KnobValues | None:
        """A point of the new space that trains as this trial did. Knobs without effect may move."""
        was_outside = self._was_outside(trial)
        for values in (trial.drawn, trial.knobs):
            moved = {it: self._allowed(it, values[it], was_outside) for it in self.schema.learning}
            knobs = self.schema.canonicalise(values | moved)
            if knobs and self.schema.training_of(knobs) == self.schema.training_of(trial.knobs):
                return values | moved
        return None

    def _was_outside(self, trial: EarlierTrial) -> bool:
        """Whether the old sweep had already ruled it out."""
        if (before := self.old.inherited) is None:
            return False
        ruled_out = [guide.knobs for guide in before.guides]
        ruled_out += [self.old.trials[BASELINE].knobs] if before.is_baseline_outside else []
        own = self.schema.training_of(trial.knobs)
        return any(self.schema.training_of(self.added_knobs | it) == own for it in ruled_out)

    def _allowed(self, name: str, value: KnobValue, is_strict: bool = False) -> KnobValue:
        """A baseline or an ablation may lie outside a domain, and stays unless that is narrowed."""
        domain: Domain = self.spec.space.domains[name]
        if isinstance(value, str) != isinstance(grid_values(domain)[0], str):
            return grid_values(domain)[0]
        before = self.old.spec.space.domains.get(name)
        if is_strict or before is None or any(it not in domain for it in grid_values(before)):
            return nearest_in(domain, value)
        return value

    def _why_not_kept(self, trial: EarlierTrial, placed: EarlierTrial | None) -> str:
        if placed is None:
            return _OUTSIDE
        if not trial.score_holds:
            return _OTHER_WEIGHTS
        if trial.failure in OUT_OF_MEMORY:
            is_alike = not self.changes.of_times and self.spec.limits == self.old.spec.limits
            return "" if is_alike and placed.knobs == trial.knobs else _FAILED
        if trial.failure:  # a crash or a hang need not have been the knobs' fault
            return "" if trial.failure == "diverged" else _FAILED
        return "" if trial.is_complete else _UNFINISHED

    def _old_trial(self, knobs: KnobValues) -> EarlierTrial | None:
        """The old sweep's baseline, if it trains like these knobs."""
        first = next((self._with_present_knobs(trial) for trial, _ in self._earlier()), None)
        training_of = self.schema.training_of
        return first if first and training_of(first.knobs) == training_of(knobs) else None

    def _numbered(self, kept: list[EarlierTrial], baseline: KnobValues) -> tuple[EarlierTrial, ...]:
        """The baseline first, then its loader variants. Variants share the first one's training."""
        training_of = self.schema.training_of
        variants = [it for it in kept if training_of(it.knobs) == training_of(baseline)]
        scored = next((_untimed(it) for it in variants if it.is_complete), None)
        like = scored or EarlierTrial(knobs=baseline, drawn=baseline)
        first = next((it for it in variants if it.knobs == baseline), None)
        others = [it for it in kept if it not in variants]
        ordered = [
            updated(first or like, knobs=baseline, drawn=self.spec.baseline, origin="race"),
            *(it for it in variants if it is not first),
            *others,
        ]
        sources: dict[object, int] = {}
        trials = []
        for number, trial in enumerate(ordered):
            is_scored = trial.is_complete
            source = sources.setdefault(training_of(trial.knobs), number) if is_scored else number
            trials.append(updated(trial, curve_from=None if source == number else source))
        return tuple(trials)

    def _distinct(
        self, guides: list[EarlierTrial], trials: tuple[EarlierTrial, ...]
    ) -> tuple[EarlierTrial, ...]:
        """One guide for each training that is not kept: the one that says most."""
        training_of = self.schema.training_of
        taken = {training_of(trial.knobs) for trial in trials if trial.is_complete}
        best: dict[object, EarlierTrial] = {}
        for guide in sorted(guides, key=lambda it: (not it.is_complete, not it.score_holds)):
            if training_of(guide.knobs) not in taken:
                best.setdefault(training_of(guide.knobs), guide)
        return tuple(best.values())

    def _plan(self) -> Plan | None:
        """The old plan, for its fidelity. The rest is planned again for the new budget."""
        plan = self.old.plan
        if plan is None or self.changes.of_scores:
            return None
        # Its guides count too, since a wider space makes trials of them again.
        if not any(trial.is_complete and trial.score_holds for trial, _ in self._earlier()):
            return None
        return updated(
            plan,
            epochs=self.old.epochs,
            anchor=BASELINE,
            baseline_budget_s=None,
            anchoring_budget_s=None,
            needed_budget_s=None,
        )

    def _raised(self, trials: tuple[EarlierTrial, ...]) -> FidelityRaised | None:
        finalists = tuple(
            number
            for number, trial in enumerate(trials)
            if trial.higher_run and trial.curve_from is None
        )
        return (
            updated(self.old.raised, finalists=finalists) if self.old.raised and finalists else None
        )

    def _described(self, event: ResultsInherited, left: Counter[str]) -> str:
        kept = [trial for trial in event.trials if trial.is_complete or trial.failure]
        text = f"Kept {counted(len(kept), 'trial')} of {event.source}"
        if self.changes.of_scores:
            text, left = f"Kept no trial of {event.source}: {self.changes.of_scores}", Counter()
        if untimed := sum(trial.is_complete and not trial.times for trial in kept):
            text += f", {'all' if untimed == len(kept) else untimed} to be timed again"
            text += f" ({self.changes.of_times})" if self.changes.of_times else ""
        if left:
            reasons = ", ".join(f"{count} {reason}" for reason, count in left.most_common())
            text += f". Not kept: {reasons}"
        text += "."
        if guides := len(event.guides):
            verb = "guides" if guides == 1 else "guide"
            text += f" {counted(guides, 'result')} only {verb} the search."
        return text


def _untimed(trial: EarlierTrial) -> EarlierTrial:
    return updated(
        trial, times=(), last_timing=None, probe_s=None, probe_start_s=None, usage=Usage()
    )
