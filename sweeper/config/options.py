"""Every option of `sweeper run`. To add one, add a field here.

A field of `SweepOptions` is then a flag, a key of sweep files, a keyword of `sweeper.run`, a field
of the stored `SweepSpec` and a line of the file that repeats a sweep. Read it as `state.spec.NAME`.
A field of `SweepRequest` is not stored, and is read from the request. Every option takes a value,
so a switch parses `true` or `false`. `tests/docs` checks that the manual describes each.
"""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from sweeper.base.errors import BadInputError, unknown_name
from sweeper.base.record import Record
from sweeper.base.units import parse_bytes, parse_duration
from sweeper.config.knobs import parse_number
from sweeper.config.option import Option, count_option, write_bytes, write_duration
from sweeper.config.price import Prices, parse_prices

# Each has a row in SAMPLERS, in search/proposer.py.
SamplerName = Literal["gain", "tpe", "gp", "random", "grid"]
DEFAULT_BUDGET_S = 3600.0
DEFAULT_WITHIN = 0.01
DEFAULT_FRESH_SEEDS = 3

EPOCHS = count_option("epochs", "Epochs for each trial (by task and budget).", 1, 100_000)
SEED = count_option("seed", "For the split, search and training (0).", 0, 2**32 - 1)
_SAMPLERS: tuple[SamplerName, ...] = get_args(SamplerName)

_size = partial(Option, metavar="SIZE", parse=parse_bytes, write=write_bytes)
_time = partial(Option, metavar="TIME", parse=parse_duration, write=write_duration)
_flag_only = partial(Option, in_files=False)
_repeated = partial(Option, in_files=False, repeats=True)


def parse_data_fraction(text: str) -> float:
    """A share of the training set, such as `0.2` or `20%`."""
    number = text.removesuffix("%").strip()
    fraction = parse_number(number, "the data fraction") / (100 if text.endswith("%") else 1)
    if not 0 < fraction <= 1:
        raise BadInputError(f"the data fraction must be above 0 and at most 1 (100%), not {text}.")
    return fraction


def _parse_sampler(text: str) -> str:
    if text.lower() not in _SAMPLERS:
        raise unknown_name("sampler", text, _SAMPLERS)
    return text.lower()


class Limits(Record):
    """What one trial may use; None leaves it to sweeper."""

    max_ram_bytes: Annotated[
        int | None, _size("max_ram", help="Host RAM for one trial, such as 28GiB.")
    ] = None
    max_vram_bytes: Annotated[int | None, _size("max_vram", help="GPU memory for one trial.")] = (
        None
    )
    stall_timeout_s: Annotated[
        float | None,
        _time("stall_timeout", help="How long a trial may make no progress before it is hung."),
    ] = None


class CacheSettings(Record):
    """Where the cache of decoded pixels is, and how large; None leaves it to sweeper."""

    folder: Annotated[
        Path | None,
        Option("cache_dir", "DIR", "Where decoded frames are kept (~/.cache/sweeper).", Path, str),
    ] = None
    max_bytes: Annotated[
        int | None, _size("cache_size", help="The most that the cache may take on disk (50GiB).")
    ] = None


