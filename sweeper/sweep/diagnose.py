"""A diagnosis from start to finish: the parts alone, both together, then each remedy."""

import re
import time
from contextlib import closing

from sweeper.core.config import format_config
from sweeper.core.errors import BadInputError, SweeperError
from sweeper.core.files import scratch_folder, write_file
from sweeper.core.hardware import Hardware
from sweeper.core.knobs import KnobValues, format_knobs
from sweeper.core.ranks import RANKS_KNOB
from sweeper.core.spec import Limits
from sweeper.core.sweep_file import parse_assignments, parse_values
from sweeper.core.trial import OUT_OF_MEMORY
from sweeper.diagnosis import remedies
from sweeper.diagnosis.findings import Attempt, Change, Findings, Machine, Purpose
from sweeper.monitor.job_sampler import others_cores
from sweeper.monitor.memory import shared_memory_bytes
from sweeper.monitor.nvml import GpuSampler
from sweeper.sweep.cache import cache_access
from sweeper.sweep.lone_job import completed, hardware_for, lone_job
from sweeper.sweep.observer import Observer
from sweeper.sweep.prober import Prober
from sweeper.sweep.request import DiagnoseRequest
from sweeper.sweep.space import Settler
from sweeper.sweep.subject import Subject, read_subject, without_weights
from sweeper.sweep.tao_gains import note_gains
from sweeper.sweep.task_check import refuse_if_broken
from sweeper.training.supply import Supply
from sweeper.trial.hardware import ram_share_bytes

DEFAULT_BUDGET_S = 120.0
_MEASURE_SHARE, _LONGEST_MEASURE_S = 1 / 24, 60.0  # a probe takes about half as long again
_IDLE_GPU_SAMPLES = 5
_CHECKED_AGAIN = 3


def diagnose(request: DiagnoseRequest, observer: Observer) -> Findings:
    """The budget starts once the data is read. It does not bound the first probes."""
    if (output := request.output) and (output.exists() or not output.absolute().parent.is_dir()):
        raise BadInputError(f"-o {output}: name a new file in a folder that exists.")
    subject = read_subject(request.subject, observer)
    budget_s = request.budget_s or DEFAULT_BUDGET_S
    deadline = time.monotonic() + budget_s
    config = subject.config.model_copy(update={"cores": request.cores or subject.config.cores})
    cache = cache_access(config.cache, config.data)
    team = {name: config.knobs[name] for name in (RANKS_KNOB, "lr_scaling")}
    if team[RANKS_KNOB] != 1:
        observer.note("This diagnoses one rank alone. `sweeper scale` times them together.")
    config = config.model_copy(update={"knobs": config.knobs | {RANKS_KNOB: 1}})
    if request.gpus and request.gpus > 1:
        raise BadInputError("`diagnose` uses one GPU. `sweeper scale` times several.")
    hardware = hardware_for(1, request.gpus, config, observer)
    config = completed(subject.task, config, subject.data, hardware, observer)
    settler = Settler(subject.task, subject.data, hardware.device)
    asked = [_asked_change(subject, settler, config.knobs, text) for text in request.tries]
    for problem in subject.data.problems:
        observer.note(problem)
    observer.note(f"Diagnosing on {hardware.slot_description}: {format_knobs(config.knobs)}")
    Supply(subject.task, subject.data, config.knobs, cache, cores=1).drop_stale()
    machine = _machine(hardware, settler, subject.limits)
    deadline += note_gains(subject, config, request.gpus, observer)

    with scratch_folder() as scratch:
        job = lone_job(config, subject.data, hardware, cache, subject.limits, scratch)
        job = job.model_copy(
            update={"measure_s": min(_MEASURE_SHARE * budget_s, _LONGEST_MEASURE_S)}
        )
        with closing(Prober(job, observer)) as prober:
            examination = _Examination(subject, settler, prober, deadline)
            findings = examination.measure_present(config.knobs, machine)
            variations = subject.task.variations(findings.measured_knobs)
            for change in asked:
                examination.attempt(findings, change, "asked")
            for change, purpose in remedies.ideas(findings, variations):
                examination.attempt(findings, change, purpose)
                if (
                    findings.attempts
                    and len(findings.present.paces) == 1
                    and not findings.pace.is_from_parts
                ):
                    examination.measure(findings, findings.present)  # every ratio rests on it
            if combined := remedies.combination(findings):
                examination.attempt(findings, combined, "remedy")
            if best := remedies.remedies(findings)[:_CHECKED_AGAIN]:
                # The best of many probes is partly luck.
                again = [it.attempt for it in (*best, *remedies.larger_models(findings))]
                for attempt in (findings.present, *again):
                    examination.measure(findings, attempt)
    if request.output:
        knobs = findings.knobs | remedies.best_harmless(findings) | team
        changes = {"knobs": knobs, "data": config.data and config.data.resolve(), "measured": None}
        write_file(request.output, format_config(config.model_copy(update=changes)))
    return findings


