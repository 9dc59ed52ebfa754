"""Flags that come from the fields of `SweepRequest`: all for `run`, and some for other commands."""

from functools import cached_property
from inspect import Parameter, Signature
from typing import TYPE_CHECKING, Any

import typer
from typer.core import TyperCommand

from sweeper.cli.options import parsed

if TYPE_CHECKING:
    from sweeper.config.option import Option
    from sweeper.config.options import SweepRequest

DATA = ("data", "data_option", "spec")
MACHINE = ("gpus", "max_ram", "max_vram", "stall_timeout", "cache_dir", "cache_size")
ONE_VALUE = "A knob of your configuration."  # what `--set` gives outside a sweep


def command_with_options(
    *keys: str, base: type[TyperCommand] = TyperCommand, **helps: str
) -> type[TyperCommand]:
    """A command class with these options, or with all. Keywords name more, each with its help."""

    class Command(base):  # type: ignore[valid-type, misc]
        """Makes its flags only when it is used, so that other commands need not load pydantic."""

        def __init__(self, *arguments: Any, **settings: Any) -> None:
            super().__init__(*arguments, **settings)
            self._declared = self.__dict__.pop("params")

        @cached_property
        def params(self) -> list[Any]:
            from sweeper.config.option import options_of
            from sweeper.config.options import SweepRequest

            wanted = {*keys, *helps}
            options = [it for it in options_of(SweepRequest) if it.key in wanted or not wanted]
            flags = [_flag(option, helps.get(option.key, option.help)) for option in options]

            def takes_flags() -> None: ...

            # Typer makes flags from a function's signature, and in no other public way.
            vars(takes_flags)["__signature__"] = Signature(flags)
            (app := typer.Typer(add_completion=False, rich_markup_mode=None)).command()(takes_flags)
            return [*typer.main.get_command(app).params, *self._declared]

    return Command


def request_for(task: str, context: typer.Context) -> "SweepRequest":
    """A request with the values of the flags that were typed."""
    from sweeper.config.option import filled
    from sweeper.config.options import SweepRequest

    def value_of(option: "Option") -> Any:
        typed = typed_flags(context).get(option.flag)
        return (
            typed and tuple(typed) if option.repeats else parsed(option.flag, typed, option.parse)
        )

    return filled(SweepRequest(task=task), value_of)


def typed_flags(context: typer.Context) -> dict[str, Any]:
    """What was typed after each of the flags from `command_with_options`, by flag."""
    typed: dict[str, Any] = context.meta.setdefault(__name__, {})
    return typed


def _flag(option: "Option", help: str) -> Parameter:
    def keep(context: typer.Context, value: object) -> None:
        if value not in (None, [], ()):
            typed_flags(context)[option.flag] = value

    flag = typer.Option(
        None,
        option.flag,
        metavar=option.metavar,
        help=help,
        expose_value=False,
        callback=keep,
        autocompletion=(lambda: list(option.choices)) if option.choices else None,
    )
    kind = list[str] if option.repeats else str
    return Parameter(option.key, Parameter.KEYWORD_ONLY, default=flag, annotation=kind)
