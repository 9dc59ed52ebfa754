"""Drives the real planner and state with a pretend clock, so that long sweeps take no time."""

import heapq
import random
from collections.abc import Callable
from dataclasses import dataclass

from sweeper.base.record import updated
from sweeper.base.yaml_tree import parse_yaml
from sweeper.config.knobs import Knob
from sweeper.config.loading import CacheForecast
from sweeper.config.space import Space, fixed
from sweeper.config.spec import DataSummary, SweepSpec
from sweeper.config.sweep_file import parse_domains
from sweeper.search.job_request import JobRequest
from sweeper.search.planner import Planner
from sweeper.search.schema import KnobSchema
from sweeper.state import events
from sweeper.state.hardware import Hardware, Node
from sweeper.state.sweep import SweepState

KNOBS = {
    knob.name: knob
    for knob in (
        Knob("frames", 1, "", cost="grows"),
        Knob("size", 1, "", cost="grows"),
        Knob("lr", 0.01, "", cost="none"),
        Knob("backbone", "small", ""),
        Knob("gpus_per_trial", 1, ""),
        Knob("workers", 0, "", speed_only=True, cost="grows"),
        Knob("cache", False, "", speed_only=True),
    )
}


@dataclass
class Truth:
    epoch_time_s: float
    metric: float
    ram_bytes: int = 2**20
    failure: str | None = None
    curve: tuple[float, ...] = ()  # the scores before the last
    seed_noise: float = 0.0
    data_wait_fraction: float = 0.0
    cache: CacheForecast | None = None
    uncached_load_s: float | None = None
    passes_probes: bool = False  # and fails only in training
    val_time_s: float = 0.0  # for the whole validation set
    loader: events.TrainingLoader | None = None  # of a command that the hook sees into
    startup_s: float = 0.0  # beyond the tenth of a second that every job takes
    # A GPU's overheads. Unlike `startup_s`, no probe reports the first as its start-up.
    cuda_start_s: float = 0.0
    first_step_s: float = 0.0  # beyond a later one
    save_s: float = 0.0
    # In place of `metric`: a Score from the fidelity, the seed, and whether on held-out items.
    score: Callable | None = None


def usual_truth(knobs):
    work = knobs["frames"] * knobs["size"]
    pace = (1 + knobs["workers"]) * knobs.get("gpus_per_trial", 1) ** 0.9
    return Truth(work / pace, 1 - 0.8 / work**0.5, work * 2**20)


def cache_forecast(fill_s=0.0, disk_share=0.0, miss_share=0.0):
    sizes = dict.fromkeys(("needed_bytes", "room_bytes", "free_disk_bytes", "free_ram_bytes"), 1)
    shares = {
        "hit_share": 1 - disk_share - miss_share,
        "disk_share": disk_share,
        "miss_share": miss_share,
    }
    return CacheForecast(folder="/cache", filled_bytes=0, fill_s=fill_s, **sizes, **shares)


def hardware(slots=2, name="cpu"):
    return Hardware(device="cpu", cpu_name=name, slots=tuple((core,) for core in range(slots)))


def cluster(*nodes):
    """Each node is its number of slots and its CPU's name."""
    made = tuple(
        Node(name=f"n{at}", host=f"n{at}", cpu_name=name, slots=hardware(slots).slots)
        for at, (slots, name) in enumerate(nodes)
    )
    return updated(hardware(*nodes[0]), nodes=made)