class _Examination:
    def __init__(self, subject: Subject, settler: Settler, prober: Prober, deadline: float) -> None:
        self._subject, self._settler, self._prober = subject, settler, prober
        self._deadline = deadline
        self._took_s: list[float] = []

    def measure_present(self, knobs: KnobValues, machine: Machine) -> Findings:
        """What runs out of memory is measured with less, so that its RAM can still be explained."""
        failure, less = None, KnobValues()
        while True:
            tried = self._runnable(knobs | less)
            probed = self._prober.run("survey", tried, "Timing each part")
            if probed.survey and probed.pace:
                return Findings(
                    knobs=knobs,
                    machine=machine,
                    survey=probed.survey,
                    present=Attempt(Change({}, may_change_accuracy=False), [probed.pace]),
                    trace=probed.trace,
                    usage=probed.ended.usage,
                    is_demo=self._subject.config.data is None,
                    failure=failure,
                    measured_with=less,
                )
            failure = failure or probed.failure
            smaller = _smaller(knobs | less, probed.ended.outcome)
            if probed.ended.outcome not in OUT_OF_MEMORY or smaller is None:
                told = f"({probed.failure}).{self._prober.last_lines()}"
                refuse_if_broken(self._subject.task, tried, probed, self._prober)
                raise SweeperError(f"the training cannot be timed {told}")
            less |= smaller

    def attempt(self, findings: Findings, change: KnobValues, purpose: Purpose) -> None:
        """Unless the change has no effect here, or has been tried."""
        present, knobs = findings.measured_knobs, self._subject.task.all_knobs
        settled = self._settler.settle_or_none(present | change) or present
        changed = {name: settled[name] for name in change if settled[name] != present[name]}
        if changed and all(it.change.knobs != changed for it in findings.attempts):
            is_learning = any(not knobs[name].speed_only for name in changed)
            findings.attempts.append(Attempt(Change(changed, is_learning, purpose)))
            self.measure(findings, findings.attempts[-1])

    def measure(self, findings: Findings, attempt: Attempt) -> None:
        """The likeliest remedy, and what the user asked for, are measured whatever the budget."""
        change = attempt.change
        is_owed = not attempt.paces and (
            change.purpose == "asked" or attempt is findings.attempts[0]
        )
        deadline = None if is_owed else self._deadline
        if deadline and time.monotonic() + min(self._took_s, default=0) > deadline:
            return
        knobs = self._runnable(findings.measured_knobs | change.knobs)
        what = f"Timing {format_knobs(change.knobs) or 'it'}{' again' * bool(attempt.paces)}"
        probed = self._prober.run("pace", knobs, what, deadline)
        if probed.pace:
            attempt.paces.append(probed.pace)
            self._took_s.append(probed.ended.busy_s)
        elif probed.ended.outcome != "interrupted":
            attempt.failure = probed.failure

    def _runnable(self, knobs: KnobValues) -> KnobValues:
        return without_weights(self._subject.task, self._settler, knobs)


def _smaller(knobs: KnobValues, outcome: str) -> KnobValues | None:
    workers, batch_size = int(knobs["workers"]), int(knobs["batch_size"])
    if workers and outcome == "host_oom":
        return {"workers": workers // 4}
    return {"batch_size": max(2, batch_size // 2)} if batch_size > 2 else None


def _asked_change(subject: Subject, settler: Settler, knobs: KnobValues, text: str) -> KnobValues:
    words = re.split(r"[,\s]+(?=[\w-]+ ?=)", text.strip())
    change = parse_values(parse_assignments("--try", words), subject.task.all_knobs)
    if RANKS_KNOB in change:
        raise BadInputError(f"--try {text}: `sweeper scale` times more GPUs.")
    for name, value in change.items():
        subject.task.check_value(name, value)
    if settler.settle(knobs | change) == knobs:
        raise BadInputError(
            f"--try {text} changes nothing: it is set already, or has no effect here."
        )
    return change


def _machine(hardware: Hardware, settler: Settler, limits: Limits) -> Machine:
    gpu, other_use = hardware.gpus[0] if hardware.gpus else None, None
    if gpu:
        time.sleep(1)  # for our own check of the GPU to fade from its figures
        sampler = GpuSampler(gpu.uuid)
        for _ in range(_IDLE_GPU_SAMPLES):
            time.sleep(0.1)
            sampler.sample()
        other_use = sampler.other_use()
    return Machine(
        description=hardware.slot_description,
        has_gpu=gpu is not None,
        cores=len(hardware.slots[0]),
        has_amp=settler.has_amp,
        shared_memory_bytes=shared_memory_bytes(),
        ram_limit_bytes=limits.max_ram_bytes or ram_share_bytes(slots=1),
        is_ram_limit_given=limits.max_ram_bytes is not None,
        gpu_memory_bytes=gpu.memory_bytes if gpu else None,
        other_gpu_use=other_use,
        others_cores=others_cores(set(hardware.slots[0])),
    )
