"""Fields that a user sets: how each is read from the command line or a file, and written back.

A record's field becomes an option by being annotated with an `Option`. `options.py` has a sweep's.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from pydantic.fields import FieldInfo

from sweeper.base.record import Record
from sweeper.config.knobs import parse_integer

RecordT = TypeVar("RecordT", bound=Record)


@dataclass(frozen=True)
class Option:
    """One setting, as `--some-key` on the command line and as `some_key:` in a sweep file."""

    key: str
    metavar: str
    help: str
    parse: Callable[[str], Any] = str  # raises BadInputError
    write: Callable[[Any], object] = lambda value: value  # what `parse` reads back from YAML
    in_files: bool = True
    repeats: bool = False  # its value is then a tuple
    choices: tuple[str, ...] = ()  # what Tab offers

    @property
    def flag(self) -> str:
        return f"--{self.key.rstrip('_').replace('_', '-')}"  # `from_` avoids Python's keyword


def count_option(
    key: str, help: str, least: int, most: int = 2**53, in_files: bool = True
) -> Option:
    """An option that takes a whole number from `least` to `most`."""
    parse = partial(parse_integer, name=key, minimum=least, maximum=most)
    return Option(key, "N", help, parse, in_files=in_files)


def options_of(model: type[Record]) -> Iterator[Option]:
    """A model's options, with those of the records in it. Inherited ones come last."""
    for name in sorted(model.model_fields, key=lambda name: name not in model.__annotations__):
        field = model.model_fields[name]
        if option := _option_of(field):
            yield option
        elif isinstance(field.default, Record):
            yield from options_of(type(field.default))


def is_given(record: Record, name: str) -> bool:
    """Whether the user set a field, even if to its default."""
    return name in record.model_fields_set and getattr(record, name) is not None


def filled(record: RecordT, value_of: Callable[[Option], object]) -> RecordT:
    """`record`, with each option that is not yet given taken from `value_of`, if it has one."""
    changes: dict[str, Any] = {}
    for name, field in type(record).model_fields.items():
        if option := _option_of(field):
            if not is_given(record, name) and (value := value_of(option)) is not None:
                changes[name] = value
        elif isinstance(field.default, Record):
            changes[name] = filled(getattr(record, name), value_of)
    return record.model_copy(update=changes)


def given_values(record: Record) -> dict[str, object]:
    """A record's options by key, with those of the records in it."""
    values = {}
    for name, field in type(record).model_fields.items():
        if option := _option_of(field):
            values[option.key] = getattr(record, name)
        elif isinstance(field.default, Record):
            values |= given_values(getattr(record, name))
    return values


def file_entries(record: Record) -> dict[str, object]:
    """A record's options, as a sweep file holds them."""
    entries = {}
    for name, field in type(record).model_fields.items():
        value, option = getattr(record, name), _option_of(field)
        if option and option.in_files and value is not None:
            entries[option.key] = option.write(value)
        elif not option and isinstance(field.default, Record):
            entries |= file_entries(value)
    return entries


def write_bytes(size: int) -> str:
    """A size, exactly, as `parse_bytes` reads it."""
    return f"{size}B" if size % 2**30 else f"{size // 2**30}GiB"


def write_duration(seconds: float) -> str:
    """A duration, exactly, as `parse_duration` reads it."""
    return f"{seconds:.10g}s"


def _option_of(field: FieldInfo) -> Option | None:
    return next((note for note in field.metadata if isinstance(note, Option)), None)
