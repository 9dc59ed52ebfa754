"""A recommended config: the file that `sweeper train` trains."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import yaml
from pydantic import Field

from sweeper.base.errors import BadInputError
from sweeper.base.record import Record
from sweeper.base.yaml_tree import YamlNode, read_yaml
from sweeper.config.command import Command
from sweeper.config.command_file import command_entries, parse_command
from sweeper.config.data_options import DataOption, OptionValues
from sweeper.config.knobs import Knob, KnobValues, parse_integer, parse_number, parse_switch
from sweeper.config.option import file_entries
from sweeper.config.options import EPOCHS, SEED, CacheSettings, parse_data_fraction
from sweeper.config.plan import Portions
from sweeper.config.ranks import describe_step
from sweeper.config.spec import DEMO_NOTICE
from sweeper.config.sweep_file import (
    COMMAND_KEYS,
    SweepFile,
    parse_values,
    refuse_newer_format,
)

FORMAT = 1


class HigherScore(Record):
    """What a trial scored when the sweep ran it once more, on more data or for longer."""

    metric: float
    epochs: int
    data_fraction: float  # of the training set


class Measured(Record):
    """What the trial behind a config scored, and what is needed to repeat it exactly."""

    sweep: str
    trial: int
    metric: float
    epochs: int  # that `metric` was measured at; the config's own are those of the real run
    epoch_time_s: float
    epoch_time_estimated: bool
    hardware: str
    data_fingerprint: str
    weights_sha256: str | None = None
    seeds: tuple[int, ...] = ()  # of the confirming runs behind `metric`, if there were any
    portions: Portions = Portions()
    higher_fidelity: HigherScore | None = None


class Config(Record):
    """One training, whole: what to train, on which data, with every knob."""

    task: str
    command: Command | None = None
    data: Path | None  # None for demo data
    data_options: OptionValues = Field(default_factory=dict)
    epochs: int
    seed: int
    split_seed: int
    cores: int | None  # of each rank; also its number of threads
    weights: Path | None = None
    cache: CacheSettings = CacheSettings()
    knobs: KnobValues
    measured: Measured | None = None

    @property
    def is_demo(self) -> bool:
        return self.data is None and self.command is None


def format_config(config: Config) -> str:
    """The YAML that `parse_config` reads back."""
    heading = "# Train this with: sweeper train THIS_FILE\n"
    if config.is_demo:
        heading += f"# {DEMO_NOTICE}\n"
    if step := describe_step(config.knobs):
        heading += f"# {step}\n"
    body = {
        "format": FORMAT,
        **config.model_dump(mode="json", exclude_none=True, exclude={"cache", "command"}),
        **(command_entries(config.command) if config.command else {}),
    }
    if not config.data_options:
        del body["data_options"]
    body |= file_entries(config.cache)
    return heading + yaml.safe_dump(body, sort_keys=False, allow_unicode=True, width=2**16)


def is_config(path: Path) -> bool:
    """Whether a file is a config and not a sweep file. A doubtful one means the same as either."""
    entries = read_yaml(path).mapping()
    has_one_file = "weights" in entries and isinstance(entries["weights"].value, str)
    return has_one_file or bool({"measured", "cores", "split_seed"} & set(entries))


def open_config(path: Path) -> SweepFile:
    """Read a config's entries, of which `task` or `command` is certain to be one."""
    root = read_yaml(path)
    refuse_newer_format(root, FORMAT)
    if "baseline" in root.mapping():
        raise BadInputError(f"{path} is a sweep file. Run it with `sweeper run {path}`.")
    own = (name for name in Config.model_fields if name not in ("cache", "command"))
    entries = root.mapping("key", ("format", *own, *COMMAND_KEYS, "cache_dir", "cache_size"))
    needed = "command" if "command" in entries else "task", "epochs", "knobs"
    if missing := [key for key in needed if key not in entries]:
        raise BadInputError(
            f"{path} has no `{missing[0]}`. `sweeper recommend -o FILE` writes a whole config."
        )
    return SweepFile(path, entries)


def parse_config(
    file: SweepFile, task: str, knobs: Mapping[str, Knob], options: Sequence[DataOption] = ()
) -> Config:
    """A config from an opened file, once its task's knobs and data options are known."""
    seed = file.value("seed", SEED.parse) or 0
    split_seed = file.value("split_seed", SEED.parse)
    epochs = file.entries["epochs"].parse(EPOCHS.parse)
    return Config(
        task=task,
        command=parse_command(file),
        data=file.value("data", file.path_to),
        data_options=file.data_options(options),
        epochs=epochs,
        seed=seed,
        split_seed=seed if split_seed is None else split_seed,
        cores=file.value("cores", lambda text: parse_integer(text, "cores", 1)),
        weights=file.value("weights", file.path_to),
        cache=file.cache(CacheSettings()),
        knobs=parse_values(file.entries["knobs"], knobs),
        measured=_parse_measured(file, epochs),
    )


def _parse_measured(file: SweepFile, config_epochs: int) -> Measured | None:
    """An older config has no `measured.epochs`, since its trial ran for the config's own."""
    if "measured" not in file.entries:
        return None
    entries = _section(file.entries["measured"], "measured", Measured, optional={"epochs"})
    section, higher = SweepFile(file.path, entries), entries.get("higher_fidelity")
    seeds = entries["seeds"].items() if "seeds" in entries else []
    return Measured(
        sweep=entries["sweep"].parse(str),
        trial=entries["trial"].parse(lambda text: parse_integer(text, "trial")),
        metric=entries["metric"].parse(lambda text: parse_number(text, "metric")),
        epochs=section.value("epochs", EPOCHS.parse) or config_epochs,
        epoch_time_s=entries["epoch_time_s"].parse(lambda text: parse_number(text, "epoch_time_s")),
        epoch_time_estimated=entries["epoch_time_estimated"].parse(
            lambda text: parse_switch(text, "epoch_time_estimated")
        ),
        hardware=entries["hardware"].parse(str),
        data_fingerprint=entries["data_fingerprint"].parse(str),
        weights_sha256=section.value("weights_sha256", str),
        seeds=tuple(seed.parse(SEED.parse) for seed in seeds),
        portions=_parse_portions(entries["portions"]) if "portions" in entries else Portions(),
        higher_fidelity=_parse_higher_score(higher) if higher else None,
    )


def _parse_higher_score(node: YamlNode) -> HigherScore:
    entries = _section(node, "higher_fidelity", HigherScore)
    return HigherScore(
        metric=entries["metric"].parse(lambda text: parse_number(text, "metric")),
        epochs=entries["epochs"].parse(EPOCHS.parse),
        data_fraction=entries["data_fraction"].parse(parse_data_fraction),
    )


def _section(
    node: YamlNode, name: str, record: type[Record], optional: Collection[str] = ()
) -> dict[str, YamlNode]:
    """The entries of a section whose keys are the fields of `record`."""
    entries = node.mapping("key", record.model_fields)
    for key, field in record.model_fields.items():
        if field.is_required() and key not in entries and key not in optional:
            raise node.error(f"`{name}` has no `{key}`. Restore it, or remove the section.")
    return entries


def _parse_portions(node: YamlNode) -> Portions:
    def parse(name: str, entry: YamlNode) -> float:
        if name == "train_floor":
            return entry.parse(lambda text: parse_integer(text, name, 1))
        return entry.parse(lambda text: parse_number(text, name, 0, 1))

    entries = node.mapping("key", Portions.model_fields)
    return Portions.model_validate({name: parse(name, entry) for name, entry in entries.items()})
