"""A diagnosis from start to finish: the parts alone, both together, then each remedy."""

import re
import time
from contextlib import closing

from sweeper.base.errors import BadInputError, SweeperError
from sweeper.base.files import scratch_folder, write_file
from sweeper.base.record import updated
from sweeper.config.config_file import format_config
from sweeper.config.knobs import KnobValues, format_knobs
from sweeper.config.ranks import RANKS_KNOB
from sweeper.config.spec import Limits
from sweeper.config.sweep_file import parse_assignments, parse_values
from sweeper.standalone.lone_job import completed, hardware_for, lone_job
from sweeper.standalone.prober import Prober
from sweeper.standalone.task_check import refuse_if_broken
from sweeper.state.hardware import Hardware
from sweeper.state.trial import OUT_OF_MEMORY
from sweeper.system.crowding import others_cores
from sweeper.system.memory import shared_memory_bytes
from sweeper.system.nvml import GpuSampler
from sweeper.tools.diagnose import remedies
from sweeper.tools.diagnose.findings import Attempt, Change, Findings, Machine, Purpose
from sweeper.tools.diagnose.tao_gains import note_gains
from sweeper.training.cache_plan import CachePlan
from sweeper.worker.hardware import ram_share_bytes
from sweeper.workload.cache import cache_access
from sweeper.workload.loading import Workload, read_workload, without_weights
from sweeper.workload.observer import Observer
from sweeper.workload.request import DiagnoseRequest
from sweeper.workload.space import Canonicaliser

DEFAULT_BUDGET_S = 120.0
_MEASURE_SHARE, _LONGEST_MEASURE_S = 1 / 24, 60.0  # a probe takes about half as long again
_IDLE_GPU_SAMPLES = 5
_CHECKED_AGAIN = 3


def diagnose(request: DiagnoseRequest, observer: Observer) -> Findings:
    """The budget starts once the data is read. It does not bound the first probes."""
    if (output := request.output) and (output.exists() or not output.absolute().parent.is_dir()):
        raise BadInputError(f"-o {output}: name a new file in a folder that exists.")
    workload = read_workload(request.workload, observer)
    budget_s = request.budget_s or DEFAULT_BUDGET_S
    deadline = time.monotonic() + budget_s
    config = updated(workload.config, cores=request.cores or workload.config.cores)
    cache = cache_access(config.cache, config.data)
    process_group = {name: config.knobs[name] for name in (RANKS_KNOB, "lr_scaling")}
    if process_group[RANKS_KNOB] != 1:
        observer.note("This diagnoses one rank alone. `sweeper scale` times them together.")
    config = updated(config, knobs=config.knobs | {RANKS_KNOB: 1})
    if request.gpus and request.gpus > 1:
        raise BadInputError("`diagnose` uses one GPU. `sweeper scale` times several.")
    hardware = hardware_for(1, request.gpus, config, observer)
    config = completed(workload.task, config, workload.data, hardware, observer)
    canonicaliser = Canonicaliser(workload.task, workload.data, hardware.device)
    asked = [_asked_change(workload, canonicaliser, config.knobs, text) for text in request.tries]
    for problem in workload.data.problems:
        observer.note(problem)
    observer.note(f"Diagnosing on {hardware.slot_description}: {format_knobs(config.knobs)}")
    CachePlan(workload.task, workload.data, config.knobs, cache, cores=1).drop_stale()
    machine = _machine(hardware, canonicaliser, workload.limits)
    deadline += note_gains(workload, config, request.gpus, observer)

    with scratch_folder() as scratch:
        job = lone_job(config, workload.data, hardware, cache, workload.limits, scratch)
        job = updated(job, measure_s=min(_MEASURE_SHARE * budget_s, _LONGEST_MEASURE_S))
        with closing(Prober(job, observer)) as prober:
            examination = _Examination(workload, canonicaliser, prober, deadline)
            findings = examination.measure_present(config.knobs, machine)
            variations = workload.task.variations(findings.measured_knobs)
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
        knobs = findings.knobs | remedies.best_harmless(findings) | process_group
        changes = {"knobs": knobs, "data": config.data and config.data.resolve(), "measured": None}
        write_file(request.output, format_config(config.model_copy(update=changes)))
    return findings


class _Examination:
    def __init__(
        self, workload: Workload, canonicaliser: Canonicaliser, prober: Prober, deadline: float
    ) -> None:
        self._workload, self._canonicaliser, self._prober = workload, canonicaliser, prober
        self._deadline = deadline
        self._took_s: list[float] = []

    def measure_present(self, knobs: KnobValues, machine: Machine) -> Findings:
        """What runs out of memory is measured with less, so that its RAM can still be explained."""
        failure, less = None, KnobValues()
        while True:
            tried = self._runnable(knobs | less)
            probed = self._prober.run("profile", tried, "Timing each part")
            if probed.profile and probed.pace:
                return Findings(
                    knobs=knobs,
                    machine=machine,
                    profile=probed.profile,
                    present=Attempt(Change({}, may_change_accuracy=False), [probed.pace]),
                    trace=probed.trace,
                    usage=probed.ended.usage,
                    is_demo=self._workload.config.data is None,
                    failure=failure,
                    measured_with=less,
                )
            failure = failure or probed.failure
            smaller = _smaller(knobs | less, probed.ended.outcome)
            if probed.ended.outcome not in OUT_OF_MEMORY or smaller is None:
                told = f"({probed.failure}).{self._prober.last_lines()}"
                refuse_if_broken(self._workload.task, tried, probed, self._prober)
                raise SweeperError(f"the training cannot be timed {told}")
            less |= smaller

    def attempt(self, findings: Findings, change: KnobValues, purpose: Purpose) -> None:
        """Unless the change has no effect here, or has been tried."""
        present, knobs = findings.measured_knobs, self._workload.task.all_knobs
        settled = self._canonicaliser.canonicalise_or_none(present | change) or present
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
        return without_weights(self._workload.task, self._canonicaliser, knobs)


def _smaller(knobs: KnobValues, outcome: str) -> KnobValues | None:
    workers, batch_size = int(knobs["workers"]), int(knobs["batch_size"])
    if workers and outcome == "host_oom":
        return {"workers": workers // 4}
    return {"batch_size": max(2, batch_size // 2)} if batch_size > 2 else None


def _asked_change(
    workload: Workload, canonicaliser: Canonicaliser, knobs: KnobValues, text: str
) -> KnobValues:
    words = re.split(r"[,\s]+(?=[\w-]+ ?=)", text.strip())
    change = parse_values(parse_assignments("--try", words), workload.task.all_knobs)
    if RANKS_KNOB in change:
        raise BadInputError(f"--try {text}: `sweeper scale` times more GPUs.")
    for name, value in change.items():
        workload.task.check_value(name, value)
    if canonicaliser.canonicalise(knobs | change) == knobs:
        raise BadInputError(
            f"--try {text} changes nothing: it is set already, or has no effect here."
        )
    return change


def _machine(hardware: Hardware, canonicaliser: Canonicaliser, limits: Limits) -> Machine:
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
        has_amp=canonicaliser.has_amp,
        shared_memory_bytes=shared_memory_bytes(),
        ram_limit_bytes=limits.max_ram_bytes or ram_share_bytes(slots=1),
        is_ram_limit_given=limits.max_ram_bytes is not None,
        gpu_memory_bytes=gpu.memory_bytes if gpu else None,
        other_gpu_use=other_use,
        others_cores=others_cores(set(hardware.slots[0])),
    )
