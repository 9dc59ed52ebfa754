"""A knob's effect from both sides: around the baseline, and around the pick."""

from dataclasses import dataclass
from typing import TypedDict

from sweeper.config.knobs import KnobValue
from sweeper.report.effects.effect import Effect, Side, is_measured
from sweeper.report.effects.evidence import KnobEvidence
from sweeper.report.effects.words import Explanation, ExplanationFacts
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial
from sweeper.store.folder import SweepFolder


class KnobFacts(ExplanationFacts):
    """One of the `effects` of `explain --json`. The inherited keys are around the pick."""

    knob: str
    speed_only: bool
    around_baseline: ExplanationFacts | None
    leads: Side


@dataclass(frozen=True)
class KnobEffects:
    """One knob's effect around the pick and around the baseline, which differ as knobs interact."""

    around_pick: Explanation
    around_baseline: Explanation | None  # None while neither it nor a stand-in has a score

    @property
    def knob(self) -> str:
        return self.around_pick.knob

    @property
    def lead(self) -> Explanation:
        """The side that is better measured; the baseline's if both are measured equally well."""
        baseline, pick = self.around_baseline, self.around_pick
        if baseline and any(baseline.support) and baseline.support >= pick.support:
            return baseline
        return pick

    @property
    def other(self) -> Explanation | None:
        """The side that does not lead, unless it would only say the same again."""
        other = self.around_baseline if self.lead is self.around_pick else self.around_pick
        return other if other and other.headline != self.lead.headline else None

    @property
    def sides(self) -> list[Explanation]:
        return [self.lead, self.other] if self.other else [self.lead]

    @property
    def is_known(self) -> bool:
        return any(side.is_known for side in self.sides)

    @property
    def is_worth_measuring(self) -> bool:
        """Whether `--measure` would tell more. It varies the pick, so only that side counts."""
        return self.around_pick.is_worth_measuring

    def facts(self) -> KnobFacts:
        return {
            "knob": self.knob,
            "speed_only": self.around_pick.effect.is_speed_only,
            **self.around_pick.facts(),
            "around_baseline": self.around_baseline.facts() if self.around_baseline else None,
            "leads": self.lead.effect.around,
        }


def knob_effects(
    evidence: KnobEvidence, knob: str, pick: Trial, asked: tuple[KnobValue, ...] = ()
) -> KnobEffects:
    """One knob's effects. `asked` are the values that the user wants compared, if any."""
    anchor, around_baseline = evidence.state.anchor, None
    if anchor and is_measured(anchor):
        around_baseline = Explanation(Effect(evidence, knob, pick, asked, "baseline"), asked)
    return KnobEffects(Explanation(Effect(evidence, knob, pick, asked), asked), around_baseline)


def all_knob_effects(state: SweepState, pick: Trial) -> list[KnobEffects]:
    """Every varied knob's effects: learning knobs first, and of each kind the weightiest first."""
    evidence = KnobEvidence(state)
    found = [knob_effects(evidence, knob, pick) for knob in state.spec.open_knobs]
    return sorted(found, key=lambda knob: (knob.lead.effect.is_speed_only, -knob.lead.weight))


class ExplainDocument(TypedDict):
    """What `explain --json` prints."""

    sweep: str
    demo_data: bool
    metric_name: str
    effects: list[KnobFacts]


def explain_document(
    folder: SweepFolder, state: SweepState, knobs: list[KnobEffects]
) -> ExplainDocument:
    """Some knobs' effects as plain data."""
    return {
        "sweep": str(folder.path),
        "demo_data": state.spec.is_demo,
        "metric_name": state.spec.metric_name,
        "effects": [effects.facts() for effects in knobs],
    }
