"""What going from one value of a knob to another does to the score and to the epoch time.

It is *measured* where two trials differ in nothing else, and otherwise *estimated* from all trials.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from sweeper.config.knobs import KnobValue, KnobValues
from sweeper.config.variation import FRAMES_KNOB, STRIDE_KNOB, varied
from sweeper.report.effects.evidence import KnobEvidence
from sweeper.report.effects.levels import Level, is_continuous, place_of
from sweeper.report.effects.regression import Regression
from sweeper.state.trial import Quality, Trial

Basis = Literal["measured", "one_run", "estimated", "speed_only", "too_few", "confounded"]
Side = Literal["pick", "baseline"]


@dataclass(frozen=True)
class EffectSize:
    """A gain in the metric, or a speed-up. Without an `amount`, the basis says why."""

    basis: Basis
    amount: float | None = None
    interval: tuple[float, float] | None = None
    confounders: tuple[str, ...] = ()


@dataclass(frozen=True)
class TrialCounts:
    """How many trials stand behind one value of a knob."""

    finished: int
    timed: int
    stopped: int  # part-trained
    failed: int


class Effect:
    """One knob's effect around one trial, the `anchor`, whose other knobs are kept.

    Around the pick, that is the pick, or the earlier pick that the knob's ablation ran on. Around
    the baseline, it is the sweep's anchor: the baseline, or its smaller stand-in. A *variant* is a
    trial that differs from the anchor in this knob alone, speed knobs aside.
    """

    def __init__(
        self,
        evidence: KnobEvidence,
        knob: str,
        pick: Trial,
        asked: tuple[KnobValue, ...] = (),
        around: Side = "pick",
    ) -> None:
        self._evidence, self.state, self.knob = evidence, evidence.state, knob
        self.is_speed_only = knob in self.state.spec.speed_knobs
        self.pick, self.around = pick, around
        self.anchor = self._pick_or_ablation() if around == "pick" else self.state.anchor or pick
        self.timed_anchor = self._timed_anchor()  # which times are compared with
        self._variants = [trial for trial in self.state.trials if self._is_variant(trial)]
        self.levels = evidence.levels[knob]
        is_exact = knob in self.state.ablations.anchors or bool(asked)
        if is_exact and is_continuous(self.state.spec.space.domains[knob]):
            values = {*asked, *(trial.knobs[knob] for trial in self._variants)}
            self.levels = [Level(value) for value in sorted(values)]
        self.reference = self.level_of(self.anchor.knobs[knob]) or Level(self.anchor.knobs[knob])

    def level_of(self, value: KnobValue) -> Level | None:
        return None if (at := place_of(value, self.levels)) is None else self.levels[at]

    def tally(self, level: Level) -> TrialCounts:
        trials = self._trials_by_level.get(level, [])
        return TrialCounts(
            finished=len({it.training for it in trials if it.status == "complete"}),
            timed=sum(it.epoch_time_s is not None for it in trials),
            stopped=sum(it.status in ("stopped", "paused") and bool(it.curve) for it in trials),
            failed=sum(it.has_failed for it in trials),
        )

    def gain(self, start: Level, end: Level) -> EffectSize:
        """The change in score from `start` to `end`."""
        if self.is_speed_only:
            return EffectSize("speed_only", 0.0)
        before, after = self.scored_variant(start), self.scored_variant(end)
        if before is None or after is None:
            return self._estimated_gain(start, end)
        if before.confirmed and after.confirmed:
            found = self._evidence.score_intervals.of_gain(after, before)
            gain = (after.metric or 0) - (before.metric or 0)
            return EffectSize("measured", gain, found.ends if found else None)
        return self.first_run_gain(before, after)

    def speedup(self, start: Level, end: Level) -> EffectSize:
        """How many times as fast an epoch is with `end` as with `start`."""
        before, after = self.timed_variant(start), self.timed_variant(end)
        if before and after:
            before, after = _as_timed_alike(before, after)
        if before and after and before.epoch_time_s and after.epoch_time_s:
            if before.launch != after.launch:  # the machine's own speed may have changed
                return EffectSize("one_run", before.epoch_time_s / after.epoch_time_s)
            interval = self._evidence.time_intervals.of_speedup(after, before)
            is_exact = not (before.epoch_time_estimated or after.epoch_time_estimated)
            basis: Basis = "measured" if is_exact or interval else "one_run"
            return EffectSize(basis, before.epoch_time_s / after.epoch_time_s, interval)
        found = self._estimate(self._log_times, end, start)
        if found.amount is None or found.interval is None:
            return found
        low, high = map(math.exp, found.interval)
        return EffectSize(found.basis, math.exp(found.amount), (low, high))

    def first_run_gain(self, before: Trial, after: Trial) -> EffectSize:
        """The change in score between two trials' first runs."""
        gain = (after.search_metric or 0) - (before.search_metric or 0)
        return EffectSize("one_run", gain, self._evidence.first_run_interval(after, before))

    def scored_variant(self, level: Level) -> Trial | None:
        """The finished variant that best stands for this value."""
        finished = [trial for trial in self._variants_at(level) if trial.metric is not None]
        return max(
            finished,
            key=lambda trial: (trial is self.anchor, self.is_fair(trial), len(trial.confirmed)),
            default=None,
        )

    def variants_within(self, level: Level) -> list[Trial]:
        """Finished variants in another part of a range, whose estimate they may contradict."""
        if level.up_to is None or level == self.reference:
            return []
        finished = [it for it in self._variants if it.metric is not None]
        return [it for it in finished if self.level_of(it.knobs[self.knob]) == level]

    def failed_variant(self, level: Level) -> Trial | None:
        """A variant with this value that failed, if it compares with the anchor."""
        failed = (trial for trial in self._variants_at(level) if trial.has_failed)
        return next(filter(self._is_comparable, failed), None)

    def timed_variant(self, level: Level) -> Trial | None:
        """The variant with this value whose time best compares with the anchor's."""
        timed = [
            trial
            for trial in self._variants_at(level)
            if trial.epoch_time_s and not trial.is_timed_elsewhere and self._is_comparable(trial)
        ]
        return max(
            timed,
            key=lambda trial: (
                trial is self.timed_anchor,
                self.is_fair(trial),
                self._is_alike(trial),
                trial.quality,
            ),
            default=None,
        )

    def variant(self, level: Level) -> Trial | None:
        """The trial that stands for this value: one with a score, or else one with a time."""
        return self.scored_variant(level) or self.timed_variant(level)

    def is_fair(self, trial: Trial) -> bool:
        """Whether the knobs that must move with this one did, as a stride does with frames."""
        along = self._moved_along(trial.knobs[self.knob])
        return all(trial.drawn.get(name) == value for name, value in along.items())

    def _moved_along(self, value: KnobValue) -> KnobValues:
        """The other knobs that a fair change of the anchor to `value` sets anew."""
        drawn = self.anchor.knobs | self.anchor.drawn
        changed = varied(self.state.spec.space, drawn, self.knob, value)
        return {name: it for name, it in changed.items() if name != self.knob and it != drawn[name]}

    def _pick_or_ablation(self) -> Trial:
        """An ablation stays the best evidence when a trial that is off it becomes the pick."""
        pick = self.pick
        around = self.state.trials[self.state.ablations.anchors.get(self.knob, pick.number)]
        is_on_it = set(self._evidence.differences(pick, around)) <= {self.knob}
        # From another number of frames, other strides would be fair than those of the ablation.
        has_moved_stride = self.knob == FRAMES_KNOB and any(
            set(self._evidence.differences(trial, around)) == {FRAMES_KNOB, STRIDE_KNOB}
            for trial in self.state.trials
        )
        return around if is_measured(around) and (has_moved_stride or not is_on_it) else pick

    def _timed_anchor(self) -> Trial:
        """The baseline keeps the user's speed knobs, while probes choose those of its variants.

        Comparing their times would credit this knob with the gain from workers or the cache. An
        ablation's variants, though, keep the speed knobs of the trial that they surround.
        """
        anchor = self.anchor
        has_ablation = self.state.ablations.anchors.get(self.knob) == anchor.number
        if self.is_speed_only or anchor.has_chosen_speed or has_ablation:
            return anchor
        return self._evidence.loader_variant_of(anchor) or anchor

    def _is_comparable(self, trial: Trial) -> bool:
        """Other speed knobs will do where probes chose them on both sides, or for the walk."""
        if self._is_alike(trial):
            return True
        are_probed = self.timed_anchor.has_chosen_speed or trial.origin == "step"
        return not self.is_speed_only and trial.has_chosen_speed and are_probed

    def _is_alike(self, trial: Trial) -> bool:
        """Whether a variant has the speed knobs of the trial that it is timed against."""
        differences = set(self._evidence.differences(trial, self.timed_anchor)) - {self.knob}
        return differences.isdisjoint(self.state.spec.speed_knobs)

    def _is_variant(self, trial: Trial) -> bool:
        others = set(self._evidence.differences(trial, self.anchor))
        others -= {self.knob, *self.state.spec.speed_knobs}
        if not others:
            return True
        return others <= self._moved_along(trial.knobs[self.knob]).keys() and self.is_fair(trial)

    def _variants_at(self, level: Level) -> list[Trial]:
        """None for a part of a range, for the whole of which one trial does not stand."""
        if level.up_to is not None:
            return []
        return [trial for trial in self._variants if level.holds(trial.knobs[self.knob])]

    def _estimated_gain(self, start: Level, end: Level) -> EffectSize:
        found = self._estimate(self._scores, start, end)
        if found.amount is None or found.interval is None or not self._evidence.has_log_scores:
            return found
        loss, logs = self.anchor.metric or 0, (found.amount, *found.interval)
        if end == self.reference:
            amount, low, high = (-loss * math.expm1(-it) for it in logs)
        else:
            if (to_start := self._estimate(self._scores, self.reference, start)).amount is None:
                return to_start
            amount, low, high = (loss * math.exp(to_start.amount) * math.expm1(it) for it in logs)
        return EffectSize(found.basis, amount, (low, high))

    def _estimate(self, regression: Regression, start: Level, end: Level) -> EffectSize:
        """The regression's difference. A single value of a range stands for its part."""
        if start == end:
            return EffectSize("estimated", 0.0, (0.0, 0.0))
        known = self._evidence.levels[self.knob]
        one, other = (
            known.index(level) if level in known else place_of(level.value, known)
            for level in (start, end)
        )
        if one is None or other is None or one == other:
            return EffectSize("too_few")
        if (found := regression.difference(one, other)) is None:
            return EffectSize("too_few")
        if confounders := regression.confounders(one, other):
            return EffectSize("confounded", confounders=tuple(confounders))
        centre, half_width = found
        return EffectSize("estimated", centre, (centre - half_width, centre + half_width))

    @cached_property
    def _scores(self) -> Regression:
        return Regression(self._evidence.scores, self.knob)

    @cached_property
    def _log_times(self) -> Regression:
        evidence = self._evidence
        design = evidence.probed_log_times if self.is_speed_only else evidence.log_times
        return Regression(design, self.knob)

    @cached_property
    def _trials_by_level(self) -> dict[Level | None, list[Trial]]:
        found: dict[Level | None, list[Trial]] = {}
        for trial in self.state.trials:
            found.setdefault(self.level_of(trial.knobs[self.knob]), []).append(trial)
        return found


def _as_timed_alike(*trials: Trial) -> tuple[Trial, ...]:
    """A time taken alone, against one taken beside a neighbour, would pass for the knob's doing."""
    if len({trial.quality >= Quality.ALONE_SCALED_UP for trial in trials}) == 1:
        return trials
    shared = set.intersection(*({it.quality for it in trial.measurements} for trial in trials))
    return tuple(trial.as_timed(max(shared)) for trial in trials) if shared else trials


def is_measured(trial: Trial) -> bool:
    """Whether a trial has both a score and a time, so that others can be compared with it."""
    return trial.metric is not None and trial.epoch_time_s is not None


def window_of(trial: Trial) -> int | None:
    """How many of a video's frames a clip spans; None unless its frames are consecutive."""
    frames, stride = trial.knobs.get(FRAMES_KNOB), trial.knobs.get(STRIDE_KNOB)
    is_windowed = trial.knobs.get("sample_strategy") == "consecutive"
    if is_windowed and isinstance(frames, int) and isinstance(stride, int):
        return frames * stride
    return None