def _shared_out(items, classes):
    return tuple((items + place) // classes for place in range(classes))


class Simulation:
    def __init__(
        self,
        knobs="{}",
        *,
        budget_s=3600,
        slots=2,
        trials=None,
        baseline=None,
        sizes=(10, 300),
        machines=None,
        chance=0.1,
        classes=2,
        **spec,
    ):
        defaults = {name: knob.default for name, knob in KNOBS.items()}
        domains = {name: fixed(value) for name, value in defaults.items()}
        space = Space(domains=domains | parse_domains(parse_yaml(knobs, "test"), KNOBS))
        data = DataSummary(
            path="/data/clips",
            layout="",
            classes=("a", "b", *map(str, range(2, classes))),
            train=sizes[0],
            val=sizes[1],
            train_by_class=_shared_out(sizes[0], classes),
            val_by_class=_shared_out(sizes[1], classes),
            chance=chance,
            fingerprint="f",
        )
        fields = {"id": "id", "task": "toy", "metric_name": "top1", "epochs": 3, "seed": 0}
        fields |= {"within": 0.01, "weights": {}, "versions": {}, "data": data, "space": space}
        fields |= {"fresh_seeds": 0, "speed_knobs": ("workers",)}
        self.schema, self.due = KnobSchema(KNOBS), []
        self.now, self.entries, self.state = 0.0, [], SweepState()
        fields["baseline"] = baseline if "space" in spec else defaults | (baseline or {})
        self.record(events.SweepCreated(spec=SweepSpec(**fields | spec)))
        self.record(
            events.RunStarted(
                hardware=machines or hardware(slots), budget_s=budget_s, max_trials=trials
            )
        )

    def record(self, event):
        self.entries.append(events.Entry(at=1e9 + self.now, elapsed_s=self.now, event=event))
        self.state.apply(self.entries[-1])

    def events(self, kind):
        return [entry.event for entry in self.entries if isinstance(entry.event, kind)]

    def lose(self, node):
        for job in [number for number, it in self.state.jobs.items() if it.node.name == node]:
            self.record(events.JobEnded(job=job, outcome="interrupted"))
        self.record(events.NodeLost(node=node))

    def run(self, truth=usual_truth, schema=None, planner=None, until_s=float("inf")):
        state, due = self.state, self.due
        planner = planner or Planner(state, schema or self.schema)
        while not state.ended:
            is_free = any(state.free_slots(node) for node in state.nodes)
            decision = planner.decide(state, state.budget_s - self.now) if is_free else None
            if isinstance(decision, JobRequest):
                job = state.job_count
                self.record(decision.started_as(job))
                for step, (after_s, event) in enumerate(self._outcome(job, decision, truth)):
                    heapq.heappush(due, (self.now + after_s, job, step, event))
            elif decision is not None:
                self.record(decision)
            elif due[0][0] > until_s:
                break
            else:
                self.now, job, _, event = heapq.heappop(due)
                if job in state.jobs:
                    self.record(event)
        return state

    def _outcome(self, job, request, truth):
        state, data = self.state, self.state.spec.data
        trial = state.trials[request.trial]
        facts = truth(trial.knobs | (request.speed or {}))
        name = state.hardware.by_name[request.node].device_name
        limit = state.spec.limits.max_ram_bytes or float("inf")
        failure = "host_oom" if facts.ram_bytes > limit else facts.failure
        usage = events.Usage(peak_ram_bytes=int(min(facts.ram_bytes, limit * 1.02)))
        spent_s = 0.1 + facts.cuda_start_s
        if failure and not (facts.passes_probes and request.kind in ("probe", "timing")):
            yield spent_s, events.JobEnded(job=job, outcome=failure, cause="it broke", usage=usage)
            return
        if request.kind in ("train", "retrain"):
            spent_s += facts.startup_s
            for epoch in self._epochs(request, facts):
                spent_s += epoch.train_time_s + epoch.val_time_s + facts.save_s
                if epoch.score:
                    portions = state.fidelity.portions
                    spent_s += facts.val_time_s * (portions.held_out or portions.val)
                yield spent_s, events.EpochFinished(job=job, epoch=epoch, device_name=name)
        else:
            is_whole = request.is_whole_pass and facts.epoch_time_s <= request.measure_s
            measuring_s = min(request.measure_s, facts.epoch_time_s * (1 if is_whole else 0.1))
            times_saving = request.kind == "timing" and state.plan is None
            measuring_s += 2 * facts.save_s if times_saving else 0
            spent_s += facts.startup_s + facts.first_step_s + measuring_s
            timing = events.Timing(
                epoch_time_s=facts.epoch_time_s,
                val_time_s=facts.epoch_time_s * data.val / data.train if facts.val_time_s else 0,
                startup_s=0.1 + facts.startup_s / 2 + facts.first_step_s,
                is_whole_pass=is_whole,
                data_wait_fraction=facts.data_wait_fraction,
                cache=facts.cache,
                uncached_load_s=facts.uncached_load_s,
            )
            if facts.cuda_start_s:
                save_s = facts.save_s if times_saving else None
                timing = updated(timing, measuring_s=measuring_s, save_s=save_s)
            if facts.loader:  # only a sweep's first timing sees a command validate
                timing = updated(
                    timing, loader=facts.loader, val_time_s=0 if job else facts.val_time_s
                )
            yield spent_s, events.JobTimed(job=job, timing=timing, device_name=name)
        yield spent_s, events.JobEnded(job=job, outcome="done", usage=usage, busy_s=spent_s)

    def _epochs(self, request, facts):
        state, trial = self.state, self.state.trials[request.trial]
        fidelity = state.fidelity_of(request.seed)
        epochs, validated = fidelity.epochs, request.validated_epochs(state)
        time_s = facts.epoch_time_s * fidelity.train_items / state.spec.data.train
        seed = state.spec.seed if request.seed is None else request.seed
        rng = random.Random(f"{state.spec.seed} {request.seed} {trial.knobs}")
        last = held_out = events.Score(metric=facts.metric + rng.gauss(0, facts.seed_noise))
        if facts.score:
            last = facts.score(fidelity, seed, False)
            held_out = facts.score(fidelity, seed, True) if fidelity.portions.held_out else last
        scores = [*[*facts.curve, *[facts.metric] * epochs][: epochs - 1], last.metric]
        done = len(trial.curve) if request.kind == "train" else 0
        for number in range(done + 1, (request.last_epoch or epochs) + 1):
            is_steady = number > done + 1
            train_s = time_s if is_steady else time_s + facts.first_step_s
            epoch = make_epoch(number, scores[number - 1], train_s, is_steady)
            found = {"val_time_s": facts.val_time_s * fidelity.portions.val}
            if validated is not None and number not in validated:
                found = {"metric": 0, "is_scored": False}
            elif number == epochs:
                found["groups"] = last.groups
            if number == epochs and request.wants_score:
                found["score"] = held_out
            yield updated(epoch, **found)


def make_epoch(number, metric=0.5, time_s=1.0, is_steady=True):
    return events.Epoch(
        number=number,
        metric=metric,
        train_loss=1,
        train_time_s=time_s,
        data_wait_s=0,
        val_time_s=0,
        precision="fp32",
        is_steady=is_steady,
    )
