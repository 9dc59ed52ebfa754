"""The options and output of `sweeper diagnose`, for a task and for a watched program."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sweeper.base.errors import BadInputError
from sweeper.base.units import parse_bytes, parse_duration
from sweeper.cli import options
from sweeper.cli.model_options import (
    DATA,
    MACHINE,
    ONE_VALUE,
    command_with_options,
    request_for,
    typed_flags,
)
from sweeper.cli.takes_command import TakesCommand

if TYPE_CHECKING:
    from sweeper.cli.terminal import Terminal
    from sweeper.tools.diagnose.findings import Findings
    from sweeper.tools.watch.remedies import Cures
    from sweeper.tools.watch.use import ProgramUse

FLAGS = command_with_options(*DATA, *MACHINE, base=TakesCommand, set=ONE_VALUE)


def diagnose(
    context: typer.Context,
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="TASK|CONFIG | -- COMMAND",
            help="A task, a sweep file or a recommended.yaml; or, after --, any command to watch.",
        ),
    ] = None,
    pid: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Watch this running process, and leave it running."),
    ] = None,
    tries: Annotated[
        list[str] | None,
        typer.Option(
            "--try", metavar="KNOB=VALUE", help="A change to time; join several with commas."
        ),
    ] = None,
    budget: Annotated[
        str | None, typer.Option(metavar="TIME", help="About how long to measure (2m).")
    ] = None,
    cores: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="In place of the config's, or of all.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE",
            help="Write it as a config, with its best harmless remedy.",
        ),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Say why one configuration is slow, and time what would help. Or watch any program."""
    workload, command = _workload_or_command(words or [], pid)
    budget_s = options.parsed("--budget", budget, parse_duration)
    if workload is None:
        typed = typed_flags(context) | {
            "--try": tries if pid else None,
            "--cores": cores,
            "-o": output,
            "--max-ram": None,
        }
        max_ram = typed_flags(context).get("--max-ram")
        if given := [flag for flag, value in typed.items() if value not in (None, [])]:
            raise BadInputError(
                f"{given[0]} is for a task or config. A program takes only --budget, --max-ram, "
                "--json and, if it is given as a command, --try."
            )
        max_ram_bytes = options.parsed("--max-ram", max_ram, parse_bytes)
        _watch(command, pid, tries or [], budget_s, max_ram_bytes, as_json)
        return

    from sweeper.cli.progress import ProgressDisplay, progress_on
    from sweeper.cli.terminal import terminal
    from sweeper.tools.diagnose.document import diagnosis_document
    from sweeper.tools.diagnose.run import diagnose as carry_out
    from sweeper.tools.watch.from_file import watch_file
    from sweeper.workload.loading import has_command
    from sweeper.workload.request import DiagnoseRequest

    asked = request_for(workload, context)
    request = DiagnoseRequest(asked, budget_s, tuple(tries or ()), cores, output)
    with terminal(as_json) as out:
        if has_command(workload):
            display = ProgressDisplay(out, None)
            _print_program(out, *watch_file(request, display), display.notes)
            return
        with progress_on(out) as observer:
            findings = carry_out(request, observer)
        if as_json:
            out.json(diagnosis_document(findings, observer.notes))
        else:
            _print_findings(out, findings, output)


def _workload_or_command(words: list[str], pid: int | None) -> tuple[str | None, list[str]]:
    # The parser drops the `--`, which alone tells a program from a task.
    command = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
    names = words[: len(words) - len(command)]
    if len(names) + bool(command) + (pid is not None) != 1:
        raise BadInputError(
            "name one thing to diagnose: a task or config, a command after `--` (as in "
            "`sweeper diagnose -- python train.py`), or a running process with --pid N."
        )
    return (names[0] if names else None), command


