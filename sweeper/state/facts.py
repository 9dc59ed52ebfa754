"""What is known of a sweep at one moment. The search and the reports only read this."""

import math
from dataclasses import dataclass, field
from typing import Literal

from sweeper.config.knobs import KnobValues
from sweeper.config.plan import Fidelity, Plan, Portions
from sweeper.config.spec import SweepSpec
from sweeper.state import events
from sweeper.state.ablation import Ablation
from sweeper.state.hardware import Hardware, Node
from sweeper.state.open_job import OpenJob
from sweeper.state.resuming import Crash
from sweeper.state.trial import BASELINE, Trial

Phase = Literal["running", "finished", "stopped", "interrupted", "failed"]


@dataclass
class AblationHistory:
    """What a sweep's ablations have left. Their time and trials count against no limit of its."""

    anchors: dict[str, int] = field(default_factory=dict)  # by knob, its latest one's `around`
    endings: dict[str, events.RunEnded] = field(default_factory=dict)  # likewise
    spent_s: float = 0.0
    added_trials: int = 0

    def unfinished_around(self, knob: str) -> int | None:
        """The trial that this knob's ablation varied, if that was cut short."""
        ended = self.endings.get(knob)
        return self.anchors[knob] if ended and ended.ending not in ("space", "failing") else None


