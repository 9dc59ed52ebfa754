"""A knob's effect from both sides: around the baseline, and around the pick."""

from dataclasses import dataclass
from typing import Any

from sweeper.config.knobs import KnobValue
from sweeper.report.effects.effect import Effect, is_measured
from sweeper.report.effects.evidence import Evidence
from sweeper.report.effects.words import Explanation
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial


@dataclass(frozen=True)
class KnobEffects:
    """Knobs interact, so what one does to the baseline need not be what it does to the pick."""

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
        """`--measure` varies the pick, so only that side counts."""
        return self.around_pick.is_worth_measuring

    def facts(self) -> dict[str, Any]:
        return {
            "knob": self.knob,
            "speed_only": self.around_pick.effect.is_speed_only,
            **self.around_pick.facts(),
            "around_baseline": self.around_baseline.facts() if self.around_baseline else None,
            "leads": self.lead.effect.around,
        }


def knob_effects(
    evidence: Evidence, knob: str, pick: Trial, asked: tuple[KnobValue, ...] = ()
) -> KnobEffects:
    """`asked` are the values that the user wants compared, if any."""
    anchor, around_baseline = evidence.state.anchor, None
    if anchor and is_measured(anchor):
        around_baseline = Explanation(Effect(evidence, knob, pick, asked, "baseline"), asked)
    return KnobEffects(Explanation(Effect(evidence, knob, pick, asked), asked), around_baseline)


def all_knob_effects(state: SweepState, pick: Trial) -> list[KnobEffects]:
    """Learning knobs before speed knobs, and of each the weightiest first."""
    evidence = Evidence(state)
    found = [knob_effects(evidence, knob, pick) for knob in state.spec.open_knobs]
    return sorted(found, key=lambda knob: (knob.lead.effect.is_speed_only, -knob.lead.weight))
