"""A diagnosis from start to finish: the parts alone, both together, then each remedy."""

import re
import time

from sweeper.base.errors import BadInputError, SweeperError
from sweeper.base.files import write_file
from sweeper.base.record import updated
from sweeper.config.config_file import format_config
from sweeper.config.knobs import KnobValues, format_knobs
from sweeper.config.options import Limits
from sweeper.config.ranks import RANKS_KNOB
from sweeper.config.sweep_file import parse_assignments, parse_values
from sweeper.standalone.hardware import slots_for
from sweeper.standalone.lone_jobs import LoneJobs, completed, lone_jobs
from sweeper.standalone.task_check import refuse_if_broken
from sweeper.state.hardware import Hardware
from sweeper.state.profile import EpochTiming, Profile
from sweeper.state.trial import OUT_OF_MEMORY
from sweeper.system.cores import others_cores
from sweeper.system.memory import shared_memory_bytes
from sweeper.system.nvml import GpuSampler
from sweeper.system.slots import find_hardware, ram_share_bytes
from sweeper.tools.diagnose import remedies
from sweeper.tools.diagnose.findings import Attempt, Findings, KnobChange, MachineFacts, Purpose
from sweeper.tools.diagnose.tao_gains import note_gains
from sweeper.training.cache_plan import CachePlan
from sweeper.training.task import Variations
from sweeper.workload.cache import cache_access
from sweeper.workload.card import has_tensor_cores
from sweeper.workload.loading import own_loop, read_workload
from sweeper.workload.loop_runner import has_amp
from sweeper.workload.lossy import choose_lossy
from sweeper.workload.observer import Observer
from sweeper.workload.request import DiagnoseRequest
from sweeper.workload.runner import Runner

DEFAULT_BUDGET_S = 120.0
_MEASURE_SHARE, _LONGEST_MEASURE_S = 1 / 24, 60.0  # a probe takes about half as long again
_IDLE_GPU_SAMPLES = 5
_CHECKED_AGAIN = 3


def diagnose(request: DiagnoseRequest, observer: Observer) -> Findings:
    """Measure why a configuration is slow, and time what might help.

    The budget starts once the data is read. It does not bound the first probes.
    """
    if (output := request.output) and (output.exists() or not output.absolute().parent.is_dir()):
        raise BadInputError(f"-o {output}: name a new file in a folder that exists.")
    if request.workload.gpus and request.workload.gpus > 1:
        raise BadInputError("`diagnose` uses one GPU. `sweeper scale` times several.")
    found = find_hardware(request.workload.gpus)
    workload = read_workload(request.workload, observer, found=found)
    loop, config = own_loop(workload.runner), workload.config
    budget_s = request.budget_s or DEFAULT_BUDGET_S
    deadline = time.monotonic() + budget_s
    cache = cache_access(config.cache, config.data)
    rank_knobs = {name: config.knobs[name] for name in (RANKS_KNOB, "lr_scaling")}
    if rank_knobs[RANKS_KNOB] != 1:
        observer.note("This diagnoses one rank alone. `sweeper scale` times them together.")
    config = updated(
        config, cores=request.cores or config.cores, knobs=config.knobs | {RANKS_KNOB: 1}
    )
    hardware = slots_for(1, found, config.cores, observer)
    config = completed(loop, config, hardware, observer)
    asked = [_asked_change(loop, config.knobs, text, hardware.device) for text in request.tries]
    for problem in loop.data.problems:
        observer.note(problem)
    observer.note(f"Diagnosing on {hardware.slot_description}: {format_knobs(config.knobs)}")
    CachePlan(loop.task, loop.data, config.knobs, cache, cores=1).drop_stale()
    lossy = choose_lossy(loop.task, loop.data, [config.knobs], config.cache)
    machine = _machine(hardware, workload.limits)
    deadline += note_gains(workload, config, hardware, observer)

    measure_s = min(_MEASURE_SHARE * budget_s, _LONGEST_MEASURE_S)
    with lone_jobs(loop, config, hardware, workload.limits, observer, measure_s) as jobs:
        examination = _Examination(jobs, deadline, is_demo=config.is_demo)
        findings = examination.measure_present(config.knobs, machine)
        variations = loop.task.variations(findings.measured_knobs)
        examination.try_changes(findings, asked, variations, lossy.knobs if lossy else {})
    if request.output:
        knobs = findings.knobs | remedies.best_harmless(findings) | rank_knobs
        best = updated(
            config, knobs=knobs, data=config.data and config.data.resolve(), measured=None
        )
        write_file(request.output, format_config(best))
    return findings


