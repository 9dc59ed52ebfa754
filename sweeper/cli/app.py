"""The `sweeper` command."""

import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from sweeper import __version__
from sweeper.base.errors import SweeperError
from sweeper.base.text import printable
from sweeper.cli import (
    compare_command,
    data_commands,
    diagnose_command,
    explain_command,
    init_command,
    inspect_command,
    model_commands,
    reading_commands,
    scale_command,
    sweep_commands,
    tao_command,
    train_command,
)
from sweeper.cli.model_options import command_with_options
from sweeper.cli.takes_command import TakesCommand

app = typer.Typer(
    help="Find how accurate a vision training job can be at each speed, within a time budget."
    "\n\nTry it on generated data: sweeper run action_recognition --budget 3m",
    no_args_is_help=True,
    add_completion=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command(cls=command_with_options(base=TakesCommand))(sweep_commands.run)
app.command()(sweep_commands.stop)
app.command()(sweep_commands.resume)
app.command("list")(reading_commands.list_)
app.command()(reading_commands.show)
app.command()(reading_commands.recommend)
app.command(context_settings={"allow_extra_args": True})(explain_command.explain)
app.command()(compare_command.compare)
app.command(cls=train_command.FLAGS)(train_command.train)
app.command()(model_commands.predict)
app.command()(model_commands.export)
app.command()(reading_commands.ui)
app.command()(reading_commands.report)
app.command(cls=inspect_command.FLAGS)(inspect_command.inspect)
app.command(cls=diagnose_command.FLAGS)(diagnose_command.diagnose)
app.command(cls=scale_command.FLAGS)(scale_command.scale)
app.command(cls=data_commands.PREPARE_FLAGS)(data_commands.prepare)
app.command()(data_commands.cache)
app.command(cls=TakesCommand)(init_command.init)
app.add_typer(tao_command.app, name="tao")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"sweeper {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    pass


def run_app() -> None:
    """Run the command that was typed, and turn our errors into one line and an exit code."""
    # A closed standard stream would otherwise be given to the next file that is opened.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open("w"))  # noqa: SIM115
    # Until a command takes over these signals, SIGTERM unwinds as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="sweeper")
    except SweeperError as error:
        _fail(str(error), error.exit_code)
    except OSError as error:
        where = (
            f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
        )
        _fail(f"{where}{error.strerror or error}", 1)


def _fail(message: str, exit_code: int) -> None:
    try:
        print(f"error: {printable(message)}", file=sys.stderr, flush=True)
    finally:
        sys.exit(exit_code)
