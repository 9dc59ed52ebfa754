"""A command that takes a user's own after `--`."""

import shlex
import shutil
from typing import Any

from typer.core import TyperCommand

from sweeper.base.errors import BadInputError


class TakesCommand(TyperCommand):
    """Says what is missing, where the parser would only refuse the program's first option."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        own = {name for parameter in self.get_params(ctx) for name in parameter.opts}
        start = next((at for at, word in enumerate(args) if _is_program(word)), len(args))
        strays = [it for it in args[start:] if it[:1] == "-" and it.partition("=")[0] not in own]
        if strays and "--" not in args and not ctx.resilient_parsing:
            mended = shlex.join(["sweeper", ctx.info_name, *args[:start], "--", *args[start:]])
            raise BadInputError(
                f"{strays[0]} is no option of `sweeper {ctx.info_name}`. If it is your program's, "
                f"put `--` before the command: {mended}"
            )
        ctx.meta[__name__] = args[args.index("--") + 1 :] if "--" in args else []
        return super().parse_args(ctx, args)


def command_in(ctx: Any, words: list[str]) -> list[str] | None:
    """The user's command, where an argument is either that or else one task."""
    after: list[str] = ctx.meta[__name__]
    if len(words) == 1 and not (after and shutil.which(words[0]) and "yaml" not in words[0]):
        return None
    if words != after:
        raise BadInputError(
            f"`sweeper {ctx.info_name}` takes one task or sweep file, and got {shlex.join(words)}. "
            "A command goes after `--`."
        )
    return words


def _is_program(word: str) -> bool:
    return word.startswith("python") or word.endswith((".py", ".sh")) or bool(shutil.which(word))