class _Examination:
    """The timed jobs of one diagnosis."""

    def __init__(self, jobs: LoneJobs, deadline: float, is_demo: bool) -> None:
        self._jobs, self._deadline, self._is_demo = jobs, deadline, is_demo
        self._runner, self._device = jobs.runner, jobs.job.device
        self._took_s: list[float] = []

    def try_changes(
        self, findings: Findings, asked: list[KnobValues], variations: Variations, lossy: KnobValues
    ) -> None:
        """Time what was asked for, each likely remedy and their combination, and the best again."""
        for change in asked:
            self.attempt(findings, change, "asked")
        for change, purpose in remedies.ideas(findings, variations, lossy):
            self.attempt(findings, change, purpose)
            is_timed_once = len(findings.present.timings) == 1 and not findings.timing.is_from_parts
            if findings.attempts and is_timed_once:
                self.measure(findings, findings.present)  # every ratio rests on it
        if combined := remedies.combination(findings):
            self.attempt(findings, combined, "remedy")
        if best := remedies.remedies(findings)[:_CHECKED_AGAIN]:
            # The best of many probes is partly noise.
            again = [it.attempt for it in (*best, *remedies.larger_models(findings))]
            for attempt in (findings.present, *again):
                self.measure(findings, attempt)

    def measure_present(self, knobs: KnobValues, machine: MachineFacts) -> Findings:
        """Profile the configuration. If it runs out of memory, a smaller one still explains why."""
        failure, less = None, KnobValues()
        while True:
            tried = self._runner.for_timing(knobs | less, self._device)
            result = self._jobs.measure("profile", tried, "Timing each part")
            profile, pace = result.measured(Profile), result.measured(EpochTiming)
            if profile and pace:
                return Findings(
                    knobs=knobs,
                    machine=machine,
                    profile=profile,
                    present=Attempt(KnobChange({}, may_change_accuracy=False), [pace]),
                    trace=result.trace,
                    usage=result.ended.usage,
                    is_demo=self._is_demo,
                    failure=failure,
                    measured_with=less,
                )
            failure = failure or result.failure
            smaller = _smaller(knobs | less, result.ended.outcome)
            if result.ended.outcome not in OUT_OF_MEMORY or smaller is None:
                told = f"({result.failure}).{self._jobs.last_lines()}"
                refuse_if_broken(self._jobs, tried, result)
                raise SweeperError(f"the training cannot be timed {told}")
            less |= smaller

    def attempt(self, findings: Findings, change: KnobValues, purpose: Purpose) -> None:
        """Time a change, unless it has no effect here or has been tried."""
        present, knobs = findings.measured_knobs, self._runner.task.all_knobs
        trained = self._runner.canonicalise_or_none(present | change, self._device) or present
        changed = {name: trained[name] for name in change if trained[name] != present[name]}
        if changed and all(it.change.knobs != changed for it in findings.attempts):
            is_learning = any(not knobs[name].speed_only for name in changed)
            findings.attempts.append(Attempt(KnobChange(changed, is_learning, purpose)))
            self.measure(findings, findings.attempts[-1])

    def measure(self, findings: Findings, attempt: Attempt) -> None:
        """Time it once more. The likeliest remedy, and what was asked for, ignore the budget."""
        change = attempt.change
        is_owed = not attempt.timings and (
            change.purpose == "asked" or attempt is findings.attempts[0]
        )
        deadline = None if is_owed else self._deadline
        if deadline and time.monotonic() + min(self._took_s, default=0) > deadline:
            return
        knobs = self._runner.for_timing(findings.measured_knobs | change.knobs, self._device)
        what = f"Timing {format_knobs(change.knobs) or 'it'}{' again' if attempt.timings else ''}"
        result = self._jobs.measure("pace", knobs, what, deadline)
        if pace := result.measured(EpochTiming):
            attempt.timings.append(pace)
            self._took_s.append(result.ended.busy_s)
        elif result.ended.outcome != "interrupted":
            attempt.failure = result.failure


def _smaller(knobs: KnobValues, outcome: str) -> KnobValues | None:
    workers, batch_size = int(knobs["workers"]), int(knobs["batch_size"])
    if workers and outcome == "host_oom":
        return {"workers": workers // 4}
    return {"batch_size": max(2, batch_size // 2)} if batch_size > 2 else None


def _asked_change(runner: Runner, knobs: KnobValues, text: str, device: str) -> KnobValues:
    words = re.split(r"[,\s]+(?=[\w-]+ ?=)", text.strip())
    change = parse_values(parse_assignments("--try", words), runner.task.all_knobs)
    if RANKS_KNOB in change:
        raise BadInputError(f"--try {text}: `sweeper scale` times more GPUs.")
    for name, value in change.items():
        runner.task.check_value(name, value)
    if runner.canonicalise(knobs | change, device) == knobs:
        raise BadInputError(
            f"--try {text} changes nothing: it is set already, or has no effect here."
        )
    return change


def _machine(hardware: Hardware, limits: Limits) -> MachineFacts:
    gpu, other_use = hardware.gpus[0] if hardware.gpus else None, None
    if gpu:
        time.sleep(1)  # for our own check of the GPU to fade from its figures
        sampler = GpuSampler(gpu.uuid)
        for _ in range(_IDLE_GPU_SAMPLES):
            time.sleep(0.1)
            sampler.sample()
        other_use = sampler.other_use()
    return MachineFacts(
        description=hardware.slot_description,
        has_gpu=gpu is not None,
        cores=len(hardware.slots[0]),
        has_amp=has_tensor_cores(gpu) if gpu else has_amp(hardware.device),
        shared_memory_bytes=shared_memory_bytes(),
        ram_limit_bytes=limits.max_ram_bytes or ram_share_bytes(slots=1),
        is_ram_limit_given=limits.max_ram_bytes is not None,
        gpu_memory_bytes=gpu.memory_bytes if gpu else None,
        other_gpu_use=other_use,
        others_cores=others_cores(set(hardware.slots[0])),
    )
