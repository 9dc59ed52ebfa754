"""Flags that come from the fields of a request's model."""

from functools import cached_property
from inspect import Parameter, Signature
from typing import TYPE_CHECKING, Any

import typer
from typer.core import TyperCommand

from sweeper.cli.options import parsed

if TYPE_CHECKING:
    from sweeper.config.option import Option, RecordT


class RunCommand(TyperCommand):
    """Takes every option of `SweepRequest`, but only loads it, and so pydantic, when it is used."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self._declared = vars(self).pop("params")

    @cached_property
    def params(self) -> list[Any]:  # type: ignore[override]
        from sweeper.config.option import options_of
        from sweeper.config.options import SweepRequest

        def takes_flags() -> None: ...

        # Typer makes flags from a function's signature, and in no other public way.
        vars(takes_flags)["__signature__"] = Signature([*map(_flag, options_of(SweepRequest))])
        (app := typer.Typer(add_completion=False, rich_markup_mode=None)).command()(takes_flags)
        return [*typer.main.get_command(app).params, *self._declared]


def with_flags(request: "RecordT", context: typer.Context) -> "RecordT":
    """`request`, with the values of the flags that were typed."""
    from sweeper.config.option import filled

    def value_of(option: "Option") -> object:
        typed = context.meta.get(option.key)
        if option.repeats:
            return tuple(typed) if typed else None
        return parsed(option.flag, typed, option.parse)

    return filled(request, value_of)


def _flag(option: "Option") -> Parameter:
    def keep(context: typer.Context, value: object) -> None:
        context.meta[option.key] = value

    flag = typer.Option(
        None,
        option.flag,
        metavar=option.metavar,
        help=option.help,
        expose_value=False,
        callback=keep,
        autocompletion=(lambda: list(option.choices)) if option.choices else None,
    )
    kind = list[str] if option.repeats else str
    return Parameter(option.key, Parameter.KEYWORD_ONLY, default=flag, annotation=kind)