class SweepOptions(Record):
    """The options that a sweep stores as they are. Stored sweeps get a new field's default."""

    epochs: Annotated[int, EPOCHS] = 8
    target_epochs: Annotated[
        int | None,
        count_option(
            "target_epochs", "Epochs of your real run, which the pick is for.", 1, 100_000
        ),
    ] = None
    seed: Annotated[int, SEED] = 0
    within: Annotated[
        float,
        Option(
            "within",
            "MARGIN",
            "Pick the fastest trial that scores at most this far from the best (0.01).",
            partial(parse_number, name="within", minimum=0),
        ),
    ] = DEFAULT_WITHIN
    sampler: Annotated[
        SamplerName,
        Option(
            "sampler",
            "NAME",
            f"One of {', '.join(_SAMPLERS)} (gain, which is ours).",
            _parse_sampler,
            choices=_SAMPLERS,
        ),
    ] = "gain"
    data_fraction: Annotated[
        float | None,
        Option(
            "data_fraction",
            "SHARE",
            "Of the training set, such as 0.2 (by the budget).",
            parse_data_fraction,
        ),
    ] = None
    fresh_seeds: Annotated[
        int, count_option("fresh_seeds", "Runs that confirm the best scores (3).", 0, 100)
    ] = DEFAULT_FRESH_SEEDS
    limits: Limits = Limits()
    cache: CacheSettings = CacheSettings()
    gpus: Annotated[
        int | None,
        count_option("gpus", "How many visible GPUs to use; 0 for CPU.", 0, in_files=False),
    ] = None
    cpu_slots: Annotated[
        int | None,
        count_option("cpu_slots", "Without a GPU: trials to run at once.", 1, in_files=False),
    ] = None
    prices: Annotated[
        Prices | None,
        Option(
            "price",
            "PRICE",
            "For an hour of one GPU, or by count: 1=3.06,8=24.48.",
            parse_prices,
            lambda prices: prices.written,
        ),
    ] = None
    tracking_uri: Annotated[  # stored without its credentials
        str | None,
        _flag_only("tracking_uri", "URI", "An MLflow server or database, in place of mlflow.db."),
    ] = None

    def option_values(self) -> dict[str, Any]:
        """The fields of this class alone, to hand from one of its subclasses to another."""
        return {name: getattr(self, name) for name in SweepOptions.model_fields}


class SweepRequest(SweepOptions):
    """All that `sweeper run` is asked. The options added here are resolved, or not stored."""

    task: str  # a task's name, `file.py:Class`, or a sweep file; empty for `earlier`'s
    earlier: Annotated[
        Path | None,
        _flag_only("from_", "SWEEP", "Start from this sweep's settings and results.", Path),
    ] = None
    data: Annotated[
        Path | None,
        Option("data", "PATH", "A data folder or CSV list. Without it: demo data.", Path),
    ] = None
    data_options: Annotated[
        tuple[str, ...],
        _repeated(
            "data_option",
            "NAME=VALUE",
            "How to read the data, such as void=11. `sweeper inspect` lists a task's.",
        ),
    ] = ()
    tao_spec: Annotated[
        Path | None,
        _flag_only("spec", "FILE", "A TAO spec, for the knobs, classes and data.", Path),
    ] = None
    budget_s: Annotated[
        float, _time("budget", help="Wall-clock time for the whole command, such as 4h (1h).")
    ] = DEFAULT_BUDGET_S
    trials: Annotated[
        int | None, count_option("trials", "At most N trials, baseline included.", 1)
    ] = None
    space: Annotated[
        Path | None, _flag_only("space", "FILE", "A search space in place of the task's own.", Path)
    ] = None
    assignments: Annotated[
        tuple[str, ...],
        _repeated("set", "KNOB=VALUE", "Fix a knob, or give it a list: lr=[1e-3,1e-2]."),
    ] = ()
    baseline: Annotated[
        tuple[str, ...],
        _repeated("baseline", "KNOB=VALUE", "Your present configuration, to compare with."),
    ] = ()
    weights: Annotated[
        tuple[str, ...],
        _repeated("weights", "[BACKBONE=]FILE", "Pretrained weights in place of a download."),
    ] = ()
    out: Annotated[
        Path | None, _flag_only("out", "DIR", "The sweep's folder (a new one in results/).", Path)
    ] = None
    address: Annotated[
        str | None,
        _flag_only("address", "HOST:PORT", "Join this Ray cluster; `auto` finds it, `local` none."),
    ] = None
    storage: Annotated[
        Path | None,
        _flag_only("storage", "DIR", "For checkpoints, if all of a cluster's nodes see it.", Path),
    ] = None