def _watch(
    command: list[str],
    pid: int | None,
    tries: list[str],
    budget_s: float | None,
    max_ram_bytes: int | None,
    as_json: bool,
) -> None:
    from sweeper.cli.progress import ProgressDisplay
    from sweeper.cli.terminal import terminal
    from sweeper.tools.watch.program import TypedProgram
    from sweeper.tools.watch.remedies import NO_CURES
    from sweeper.tools.watch.run import watch_command, watch_process

    with terminal(as_json) as out:
        observer = ProgressDisplay(out, None)  # a live panel would fight with the program's output
        if pid is None:
            use, cures = watch_command(
                TypedProgram(command),
                observer,
                tries=tries,
                budget_s=budget_s,
                max_ram_bytes=max_ram_bytes,
            )
        else:
            use = watch_process(pid, observer, budget_s=budget_s, max_ram_bytes=max_ram_bytes)
            cures = NO_CURES
        _print_program(out, use, cures, observer.notes)


def _print_program(out: "Terminal", use: "ProgramUse", cures: "Cures", notes: list[str]) -> None:
    """Prints a watched program's diagnosis. After Ctrl-C, it then exits as interrupted."""
    from sweeper.tools.watch import words
    from sweeper.tools.watch.advice import advice
    from sweeper.tools.watch.document import program_document

    if out.as_json:
        out.json(program_document(use, notes, cures))
    else:
        out.line("\n")  # the program may have left a line unfinished
        for line in words.verdict_lines(use):
            out.prose(line, "bold")
        _print_inside(out, use, cures)
        for heading, lines in (("What to try", advice(use)), ("Unknown", words.unknowns(use))):
            if lines:
                out.line(f"\n{heading}", "bold")
            for line in lines:
                out.prose(f"- {line}")
        out.line()
        for line in words.use_lines(use):
            out.prose(line)
        headings, *rows = words.process_rows(use)
        if rows:
            out.line()
            out.table(headings, rows)
        out.prose(f"\n{words.watched_line(use)}")
    if use.recording.ending == "interrupted":
        raise typer.Exit(options.INTERRUPTED)


def _print_inside(out: "Terminal", use: "ProgramUse", cures: "Cures") -> None:
    from sweeper.tools.watch import inside_words

    for heading, lines in (inside_words.line_sections(use.inside) if use.inside else {}).items():
        out.line(f"\n{heading}", "bold")
        for line in lines:
            out.line(line)
    if cures.sources and cures.sources.prepare:
        out.prose(f"\n{inside_words.large_source(cures.sources)}")
        if cures.sources.command:
            out.line(f"  {cures.sources.command}")
    if cures.attempts:
        out.line("\nRemedies, as measured", "bold")
        headings, *rows = inside_words.remedy_rows(cures)
        if rows:
            out.table(headings, rows)
        for line in inside_words.other_attempts(cures):
            out.prose(line)


def _print_findings(out: "Terminal", findings: "Findings", output: Path | None) -> None:
    from sweeper.config.spec import DEMO_NOTICE
    from sweeper.tools.diagnose import remedies, words
    from sweeper.tools.diagnose.causes import causes

    def section(heading: str, *lines: str) -> None:
        out.line()
        if heading:
            out.line(heading, "bold")
        for line in lines:
            out.prose(line)

    out.line()
    if failure := words.failure(findings):
        out.prose(failure, "yellow")
    out.prose(words.verdict(findings), "bold")
    if found := causes(findings):
        section("Causes", *(f"- {text}" for text in found.values()))
    headings, *helpful = words.remedy_rows(findings)
    section("Remedies, as measured")
    if helpful:
        out.table(headings, helpful)
    else:
        out.prose("No change that was timed is clearly faster.")
    if advice := words.other_advice(findings):
        section("", *advice)
    for headings, *rows in (words.stage_rows(findings), words.pass_rows(findings)):
        out.line()
        out.table(headings, rows)
    section("", *words.usage_lines(findings))
    section("Host RAM", *words.ram_lines(findings))
    if findings.is_demo:
        out.line()
        out.prose(DEMO_NOTICE, "yellow")
    if output:
        harmless = words.as_options(remedies.best_harmless(findings))
        section("", f"Wrote this configuration{f', with {harmless}' if harmless else ''}.")
        out.line(f"Train it:  {shlex.join(['sweeper', 'train', str(output)])}")
    elif helpful:
        section("", "`run` and `train` take these --set options. -o FILE writes a config to train.")
