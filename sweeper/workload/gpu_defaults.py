"""A task's default space and baseline, chosen for the GPU and the data at hand."""

import math
import statistics
from contextlib import suppress

from sweeper.base.errors import BadInputError
from sweeper.base.record import updated
from sweeper.base.units import format_bytes
from sweeper.config.knobs import KnobValues
from sweeper.config.space import Choice, Domain, Range, fixed
from sweeper.config.sweep_file import read_sweep_file
from sweeper.system.slots import find_hardware
from sweeper.training.custom.dataset_task import DatasetTask
from sweeper.workload.card import Card, weakest_card
from sweeper.workload.loop_runner import LoopRunner
from sweeper.workload.runner import Runner
from sweeper.workload.settings import Settings
from sweeper.workload.space import baseline_of

_OWN_BATCHES = Choice(values=(16, 32, 64, 128, 256))  # for a DatasetTask
_DEMO_BATCHES = Choice(values=(16, 32, 64))
_FEWEST_STEPS = 100  # in a trial
_FEWEST_CHOICES = 2  # that small images or a small data set leave
_SIZED_ITEMS = 100
_FIXED_BYTES = 3 * 2**29  # CUDA's context, and a ResNet's weights, gradients and moments
_PEAK_FACTOR = 1.3  # over the saved activations: their gradients, workspaces and fragmentation
_AMP_FACTOR = 0.6  # the input, pooling indices and the loss do not shrink
_BENCHMARK_STEPS = 500  # in an epoch, to repay the timing of kernels in every job


def has_gpu_defaults(settings: Settings) -> bool:
    """Whether the space is one of sweeper's own, and so depends on the device."""
    if not settings.default_domains or settings.tao_spec or settings.is_inherited:
        return False
    task = settings.task
    if task.space_file:
        return task.space_file.with_suffix(".gpu.yaml").is_file()
    return isinstance(task, DatasetTask) and task.space is DatasetTask.space


def card_here(gpus: int | None) -> Card | None:
    """This machine's card, for commands that need none and so must work though it is broken."""
    with suppress(BadInputError):
        return weakest_card(find_hardware(gpus))
    return None


def for_card(settings: Settings, runner: Runner, card: Card | None) -> Settings:
    """`settings` with defaults for `card`, and a note of that. What the user set is untouched."""
    if card is None or not has_gpu_defaults(settings):
        return settings
    assert isinstance(runner, LoopRunner)
    memory_bytes = min(card.memory_bytes, settings.limits.max_vram_bytes or card.memory_bytes)
    if settings.task.space_file:
        fitted = _with_sizes_of_data(_with_gpu_file(settings), runner)
        fitted = _with_batches(_with_precision(fitted, runner, card), runner, memory_bytes)
        fitted = _with_benchmark(_with_scaled_lr(fitted, settings, runner), runner)
    else:
        fitted = _for_own_model(settings, runner, card)
    lacking = "" if card.has_tensor_cores else ", without amp, for lack of tensor cores"
    note = (
        f"The default space was chosen for this data and {format_bytes(memory_bytes)} "
        f"on the {card.name}{lacking}."
    )
    return updated(fitted, space_notes=(note,))


def demo_for_card(demo: Settings, card: Card | None) -> Settings:
    """The demo stays small and downloads nothing. On a GPU its time goes by the number of steps."""
    if card is None or "batch_size" in demo.default_domains:
        return demo
    note = (
        f"The demo's network is too small to keep the {card.name} busy; with --data, the space is "
        "chosen for this card."
    )
    return updated(_laid_over(demo, {"batch_size": _DEMO_BATCHES}, {}), space_notes=(note,))


def _laid_over(settings: Settings, domains: dict[str, Domain], baseline: KnobValues) -> Settings:
    return updated(
        settings,
        default_domains=settings.default_domains | domains,
        default_baseline=settings.default_baseline | baseline,
    )


def _with_gpu_file(settings: Settings) -> Settings:
    task = settings.task
    assert task.space_file
    file = read_sweep_file(task.space_file.with_suffix(".gpu.yaml"))
    return _laid_over(settings, file.domains(task.all_knobs), file.baseline(task.all_knobs))


def _for_own_model(settings: Settings, runner: LoopRunner, card: Card) -> Settings:
    """The baseline stays the user's. Probes find what fits, and channels_last can break a view."""
    most = _samples(runner, baseline_of(settings, runner)) * settings.epochs / _FEWEST_STEPS
    domains: dict[str, Domain] = {"batch_size": _up_to(_OWN_BATCHES, most, _FEWEST_CHOICES)}
    if not card.has_tensor_cores:
        domains["amp"] = fixed(baseline_of(settings, runner)["amp"])
    return _laid_over(settings, domains, {})