class SweepFacts:
    """A sweep's fields, and what follows from them. `SweepState` fills them from the journal."""

    spec: SweepSpec
    hardware: Hardware

    def __init__(self) -> None:
        self.trials: list[Trial] = []  # by number
        self.jobs: dict[int, OpenJob] = {}
        self.job_count = 0
        self.launch = 0  # counts launches: each `run`, `resume` and ablation is one
        self.code: dict[str, str] = {}  # digests of the user's files, at the latest launch
        self.nodes: list[Node] = []  # that are still there
        self.address: str | None = None
        self.latest_ranks = 1  # of the job that ended last
        self.inherited: events.ResultsInherited | None = None
        self.plan: Plan | None = None
        self.is_planned = False  # an inherited plan gives only the fidelity, until this is set
        self.raised: events.FidelityRaised | None = None
        self.has_raised = False  # in the present stage
        self.is_pace_known = True  # False from a resume until a trial has been timed alone again
        self.stage: events.Stage = "plan"
        self.search_ending: events.RunEnded | None = None
        self.ablation: Ablation | None = None  # that is being measured
        self.ablations = AblationHistory()
        self.probing_s = self.training_s = self.searched_until_s = 0.0
        self.save_s: float | None = None  # for the baseline's checkpoint, as its timing found
        self.slot_ram_bytes: int | None = None
        self.crashes: list[Crash] = []  # since the last finished epoch
        self.crashes_when_timed = 0  # how many of them came before the last timing
        self.created_at = self.updated_at = 0.0
        self.budget_s = self.elapsed_s = self._planned_budget_s = 0.0
        self.max_trials: int | None = None
        self.ended: events.RunEnded | None = None
        self.is_abandoned = False
        self.revision = 0  # rises with every entry that changes more than the clock
        self._busy_s = self._slot_time_s = 0.0

    @property
    def phase(self) -> Phase:
        if self.ended is None:
            return "interrupted" if self.is_abandoned else "running"
        if self.ended.ending in ("stopped", "disk_full", "cluster_lost"):
            return "stopped"
        return "failed" if self.ended.ending == "failing" else "finished"

    @property
    def baseline(self) -> Trial | None:
        """What the user trains today. A default one gives way to its stand-in, until scored."""
        return self.anchor if self.spec.baseline_is_default else next(iter(self.trials), None)

    @property
    def anchor(self) -> Trial | None:
        """The trial to compare with: the baseline, or while that has no score its stand-in."""
        if not self.trials:
            return None
        is_scored = self.trials[BASELINE].status == "complete"
        return self.trials[self.plan.anchor if self.plan and not is_scored else BASELINE]

    @property
    def kept_fidelity(self) -> Fidelity | None:
        """The fidelity of an earlier sweep, which the plan may not change."""
        plan = self.inherited.plan if self.inherited else None
        return plan.fidelity(self.spec.epochs) if plan else None

    def is_outside(self, trial: Trial) -> bool:
        """Whether a trial is there only to compare with, since a changed space has ruled it out."""
        is_ruled_out = self.inherited is not None and self.inherited.is_baseline_outside
        return is_ruled_out and trial.training == self.trials[BASELINE].training

    @property
    def has_outgrown_plan(self) -> bool:
        """Whether a resume has added to the budget that was planned for."""
        return self.budget_s - self.ablations.spent_s > self._planned_budget_s + 1

    @property
    def epochs(self) -> int:
        """How long each trial trains."""
        return (self.plan and self.plan.epochs) or self.spec.epochs

    @property
    def within(self) -> float:
        """The score that the pick may give up. The default is one point of a percentage too."""
        spec = self.spec
        may_be_percent = spec.noise_allowance and spec.traits.may_report_percent
        is_percent = may_be_percent and any((trial.metric or 0) > 1 for trial in self.trials)
        return 100 * spec.within if is_percent else spec.within

    @property
    def run_epochs(self) -> int:
        """How long the pick is to train once the sweep is over."""
        is_tried = self.raised and any(trial.higher_score for trial in self.trials)
        tried = self.raised.fidelity.epochs if self.raised and is_tried else 0
        return self.spec.target_epochs or max(self.spec.epochs, tried)

    @property
    def fidelity(self) -> Fidelity:
        """The share of the data and the epochs behind every score on the front."""
        if self.plan:
            return self.plan.fidelity(self.spec.epochs)
        return Fidelity(portions=Portions(), train_items=self.spec.data.train, epochs=self.epochs)

    @property
    def higher_fidelity(self) -> Fidelity | None:
        return self.raised.fidelity if self.raised else None

    def is_higher_run(self, seed: int | None) -> bool:
        return self.raised is not None and seed == self.raised.seed

    def fidelity_of(self, seed: int | None) -> Fidelity:
        """The fidelity of a job with this seed. The higher runs share one seed of their own."""
        return self.raised.fidelity if self.raised and self.is_higher_run(seed) else self.fidelity

    @property
    def slot_count(self) -> int:
        return sum(len(node.slots) for node in self.nodes)

    @property
    def most_ranks(self) -> int:
        """The widest trial that can run, since its ranks are all on one node."""
        return max((len(node.slots) for node in self.nodes), default=0)

    def free_slots(self, node: Node) -> int:
        taken = sum(job.ranks for job in self.jobs.values() if job.node.name == node.name)
        return len(node.slots) - taken

    @property
    def needs_epochs(self) -> bool:
        """Whether nothing short of two epochs shows a trial's time."""
        timings = (trial.last_timing for trial in self.trials if trial.last_timing)
        return next((timing.needs_epochs for timing in timings), not self.spec.traits.reports_steps)

    @property
    def training_loader(self) -> events.TrainingLoader | None:
        """What the start-up hook found in a command. The first timing settles it for all trials."""
        return next((it.last_timing.loader for it in self.trials if it.last_timing), None)

    @property
    def cuts_epochs(self) -> bool:
        """Whether a share of the data would be a share of each epoch, cut by the start-up hook."""
        loader = self.training_loader
        return not self.spec.traits.takes_data_fraction and bool(loader and loader.can_be_cut)

    @property
    def can_train_on_part(self) -> bool:
        return self.spec.traits.takes_data_fraction or self.cuts_epochs

    @property
    def fixed_share(self) -> float | None:
        """The share of the data that every run trains on. None leaves it to the plan."""
        return self.spec.data_fraction if self.can_train_on_part else 1.0

    @property
    def busy_fraction(self) -> float | None:
        """The share of slot time that the search stage spent probing or training."""
        return min(1.0, self._busy_s / self._slot_time_s) if self._slot_time_s else None

    @property
    def train_share(self) -> float:
        """The part of the training set that trials train on."""
        return self.plan.train_items / self.spec.data.train if self.plan else 1.0

    @property
    def val_items(self) -> int:
        """How many validation items the search scores on."""
        return self.plan.val_items if self.plan else self.spec.data.val

    def trial_with(self, knobs: KnobValues) -> Trial | None:
        """The trial with these knobs, unless it was dropped and so has lost its checkpoint."""
        return next((it for it in self.trials if it.knobs == knobs and not it.was_dropped), None)

    @property
    def allowed_trials(self) -> float:
        """How many more trials the sweep's limit permits."""
        return math.inf if self.max_trials is None else self.max_trials - len(self.trials)

    @property
    def may_add_trial(self) -> bool:
        return self.allowed_trials > 0

    @property
    def idle_trials(self) -> list[Trial]:
        busy = {job.trial for job in self.jobs.values()}
        return [trial for trial in self.trials if trial.number not in busy]

    @property
    def training_trials(self) -> set[int]:
        """The numbers of the trials whose first run is under way."""
        return {job.trial for job in self.jobs.values() if job.kind == "train"}
