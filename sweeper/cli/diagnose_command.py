"""`diagnose`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sweeper.cli import options
from sweeper.core.units import parse_duration

if TYPE_CHECKING:
    from sweeper.cli.terminal import Terminal
    from sweeper.diagnosis.findings import Findings


def diagnose(
    subject: options.Subject,
    data: options.Data = None,
    data_options: options.DataOptions = None,
    assignments: options.Values = None,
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
    gpus: options.Gpus = None,
    max_ram: options.MaxRam = None,
    max_vram: options.MaxVram = None,
    stall_timeout: options.StallTimeout = None,
    cache_dir: options.CacheDir = None,
    cache_size: options.CacheSize = None,
    as_json: options.AsJson = False,
) -> None:
    """Say why one configuration is slow, and time what would help."""
    from sweeper.cli.progress import progress_on
    from sweeper.cli.terminal import terminal
    from sweeper.diagnosis.document import diagnosis_document
    from sweeper.sweep.diagnose import diagnose as carry_out
    from sweeper.sweep.request import DiagnoseRequest, SubjectRequest

    limits, cache = (
        options.limits(max_ram, max_vram, stall_timeout),
        options.cache(cache_dir, cache_size),
    )
    request = DiagnoseRequest(
        SubjectRequest(
            subject, data, tuple(assignments or ()), limits, cache, tuple(data_options or ())
        ),
        options.parsed("--budget", budget, parse_duration),
        tuple(tries or ()),
        cores,
        gpus,
        output,
    )
    with terminal(as_json) as out:
        with progress_on(out) as observer:
            findings = carry_out(request, observer)
        if as_json:
            out.json(diagnosis_document(findings))
        else:
            print_findings(out, findings, output)


def print_findings(out: "Terminal", findings: "Findings", output: Path | None) -> None:
    from sweeper.core.spec import DEMO_NOTICE
    from sweeper.diagnosis import remedies, words
    from sweeper.diagnosis.causes import causes

    def section(heading: str, lines: list[str]) -> None:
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
        section("Causes", [f"- {text}" for text in found.values()])
    headings, *rows = words.remedy_rows(findings)
    has_remedies = bool(rows)
    section(
        "Remedies, as measured", [] if rows else ["No change that was timed is clearly faster."]
    )
    if rows:
        out.table(headings, rows)
    if advice := words.other_advice(findings):
        section("", advice)
    for headings, *rows in (words.stage_rows(findings), words.pass_rows(findings)):
        out.line()
        out.table(headings, rows)
    section("", words.usage_lines(findings))
    section("Host RAM", words.ram_lines(findings))
    if findings.is_demo:
        out.line()
        out.prose(DEMO_NOTICE, "yellow")
    harmless = words.as_options(remedies.best_harmless(findings))
    if output:
        section("", [f"Wrote this configuration{f', with {harmless}' * bool(harmless)}."])
        out.line(f"Train it:  {shlex.join(['sweeper', 'train', str(output)])}")
    elif has_remedies:
        section(
            "", ["`run` and `train` take these --set options. -o FILE writes a config to train."]
        )