def _with_sizes_of_data(settings: Settings, runner: LoopRunner) -> Settings:
    task, sizes = runner.task, settings.default_domains.get("input_size")
    if not isinstance(sizes, Choice) or not task.has_media:
        return settings
    knobs, items = baseline_of(settings, runner), runner.data.train
    sources = (
        task.media(it, knobs, "train")[0].source for it in items[:: 1 + len(items) // _SIZED_ITEMS]
    )
    most = statistics.median_high(task.full_input_size(source.size) for source in sources)
    kept = _up_to(sizes, most, _FEWEST_CHOICES)
    usual = (runner.default_knobs() | settings.default_baseline)["input_size"]
    size = min(int(usual), int(_up_to(sizes, most, 1).values[-1]))
    return _laid_over(settings, {"input_size": kept}, {"input_size": size})


def _with_precision(settings: Settings, runner: LoopRunner, card: Card) -> Settings:
    """fp32 is searched beside fp16, which can overflow, but not beside bf16."""
    has_cores = card.has_tensor_cores
    amp = Choice(values=(False, True)) if has_cores and not card.has_bf16 else fixed(has_cores)
    settings = _laid_over(settings, {"amp": amp}, {"amp": has_cores})
    uses_cores = has_cores and (card.has_bf16 or bool(baseline_of(settings, runner)["amp"]))
    return _laid_over(settings, {}, {"channels_last": uses_cores})


def _with_batches(settings: Settings, runner: LoopRunner, memory_bytes: int) -> Settings:
    """The largest batch holds the baseline's model. The baseline's own also holds a change of any
    one knob, which is how the walk moves."""
    batches = settings.default_domains.get("batch_size")
    if not isinstance(batches, Choice):
        return settings
    baseline = baseline_of(settings, runner)
    neighbours = [
        baseline | {name: value}
        for name, domain in (settings.default_domains | settings.domains).items()
        for value in (domain.values if isinstance(domain, Choice) else ())
    ]
    held_by_all = min(_most_held(runner, it, memory_bytes) for it in (baseline, *neighbours))
    batches = _up_to(
        batches, _samples(runner, baseline) * settings.epochs / _FEWEST_STEPS, _FEWEST_CHOICES
    )
    usual = int((runner.default_knobs() | settings.default_baseline)["batch_size"])
    most = max(2, min(usual, int(batches.values[-1]), held_by_all))  # batch norm needs two
    own = 2 ** math.floor(math.log2(most))
    held = _up_to(batches, _most_held(runner, baseline, memory_bytes), 0).values
    kept = Choice(values=tuple(sorted({own, *map(int, held)})))
    return _laid_over(settings, {"batch_size": kept}, {"batch_size": own})


def _with_scaled_lr(settings: Settings, on_cpu: Settings, runner: LoopRunner) -> Settings:
    """AdamW's rate goes with the square root of the batch size."""
    before = runner.default_knobs() | on_cpu.default_baseline
    factor = math.sqrt(int(baseline_of(settings, runner)["batch_size"]) / int(before["batch_size"]))
    rates = settings.default_domains.get("lr")
    if not isinstance(rates, Range):
        return settings
    usual = float((before | settings.default_baseline)["lr"])
    low, high, lr = (float(f"{factor * rate:.2g}") for rate in (rates.low, rates.high, usual))
    return _laid_over(settings, {"lr": updated(rates, low=low, high=high)}, {"lr": lr})


def _with_benchmark(settings: Settings, runner: LoopRunner) -> Settings:
    """Not where shapes keep changing, nor under a limit that its scratch space would count in."""
    baseline = baseline_of(settings, runner)
    periods = settings.domains.get("randomize_input_shape_period", fixed(0))
    is_one_shape = periods == fixed(0) and not baseline.get("randomize_input_shape_period")
    is_long = _samples(runner, baseline) / int(baseline["batch_size"]) >= _BENCHMARK_STEPS
    pays = is_long and is_one_shape and not settings.limits.max_vram_bytes
    return _laid_over(settings, {}, {"cudnn_benchmark": pays})


def _most_held(runner: LoopRunner, drawn: KnobValues, memory_bytes: int) -> float:
    """The largest batch that should fit; infinite if the task cannot say, or cannot train this."""
    knobs = runner.canonicalise_or_none(drawn)
    if knobs is None or not (saved := runner.task.activation_bytes(knobs)):
        return math.inf
    sample_bytes = _PEAK_FACTOR * saved * (_AMP_FACTOR if knobs["amp"] else 1)
    return (memory_bytes - _FIXED_BYTES) / sample_bytes


def _samples(runner: LoopRunner, knobs: KnobValues) -> int:
    return len(runner.data.train) * int(knobs.get("clips_per_video", 1))


def _up_to(choice: Choice, most: float, fewest: int) -> Choice:
    count = sum(float(value) <= most for value in choice.values)
    return Choice(values=choice.values[: max(count, fewest)])
